"""From a data set's sources to the rows of its training, validation, test and prediction splits."""
