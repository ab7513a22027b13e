"""A summary of a DataModule, for a terminal or a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lightning_data.errors import listed
from lightning_data.explore import summaries
from lightning_data.explore.label_masks import as_masks, described_map
from lightning_data.loading.feed import Feed
from lightning_data.sampling.ranges import same_rows
from lightning_data.split_names import SPLITS
from lightning_data.splits.split import Split
from lightning_data.tasks.task import ModelInput, Task


@dataclass(frozen=True, repr=False)
class Info:
    """What `DataModule.info` returns.

    Attributes:
        name: The DataModule's class.
        sizes: The rows that each split serves.
        full_sizes: The rows that each had before any subset or exclusion.
        dims: The shape of the model's input for one row; `None` stands for a length that varies.
        dtype: Its type, such as ``"float32"``.
        classes: The name of each label.
        transforms: The ops of ``"train"`` and of ``"eval"``.
        notes: For each split, whatever was skipped, dropped, clipped or renumbered, and what was found.
        label_maps: For each split that has label masks, the label of each stored value, as text.
        ignore_index: For segmentation, the label of pixels that have no class.
    """

    name: str
    sizes: Mapping[str, int]
    full_sizes: Mapping[str, int]
    dims: tuple[int | None, ...]
    dtype: str
    classes: Sequence[str]
    transforms: Mapping[str, Sequence[str]]
    notes: Mapping[str, Mapping[str, int | str]]
    label_maps: Mapping[str, str] = field(default_factory=dict)
    ignore_index: int | None = None

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def _lines(self) -> summaries.Lines:
        lines = []
        for split in sorted({*self.sizes, *self.notes}, key=SPLITS.index):
            size, full_size = self.sizes.get(split, 0), self.full_sizes.get(split, 0)
            of = "" if size == full_size else f" of {full_size:,}"
            lines.append((split, f"{size:,}{of} rows"))
            notes = self.notes.get(split, {}).items()
            lines += [("", f"{what}: {note:,}" if isinstance(note, int) else f"{what}: {note}") for what, note in notes]
        shape = " x ".join("any" if side is None else str(side) for side in self.dims)
        lines.append(("input", f"{shape} {self.dtype}".strip()))
        if self.classes:
            lines.append(("classes", f"{self.num_classes:,}: {listed(self.classes, 10)}"))
        elif not any("classes" in notes for notes in self.notes.values()):  # which says why they are unknown
            lines.append(("classes", "none"))
        distinct_maps = set(self.label_maps.values())
        if len(distinct_maps) == 1:
            lines.append(("label map", distinct_maps.pop()))
        else:
            lines += [("label map", f"{split}: {text}") for split, text in self.label_maps.items()]
        if self.ignore_index is not None:
            lines.append(("ignored", f"pixels are {self.ignore_index}: give the loss ignore_index={self.ignore_index}"))
        for side, ops in self.transforms.items():
            lines += [("" if place else f"{side} ops", op) for place, op in enumerate(ops or ["none"])]
        return lines

    def __repr__(self) -> str:
        return summaries.as_text(self.name, self._lines())

    def _repr_html_(self) -> str:
        return summaries.as_html(self.name, self._lines())


def summarise(name: str, feed: Feed, task: Task, classes: Sequence[str], model_input: ModelInput) -> Info:
    """What the DataModule of that name serves."""
    splits = dict(feed.corpus.splits)
    if "predict" in splits and _repeats_another(splits, "predict"):
        del splits["predict"]
    notes: dict[str, dict[str, int | str]] = {}
    told = set()
    for key, split in splits.items():
        notes[key] = {}
        if id(split.source) not in told:
            told.add(id(split.source))
            notes[key] |= {**split.source.notes, **split.source.row_targets.remarks(), **task.notes(feed.corpus, key)}
        notes[key] |= split.notes
        if skipped := len(feed.failures[key].reasons):
            notes[key]["unreadable rows skipped so far"] = skipped
        weights = feed.weights(key) if key == "train" else None
        if weights is not None and not weights.all():
            notes[key]["rows never served, as their weight is 0"] = int((weights == 0).sum())
    for key, source in feed.corpus.unserved_sources().items():
        notes[key] = {"rows left out for want of labels": len(source), **source.notes, **notes.get(key, {})}
    targets = {key: split.source.row_targets for key, split in splits.items()}
    masks = {key: own for key, target in targets.items() if (own := as_masks(target)) is not None}
    return Info(
        name=name,
        sizes={key: len(split.rows) for key, split in splits.items()},
        full_sizes={key: split.full_size for key, split in splits.items()},
        dims=model_input[0],
        dtype=model_input[1],
        classes=classes,
        transforms=task.described_ops(),
        notes=notes,
        label_maps={key: described_map(own.meaning) for key, own in masks.items() if own.labelled().any()},
        ignore_index=next((own.ignore_index for own in masks.values()), None),
    )


def _repeats_another(splits: Mapping[str, Split], name: str) -> bool:
    """Whether a split has just the rows of another."""
    own = splits[name]
    others = [split for key, split in splits.items() if key != name and split.source is own.source]
    return any(same_rows(split.rows, own.rows) for split in others)
