"""Small data sets on disk, as users have them. A module for each DataModule, with `write(folder, samples)`."""
