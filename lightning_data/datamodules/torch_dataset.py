"""Any map-style data set, such as torchvision's."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from lightning_data.datamodules.arrays import numbered
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import CORPUS_DEPENDS_ON, datamodule, derived
from lightning_data.datamodules.options import ClassOptions
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import warn
from lightning_data.formats.torch_dataset import TorchDatasetSource, listed_classes
from lightning_data.sources.source import Source
from lightning_data.transforms.foreign import borrowed_generators


@datamodule
class TorchDatasetDataModule(DataModule, ClassOptions):  # type: ignore[misc]
    """Map-style data sets of ``(image, label)``, such as torchvision's.

    Args:
        train: Its images are PIL images, C x H x W tensors or H x W (x C) arrays. Its ``targets`` or ``labels`` are
            used if it has them; otherwise every item is read once, for its label.
        val: The same. Without it, some training rows are held out.
        test: The same.
        predict: The same. Without it, the test rows, else the validation rows.
    """

    train: Any = None
    val: Any = None
    test: Any = None
    _: KW_ONLY
    predict: Any = None

    _fields = "image", "augmented"

    def _check(self) -> None:
        super()._check()
        if not self._given_splits:
            raise ValueError("TorchDatasetDataModule needs data: pass train=dataset.")
        for split, dataset in self._given_splits.items():
            indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
            if not indexed or isinstance(dataset, str | tuple | type):
                raise ValueError(
                    f"{split}= must be a map-style data set, with a length and items by number, not a "
                    f"{type(dataset).__name__}. For (images, labels), use ArrayDataModule."
                )

    def _read_sources(self) -> Mapping[str, Source]:
        with borrowed_generators() as seed:
            seed(0)
            sources = {split: TorchDatasetSource(dataset) for split, dataset in self._given_splits.items()}
            targets = {split: source.targets for split, source in sources.items() if source.targets is not None}
        names = sorted({str(name) for labels in targets.values() if labels.dtype.kind in "US" for name in labels})
        for split, labels in targets.items():
            classes = self._known_classes() or listed_classes(self._given_splits[split]) or names or None
            sources[split].columns, sources[split].classes = (
                {"label": numbered(split, labels, classes or [])},
                classes,
            )
        for source in sources.values():
            vars(source)["fixed_decoding"] = Decoding(channels=1 if source.grey else 3, apply_exif=False)
        return sources

    def _before_serving(self, split: str) -> None:
        if split != "val":
            return
        if self._corpus.split(split).source is self._corpus.sources.get("train") and self._augments_by_itself:
            warn(
                "Validation rows are held out of a data set that augments by itself, so they are augmented too. "
                "Move its transform to train_transforms, or pass val=."
            )

    @derived(CORPUS_DEPENDS_ON)
    def _augments_by_itself(self) -> bool:
        source = self._corpus.sources["train"]
        assert isinstance(source, TorchDatasetSource)
        with borrowed_generators() as seed:
            seed(0)
            rows = np.resize(source.probed, 16)
            return not all(map(np.array_equal, source.read(rows), source.read(rows)))
