"""The data set that needs no download."""

from collections.abc import Mapping, Sequence

import numpy as np

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.sampling.splits import holdout
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.source import Source

_TEST_SHARE, _TEST_SEED = 0.2, 0


@datamodule
class DigitsDataModule(DataModule):
    """The 1,797 handwritten digits that come with scikit-learn: grey, of 8 x 8 pixels.

    Their 17 grey levels are spread over 0..255. A stratified fifth is the test split, the same under any seed.
    """

    _fields = "image", "augmented"
    _image_shape = (8, 8, 1)

    def _known_classes(self) -> Sequence[str]:
        return [str(digit) for digit in range(10)]

    def _read_sources(self) -> Mapping[str, Source]:
        from sklearn.datasets import load_digits

        levels, labels = load_digits(return_X_y=True)
        images = np.rint(levels * (255 / 16)).astype(np.uint8).reshape(-1, 8, 8, 1)
        test = holdout(labels, np.arange(len(labels), dtype=np.uint64), _TEST_SHARE, _TEST_SEED)
        return {
            split: ArraySource(images[rows], {"label": labels[rows]}, self.classes)
            for split, rows in (("train", ~test), ("test", test))
        }
