"""Which rows are in which split, and which of them make each step on each rank."""
