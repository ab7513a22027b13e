"""The data set that needs no download."""

from collections.abc import Mapping, Sequence

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.formats.digits import CLASSES, read_digits
from lightning_data.sources.source import Source


@datamodule
class DigitsDataModule(DataModule):
    """The 1,797 handwritten digits that come with scikit-learn: grey, of 8 x 8 pixels.

    Their 17 grey levels are spread over 0..255. A stratified fifth is the test split, the same under any seed.
    """

    _fields = "image", "augmented"
    _image_shape = (8, 8, 1)

    def _known_classes(self) -> Sequence[str]:
        return CLASSES

    def _read_sources(self) -> Mapping[str, Source]:
        return read_digits()
