"""Batches of a mixture. Each member's batcher makes its own rows, and these are put back in the step's order."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lightning_data.errors import CompanionError, DataError
from lightning_data.loading.batcher import Batcher, Destination
from lightning_data.sampling.schedule import Step
from lightning_data.sources.mixed import MixedSource
from lightning_data.tasks.fields import Fields, Returns
from lightning_data.tasks.mixture.mixing import BatchMixer
from lightning_data.tasks.pictures import in_precision
from lightning_data.tasks.task import ModelInput

OWN_FIELDS = ("member", "index", "source_index", "path")
"""The fields that the mixture makes. All others are its members'."""


class Share(NamedTuple):
    """One member's part of a step.

    Attributes:
        section: Its source's number in the mixture's source.
        places: Where its samples are in the step.
        rows: Which they are in its source.
        step: They alone.
    """

    section: int
    places: np.ndarray
    rows: np.ndarray
    step: Step


def shares_of(source: MixedSource, rows: np.ndarray, step: Step) -> Iterator[Share]:
    """Divide a step among the members."""
    for section, places, own_rows in source.sections.divide(rows):
        yield Share(section, places, own_rows, step.select(places))


class MixedBatcher(Batcher):
    """Has each member assemble its rows. A subclass joins what they finish.

    Args:
        source: The mixture's.
        batchers: The members', by the number of their source in it.
    """

    source: MixedSource

    def __init__(self, source: MixedSource, batchers: Mapping[int, Batcher]) -> None:
        self.source, self.batchers = source, batchers
        self.changes_with_epoch = any(batcher.changes_with_epoch for batcher in batchers.values())

    @property
    def first(self) -> Batcher:
        """The first member's batcher. All lay out their batches as it does."""
        return next(iter(self.batchers.values()))

    @property
    def wants_workers(self) -> bool:
        return any(batcher.wants_workers for batcher in self.batchers.values())

    @property
    def kernels(self) -> Sequence[str]:
        return [module for batcher in self.batchers.values() for module in batcher.kernels]

    def assemble(self, rows: np.ndarray, step: Step) -> list[Any]:
        payloads = []
        for share in shares_of(self.source, rows, step):
            try:
                payloads.append(self.batchers[share.section].assemble(share.rows, share.step))
            except CompanionError as error:
                start = int(self.source.sections.starts[share.section])
                raise CompanionError(str(error), None if error.row is None else start + error.row) from error
        return payloads

    @abstractmethod
    def finish(self, payload: list[Any], rows: np.ndarray, step: Step, to: Destination) -> Any:
        """Join the members' batches."""

    def input(self, row: int) -> ModelInput:
        section, own_row = self.source.sections.locate(row)
        return self.batchers[section].input(own_row)

    def check(self, row: int) -> None:
        section, own_row = self.source.sections.locate(row)
        self.batchers[section].check(own_row)

    def prefetch(self, rows: np.ndarray) -> None:
        for section, _, own_rows in self.source.sections.divide(rows):
            self.batchers[section].prefetch(own_rows)

    def with_reader(self, wrap: Callable[[Any], Any]) -> Self:
        mixed = copy.copy(self)
        mixed.batchers = {section: batcher.with_reader(wrap) for section, batcher in self.batchers.items()}
        return mixed


