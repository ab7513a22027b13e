"""The option ``returns``: which fields a batch has, and what they are called."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lightning_data.columns import Strings, checksum
from lightning_data.errors import did_you_mean, listed
from lightning_data.loading.batcher import Destination
from lightning_data.loading.state import Setting, Settings
from lightning_data.sampling.schedule import Step
from lightning_data.sources.samples import SampleSource
from lightning_data.sources.source import Source

Returns = Sequence[str] | Mapping[str, str]
"""A sequence of fields for a tuple, or a mapping from keys to fields for a dict."""

COMMON_FIELDS = ("label", "index", "source_index")
"""The fields that the batches of every source can have."""


def field_names(returns: Returns) -> list[str]:
    """The fields that `returns` names, in order."""
    return list(returns.values() if isinstance(returns, Mapping) else returns)


def column_settings(returns: Returns, source: Source) -> Settings:
    """A checksum of each column that batches hold, since a source's fingerprint covers only paths and classes."""
    settings: dict[str, Setting] = {}
    if isinstance(source, SampleSource):  # whose fields are only read with a batch
        return settings
    for name in field_names(returns):
        column = source.checked_columns.get(name)
        if column is not None:
            arrays = [column.offsets, column.data] if isinstance(column, Strings) else [column]
            what = "the labels have" if name == "label" else f'the column "{name}" has'
            settings[f"column {name}"] = Setting(checksum(arrays), "contents", f"{what} changed", is_symptom=True)
    return settings


class Fields:
    """Picks what ``returns`` names from a batcher's own fields and the source's columns.

    Args:
        returns: Names the fields.
        source: Has the columns.
        own: The names of the fields that the batcher makes.

    Attributes:
        sample_fields: The names that a `SampleSource` has to read for each batch.
    """

    def __init__(self, returns: Returns, source: Source, own: Sequence[str]) -> None:
        self.keys = list(returns) if isinstance(returns, Mapping) else None
        self.names = field_names(returns)
        self.source = source
        known = list(dict.fromkeys([*own, *COMMON_FIELDS, *source.checked_columns]))
        self.sample_fields: list[str] = []
        if isinstance(source, SampleSource):
            self.sample_fields = [name for name in self.names if name not in (*own, *COMMON_FIELDS)]
        for name in self.names:
            if name not in known and name not in self.sample_fields:
                raise ValueError(
                    f'returns names "{name}", but the fields are {listed(known, 30)}.{did_you_mean(name, known)}'
                )

    def pack(self, own: Mapping[str, Any], rows: np.ndarray, step: Step, to: Destination) -> Any:
        """The batch. `own` holds tensors on the device, or arrays."""
        values = [own[name] if name in own else self._column(name, rows, step) for name in self.names]
        values = [to.tensor(value) if isinstance(value, np.ndarray) else value for value in values]
        if step.substeps is not None:
            values = [_stacked(value, step.substeps) for value in values]
        return self.named(values)

    def named(self, values: Sequence[Any]) -> Any:
        """The tuple or the dict that ``returns`` describes, from a value for each field."""
        return tuple(values) if self.keys is None else dict(zip(self.keys, values, strict=True))

    def _column(self, name: str, rows: np.ndarray, step: Step) -> np.ndarray | list[str]:
        if name == "index":
            return np.array(step.indices, np.int64)
        if name == "source_index":
            return np.array(rows, np.int64)
        if name == "label":
            return self.source.row_targets.take(rows)
        column = self.source.checked_columns[name]
        return column.take(rows) if isinstance(column, Strings) else column[rows]


def _stacked(value: Any, substeps: int) -> Any:
    """A field with a leading axis of substeps."""
    if isinstance(value, list) and isinstance(value[0], str):
        size = len(value) // substeps
        return [value[start : start + size] for start in range(0, len(value), size)]
    return tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (substeps, -1)), value)
