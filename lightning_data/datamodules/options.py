"""The options of the DataModules, each declared, documented and checked once.

A DataModule is a dataclass that inherits these as fields, so its signature is complete for ``help()``, for type
checkers and for LightningCLI.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np

from lightning_data.datamodules.declaring import option
from lightning_data.decoding.stored import Decoding, JpegDecoder
from lightning_data.errors import check_choice, check_count, warn
from lightning_data.files.storage import cache_folder
from lightning_data.recipes import Recipe
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.targets.label_map import plain_map
from lightning_data.targets.target import LabelKind
from lightning_data.tasks.detection.task import CategoryIds, TargetFormatName
from lightning_data.transforms.base import Op, Transform

PathLike = str | os.PathLike
OnError = Literal["raise", "skip"]
# Not a bare float: typing may swap `int | float` for a cached `float | int`, and a config's count would become a float.
Amount = int | Annotated[float, "fraction"]

# The least value of each common option that is a whole number or None.
_LEAST_COUNTS = {
    **dict.fromkeys(["batch_size", "global_batch_size", "eval_batch_size", "substeps", "image_size"], 1),
    **dict.fromkeys(["num_workers", "seed", "subset_seed", "fold"], 0),
    "num_folds": 2,
}
# What other libraries take for a kind of cache, and switches that were written as text.
_CACHE_MODES = {"memory", "mem", "ram", "disk", "auto", "none", "true", "false", "yes", "no", "on", "off", "0", "1"}


@dataclass(kw_only=True, eq=False, repr=False)
class OptionGroup:
    """Options that belong together. Each group's ``_check`` checks its own, and calls the next group's."""

    def _check(self) -> None:
        for field in fields(self):
            value: Any = vars(self).get(field.name)
            if isinstance(value, np.generic):  # as from a loop over np.linspace
                vars(self)[field.name] = value = value.item()
            if getattr(value, "ndim", 0) and field.type is not Any and "Sequence" not in str(field.type):
                hint = " For rows of your own choice, pass val=, or groups." if field.name == "val_split" else ""
                raise ValueError(f"{field.name} must be one value, not an array of shape {tuple(value.shape)}.{hint}")
            if field.type is bool and not isinstance(value, bool):
                raise ValueError(f"{field.name}={value!r} must be True or False.")
            if field.type == PathLike and not isinstance(value, PathLike):
                raise ValueError(f"{field.name}={value!r} must be a path.")


@dataclass(kw_only=True, eq=False, repr=False)
class CommonOptions(OptionGroup):
    """The options of every DataModule."""

    batch_size: int | None = option(
        None, "batches", "Rows in a training batch on each device. 32, unless `global_batch_size` is given instead."
    )
    global_batch_size: int | None = option(
        None, "batches", "Rows in a training batch over all devices. Batches are then the same on any number of them."
    )
    eval_batch_size: int | None = option(
        None, "batches", "Rows in an evaluation batch, counted as the training one is. By default equal to it."
    )
    substeps: int | None = option(
        None,
        "order",
        "Serve training batches in groups of this many, on a leading axis. The next epoch fills up the last group.",
    )
    num_workers: int | None = option(
        None, "loading", "Processes that load for each device. By default, what suits the data and the cores."
    )
    pin_memory: bool | None = option(
        None, "loading", "Pin batches before they are copied. By default, if they go to a CUDA device."
    )
    seed: int | None = option(
        None,
        "batches",
        "Decides order and augmentation. By default that of ``seed_everything`` when a run starts, else 0.",
    )
    split_seed: int = option(42, "splits", "Decides which rows are held out for validation, or are in which fold.")
    subset_seed: int | None = option(None, "splits", "Decides which rows are in a subset. By default `split_seed`.")
    groups: Any = option(
        None,
        "data",
        "Rows that must stay in one split: a value for each training row, the name of a column, or a regular "
        "expression whose first group (or whole match) in each path names the group.",
    )
    val_split: Amount | Literal["test", "all"] | None = option(
        None,
        "splits",
        'The fraction or count of training rows to validate on, 0 for none, ``"all"``, or ``"test"`` for the test '
        "split. By default the data set's own validation split, else a stratified 10%.",
    )
    num_folds: int | None = option(
        None, "splits", "Validate on one of this many stratified folds, in place of `val_split`."
    )
    fold: int | None = option(None, "splits", "Which fold to validate on: from 0, or a value of `fold_column`.")
    fold_column: str | None = option(
        None, "splits", "A column with your own fold for each training row, in place of `num_folds`.", added=True
    )
    split_column: str | None = option(
        None, "splits", 'A column with your own split for each row: "train", "val", "test" or "predict".', added=True
    )
    test_split: Amount | Literal["all"] | None = option(
        None,
        "splits",
        'The fraction or count of training rows to test on, or ``"all"``, where the data has no test split. They are '
        "held out before the validation rows.",
        added=True,
    )
    train_subset: Amount | None = option(
        None, "splits", "The fraction or count of training rows to keep, after validation rows are held out."
    )
    eval_subset: Amount | None = option(
        None, "evaluation", "The fraction or count of validation rows, and of test rows, to keep."
    )
    subset_method: SubsetMethod = option(
        "stratified",
        "splits",
        '``"stratified"`` (scikit-learn\'s rows), ``"nested"`` (stratified, and a smaller subset lies inside a '
        'larger), ``"per_class"`` (that many of each class) or ``"first"``.',
    )
    shuffle: bool = option(True, "order", "Train in a new order every epoch.")
    drop_last: bool = option(True, "order", "Leave out the training rows that do not fill a batch.")
    balance_classes: bool = option(
        False, "order", "Train on every class equally often, by repeating rows of the rare ones."
    )
    sample_weights: Any = option(
        None,
        "data",
        "How often each training row is served, relative to the others: the name of a column, or a value for each row "
        "of the source. An epoch keeps its length.",
        added=True,
    )
    repeats: int = option(
        1,
        "order",
        "Repeated augmentation: serve each training row this many times in a row, augmented anew each time. An epoch "
        "keeps its length, so it has fewer distinct rows.",
        added=True,
    )
    image_size: int | None = option(
        None,
        "transforms",
        "The side of the images that the recipe gives, in training and in evaluation; with boxes, the longest side.",
        added=True,
    )
    recipe: str | Recipe | dict[str, Any] | None = option(
        None,
        "transforms",
        "A `Recipe`, the name of a function in `lightning_data.recipes`, or a mapping with that ``name`` and the "
        "function's arguments. By default the data set's usual one.",
    )
    train_transforms: Sequence[Op] | Op | None = option(
        None, "transforms", "A list of ops, or one callable, in place of the recipe's training side."
    )
    eval_transforms: Sequence[Op] | Op | None = option(
        None, "transforms", "The same for evaluation. If only one side is given, the other takes over its scaling ops."
    )
    returns: Mapping[str, str] | Sequence[str] | None = option(
        None,
        "data",
        "The fields of a batch: a sequence for a tuple, or a mapping from keys to fields for a dict. By default "
        '``("image", "label")``, or ``("tokens", "label")`` for text, with ``"attention_mask"`` between them under '
        "a tokenizer.",
    )
    exclude: Any = option(
        None,
        "data",
        "Rows to leave out: a report from `audit`, a list of paths or of training source rows, or a mapping from "
        "splits to such lists.",
    )
    hold_signals: bool = option(
        True,
        "loading",
        "On several ranks or under SLURM, let a signal that preempts a fit wait until all ranks are between the "
        "same two batches.",
        added=True,
    )

    def _check(self) -> None:
        super()._check()
        for name, least in _LEAST_COUNTS.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        check_count("split_seed", self.split_seed, 0)
        check_count("repeats", self.repeats, 1)
        for name in "split_seed", "subset_seed":
            if (getattr(self, name) or 0) >= 2**32:
                raise ValueError(f"{name}={getattr(self, name)} must be below 2**32, as scikit-learn's seeds are.")
        for name in "train_transforms", "eval_transforms":
            ops = getattr(self, name)
            if not (ops is None or isinstance(ops, list | tuple | Mapping | Transform) or callable(ops)):
                raise ValueError(f"{name}={ops!r} must be a list of ops, or one callable. A name goes in recipe.")
        if self.batch_size is not None and self.global_batch_size is not None:
            raise ValueError(
                "batch_size (per device) and global_batch_size (over all) exclude each other. Set one to None."
            )
        if self.substeps is not None and not self.drop_last:
            raise ValueError("substeps groups batches of one size, so it needs drop_last=True.")
        if self.repeats > 1 and not self.shuffle:
            raise ValueError(f"repeats={self.repeats} needs shuffle=True, or every epoch would miss the same rows.")
        if self.sample_weights is not None and self.balance_classes:
            raise ValueError("sample_weights and balance_classes both say how often rows are served. Leave one out.")
        if self.image_size is not None and self.train_transforms is not None and self.eval_transforms is not None:
            raise ValueError("image_size resizes the recipe, and both of its sides are replaced. Leave it out.")
        self._check_splits()
        names = list(self.returns.values()) if isinstance(self.returns, Mapping) else self.returns
        if names is not None and not (isinstance(names, list | tuple) and {type(name) for name in names} == {str}):
            raise ValueError(f'returns={self.returns!r} must list fields, as in ("image",) or {{"x": "image"}}.')

    def _check_training_rows_remain(self) -> None:
        """Refuse an option that divides the training rows, if another has taken them all."""
        if self.test_split == "all":
            taker, dividers = "test_split", ["train_subset", "groups", "fold"]
            if self.val_split not in (0, "test"):
                dividers.append("val_split")
        elif self.val_split == "all":
            taker, dividers = "val_split", ["train_subset"]
            if self.test_split is None:
                dividers.append("groups")
        else:
            return
        for name in dividers:
            if getattr(self, name) is not None:
                raise ValueError(f'{taker}="all" leaves no training rows for {name}. Leave out one of them.')

    def _check_splits(self) -> None:
        if self.val_split not in (None, 0, "test", "all"):
            _check_amount("val_split", self.val_split, whole=False)
        for name in "train_subset", "eval_subset":
            if getattr(self, name) is not None:
                _check_amount(name, getattr(self, name), whole=True)
        check_choice("subset_method", self.subset_method, get_args(SubsetMethod))
        if self.test_split not in (None, "all"):
            _check_amount("test_split", self.test_split, whole=False)
        self._check_training_rows_remain()
        for name in "fold_column", "split_column":
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f"{name}={getattr(self, name)!r} must be the name of a column.")
        choosers = [name for name in ("num_folds", "fold_column", "val_split") if getattr(self, name) is not None]
        if len(choosers) > 1:
            raise ValueError(f"{choosers[0]} and {choosers[1]} both choose the validation rows. Set one to None.")
        if self.num_folds is None and self.fold_column is None and self.fold is not None:
            raise ValueError(f"fold={self.fold} needs num_folds, or fold_column.")
        if self.fold_column is not None and self.fold is None:
            raise ValueError(f"fold_column={self.fold_column!r} needs fold, to say which one to validate on.")
        if self.num_folds is not None and self.fold not in range(self.num_folds):
            raise ValueError(
                f"num_folds={self.num_folds} needs a fold from 0 to {self.num_folds - 1}, not {self.fold}."
            )
        if isinstance(self.groups, str):
            try:
                re.compile(self.groups)
            except re.error as error:
                raise ValueError(f"groups={self.groups!r} is not a valid regular expression: {error}.") from None


def _check_amount(option: str, value: object, whole: bool) -> None:
    count = isinstance(value, int) and not isinstance(value, bool) and value >= 1
    fraction = isinstance(value, float) and (0 < value < 1 or (whole and value == 1))
    if not (count or fraction):
        others = {"val_split": ', 0 for none, "all", or "test"', "test_split": ', or "all"'}.get(option, "")
        raise ValueError(f"{option}={value!r} must be a fraction between 0 and 1, or a whole number of rows{others}.")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassOptions(OptionGroup):
    """The options of data sets whose labels are the user's own. `DataModule.classes` takes the value of the first."""

    classes: Sequence[str] | PathLike | None = option(
        None, "data", "The names of the classes in label order, or a text file with one on each line."
    )
    task: LabelKind | None = option(
        None,
        "data",
        'What the labels are: ``"multiclass"``, ``"multilabel"`` (batches have N x classes floats), '
        '``"regression"`` or ``"segmentation"`` (masks). By default whole numbers and names are classes, and anything '
        "else is served as it is.",
        added=True,
    )

    def _check(self) -> None:
        super()._check()
        if self.task is not None:
            check_choice("task", self.task, get_args(LabelKind))


