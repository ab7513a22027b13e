"""A folder of pictures."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, get_args

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule, defaults, option
from lightning_data.datamodules.options import CaptionOptions, ClassOptions, DecodeOptions, OptionGroup, PathLike
from lightning_data.datamodules.table_options import TableOptions
from lightning_data.errors import check_choice
from lightning_data.formats.folders.classes import UntrainedClass
from lightning_data.formats.folders.images import FolderRule, MissingImages
from lightning_data.formats.folders.reading import read_image_folder
from lightning_data.formats.folders.table_files import check_labels_file
from lightning_data.formats.tables.rules import TableRules
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source
from lightning_data.tasks.fields import field_names


@dataclass(kw_only=True, eq=False, repr=False)
class FolderOptions(OptionGroup):
    """The option of data sets whose classes are folders."""

    folder_rule: FolderRule = option(
        "torchvision",
        "data",
        '``"torchvision"``: the class of an image is its top folder, in ``sorted()`` order. ``"timm"``: it is its own '
        "folder, and classes and files are in natural, case-blind order.",
    )

    def _check(self) -> None:
        super()._check()
        check_choice("folder_rule", self.folder_rule, get_args(FolderRule))


def with_every_class(data: DataModule) -> DataModule:
    """The DataModule itself, or a copy that names all classes if a split has one that training lacks."""
    try:
        _ = data._corpus
    except UntrainedClass as error:
        data = copy.copy(data)
        data.classes = error.classes
    return data


@datamodule
class ImageFolderDataModule(DataModule, FolderOptions, TableOptions, ClassOptions, DecodeOptions, CaptionOptions):  # type: ignore[misc]
    """Images in ``<class>/`` folders, in ``{train,val,test}/<class>/`` folders, or in a flat folder.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
        labels_file: A table of file names and labels, in place of class folders: CSV, Excel, JSON Lines, Parquet,
            "path label" lines or a DataFrame; or a dict from splits to tables. A relative path is looked for in
            `data_dir`, then in the working folder, then in the folder of each split.
    """

    data_dir: PathLike
    _: KW_ONLY
    labels_file: Any = None

    _gained_groups: ClassVar[tuple[type, ...]] = CaptionOptions, TableOptions

    def _check(self) -> None:
        super()._check()
        if self.labels_file is not None:
            check_labels_file(self.labels_file)
            return
        for name, value in vars(self._table_options()).items():
            if value is not None:
                raise ValueError(f"{name} is about a table. Pass that as labels_file, or leave {name} out.")

    def _usual_recipe(self) -> Recipe:
        return building.photo_recipe(self.channels)

    def _audited(self) -> DataModule:
        try:
            return with_every_class(self)
        except MissingImages:
            lenient = copy.copy(self)
            lenient.on_error = "skip"
            return lenient

    def _read_sources(self) -> Mapping[str, Source]:
        return read_image_folder(
            self.data_dir,
            labels_file=self.labels_file,
            classes=self._known_classes(),
            rule=self.folder_rule,
            table_rules=self._table_rules(),
            wants_labels=self._batch_task.needs_labels,
            storage_options=self.storage_options,
        )

    def _table_options(self) -> TableOptions:
        """The options of the table. One whose name a subclass has taken for its own attribute has its default."""
        names = defaults(TableOptions).keys() & self._offered.affects.keys()
        return TableOptions(**{name: getattr(self, name) for name in names})

    def _table_rules(self) -> TableRules:
        options, table = self._shared_options, self._table_options()
        named = [options.groups, options.sample_weights, options.split_column, options.fold_column, options.text_column]
        named += field_names(options.returns or ())
        if options.tokenizer is not None and options.text_column is None:
            named += ["caption", "text"]
        arrays = [name for name in ("groups", "sample_weights") if not isinstance(getattr(options, name), str | None)]
        if isinstance(options.exclude, list) and any(isinstance(name, int) for name in options.exclude):
            arrays.append("exclude")
        return TableRules(
            image_column=table.image_column,
            label_columns=table._label_columns,
            label_separator=table.label_separator,
            task=options.task,
            split_column=options.split_column,
            fold_column=options.fold_column,
            used_columns={name for name in named if isinstance(name, str)} - {"label"},
            row_arrays=arrays,
            skip_missing=self.on_error == "skip",
        )
