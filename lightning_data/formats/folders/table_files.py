"""Finding the tables that ``labels_file`` stands for."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from lightning_data.errors import DataError, listed
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import Tree, is_url, join, open_tree
from lightning_data.split_names import SPLIT_BY_WORD, SPLITS


class TableFile(NamedTuple):
    """A table that is yet to be parsed.

    Attributes:
        content: The bytes of a file, or a DataFrame.
        name: What messages call it.
        split: The split whose images it lists, or `None` if it is for all.
        folder: The folder of the data from which its paths start, if that is known.
    """

    content: Any
    name: str
    split: str | None = None
    folder: str | None = None


def check_labels_file(labels_file: Any) -> None:
    """Raise a `ValueError` unless this is a path, a DataFrame, or a mapping from splits to those."""
    tables = [labels_file]
    if isinstance(labels_file, Mapping):
        splits = [SPLIT_BY_WORD.get(word) for word in labels_file]
        if not splits or None in splits or len(set(splits)) < len(splits):
            raise ValueError(
                f"labels_file has the keys {listed(list(labels_file)) or 'of nothing'}, but it needs splits, each "
                f"once: {listed(SPLITS)}. For a dict of columns, pass pandas.DataFrame(columns)."
            )
        tables = list(labels_file.values())
    for table in tables:
        if not isinstance(table, str | os.PathLike) and not hasattr(table, "columns"):
            raise ValueError(
                f"labels_file must be a path, a DataFrame, or a dict from splits to those, not {type(table).__name__}."
            )


def find_tables(
    labels_file: Any, tree: Tree, data_dir: str, tops: Mapping[str, str], storage_options: Mapping[str, Any] | None
) -> list[TableFile]:
    """One table for all splits, or one for each of some splits, in their usual order.

    A relative path is looked for in the data, then in the working folder, then in the folders `tops` of the splits.
    """

    def found(given: Any, split: str | None) -> list[TableFile]:
        if not isinstance(given, str | os.PathLike):
            return [TableFile(given, "the DataFrame" + (f" for {split}" if split else ""), split)]
        path = os.fspath(given)
        is_relative = not os.path.isabs(path) and not is_url(path)
        inside = path.removeprefix(f"{data_dir}/")
        if is_relative and tree.is_file(inside):
            return [_read(tree, inside, split)]
        folder, name = os.path.split(path)
        place = open_tree(folder or ".", storage_options)
        if place.is_file(name):
            return [TableFile(place.read([name])[0], place.describe(name), split)]
        paths = {own: join(top, path) for own, top in tops.items() if is_relative and split in (None, own)}
        tables = [_read(tree, own_path, own) for own, own_path in paths.items() if tree.is_file(own_path)]
        if not tables:
            raise DataError(f"labels_file={without_credentials(path)!r} is neither a file nor in {tree.location}.")
        return tables

    if not isinstance(labels_file, Mapping):
        return found(labels_file, None)
    by_split = {SPLIT_BY_WORD[word]: given for word, given in labels_file.items()}
    return [table for split in SPLITS if split in by_split for table in found(by_split[split], split)]


def _read(tree: Tree, path: str, split: str | None) -> TableFile:
    folder, name = os.path.split(path)
    is_relative = split is not None or name.startswith("metadata.")  # as Hugging Face lays it down
    return TableFile(tree.read([path])[0], tree.describe(path), split, folder if is_relative else None)
