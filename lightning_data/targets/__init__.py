"""What is known of every row without decoding it: a class, a set of classes, values, objects or a mask."""
