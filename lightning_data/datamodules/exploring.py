"""The members of a DataModule that look at its data."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_data.datamodules.partition import Split
from lightning_data.datamodules.serving import Serving
from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError, as_count, check_count
from lightning_data.explore import samples
from lightning_data.explore.info import Info
from lightning_data.explore.parts import Part
from lightning_data.explore.report import Report
from lightning_data.explore.statistics import Statistics, measure
from lightning_data.formats.folders.classes import UntrainedClass
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.workers import usable_cores
from lightning_data.sampling.schedule import Step
from lightning_data.tasks.images import PictureBatcher
from lightning_data.transforms.specs import described

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Exploring(Serving):
    """Hands splits to the functions of `lightning_data.explore`."""

    if TYPE_CHECKING:
        decode: Callable[..., Any]  # of text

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

    def show(
        self, split: str = "train", *, index: int | None = None, count: int | None = None, epoch: int = 0, step: int = 0
    ) -> "Figure":
        """A matplotlib figure of the front of a batch, as the model gets it but unscaled, with names and boxes.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            index: Show this row of the split instead: its original, then what the split's transforms make of it.
            count: The most rows, or augmentations of one row. By default, what fills a screen.
            epoch: As in `batch`.
            step: As in `batch`.
        """
        from lightning_data.explore import figures

        epoch = as_count("epoch", epoch, 0)
        if count is not None:
            check_count("count", count)
        dataset, part = self._dataset(split, split == "train"), self._part(split, self._split(split))
        if index is None:
            chosen = samples.front(self._step(split, dataset, epoch, step), dataset.batcher, count)
            title = f"{split}, epoch {epoch}, step {step}" if split == "train" else f"{split}, step {step}"
        else:
            chosen = samples.repeated(index, dataset, count if split == "train" else 1, epoch)
            title = f"{split}[{index}]: {samples.name_of(part, int(dataset.rows[index]))}"
        parcel = dataset.assemble(chosen)  # fails as a loader would, or has rows that stand in for unreadable ones
        self._failures[split].add(parcel.failures)
        chosen = parcel.step
        if not isinstance(dataset.batcher, PictureBatcher):
            return figures.table(samples.text_rows(dataset, chosen, self._classes, self.decode), title)
        if index is None:
            return figures.grid(samples.batch_tiles(dataset, chosen, self._classes), title)
        return figures.grid(samples.augmentation_tiles(part, dataset, chosen, self._classes), title)

    def statistics(self) -> Statistics:
        """Class counts, and the training split's sizes and exact channel means and deviations before any transform."""
        skip = self._decode_options.on_error == "skip"
        return measure(self._parts(self._splits), self._classes, self._threads, skip)

    def audit(self) -> Report:
        """Read every row, and report what is wrong: unreadable files, copies, leaks between splits, and more.

        Pass the report as ``exclude=`` to leave the bad rows out. No file is changed.
        """
        from lightning_data.explore.audit import audit

        try:
            splits = self._listed_splits
        except UntrainedClass as error:  # with every class named, it is one that the training split is missing
            wider = copy.copy(self)
            wider.classes = error.classes
            return wider.audit()
        return audit(self._parts(splits), self._classes, self._threads)

    def _step(self, split: str, dataset: SplitDataset, epoch: int, step: int) -> Step:
        if split == "train" and self.drop_last and len(dataset) < self._batch_size(True).rows:
            return Step.of(np.arange(len(dataset)))  # too few rows to train on, but not to look at
        return self._global_step(split, self._global_schedule(split, dataset), epoch, step)

    @property
    def _listed_splits(self) -> Mapping[str, Split]:
        """The splits, with any rows that set-up refuses or skips."""
        return self._splits

    @property
    def _threads(self) -> int:
        return usable_cores() if self.num_workers is None else max(self.num_workers, 1)

    def _part(self, name: str, split: Split, without: np.ndarray | tuple[()] = ()) -> Part:
        origins = [own for own, source in self._sources.items() if source is split.source]
        pictures = isinstance(self._batcher(split.source, False), PictureBatcher)
        reader = PictureReader(split.source, self._decode_options._decoding()) if pictures else None  # past any cache
        rows = split.rows[~np.isin(split.rows, without)]
        return Part(name, name if name in origins else origins[0], split.source, rows, reader)

    def _parts(self, splits: Mapping[str, Split]) -> list[Part]:
        """Each row once: predicting on the validation rows, or validating on the test rows, adds none."""
        if not splits:
            raise DataError("The data has no rows in any split.")
        parts: dict[str, Part] = {}
        for name in [name for name in ("train", "test", "val", "predict") if name in splits]:
            # One source that is given for training and for evaluation is a leak, so only predict looks at train.
            rivals = [part for part in parts.values() if part.name != "train" or name == "predict"]
            taken = [part.rows for part in rivals if part.source is splits[name].source]
            parts[name] = self._part(name, splits[name], np.concatenate(taken) if taken else ())
        return [parts[name] for name in splits if len(parts[name].rows)]

    def _predicts_apart(self) -> bool:
        predict = self._splits["predict"]
        others = (split for name, split in self._splits.items() if name != "predict")
        return not any(split.source is predict.source and np.array_equal(split.rows, predict.rows) for split in others)

    def __str__(self) -> str:
        return str(self.info())

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()
