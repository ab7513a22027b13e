"""Which column of a Hugging Face data set holds the images, the texts or the labels."""

from collections.abc import Sequence

import datasets
import pyarrow as pa

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.formats.hugging_face.table import Table, is_text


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
    """The names of the ``ClassLabel`` columns, else "label" or "labels". Other columns could be captions or ids."""
    typed = [name for name, feature in table.features.items() if isinstance(feature, datasets.ClassLabel)]
    return typed or [name for name in table.features if name in ("label", "labels")]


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
