"""From the tables of a Hugging Face data set to sources whose columns and class numbers agree across splits."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.hugging_face.columns import (
    chosen,
    image_columns,
    label_columns,
    only_other_column,
    text_columns,
)
from lightning_data.formats.hugging_face.images import ArrowImageSource, path_columns
from lightning_data.formats.hugging_face.labels import read_split_labels
from lightning_data.formats.hugging_face.loading import own_split_names
from lightning_data.formats.hugging_face.masks import mask_columns, read_masks
from lightning_data.formats.hugging_face.objects import ObjectColumn, object_columns
from lightning_data.formats.hugging_face.table import Table, is_number, is_text, merged_classes, missing_words
from lightning_data.formats.tables.hints import warn_of_unused_splits
from lightning_data.formats.tables.rules import TableRules
from lightning_data.sources.source import Source
from lightning_data.sources.text import TextSource
from lightning_data.targets.objects import BOX_FORMATS

_Source = TypeVar("_Source", bound=Source)

_ROWS_TRIED = 1000
_MOST_SPLITS = 20


class HubDataset:
    """Serves a data set as texts, or as images with labels, masks or boxes. Its first split decides on the columns.

    Args:
        tables: By the data set's own names for them.
        splits: The own name for some of our splits.
        rules: What the user has said about the columns.
        classes: The names of the classes, if the user has given them.
        storage_options: For image paths that are URLs.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        splits: Mapping[str, str],
        rules: TableRules,
        classes: Sequence[str] | None,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        names = own_split_names(tables, splits)
        self._tables = {ours: tables[name] for ours, name in names.items()}
        self._others = [table for name, table in tables.items() if name not in names.values()]
        self._first = next(iter(self._tables.values()))
        self._known = list(self._first.features)
        self._rules, self._classes, self._storage_options = rules, classes, storage_options

    @property
    def image_columns(self) -> list[str]:
        """The columns that have the type of images."""
        return image_columns(self._first)

    def texts(self, column: str | None, labelled: bool) -> dict[str, TextSource]:
        """The splits as text. If `labelled`, the label column must be found."""
        strings = text_columns(self._first)
        labels = self._label_columns(labelled, [column] if column or len(strings) != 1 else strings)
        candidates = [name for name in strings if name not in labels]
        if len(candidates) > 1:
            candidates = [name for name in candidates if name not in self._used_columns] or candidates
        if not candidates and column is None:
            raise DataError(
                f"None of {listed(self._known, 30)} has the type of images or of text. Name a column of files' "
                "bytes with image_column=."
            )
        text = chosen("text_column", column, candidates, self._known)
        if column is None and self._first.cells is not None:
            _refuse_image_names(self._first, text)
        tables = self._served_tables(labels)
        sources = {split: table.text_source(text, self._columns(table)) for split, table in tables.items()}
        if self.image_columns:
            first = next(iter(sources.values()))
            first.notes = {
                **first.notes,
                "images not served, unless named in image_column=": listed(self.image_columns),
            }
        return self._labelled(sources, tables, labels)

    def images(self, column: str | None, labelled: bool, captions: str | None = None) -> dict[str, ArrowImageSource]:
        """The splits as images. If `labelled`, the label column must be found.

        `captions` is the column of captions, if batches have any; "" stands for a usual one.
        """
        boxed = object_columns(self._first)
        if boxed and labelled and not (self._rules.label_columns or label_columns(self._first)):
            raise DataError(
                f'The data has no label for each image, but boxes in "{boxed[0]}". For detection, say what their '
                f"numbers are with box_format=, one of {listed(BOX_FORMATS)}."
            )
        masks = [name for name in self._rules.label_columns if name in self.image_columns]
        if labelled and not self._rules.label_columns:
            has_classes = any(name not in self.image_columns for name in label_columns(self._first))
            masks = [] if has_classes or len(self.image_columns) < 2 else mask_columns(self.image_columns)
        if labelled and masks:
            raise DataError(f'The column "{masks[0]}" holds images. If they are masks, pass task="segmentation".')
        if captions is not None:
            usual = [name for name in ("caption", "text") if name in self._known]
            self._first.check_text(chosen("text_column", captions or None, usual[:1], self._known))
        labels = self._label_columns(labelled, [column, captions])
        tables = self._served_tables(labels)
        return self._labelled(self._images(tables, column), tables, labels)

    def masks(self, column: str | None) -> dict[str, ArrowImageSource]:
        """The splits as images with a mask each."""
        given = next(iter(self._rules.label_columns), None)
        others = [name for name in self.image_columns if name != column]
        candidates = mask_columns(others) or (others if column is not None else [])
        if self._tables.keys() == {"predict"} and given not in self._known and not candidates:
            return self._noted(self._images(self._tables, column), self._tables)
        if given is None and column is None and len(others) < 2:
            raise DataError(
                f"Segmentation needs a column of images and one of masks, and the data has {listed(self._known, 30)}. "
                "Name them with image_column= and label_column=."
            )
        name = chosen("label_column", given, candidates or others, self._known)
        images = [own for own in self.image_columns if own != name]
        sources = self._images(self._tables, chosen("image_column", column, images, self._known))
        for split, source in sources.items():
            source.mask_annotations = read_masks(self._tables[split], name, self._storage_options)
        return self._noted(sources, self._tables)

    def boxes(
        self,
        column: str | None,
        objects_column: str | None,
        box_format: str,
        decoding: Decoding,
        masks: bool,
        keypoints: bool,
    ) -> dict[str, ArrowImageSource]:
        """The splits as images with annotations."""
        name = chosen("objects_column", objects_column, object_columns(self._first), self._known)
        field = next(iter(self._rules.label_columns), None)
        objects = {split: ObjectColumn(table, name, field, masks, keypoints) for split, table in self._tables.items()}
        missing = missing_words((part.labels for part in objects.values()), name, self._classes)
        for part in objects.values():
            part.unlabel(missing)
        found = merged_classes([part.categories() for part in objects.values()])
        classes = self._classes or [str(category) for category in found]
        unnamed = not self._classes and all(isinstance(category, int) for category in found)
        ids = found if unnamed else range(len(classes))
        sources = self._images(self._tables, column)
        for split, source in sources.items():
            source.classes = classes
            source.box_annotations = objects[split].annotations(source, decoding, box_format, classes, ids)
        return self._noted(sources, self._tables)

    def _images(self, tables: Mapping[str, Table], column: str | None) -> dict[str, ArrowImageSource]:
        name = chosen("image_column", column, self.image_columns, self._known)
        paths = path_columns(tables, name)
        return {
            split: ArrowImageSource(table, name, paths[split] | self._columns(table), self._storage_options)
            for split, table in tables.items()
        }

    @property
    def _used_columns(self) -> set[str]:
        """The columns that options other than ``label_column`` may name."""
        names = {*self._rules.used_columns, self._rules.split_column, self._rules.fold_column}
        return {name for name in names if name is not None}

    def _columns(self, table: Table) -> dict[str, Any]:
        return table.columns(self._used_columns, self._rules.split_column)

    def _label_columns(self, needed: bool, inputs: Sequence[str | None]) -> list[str]:
        """The columns of labels, which are none of the `inputs`. If they are not `needed`, there may be none."""
        given = list(self._rules.label_columns)
        only_predicts = self._tables.keys() == {"predict"}
        if given and only_predicts:
            return given
        if given:
            return [chosen("label_column", name, (), self._known) for name in given]
        candidates = label_columns(self._first)
        if only_predicts and not candidates:
            return ["label"]  # which it lacks, so its rows are unlabelled
        if not (needed or self._rules.describes_labels or len(candidates) == 1):
            return []
        candidates = candidates or only_other_column(self._first, {*inputs, *self._used_columns})
        try:
            return [chosen("label_column", None, candidates, self._known)]
        except DataError as error:
            raise DataError(f'{error} To go without labels, leave "label" out of returns.') from None

    def _served_tables(self, labels: Sequence[str]) -> Mapping[str, Table]:
        """The table of each split. An unlabelled one of another name, as IMDB's "unsupervised", is for prediction."""
        if labels and "predict" not in self._tables:
            for table in self._others:
                if len(table) and all(self._lacks_labels(table, name) for name in labels):
                    return {**self._tables, "predict": table}
        return self._tables

    def _lacks_labels(self, table: Table, name: str) -> bool:
        """Whether a split has no label in a column, where words such as ``NA`` are none if all others are numbers."""
        columns = (own.column(name) for own in self._tables.values() if name in own.features)
        missing = missing_words(columns, name, self._classes or ())  # with classes, even none, it gives no warning
        return table.with_missing(name, missing).is_unlabelled(name)

    def _labelled(
        self, sources: dict[str, _Source], tables: Mapping[str, Table], names: Sequence[str]
    ) -> dict[str, _Source]:
        """The sources, with the labels in the columns `names`."""
        if names:
            labels = read_split_labels(tables, names, self._rules, self._classes)
            for split, source in sources.items():
                labels.give_to(source, split)
        rules = self._rules
        if self._first.cells is None:  # programs that predate split_column name one label_column too
            is_deliberate = bool(rules.task or rules.label_separator) or len(rules.label_columns) > 1
        else:
            is_deliberate = rules.describes_labels
        if names and not (is_deliberate or rules.split_column or rules.fold_column):
            self._warn_of_unused_splits({*names, *self._used_columns})
        return self._noted(sources, tables)

    def _warn_of_unused_splits(self, taken: Collection[str]) -> None:
        table = self._first
        plain = [name for name in self._known if is_text(table.type(name)) or is_number(table.type(name))]
        for name in plain:
            head = table.data.column(name)[:_ROWS_TRIED]
            if name not in taken and len(table) and len(head.unique()) <= _MOST_SPLITS:
                warn_of_unused_splits(table.as_cells([name]), [0], "say what the labels are in task=")

    def _noted(self, sources: dict[str, _Source], used: Mapping[str, Table]) -> dict[str, _Source]:
        used_names = {table.name for table in used.values()}
        if unused := [table.name for table in self._others if table.name not in used_names]:
            first = next(iter(sources.values()))
            first.notes = {**first.notes, "splits not used, unless named in splits=": listed(unused)}
        return sources


def _refuse_image_names(table: Table, column: str) -> None:
    """Raise a `DataError` if what was taken for the texts is the names of image files."""
    head = table.column(column)[:_ROWS_TRIED].to_pylist()
    if all(map(is_image, head)):
        raise DataError(f'The column "{column}" names images, such as "{head[0]}". Pass image_column="{column}".')
