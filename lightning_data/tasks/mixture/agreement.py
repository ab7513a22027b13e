"""What the members of a mixture must have in common to share a batch."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from lightning_data.errors import DataError, concerning, warn
from lightning_data.sampling.keyed import digest
from lightning_data.splits.mixed import NEW_CATEGORY_IDS, MixedCorpus
from lightning_data.tasks.captions import Captioning
from lightning_data.tasks.classification import Classification
from lightning_data.tasks.detection.batcher import objects_of
from lightning_data.tasks.detection.task import Detection
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.segmentation.batcher import masks_of
from lightning_data.tasks.segmentation.task import Segmentation
from lightning_data.tasks.task import Task
from lightning_data.tasks.text import TextClassification
from lightning_data.transforms.specs import described

_KINDS: dict[type, str] = {
    Classification: "images with a label each",
    Captioning: "images with captions",
    Detection: "images with boxes",
    Segmentation: "images with masks",
    TextClassification: "texts",
}


def require_equal(values: Mapping[str, Any], what: str, remedy: str = "Give all members the same.") -> None:
    """Raise a `ValueError` unless all members, by name, have the same value. `what` has a ``{}`` for it."""
    for name, value in values.items():
        first_name, first = next(iter(values.items()))
        if value != first:
            raise ValueError(
                f"Member {first_name} has {what.format(first)}, but member {name} has {what.format(value)}. {remedy}"
            )


def check_tasks(tasks: Mapping[str, Any]) -> None:
    """Refuse members whose batches are laid out differently. It reads no data."""
    kinds = {name: _KINDS[type(task)] for name, task in tasks.items()}
    require_equal(kinds, "{}", "A mixture has one task. To serve several side by side, use CombinedDataModule.")
    first = next(iter(tasks.values()))
    if isinstance(first, PictureTask):
        for side in "train", "eval":
            views = {name: _views(task, side == "train") for name, task in tasks.items()}
            require_equal(views, f"{{}} in {side}_transforms", "They cannot share a batch.")
    if isinstance(first, Detection):
        for option in "target_format", "category_ids", "masks", "keypoints":
            require_equal({name: getattr(task, option) for name, task in tasks.items()}, f"{option}={{!r}}")
        for option, attribute in ("pad_to", "side"), ("max_boxes", "max_boxes"):
            require_equal({name: getattr(task.layout, attribute, None) for name, task in tasks.items()}, option + "={}")


def check_data(tasks: Mapping[str, Task], corpus: MixedCorpus) -> None:
    """Refuse members whose samples cannot share a batch, or whose ids or labels mean different things."""

    def of_each(value: Callable[[Any, Any], Any], split: str | None = None) -> dict[str, Any]:
        values = {}
        for name, own in corpus.members.items():
            if own.splits and (split is None or split in own.splits):
                with concerning(f"Member {name}"):
                    values[name] = value(tasks[name], own)
        return values

    first = next(iter(tasks.values()))
    if isinstance(first, TextClassification | Captioning):
        remedy = "Their ids would mean different words. Give all the same tokenizer=, or word_index= and num_words=."
        require_equal(of_each(_vocabulary), "{}", remedy)
        require_equal(of_each(lambda task, own: _text(task).vocabulary(own).padding), "{}", _PADDING)
    if isinstance(first, Segmentation):
        require_equal(of_each(_ignore_index), "ignore_index={}")
    if isinstance(first, Detection):
        if first.category_ids == "original" and NEW_CATEGORY_IDS in corpus.source.notes:
            raise DataError('The members give their classes different ids. Leave out category_ids="original".')
        if first.keypoints:
            require_equal(of_each(_keypoint_names), "the keypoints {}")
    if isinstance(first, PictureTask):
        for split in corpus.splits:
            with suppress(DataError):  # loading reports an unreadable row
                inputs = of_each(lambda task, own: _input(task, own, split), split)  # noqa: B023
                remedy = "They cannot share a batch. Give all the same image_size and channels, and scale all or none."
                require_equal(inputs, f"{split} images of {{}}", remedy)
        _warn_of_scalings(of_each(lambda task, _: described([op for op in task.stack(False).ops if op.scales][-1:])))


_PADDING = "Give all the same sequence_length, and tokenizers that pad alike."


def _views(task: PictureTask, training: bool) -> str:
    stack = task.stack(training)
    return f"{len(stack.at(0).views)} Views" if stack.has_views else "no Views"


def _text(task: Any) -> TextClassification:
    return task.captions if isinstance(task, Captioning) else task


def _vocabulary(task: Task, corpus: Any) -> str:
    text = _text(task)
    vocabulary: Any = text.vocabulary(corpus)
    ids = vocabulary.ranks if text.tokenizer is None else vocabulary.tokenizer.get_vocab()
    return f"a vocabulary of {text.vocab_size:,} ids with the checksum {digest(ascii(sorted(ids.items())).encode()):x}"


def _ignore_index(_: Task, corpus: Any) -> int:
    return masks_of(corpus.split(corpus.first_split).source).ignore_index


def _keypoint_names(_: Task, corpus: Any) -> Sequence[str]:
    keypoints = objects_of(corpus.split(corpus.first_split).source).keypoints
    return () if keypoints is None else keypoints.names


def _input(task: Task, corpus: Any, split: str) -> str:
    """What must be alike in the images of a batch. With boxes or masks they are padded, so their sides may differ."""
    shape, dtype = Task.measured_input(task, corpus, split)
    if isinstance(task, Classification):
        return f"{' x '.join(map(str, shape))} {dtype}"
    return f"{shape[0]} channel(s) of {dtype}"


def _warn_of_scalings(scalings: Mapping[str, Sequence[str]]) -> None:
    try:
        require_equal({name: ops[0] for name, ops in scalings.items() if ops}, "{}", "")
    except ValueError as difference:
        warn(f"{difference}The model gets their pixels in different units. Unless that is meant, scale all alike.")
