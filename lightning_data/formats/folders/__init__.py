"""From the files of a tree to labelled rows: which folders are splits, which are classes, and what a table says."""
