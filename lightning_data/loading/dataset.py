"""A split as a PyTorch data set that makes whole batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from lightning_data import notices
from lightning_data.errors import CompanionError, DataError, UnskippableError, warn
from lightning_data.loading.batcher import Batcher, Destination
from lightning_data.loading.failures import Failures
from lightning_data.loading.shards import ShardPlaces
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.schedule import Step

_SUBSTITUTES = 32  # tried in turn for one unreadable row


class WorkerBatch(NamedTuple):
    """What a worker hands over.

    Attributes:
        step: The samples that are in it, substitutes included.
        payload: From `Batcher.assemble`.
        failures: Why each skipped source row was unreadable.
        notices: The worker's warnings, by topic.
    """

    step: Step
    payload: Any
    failures: dict[int, str]
    notices: dict[str, str]


def as_step(samples: Step | Sequence[int]) -> Step:
    """A training step as it is, or the step that evaluates some places of the split."""
    if isinstance(samples, Step):
        return samples
    return Step.of(np.array(samples, np.int64))


class SplitDataset(Dataset[Any]):
    """The source rows of a split, and the batcher that loads them.

    Args:
        batcher: Makes the batches.
        rows: (N,) the source row at each place of the split.
        skip: Replace unreadable rows in training, and leave them out in evaluation.
        training: The batcher augments.
    """

    def __init__(self, batcher: Batcher, rows: np.ndarray, skip: bool = False, training: bool = False) -> None:
        self.batcher = batcher
        self.rows = rows
        self.skip = skip
        self.training = training

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        """One finished sample, for a look. Loaders fetch whole batches."""
        batch = self.finish(self.assemble([range(len(self))[index]]), Destination(capacity=1))
        return self.batcher.sample(batch, 0)

    def __getitems__(self, samples: Step | Sequence[int]) -> WorkerBatch | list[Any]:
        """What another DataLoader fetches: finished samples, or an assembled step if it has our batch sampler."""
        if isinstance(samples, Step):
            return self.assemble(samples)
        if self.training:
            warn(
                "A loader's dataset augments each row in the same way every time. For a DataLoader of your own, "
                'take data.dataset("train").'
            )
        return [self[index] for index in samples]

    def assemble(self, samples: Step | Sequence[int]) -> WorkerBatch:
        """Do the worker's half of a batch: read and transform a training step, or places of the split to evaluate."""
        step = as_step(samples)
        failures: dict[int, str] = {}
        try:
            return WorkerBatch(step, self.batcher.assemble(self.rows[step.indices], step), failures, notices.collect())
        except DataError:
            if not self.skip:
                raise
        singles = [step.select(np.array([place])) for place in range(len(step))]
        if isinstance(samples, Step):
            singles = [self._substitute(single, failures) for single in singles]
            indices = np.concatenate([single.indices for single in singles])
            step = replace(step, indices=indices, keys=np.concatenate([single.keys for single in singles]))
        else:
            readable = np.array([self._error(single, failures) is None for single in singles])
            if readable.any():  # else the error is raised again below
                step = step.select(readable)
        return WorkerBatch(step, self.batcher.assemble(self.rows[step.indices], step), failures, notices.collect())

    def assemble_in_pass(self, samples: Step | Sequence[int]) -> WorkerBatch:
        """As `assemble`, for a batch that others follow: the source is told which shards they need."""
        if self._shards is not None:
            self._shards.announce(samples)
        return self.assemble(samples)

    def read_ahead(self, steps: Iterable[Step | Sequence[int]]) -> Iterator[Step | Sequence[int]]:
        """The same steps, for loading without workers. The source is told to fetch each one a step in advance."""
        for samples, following in pairwise(chain([None], steps, [None])):
            if following is not None:
                indices = following.indices if isinstance(following, Step) else following
                self.batcher.prefetch(self.rows[indices])
            if samples is not None:
                yield samples

    def finish(self, assembled: WorkerBatch, to: Destination) -> Any:
        """Do the main process's half of a batch, and give the worker's warnings."""
        for topic, message in assembled.notices.items():
            notices.notice(topic, message)
        return self.batcher.finish(assembled.payload, self.rows[assembled.step.indices], assembled.step, to)

    @cached_property
    def _shards(self) -> ShardPlaces | None:
        source = self.batcher.source
        return None if source.shard_layout is None else ShardPlaces(source, self.rows)

    def _substitute(self, sample: Step, failures: dict[int, str]) -> Step:
        """The sample if it loads. Else its key draws other rows, and the first readable one is taken.

        If a companion is at fault, the sample keeps its row and gets a new key, which draws other companions.
        """
        errors, unreadable = [], sample.indices
        for attempt in range(_SUBSTITUTES):
            error = self._error(sample, failures)
            if error is None:
                return sample
            errors.append(error)
            if isinstance(error, CompanionError):
                sample = replace(sample, keys=keyed(sample.keys, "companions"))
            else:
                near = range(len(self)) if self._shards is None else self._shards.near(int(unreadable[0]), attempt)
                indices = keyed(sample.keys, "substitute", attempt) % len(near) + near.start
                sample = replace(sample, indices=indices.astype(np.int64))
        raise DataError(
            f"{_SUBSTITUTES} rows drawn at random were all unreadable, too many to skip. The first: {errors[0]}"
        )

    def _error(self, sample: Step, failures: dict[int, str]) -> DataError | None:
        """Why a sample does not load, if it does not. The row at fault is added to `failures`."""
        rows = self.rows[sample.indices]
        try:
            self.batcher.assemble(rows, sample)
        except UnskippableError:
            raise
        except DataError as error:
            row = error.row if isinstance(error, CompanionError) else int(rows[0])
            if row is not None:
                failures[row] = str(error)
            return error
        return None


class AssemblingDataset:
    """The data set that a loader's own workers fetch from. It does only their half of each batch."""

    def __init__(self, dataset: SplitDataset) -> None:
        self._dataset = dataset

    def __getitems__(self, samples: Step | Sequence[int]) -> WorkerBatch | DataError:
        """Assemble a batch. It returns a `DataError`, which PyTorch would bury in a traceback if it were raised."""
        try:
            return self._dataset.assemble_in_pass(samples)
        except DataError as error:
            return error


def finish_anywhere(
    dataset: SplitDataset, to: Destination, failures: Failures, fetched: WorkerBatch | list[Any]
) -> Any:
    """Make a batch of what another DataLoader has fetched. Its workers give their warnings themselves."""
    if not isinstance(fetched, WorkerBatch):
        return dataset.batcher.collate(fetched)
    failures.add(fetched.failures)
    if get_worker_info() is not None:
        for message in fetched.notices.values():
            warn(message)
    return dataset.finish(fetched, to)


def as_it_is(batch: Any) -> Any:
    """The collate function for batches that are whole already."""
    return batch
