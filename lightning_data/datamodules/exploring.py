"""The members of a DataModule that look at its data."""

import numpy as np

from lightning_data.datamodules.data import Data
from lightning_data.explore.info import Info
from lightning_data.transforms.specs import described


class Exploring(Data):
    """Hands splits to the functions of `lightning_data.explore`."""

    def info(self) -> Info:
        """Sizes before and after subsetting, the input's shape and type, classes, ops, and what was left out."""
        splits = {name: split for name, split in self._splits.items() if name != "predict" or self._predicts_apart()}
        notes, told = {}, set()
        for name, split in splits.items():
            notes[name] = {**({} if id(split.source) in told else split.source.notes), **split.notes}
            told.add(id(split.source))
            if skipped := len(self._failures[name].reasons):
                notes[name]["unreadable rows skipped so far"] = skipped
        return Info(
            name=type(self).__name__,
            sizes={name: len(split.rows) for name, split in splits.items()},
            full_sizes={name: split.full_size for name, split in splits.items()},
            dims=self.dims,
            dtype=self._input[1],
            classes=self.classes,
            transforms={"train": described(self._recipe.train), "eval": described(self._recipe.eval)},
            notes=notes,
        )

    def _predicts_apart(self) -> bool:
        predict = self._splits["predict"]
        others = (split for name, split in self._splits.items() if name != "predict")
        return not any(split.source is predict.source and np.array_equal(split.rows, predict.rows) for split in others)

    def __str__(self) -> str:
        return str(self.info())

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()
