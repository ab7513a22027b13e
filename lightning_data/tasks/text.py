"""Batches of token ids with their labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.batcher import Batcher, Destination, Fields, Returns
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source
from lightning_data.transforms.text import Padding


class TextBatcher(Batcher):
    """Gives the fields ``tokens`` and ``attention_mask`` (1 is real), both (N, length) int64, from rows of ids."""

    def __init__(self, source: Source, padding: Padding, returns: Returns) -> None:
        self.source, self.padding = source, padding
        self.fields = Fields(returns, source, own=("tokens", "attention_mask"))

    @property
    def wants_workers(self) -> bool:
        return False

    def assemble(self, rows: np.ndarray, step: Step) -> dict[str, Tensor]:
        ids = self.source.read(rows)
        lengths = np.array([len(row) for row in ids])
        places = np.arange(self.padding.length or lengths.max())
        real = (places[::-1] if self.padding.left else places) < lengths[:, None]
        tokens = np.full(real.shape, self.padding.id, np.int64)
        tokens[real] = np.concatenate(ids)
        return {"tokens": torch.from_numpy(tokens), "attention_mask": torch.from_numpy(real.astype(np.int64))}

    def finish(self, payload: dict[str, Tensor], rows: np.ndarray, step: Step, to: Destination) -> Any:
        return self.fields.pack(payload, rows, step, to)

    def input(self, row: int) -> tuple[tuple[int | None, ...], str]:
        return (self.padding.length,), "int64"