@dataclass(kw_only=True, eq=False, repr=False)
class KeptClassOptions(OptionGroup):
    """The option of formats whose files name the classes of their objects."""

    classes: Sequence[str] | PathLike | None = option(
        None,
        "data",
        "Keep only the objects of these classes, labelled in this order: names, or a text file with one on each line.",
        added=True,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class MaskClassOptions(OptionGroup):
    """The option of formats whose files are masks."""

    classes: Sequence[str] | PathLike | None = option(
        None,
        "data",
        "The names of the classes in label order, or a text file with one on each line. If they are among the data's "
        "own, the pixels of the others are ignored.",
    )


@dataclass(kw_only=True, eq=False, repr=False)
class DownloadOptions(OptionGroup):
    """The options of data sets that can be downloaded."""

    download: bool = option(True, "data", "Fetch files that `data_dir` lacks.")
    mirror: str | None = option(
        None, "data", "The address of a folder that holds the data set's files, to try before the usual ones."
    )

    def _check(self) -> None:
        super()._check()
        if self.mirror is not None and not str(self.mirror).startswith(("http://", "https://", "ftp://", "file://")):
            raise ValueError("mirror must begin with http://, https://, ftp:// or file://. A folder goes in data_dir.")


@dataclass(kw_only=True, eq=False, repr=False)
class DecodeOptions(OptionGroup):
    """The options of data sets that decode image files."""

    channels: int = option(3, "contents", "3 for RGB, 1 for grey.")
    pixel_range: Sequence[float] | None = option(
        None, "contents", "The values of a 16-bit file that become 0 and 255. By default 0 and 65535."
    )
    apply_exif: bool = option(True, "contents", "Turn photographs upright, as their EXIF orientation says.")
    reduced_decode: bool = option(
        True,
        "contents",
        "Decode a large JPEG at 1/2, 1/4 or 1/8 of its size where it is to be shrunk much further anyway.",
    )
    jpeg_decoder: JpegDecoder = option(
        "builtin",
        "contents",
        '``"builtin"`` decodes only the part of a JPEG that is needed. ``"pillow"`` leaves every file to Pillow.',
        added=True,
    )
    on_error: OnError = option(
        "raise", "data", '``"raise"``, or ``"skip"`` to report unreadable images and go on without them.'
    )
    cache: bool | PathLike = option(
        False, "data", "Keep decoded pixels on disk: True for the user's cache folder, or a folder."
    )
    cache_max_side: int | None = option(None, "contents", "Shrink cached images to at most this long side.")
    storage_options: dict[str, Any] | None = option(
        None, "data", "Passed to fsspec for a `data_dir` that is a URL. They are never saved."
    )

    def _check(self) -> None:
        super()._check()
        if self.channels not in (1, 3):
            raise ValueError(f"channels={self.channels!r} must be 3 for RGB, or 1 for grey.")
        if self.pixel_range is not None and (
            np.shape(self.pixel_range) != (2,) or self.pixel_range[0] >= self.pixel_range[1]
        ):
            raise ValueError(f"pixel_range={self.pixel_range!r} must be a range (low, high), such as (0, 4095).")
        check_choice("jpeg_decoder", self.jpeg_decoder, get_args(JpegDecoder))
        check_choice("on_error", self.on_error, get_args(OnError))
        if self.cache_max_side is not None:
            check_count("cache_max_side", self.cache_max_side)
            if not self.cache:
                raise ValueError(f"cache_max_side={self.cache_max_side} needs cache=True, or a folder.")

    def _check_cache(self, data_dir: str) -> None:
        """Refuse a cache that is no local folder, or that would lie among the data. Warn of a word for a mode."""
        if not isinstance(self.cache, bool | PathLike) or self.cache == "" or "://" in str(self.cache):
            raise ValueError(f"cache={self.cache!r} must be True, False, or a folder on this machine.")
        folder = self._cache_folder()
        is_local = bool(data_dir) and "://" not in data_dir
        if folder and is_local and folder.is_relative_to(Path(data_dir).expanduser().resolve()):
            raise ValueError(f"The cache, {folder}, would lie inside the data folder. Pass another folder as cache=.")
        if isinstance(self.cache, str) and self.cache.lower() in _CACHE_MODES:
            warn(
                f'cache="{self.cache}" is taken for the name of a folder, {folder}. The cache is a file on disk, '
                "which the system keeps in memory as far as there is room. Pass cache=True for the usual folder, "
                f'cache=False for no cache, or cache="./{self.cache}" if you mean this folder.'
            )

    def _cache_folder(self) -> Path | None:
        if self.cache is False:
            return None
        folder = cache_folder() / "pixels" if self.cache is True else Path(self.cache)
        return folder.expanduser().resolve()

    def _decoding(self) -> Decoding:
        return Decoding(self.channels, self.pixel_range, self.apply_exif, self.reduced_decode, self.jpeg_decoder)


@dataclass(kw_only=True, eq=False, repr=False)
class DetectionOptions(OptionGroup):
    """The options of data sets with boxes."""

    target_format: TargetFormatName = option(
        "torchvision",
        "transforms",
        'What a batch looks like: ``"torchvision"`` (lists), ``"huggingface"`` (the keyword arguments of '
        'transformers\' detectors), ``"padded"`` (one fixed shape) or ``"yolo"`` (for Ultralytics\' losses).',
    )
    category_ids: CategoryIds = option(
        "contiguous",
        "contents",
        '``"contiguous"`` numbers the classes without gaps; ``"original"`` keeps the data\'s own ids.',
    )
    max_boxes: int | None = option(
        None,
        "contents",
        'Refuse an image with more boxes. By default 100 for ``"padded"``, which pads to it, else no limit.',
    )
    pad_to: int | None = option(
        None,
        "transforms",
        'The side that ``"padded"`` pads images to. By default the longest that the transforms can give.',
    )
    masks: bool = option(False, "data", "Serve the mask of each object too, for instance segmentation.", added=True)
    keypoints: bool = option(False, "data", "Serve the keypoints of each object too, for poses.", added=True)

    def _check_detection(self) -> None:
        check_choice("target_format", self.target_format, get_args(TargetFormatName))
        check_choice("category_ids", self.category_ids, get_args(CategoryIds))
        for name in "masks", "keypoints":
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        for name in "max_boxes", "pad_to":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.pad_to is not None and self.target_format != "padded":
            raise ValueError(f'pad_to={self.pad_to} needs target_format="padded".')


@dataclass(kw_only=True, eq=False, repr=False)
class SegmentationOptions(OptionGroup):
    """The options of data sets with a class for each pixel."""

    label_map: dict[Any, Any] | None = option(
        None,
        "data",
        'From what masks store to labels, as in ``{0: 0, 255: 1}``. A key is a value, a range (``"128-255"``), a '
        'colour (``(255, 0, 0)`` or ``"#ff0000"``) or ``"other"``. A label is a number, the name of a class, or '
        '``"ignore"``. By default the data\'s own table, else the stored values are the labels.',
        added=True,
    )
    ignore_index: int = option(
        255, "data", "The label of pixels that have no class, and of padding. Give the loss the same.", added=True
    )

    def _check(self) -> None:
        super()._check()
        if self.label_map is not None:
            plain_map(self.label_map)
        if type(self.ignore_index) is not int or abs(self.ignore_index) >= 2**31:
            raise ValueError(f"ignore_index={self.ignore_index!r} must be a whole number, such as 255 or -100.")


@dataclass(kw_only=True, eq=False, repr=False)
class TextOptions(OptionGroup):
    """The options of data sets of text."""

    num_words: int = option(
        20000,
        "contents",
        "Word ids are below this; rarer words share the id 2. A tokenizer has its own vocabulary instead.",
    )
    sequence_length: int | None = option(
        100,
        "contents",
        "The most tokens in a row, or `None` for all. Word ids keep the end of a text, and are padded on the left "
        "to this length. A tokenizer cuts on its own side, and pads each batch to its longest row.",
    )
    word_index: PathLike | None = option(
        None,
        "data",
        "A JSON file, gzipped or not, with each word's frequency rank from 1, such as Keras's "
        "``imdb_word_index.json``. By default the words of the training texts are counted.",
    )
    tokenizer: Any = option(
        None,
        "data",
        "A tokenizer of ``transformers``, or its name or folder, in place of word ids. A batch is then ``(tokens, "
        "attention_mask, label)``.",
    )

    def _check_text(self) -> None:
        check_count("num_words", self.num_words, 5)  # the commonest word has the id 4
        if self.sequence_length is not None:
            check_count("sequence_length", self.sequence_length)
        if not isinstance(self.word_index, PathLike | None):
            raise ValueError(f"word_index must be the path of a JSON file, not a {type(self.word_index).__name__}.")
        if not (isinstance(self.tokenizer, PathLike | None) or hasattr(self.tokenizer, "model_max_length")):
            raise ValueError(
                f"tokenizer must be a tokenizer of transformers or its name, not a {type(self.tokenizer).__name__}. "
                "One of the tokenizers library goes in PreTrainedTokenizerFast(tokenizer_object=...)."
            )
        if self.tokenizer is not None and self.word_index is not None:
            raise ValueError("tokenizer and word_index both choose the vocabulary. Set one to None.")


@dataclass(kw_only=True, eq=False, repr=False)
class CaptionOptions(TextOptions):
    """The options of data sets whose images may have captions."""

    text_column: str | None = option(
        None,
        "data",
        "A column with a caption for each image. A batch is then ``(image, tokens, attention_mask)``. With a "
        '`tokenizer` it is by default the column "caption" or "text".',
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Options(CaptionOptions, SegmentationOptions, DetectionOptions, ClassOptions, DecodeOptions, CommonOptions):
    """The options of all tasks. Where a DataModule does not offer a group, the group's defaults stand in."""
