"""Assemble several small batches in one go.

A batch of small images takes longer to plan than to copy, and planning takes hardly longer for more rows. No sample
depends on the others in its batch, so the batches are the same either way.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, islice, pairwise

from torch import Tensor
from torch.utils._pytree import tree_leaves

from lightning_data import notices
from lightning_data.errors import DataError
from lightning_data.loading.dataset import SplitDataset, WorkerBatch, as_step
from lightning_data.sampling.schedule import Step

_MOST_STEPS = 16
_MOST_BYTES = 2**23  # with more, nothing is gained


def assemble_joined(dataset: SplitDataset, steps: Iterable[Step | Sequence[int]]) -> Iterator[WorkerBatch]:
    """The batch of each step, for a batcher that is `divisible`."""
    for _, alike in groupby(steps, _shared_by_samples):
        yield from _in_groups(dataset, alike)


def _in_groups(dataset: SplitDataset, steps: Iterator[Step | Sequence[int]]) -> Iterator[WorkerBatch]:
    """The batches of steps that are alike. The first is made alone, and shows how many fit."""
    first = dataset.assemble(next(steps))
    size = sum(leaf.nbytes for leaf in tree_leaves(first.payload) if isinstance(leaf, Tensor))
    count = min(_MOST_STEPS, max(1, _MOST_BYTES // size))
    yield first
    while upcoming := list(islice(steps, count)):
        yield from _together(dataset, upcoming)


def _shared_by_samples(samples: Step | Sequence[int]) -> tuple[int, int]:
    """The epoch and the global batch size, of which a step has only one each."""
    if isinstance(samples, Step):
        return samples.epoch, samples.batch_size
    return 0, len(samples)


def _together(dataset: SplitDataset, group: list[Step | Sequence[int]]) -> Iterable[WorkerBatch]:
    steps = [as_step(samples) for samples in group]
    joined = Step.join(steps)
    try:
        payload = dataset.batcher.assemble(dataset.rows[joined.indices], joined)
    except DataError:  # it is raised, or skipped, in the batch that it belongs to
        return map(dataset.assemble, group)
    parts = [slice(*bounds) for bounds in pairwise(accumulate(map(len, steps), initial=0))]
    payloads = dataset.batcher.divide(payload, parts)
    return [WorkerBatch(step, own, {}, notices.collect()) for step, own in zip(steps, payloads, strict=True)]
