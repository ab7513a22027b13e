"""Data sets in Pascal VOC's format: an XML file of objects for each image."""
