"""From options to the objects that do the work: a task, a corpus and a feed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from lightning_data import recipes
from lightning_data.datamodules.declaring import defaults, is_default
from lightning_data.datamodules.options import (
    CaptionOptions,
    DecodeOptions,
    DetectionOptions,
    Options,
    SegmentationOptions,
    TextOptions,
)
from lightning_data.errors import DataError, warn
from lightning_data.recipes import GREY_MEAN, GREY_STD, Recipe
from lightning_data.sources.masked import masks_from_labels, with_settled_masks
from lightning_data.sources.relabelling import relabelled
from lightning_data.sources.source import Source
from lightning_data.targets.masks import Masks
from lightning_data.tasks.captions import Captioning
from lightning_data.tasks.classification import Classification
from lightning_data.tasks.detection.task import Detection
from lightning_data.tasks.segmentation.task import Segmentation
from lightning_data.tasks.stacks import as_recipe, at_size, overridden
from lightning_data.tasks.task import Task
from lightning_data.tasks.text import TEXT_FIELDS, TextClassification

_Built = TypeVar("_Built")


def from_options(cls: Callable[..., _Built], options: Options, **others: Any) -> _Built:
    """A dataclass whose fields are the options of the same names, apart from `others`."""
    names = [declared.name for declared in fields(cls) if declared.init]  # type: ignore[arg-type]
    return cls(**{name: getattr(options, name) for name in names if hasattr(options, name)} | others)


def classification(options: Options, usual: Recipe, image_shape: tuple[int, int, int] | None) -> Classification:
    """The task of images with a label each. `usual` is what ``recipe=None`` stands for."""
    given = [side for side in ("train_transforms", "eval_transforms") if getattr(options, side) is not None]
    arguments = {
        **_for_pictures(options, usual if options.recipe is not None else at_size(usual, options.image_size)),
        "image_shape": image_shape,
        "lone_side": given[0] if len(given) == 1 else None,
    }
    if options.text_column is None and options.tokenizer is None:
        _warn_of_unused(options, "images with a label each", DetectionOptions, TextOptions)
        return from_options(Classification, options, **arguments, returns=options.returns or ("image", "label"))
    _warn_of_unused(options, "images with captions", DetectionOptions)
    options._check_text()
    captions = from_options(TextClassification, options, returns=TEXT_FIELDS, text_column=options.text_column or "")
    returns = options.returns or ("image", *TEXT_FIELDS)
    return from_options(Captioning, options, **arguments, returns=returns, captions=captions)


def detection(options: Options) -> Detection:
    """The task of images with boxes."""
    options._check_detection()
    if options.returns is not None:
        raise ValueError("Batches with boxes are chosen with target_format, not returns. Leave out returns.")
    _warn_of_unused(options, "images with boxes", CaptionOptions)
    if options.task is not None:
        raise ValueError(f"task={options.task!r} is for a label on each row, and this data has boxes. Leave it out.")
    usual = Detection.usual_recipe(options.target_format, options.image_size)
    return from_options(Detection, options, **_for_pictures(options, usual))


def segmentation(options: Options, usual: str = "segmentation", channels: int | None = None) -> Segmentation:
    """The task of images with masks.

    Args:
        options: The options of the DataModule.
        usual: Names the recipe that ``recipe=None`` stands for.
        channels: The number of channels, if the data decides it and the option of that name does not.
    """
    _warn_of_unused(options, "images with masks", DetectionOptions, CaptionOptions)
    if options.task not in (None, "segmentation"):
        raise ValueError(f"task={options.task!r} is for a label on each row, and this data has masks. Leave it out.")
    scaling = {} if (channels or options.channels) == 3 else {"mean": GREY_MEAN, "std": GREY_STD}
    evaluation_is_chosen = any(
        given is not None for given in (options.eval_transforms, options.recipe, options.image_size)
    )
    return from_options(
        Segmentation,
        options,
        **_for_pictures(options, as_recipe({"name": usual, **scaling}, options.image_size)),
        returns=options.returns or ("image", "mask"),
        only_training_is_chosen=options.train_transforms is not None and not evaluation_is_chosen,
    )


def text_classification(options: Options, counted: tuple[str, ...] = ("train",)) -> TextClassification:
    """The task of texts with a label each. The words of the `counted` splits make the vocabulary."""
    options._check_text()
    for name in "recipe", "train_transforms", "eval_transforms", "image_size":
        if getattr(options, name) is not None:
            raise ValueError(
                f"{name} is for images, and this data is text. Leave it out: text takes num_words, "
                "sequence_length, word_index and tokenizer."
            )
    _warn_of_unused(options, "text", DetectionOptions, DecodeOptions)
    if options.tokenizer is not None and options.num_words != defaults(TextOptions)["num_words"]:
        warn("num_words has no effect beside a tokenizer, which has its own vocabulary.")
    usual = ("tokens", "label") if options.tokenizer is None else ("tokens", "attention_mask", "label")
    returns = usual if options.returns is None else options.returns
    return from_options(TextClassification, options, returns=returns, counted=counted, text_column=None)


def photo_recipe(channels: int) -> Recipe:
    """The usual recipe of photographs, in colour or in grey."""
    return recipes.imagenet() if channels == 3 else recipes.imagenet(mean=GREY_MEAN, std=GREY_STD)


def with_targets(
    sources: Mapping[str, Source], options: Options, classes: Sequence[str] | None
) -> Mapping[str, Source]:
    """The sources with the targets that ``task`` asks for, and with labels for the values of their masks."""
    if options.task == "segmentation":
        sources = masks_from_labels(sources)
    elif options.task is not None:
        sources = relabelled(sources, options.task, classes)
    has_masks = any(isinstance(source.mask_annotations, Masks) for source in sources.values())
    if not has_masks and options.task != "segmentation":
        _warn_of_unused(options, 'not served as masks (task="segmentation")', SegmentationOptions)
        return sources
    if options.balance_classes:
        raise ValueError("balance_classes needs one class for each image. For masks, use class_weights().")
    return with_settled_masks(sources, options.label_map, classes, options.ignore_index, options.apply_exif)


def with_words(task: Task, words: str | None) -> Task:
    """The task with a checkpoint's vocabulary, if there is one and the task has texts."""
    if words is not None and isinstance(task, TextClassification):
        return replace(task, trained_words=words)
    if words is not None and isinstance(task, Captioning):
        return replace(task, captions=replace(task.captions, trained_words=words))
    return task