class MixedFieldsBatcher(MixedBatcher):
    """A mixture's batcher for the tasks whose batches ``returns`` describes.

    Args:
        returns: The mixture's fields.
        member_fields: Those in the tuples that the members make. The model's input is first.
        mixer: Runs MixUp and CutMix, if there are any.
    """

    def __init__(
        self,
        source: MixedSource,
        batchers: Mapping[int, Batcher],
        returns: Returns,
        member_fields: Sequence[str],
        mixer: BatchMixer | None,
    ) -> None:
        super().__init__(source, batchers)
        self.fields = Fields(returns, source, [*member_fields, *OWN_FIELDS])
        self.member_fields, self.mixer, self.paired = member_fields, mixer, mixer is not None
        self.changes_with_epoch |= mixer is not None and mixer.stack.last_epoch > 0
        # Samples of a plain data set have the mixture's fields, and are padded as a member pads them.
        collator: Any = copy.copy(self.first)
        collator.fields = self.fields
        self._collator = collator

    def finish(self, payload: list[Any], rows: np.ndarray, step: Step, to: Destination) -> Any:
        shares = list(shares_of(self.source, rows, step))
        own_to = to if self.mixer is None else replace(to, dtype=torch.float32)  # so that pixels are rounded once
        batches = [
            self.batchers[share.section].finish(part, share.rows, share.step, own_to)
            for share, part in zip(shares, payload, strict=True)
        ]
        own = dict(zip(self.member_fields, self._joined(shares, batches, to), strict=True))
        if self.mixer is not None:
            mixed = self.mixer.mix(own["image"], rows, own.get("label"), step)
            own |= {"image": in_precision(mixed.pixels, to), "label": in_precision(mixed.labels, to)}
        return self.fields.pack(own | {"member": self.source.members_of(rows)}, rows, step, to)

    def sample(self, batch: Any, place: int) -> Any:
        return self._collator.sample(batch, place)

    def collate(self, samples: Sequence[Any]) -> Any:
        return self._collator.collate(samples)

    def placement(self, rows: np.ndarray, step: Step) -> Tensor:
        """With label masks, the field ``placement`` of an evaluation batch, whether or not it is served."""
        batchers: Mapping[int, Any] = self.batchers
        shares = list(shares_of(self.source, rows, step))
        parts = [batchers[share.section].placement(share.rows, share.step) for share in shares]
        return self._collator._collated("placement", _interleaved(parts, shares, Destination()).unbind())

    def _joined(self, shares: Sequence[Share], batches: Sequence[Any], to: Destination) -> Sequence[Any]:
        """Each field of the members' batches, in the order of the step."""
        if len(batches) == 1:
            return batches[0]
        columns = list(zip(*batches, strict=True))
        if all(isinstance(part, Tensor) and _like(part, column[0]) for column in columns for part in column):
            return [_interleaved(column, shares, to) for column in columns]
        try:
            samples = [
                [self.batchers[share.section].sample(batch, number) for number in range(len(share.rows))]
                for share, batch in zip(shares, batches, strict=True)
            ]
            return self.first.collate(_in_order(samples, shares))
        except (RuntimeError, TypeError, ValueError) as error:
            names = " and ".join(self.source.parts[share.section].name for share in shares)
            raise DataError(
                f"The samples of the members {names} cannot share a batch. Give each of their fields one shape: {error}"
            ) from error


class MixedDetectionBatcher(MixedBatcher):
    """A mixture's batcher for boxes. Each image's targets also have the key ``member``.

    Args:
        fills_up: The format fills every batch up to the loader's capacity.
    """

    def __init__(self, source: MixedSource, batchers: Mapping[int, Batcher], fills_up: bool) -> None:
        super().__init__(source, batchers)
        self.fills_up = fills_up

    def finish(self, payload: list[Any], rows: np.ndarray, step: Step, to: Destination) -> Any:
        spare = max(to.capacity - len(rows), 0) if self.fills_up and step.substeps is None else 0
        shares, parts = list(shares_of(self.source, rows, step)), []
        for share, assembled in zip(shares, payload, strict=True):
            batcher: Any = self.batchers[share.section]
            capacity = len(share.rows) + (spare if share is shares[-1] else 0)
            batch = batcher.finish(assembled, share.rows, share.step, replace(to, capacity=capacity))
            *_, targets = assembled
            parts.append(batcher.format.rows(batch, targets.counts))
        filler = [self.first.sample(batch, len(shares[-1].rows) + number) for number in range(spare)]
        samples = _in_order(parts, shares) + filler
        members = to.tensor(np.append(self.source.members_of(rows), np.full(spare, -1)))
        for sample, member in zip(samples, members, strict=True):
            _targets_of(sample)["member"] = member
        batch = self.collate(samples)
        if step.substeps is None:
            return batch
        return tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (step.substeps, -1)), batch)

    def sample(self, batch: Any, place: int) -> Any:
        return self.first.sample(batch, place)

    def collate(self, samples: Sequence[Any]) -> Any:
        return self.first.collate(samples)


def _in_order(parts: Sequence[Sequence[Any]], shares: Sequence[Share]) -> list[Any]:
    """The samples of each member's share, as one list in the order of the step."""
    samples = [sample for part in parts for sample in part]
    return [samples[number] for number in np.argsort(np.concatenate([share.places for share in shares]))]


def _targets_of(sample: Any) -> dict[str, Any]:
    """The dict that holds an image's id, in any target format."""
    if isinstance(sample, tuple):
        return sample[1]
    return sample.get("labels") or sample.get("label") or sample


def _like(tensor: Tensor, other: Tensor) -> bool:
    return tensor.shape[1:] == other.shape[1:] and tensor.dtype == other.dtype


def _interleaved(parts: Sequence[Tensor], shares: Sequence[Share], to: Destination) -> Tensor:
    joined = parts[0].new_empty((sum(map(len, parts)), *parts[0].shape[1:]))
    for part, share in zip(parts, shares, strict=True):
        joined.index_copy_(0, to.tensor(share.places), part)
    return joined
