"""The options of the DataModules, each declared, documented and checked once.

A DataModule is a dataclass that inherits these as fields, so its signature is complete for ``help()``, for type
checkers and for LightningCLI.
"""

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, get_args

import numpy as np

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import check_choice, check_count
from lightning_data.recipes import Recipe
from lightning_data.sampling.schedule import BatchSize
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.transforms.base import Op, Transform

PathLike = str | os.PathLike
OnError = Literal["raise", "skip"]
# Not a bare float: typing may swap `int | float` for a cached `float | int`, and a config's count would become a float.
Amount = int | Annotated[float, "fraction"]


@dataclass(kw_only=True, eq=False, repr=False)
class OptionGroup:
    """Options that belong together. Each group's ``_check`` checks its own, and calls the next group's."""

    def _check(self) -> None:
        for field in fields(self):
            value = vars(self).get(field.name)
            if isinstance(value, np.generic):  # as from a loop over np.linspace
                vars(self)[field.name] = value = value.item()
            if field.type is bool and not isinstance(value, bool):
                raise ValueError(f"{field.name}={value!r} must be True or False.")
            if field.type == PathLike and not isinstance(value, PathLike):
                raise ValueError(f"{field.name}={value!r} must be a path.")


@dataclass(kw_only=True, eq=False, repr=False)
class CommonOptions(OptionGroup):
    """The options of every DataModule.

    Args:
        batch_size: Rows in a training batch on each device. 32, unless `global_batch_size` is given instead.
        global_batch_size: Rows in a training batch over all devices. Batches are then the same on any number of them.
        eval_batch_size: Rows in an evaluation batch, counted as the training one is. By default equal to it.
        substeps: Stack this many consecutive training batches on a leading axis. A stack runs on into the next epoch.
        num_workers: Processes that load for each device. By default, what suits the data and the cores.
        pin_memory: Pin batches before they are copied. By default, if they go to a CUDA device.
        seed: Decides order and augmentation. By default that of ``seed_everything`` when a run starts, else 0.
        split_seed: Decides which rows are held out for validation, or are in which fold.
        subset_seed: Decides which rows are in a subset. By default `split_seed`.
        groups: Rows that must stay in one split: a value for each training row, the name of a column, or a regular
            expression whose first group (or whole match) in each path names the group.
        val_split: The fraction or count of training rows to validate on, 0 for none, or ``"test"`` for the test split.
            By default the data set's own validation split, else a stratified 10%.
        num_folds: Validate on one of this many stratified folds, in place of `val_split`.
        fold: Which fold, from 0.
        train_subset: The fraction or count of training rows to keep, after validation rows are held out.
        eval_subset: The fraction or count of validation rows, and of test rows, to keep.
        subset_method: ``"stratified"`` (scikit-learn's rows), ``"nested"`` (stratified, and a smaller subset lies
            inside a larger), ``"per_class"`` (that many of each class) or ``"first"``.
        shuffle: Train in a new order every epoch.
        drop_last: Leave out the training rows that do not fill a batch.
        balance_classes: Train on every class equally often, by repeating rows of the rare ones.
        recipe: A `Recipe`, the name of a function in `lightning_data.recipes`, or a mapping with that ``name`` and the
            function's arguments. By default the data set's usual one.
        train_transforms: A list of ops, or one callable, in place of the recipe's training side.
        eval_transforms: The same for evaluation. If only one side is given, the other takes over its scaling ops.
        returns: The fields of a batch: a sequence for a tuple, or a mapping from keys to fields for a dict. By default
            ``("image", "label")``, or ``("tokens", "label")`` for text, with ``"attention_mask"`` between them
            under a tokenizer.
        exclude: Rows to leave out: a report from `audit`, a list of paths or of training source rows, or a mapping from
            splits to such lists.
    """

    batch_size: int | None = None
    global_batch_size: int | None = None
    eval_batch_size: int | None = None
    substeps: int | None = None
    num_workers: int | None = None
    pin_memory: bool | None = None
    seed: int | None = None
    split_seed: int = 42
    subset_seed: int | None = None
    groups: Any = None
    val_split: Amount | Literal["test"] | None = None
    num_folds: int | None = None
    fold: int | None = None
    train_subset: Amount | None = None
    eval_subset: Amount | None = None
    subset_method: SubsetMethod = "stratified"
    shuffle: bool = True
    drop_last: bool = True
    balance_classes: bool = False
    recipe: str | Recipe | dict[str, Any] | None = None
    train_transforms: Sequence[Op] | Op | None = None
    eval_transforms: Sequence[Op] | Op | None = None
    returns: Mapping[str, str] | Sequence[str] | None = None
    exclude: Any = None

    def _check(self) -> None:
        super()._check()
        least = {"batch_size": 1, "global_batch_size": 1, "eval_batch_size": 1, "substeps": 1, "num_folds": 2}
        for name, bound in (least | dict.fromkeys(["num_workers", "seed", "subset_seed", "fold"], 0)).items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), bound)
        check_count("split_seed", self.split_seed, 0)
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
            raise ValueError("substeps stacks batches of one size, so it needs drop_last=True.")
        self._check_splits()
        names = list(self.returns.values()) if isinstance(self.returns, Mapping) else self.returns
        if names is not None and not (isinstance(names, list | tuple) and {type(name) for name in names} == {str}):
            raise ValueError(f'returns={self.returns!r} must list fields, as in ("image",) or {{"x": "image"}}.')

    def _check_splits(self) -> None:
        if self.val_split not in (None, 0, "test"):
            _check_amount("val_split", self.val_split, whole=False)
        for name in "train_subset", "eval_subset":
            if getattr(self, name) is not None:
                _check_amount(name, getattr(self, name), whole=True)
        check_choice("subset_method", self.subset_method, get_args(SubsetMethod))
        if self.num_folds is not None and self.val_split is not None:
            raise ValueError("num_folds and val_split both choose the validation rows. Set one to None.")
        if self.num_folds is None and self.fold is not None:
            raise ValueError(f"fold={self.fold} needs num_folds.")
        if self.num_folds is not None and self.fold not in range(self.num_folds):
            raise ValueError(
                f"num_folds={self.num_folds} needs a fold from 0 to {self.num_folds - 1}, not {self.fold}."
            )
        if isinstance(self.groups, str):
            try:
                re.compile(self.groups)
            except re.error as error:
                raise ValueError(f"groups={self.groups!r} is not a valid regular expression: {error}.") from None

    def _batch_size(self, training: bool) -> BatchSize:
        per_device = self.global_batch_size is None
        if not training and self.eval_batch_size is not None:
            return BatchSize(self.eval_batch_size, per_device, "eval_batch_size")
        if self.global_batch_size is not None:
            return BatchSize(self.global_batch_size, per_device, "global_batch_size")
        return BatchSize(self.batch_size or 32, per_device)


