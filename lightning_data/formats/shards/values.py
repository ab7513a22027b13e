"""From the values of some samples to a column."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import to_column
from lightning_data.errors import DataError


def column_of_values(values: Sequence[Any], name: str, describe: Callable[[int], str]) -> np.ndarray | list[str]:
    """Numbers and arrays as one array, with NaN for null. Anything else is text: "" for null, and JSON for the rest.

    Args:
        values: One for each sample.
        name: Of their field.
        describe: What a message calls the sample at a place.
    """
    present = [value for value in values if value is not None]
    if not present or not all(map(_is_numeric, present)):
        return [_as_text(value) for value in values]
    try:
        arrays = [None if value is None else np.asarray(value) for value in values]
    except ValueError:  # lists of several lengths within one value
        return [_as_text(value) for value in values]
    first, shape = next((place, array.shape) for place, array in enumerate(arrays) if array is not None)
    for place, array in enumerate(arrays):
        if array is not None and array.dtype.kind not in "biufc":
            return [_as_text(value) for value in values]
        if array is not None and array.shape != shape:
            raise DataError(
                f'"{name}" must have one shape in a batch, but it is {shape} for {describe(first)} and '
                f"{array.shape} for {describe(place)}. For JSON, return the whole field, which comes as text."
            )
    column = to_column(np.stack([np.full(shape, np.nan) if array is None else array for array in arrays]))
    assert isinstance(column, np.ndarray)
    return column


def null_column(length: int, example: Any, name: str) -> np.ndarray | list[str]:
    """What `column_of_values` makes of nulls that stand beside an `example` of their field."""
    return column_of_values([example, *[None] * length], name, str)[1:]


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | list | np.ndarray)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, np.ndarray):
        return _as_text(value.tolist())
    return json.dumps(value, ensure_ascii=False, default=str)
