"""Data sets in YOLO's format: a YAML file, and a text file of labels for each image."""
