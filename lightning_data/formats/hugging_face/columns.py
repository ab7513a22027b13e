"""Which column of a Hugging Face data set holds the images, the texts or the labels."""

from collections.abc import Collection, Sequence

import datasets
import pyarrow as pa

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.formats.hugging_face.table import Table, is_text
from lightning_data.formats.tables.headings import is_label_heading


def image_columns(table: Table) -> list[str]:
    """The names of the columns stored like ``Image`` features, also in a Parquet file that names no features."""
    return [
        name
        for name, feature in table.features.items()
        if isinstance(feature, datasets.Image | dict)
        and pa.types.is_struct(kind := table.type(name))
        and {field.name for field in kind} == {"bytes", "path"}
    ]


def text_columns(table: Table) -> list[str]:
    """The names of the columns of strings."""
    return [name for name in table.features if is_text(table.type(name))]


def label_columns(table: Table) -> list[str]:
    """The names of the ``ClassLabel`` columns, else "label" or "labels". Other columns could be captions or ids.

    A table such as a CSV file may also head its labels "class", "category" or "target". Lists of ``ClassLabel``
    count only where there is nothing else.
    """
    if table.cells is not None:
        return [name for name in table.features if is_label_heading(name)]
    features = table.features.items()
    typed = [name for name, feature in features if isinstance(feature, datasets.ClassLabel)]
    headed = [name for name in table.features if name in ("label", "labels")]
    lists = [name for name, feature in features if isinstance(getattr(feature, "feature", None), datasets.ClassLabel)]
    return typed or headed or lists


def only_other_column(table: Table, taken: Collection[str | None]) -> list[str]:
    """The one column of a table such as a CSV file that is not `taken`, if its values repeat as classes do."""
    others = [name for name in table.features if name not in taken]
    if table.cells is None or len(others) != 1:
        return []
    repeats = 2 * len(table.column(others[0]).unique()) <= len(table)
    return others if repeats else []


def chosen(option: str, given: str | None, candidates: Sequence[str], known: Sequence[str]) -> str:
    """The column that an option such as ``image_column`` names among the `known`, else the only candidate."""
    if given is not None and given not in known:
        raise ValueError(f"{option}={given!r} is not one of {listed(known, 30)}.{did_you_mean(given, known)}")
    if given is not None:
        return given
    if len(candidates) == 1:
        return candidates[0]
    what = option.removesuffix("_column")
    if candidates:
        raise DataError(f"The {what} could be in any of {listed(candidates, 30)}. Choose with {option}=.")
    raise DataError(f"None of {listed(known, 30)} is known to hold the {what}. Name one with {option}=.")
