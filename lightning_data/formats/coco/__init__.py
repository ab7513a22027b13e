"""Data sets in COCO's format: where their files are, what the files say, and the sources that they make."""
