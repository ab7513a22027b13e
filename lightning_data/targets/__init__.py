"""What is known of every row without decoding it: a class, values, or objects."""