def _check_amount(option: str, value: object, whole: bool) -> None:
    count = isinstance(value, int) and not isinstance(value, bool) and value >= 1
    fraction = isinstance(value, float) and (0 < value < 1 or (whole and value == 1))
    if not (count or fraction):
        others = "" if whole else ', 0 for none, or "test"'
        raise ValueError(f"{option}={value!r} must be a fraction between 0 and 1, or a whole number of rows{others}.")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassOptions(OptionGroup):
    """The option of data sets whose classes the user may name. `DataModule.classes` takes its value.

    Args:
        classes: The names of the classes in label order, or a text file with one on each line.
    """

    classes: Sequence[str] | PathLike | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class DownloadOptions(OptionGroup):
    """The options of data sets that can be downloaded.

    Args:
        download: Fetch files that `data_dir` lacks.
        mirror: The address of a folder that holds the data set's files, to try before the usual ones.
    """

    download: bool = True
    mirror: str | None = None

    def _check(self) -> None:
        super()._check()
        if self.mirror is not None and not str(self.mirror).startswith(("http://", "https://", "ftp://", "file://")):
            raise ValueError("mirror must begin with http://, https://, ftp:// or file://. A folder goes in data_dir.")


@dataclass(kw_only=True, eq=False, repr=False)
class DecodeOptions(OptionGroup):
    """The options of data sets that decode image files.

    Args:
        channels: 3 for RGB, 1 for grey.
        pixel_range: The values of a 16-bit file that become 0 and 255. By default 0 and 65535.
        apply_exif: Turn photographs upright, as their EXIF orientation says.
        reduced_decode: Decode a large JPEG at 1/2, 1/4 or 1/8 of its size where it is to be shrunk much further anyway.
        on_error: ``"raise"``, or ``"skip"`` to report unreadable images and go on without them.
        cache: Keep decoded pixels on disk: True for the user's cache folder, or a folder.
        cache_max_side: Shrink cached images to at most this long side.
        storage_options: Passed to fsspec for a `data_dir` that is a URL. They are never saved.
    """

    channels: int = 3
    pixel_range: Sequence[float] | None = None
    apply_exif: bool = True
    reduced_decode: bool = True
    on_error: OnError = "raise"
    cache: bool | PathLike = False
    cache_max_side: int | None = None
    storage_options: dict[str, Any] | None = None

    def _check(self) -> None:
        super()._check()
        if self.channels not in (1, 3):
            raise ValueError(f"channels={self.channels!r} must be 3 for RGB, or 1 for grey.")
        if self.pixel_range is not None and (
            np.shape(self.pixel_range) != (2,) or self.pixel_range[0] >= self.pixel_range[1]
        ):
            raise ValueError(f"pixel_range={self.pixel_range!r} must be a range (low, high), such as (0, 4095).")
        check_choice("on_error", self.on_error, get_args(OnError))
        if self.cache_max_side is not None:
            check_count("cache_max_side", self.cache_max_side)
            if not self.cache:
                raise ValueError(f"cache_max_side={self.cache_max_side} needs cache=True, or a folder.")

    def _decoding(self) -> Decoding:
        return Decoding(self.channels, self.pixel_range, self.apply_exif, self.reduced_decode)


def with_inherited_arguments(cls: type) -> str:
    """A class's docstring, with the ``Args:`` of the option groups that it inherits from after its own."""
    docs = [
        inspect.cleandoc(base.__doc__ or "")
        for base in cls.__mro__
        if base is cls or "__dataclass_fields__" in vars(base)
    ]
    arguments: dict[str, str] = {}
    for doc in docs:
        for entry in re.finditer(r"^    (\w+): .*(\n        .*)*", doc.partition("\nArgs:\n")[2], re.MULTILINE):
            arguments.setdefault(entry[1], entry[0])
    return docs[0].partition("\nArgs:\n")[0].rstrip() + "\n\nArgs:\n" + "\n".join(arguments.values()) + "\n"
