"""The handwritten digits that come with scikit-learn."""

import numpy as np

from lightning_data.sampling.splits import holdout
from lightning_data.sources.arrays import ArraySource

CLASSES = tuple("0123456789")

_TEST_SHARE, _TEST_SEED = 0.2, 0


def read_digits() -> dict[str, ArraySource]:
    """A training split and a fixed, stratified test split, with the 17 grey levels spread over 0..255."""
    from sklearn.datasets import load_digits

    levels, labels = load_digits(return_X_y=True)
    images = np.rint(levels * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8, 1)
    is_test = holdout(labels, np.arange(len(labels), dtype=np.uint64), _TEST_SHARE, _TEST_SEED)
    return {
        split: ArraySource(images[rows], {"label": labels[rows]}, CLASSES)
        for split, rows in (("train", ~is_test), ("test", is_test))
    }
