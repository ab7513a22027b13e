"""The splits, and the words by which data sets name them."""

SPLITS = ("train", "val", "test", "predict")
