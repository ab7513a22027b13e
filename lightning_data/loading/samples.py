"""A split as a plain data set of single samples, for other DataLoaders and trainers."""

from collections.abc import Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from lightning_data import kernels
from lightning_data.errors import warn
from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import SplitDataset, finish_anywhere
from lightning_data.loading.failures import Failures
from lightning_data.loading.sharing import SharedDataset
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.ranges import RowRanges
from lightning_data.sampling.schedule import Step


class SampleDataset(Dataset[Any]):
    """A map-style `Dataset` of finished samples on the CPU. Each has the fields of a batch, without the batch's axis.

    Nobody tells a data set its epoch. So a training sample takes one number from PyTorch's global generator, as
    torchvision's transforms do, and its augmentation follows from that number, the seed and its index.

    Args:
        split: Loads the rows.
        places: (N,) the places in the split that are served.
        seed: That of the augmentation; `None` in evaluation.
        batch_size: For ops that treat a share of each batch apart.
        failures: Counts skipped rows.
    """

    def __init__(
        self, split: SplitDataset, places: np.ndarray | RowRanges, seed: int | None, batch_size: int, failures: Failures
    ) -> None:
        if split.batcher.changes_with_epoch:
            warn(
                "Nobody tells a data set its epoch, so ByEpoch always runs its first ops, and recipes.yolo() never "
                "closes its mosaic. Use loader(), or make a data set for each stack."
            )
        self._split = split
        self._shared_split = SharedDataset(split)
        self._places = places
        self._seed = seed
        self._batch_size = batch_size
        self._failures = failures
        kernels.load(split.batcher.kernels)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is out of range: the data set has {len(self):,} samples.")
        index = range(len(self))[index]
        batcher = self._split.batcher
        samples: Step | list[int]
        if self._seed is not None:
            samples, own = self._training_step(index, self._seed), 0
        else:
            rows_together = 2 if batcher.paired else 1
            own = index % rows_together
            samples = self._places[index - own : index - own + rows_together].tolist()
        batch = finish_anywhere(self._split, Destination(), self._failures, self._split.assemble(samples))
        return batcher.sample(batch, own)

    def collate_fn(self, samples: Sequence[Any]) -> Any:
        """Join samples into the batch that a loader would give: tokens and images are padded, and boxes stay lists."""
        return self._split.batcher.collate(samples)

    def _training_step(self, index: int, seed: int) -> Step:
        """A step with fresh random numbers. It holds one sample, and for MixUp and CutMix a random partner after it."""
        draw = int(torch.randint(2**62, (), device="cpu"))
        key = keyed(keyed(np.array([index]), "sample", seed) ^ np.uint64(draw), "fresh")
        indices, keys = self._places[[index]], key
        if self._split.batcher.paired:
            partner = self._places[keyed(key, "partner") % len(self)]
            indices = np.concatenate([indices, partner])
            keys = np.concatenate([key, keyed(key, "partner's sample")])
        slots = (keyed(keys, "slot") % self._batch_size).astype(np.int64)
        return Step(indices, keys, slots, self._batch_size)

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is being spawned attaches to the large arrays, where any other pickle holds copies."""
        is_for_worker = get_spawning_popen() is not None
        return vars(self) | {"_split": self._shared_split if is_for_worker else self._split, "_shared_split": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _shared_split=SharedDataset(attributes["_split"]))