def listed_classes(given: Any) -> Sequence[str] | None:
    """The names that the option ``classes`` lists, or that the file which it names does."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return _numbered_classes(given)
    if isinstance(given, set | frozenset):
        raise ValueError("classes is a set, which has no order. Pass a list in label order, such as sorted(classes).")
    if not isinstance(given, str) and hasattr(given, "__iter__"):
        return [str(name) for name in given]
    try:
        lines = Path(given).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError, TypeError) as error:
        raise DataError(
            f"classes={str(given)!r} must be a list of names, or a UTF-8 text file of them: {error}"
        ) from None
    return [line.strip() for line in lines if line.strip()]


def _numbered_classes(given: Mapping[Any, Any]) -> list[str]:
    """The names in label order, from a mapping of names to labels or of labels to names."""
    for labels, names in (given.values(), given.keys()), (given.keys(), given.values()):
        by_label = {str(label): str(name) for label, name in zip(labels, names, strict=True)}
        wanted = [str(label) for label in range(len(given))]
        if by_label.keys() == set(wanted):
            return [by_label[label] for label in wanted]
    raise ValueError("classes is a mapping, but not between names and the labels 0, 1, 2... Pass a list of names.")


def _for_pictures(options: Options, usual: Recipe) -> Mapping[str, Any]:
    recipe = usual if options.recipe is None else as_recipe(options.recipe, options.image_size)
    return {
        "recipe": overridden(recipe, options.train_transforms, options.eval_transforms),
        "decoding": options._decoding(),
        "cache_folder": options._cache_folder(),
    }


def _warn_of_unused(options: Options, kind: str, *groups: type) -> None:
    """Warn of each option of these groups that is given, though this kind of data has no use for it."""
    for group in groups:
        for name, default in defaults(group).items():
            if name != "storage_options" and not is_default(getattr(options, name), default):
                warn(f"{name} has no effect on this data, which is {kind}. Leave it out.")
