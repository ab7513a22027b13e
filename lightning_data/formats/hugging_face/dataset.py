"""From the tables of a Hugging Face data set to sources whose columns and class numbers agree across splits."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.formats.hugging_face.columns import chosen, image_columns, label_columns, text_columns
from lightning_data.formats.hugging_face.images import ArrowImageSource, path_columns
from lightning_data.formats.hugging_face.loading import own_split_names
from lightning_data.formats.hugging_face.objects import ObjectColumn, object_columns
from lightning_data.formats.hugging_face.table import Table, class_names, missing_words
from lightning_data.sources.source import Source
from lightning_data.sources.text import TextSource
from lightning_data.targets.objects import BOX_FORMATS

_Source = TypeVar("_Source", bound=Source)


class HubDataset:
    """Serves a data set as texts, as images or as images with boxes. Its first split decides on the columns.

    Args:
        tables: By the data set's own names for them.
        splits: The own name for some of our splits.
        label_column: The column of labels, if the user has chosen one.
        classes: The names of the classes, if the user has given them.
        storage_options: For image paths that are URLs.
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        splits: Mapping[str, str],
        label_column: str | None,
        classes: Sequence[str] | None,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        names = own_split_names(tables, splits)
        self._tables = {ours: tables[name] for ours, name in names.items()}
        self._others = [table for name, table in tables.items() if name not in names.values()]
        self._first = next(iter(self._tables.values()))
        self._known = list(self._first.features)
        self._label_column, self._classes, self._storage_options = label_column, classes, storage_options

    @property
    def has_images(self) -> bool:
        """Whether a column has the type of images."""
        return bool(image_columns(self._first))

    def texts(self, column: str | None, labelled: bool) -> dict[str, TextSource]:
        """The splits as text. If `labelled`, the label column must be found."""
        tables, label, classes = self._labelled_tables(labelled)
        candidates = [name for name in text_columns(self._first) if name != label]
        if not candidates and column is None:
            raise DataError(
                f"None of {listed(self._known, 30)} has the type of images or of text. Name a column of files' "
                "bytes with image_column=."
            )
        text = chosen("text_column", column, candidates, self._known)
        return self._noted({split: table.text_source(text, label, classes) for split, table in tables.items()}, tables)

    def images(self, column: str | None, labelled: bool) -> dict[str, ArrowImageSource]:
        """The splits as images. If `labelled`, the label column must be found."""
        boxed = object_columns(self._first)
        if boxed and labelled and not (self._label_column or label_columns(self._first)):
            raise DataError(
                f'The data has no label for each image, but boxes in "{boxed[0]}". For detection, say what their '
                f"numbers are with box_format=, one of {listed(BOX_FORMATS)}."
            )
        tables, label, classes = self._labelled_tables(labelled)
        return self._noted(self._images(tables, column, label, classes), tables)

    def boxes(
        self, column: str | None, objects_column: str | None, box_format: str, decoding: Decoding
    ) -> dict[str, ArrowImageSource]:
        """The splits as images with annotations."""
        name = chosen("objects_column", objects_column, object_columns(self._first), self._known)
        objects = {split: ObjectColumn(table, name, self._label_column) for split, table in self._tables.items()}
        missing = missing_words((part.labels for part in objects.values()), name, self._classes)
        for part in objects.values():
            part.unlabel(missing)
        found = _merged([part.categories() for part in objects.values()])
        classes = self._classes or [str(category) for category in found]
        unnamed = not self._classes and all(isinstance(category, int) for category in found)
        ids = found if unnamed else range(len(classes))
        sources = self._images(self._tables, column, None, classes)
        for split, source in sources.items():
            source.box_annotations = objects[split].annotations(source, decoding, box_format, classes, ids)
        return self._noted(sources, self._tables)

    def _images(
        self, tables: Mapping[str, Table], column: str | None, label: str | None, classes: Sequence[str] | None
    ) -> dict[str, ArrowImageSource]:
        name = chosen("image_column", column, image_columns(self._first), self._known)
        paths = path_columns(tables, name)
        return {
            split: ArrowImageSource(
                table, name, paths[split] | table.columns(label, classes), classes, self._storage_options
            )
            for split, table in tables.items()
        }

    def _labelled_tables(self, needed: bool) -> tuple[Mapping[str, Table], str | None, Sequence[str] | None]:
        """The table of each split, the label column if there is one, and the names of its classes if it has any."""
        candidates = label_columns(self._first)
        if not (needed or self._label_column or len(candidates) == 1):
            return self._tables, None, None
        try:
            name = chosen("label_column", self._label_column, candidates, self._known)
        except DataError as error:
            raise DataError(f'{error} To go without labels, leave "label" out of returns.') from None
        columns = (table.column(name) for table in self._tables.values() if name in table.features)
        missing = missing_words(columns, name, self._classes)
        tables = {split: table.with_missing(name, missing) for split, table in self._tables.items()}
        having = [table for table in tables.values() if name in table.features]
        named = [names for table in having if (names := class_names(table.column(name), table.features[name]))]

        # A split of an unusual name whose rows all lack a label, as IMDB's "unsupervised", is for prediction.
        for table in self._others:
            if "predict" not in tables and len(table) and table.with_missing(name, missing).is_unlabelled(name):
                tables["predict"] = table.with_missing(name, missing)
        return tables, name, self._classes or _merged(named) or None

    def _noted(self, sources: dict[str, _Source], used: Mapping[str, Table]) -> dict[str, _Source]:
        used_names = {table.name for table in used.values()}
        if unused := [table.name for table in self._others if table.name not in used_names]:
            first = next(iter(sources.values()))
            first.notes = {**first.notes, "splits not used, unless named in splits=": listed(unused)}
        return sources


def _merged(lists: Sequence[Sequence[Any]]) -> list[Any]:
    """The classes of all splits: the first one's if it has them all, so that a ``ClassLabel`` keeps its order."""
    every = set().union(*lists)
    if lists and every == set(lists[0]):
        return list(lists[0])
    return sorted(every, key=lambda category: (isinstance(category, str), category))
