"""The column of a source that an option names."""

from typing import Any

import numpy as np
import torch

from lightning_data.columns import Strings
from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.sources.source import Source


def named_column(source: Source, name: str, option: str) -> np.ndarray | Strings:
    """A column with one value for each row, or an error that lists the columns that there are."""
    columns = source.checked_columns
    if name not in columns:
        raise ValueError(
            f"{option}={name!r} is not one of the columns {listed(list(columns), 30)}.{did_you_mean(name, columns)}"
        )
    if getattr(columns[name], "ndim", 1) != 1:
        raise DataError(f"{option}={name!r} must name a column that has one value for each row.")
    return columns[name]


def distinct_values(column: np.ndarray | Strings) -> tuple[list[str], np.ndarray]:
    """A column's distinct values as text, with "" for a missing one, and (N,) the place of each row's among them."""
    if isinstance(column, Strings):
        places: dict[str, int] = {}
        codes = np.fromiter((places.setdefault(text.strip(), len(places)) for text in column), np.int64, len(column))
        return list(places), codes
    values, codes = np.unique(column, return_inverse=True)
    return [_spelled(value) for value in values.tolist()], codes


def sample_weights(given: Any, source: Source, rows: np.ndarray) -> np.ndarray:
    """(N,) float64 weights of some training rows, from the name of a column or from a value for each source row."""
    if isinstance(given, torch.Tensor):  # such as a model's losses
        given = given.detach().cpu().double()
    values = named_column(source, given, "sample_weights") if isinstance(given, str) else np.asarray(given)
    if not isinstance(values, Strings) and values.shape != (len(source),):
        raise ValueError(
            f"sample_weights has the shape {values.shape}. Give one value for each of the {len(source)} training "
            "rows, those that are held out included."
        )
    try:
        weights = np.array(values.take(rows), np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weights must be numbers: {error}.") from None
    wrong = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(wrong):
        raise DataError(
            f"sample_weights has {weights[wrong[0]]} for {source.describe(rows[wrong[0]])}. A weight is at least 0."
        )
    if not weights.any():
        raise DataError("sample_weights is 0 for every training row.")
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # an exact scaling, so that their sum is in range


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        if value != value:
            return ""
        if value.is_integer():  # as a column of whole numbers with gaps is held
            return str(int(value))
    return str(value)
