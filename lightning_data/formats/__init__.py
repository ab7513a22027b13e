"""Finding and parsing the files of each format. A format makes sources with targets, and knows no task."""
