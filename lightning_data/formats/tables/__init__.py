"""Tables of labels: reading them, finding the images that they name, and choosing their columns."""
