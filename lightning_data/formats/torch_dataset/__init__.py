"""Map-style torch data sets: the sources that they make, and what they list of their labels."""
