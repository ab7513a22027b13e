"""Stacks that change in the course of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from lightning_data.errors import as_count
from lightning_data.transforms import limits
from lightning_data.transforms.base import Op, Transform
from lightning_data.transforms.branches import RandomApply, RandomChoice, Views
from lightning_data.transforms.sequence import expanded


@dataclass(frozen=True)
class ByEpoch(Transform):
    """Use other ops from some epoch on. In each epoch, the stack runs as if that epoch's ops stood in this one's place.

    Args:
        stacks: From an epoch, counted from 0, to the ops that run until the next epoch that is named.
    """

    stacks: Mapping[int, Sequence[Op] | Op]

    def __post_init__(self) -> None:
        if not isinstance(self.stacks, Mapping):
            raise ValueError("ByEpoch takes a dict from epochs to lists of ops, as in ByEpoch({0: [...], 90: [...]}).")
        stacks = {}
        for key, ops in self.stacks.items():
            is_digits = isinstance(key, str) and key.isdecimal()  # JSON has no other keys
            epoch = as_count("ByEpoch: epoch", int(key) if is_digits else key, 0)
            if epoch in stacks:
                raise ValueError(f"ByEpoch names the epoch {epoch} twice.")
            stacks[epoch] = _as_list(ops)
            expanded(stacks[epoch])  # refuses what is no op
        if 0 not in stacks:
            raise ValueError("ByEpoch needs ops for the first epoch, which is 0. For none, write 0: [].")
        if len(stacks) > limits.PHASES:
            raise ValueError(f"ByEpoch names {len(stacks):,} epochs, and the limit is {limits.PHASES:,}.")
        object.__setattr__(self, "stacks", dict(sorted(stacks.items())))

    def at(self, epoch: int) -> list[Op]:
        """The ops of an epoch."""
        return _as_list(self.stacks[max(first for first in self.stacks if first <= epoch)])

    def parts(self) -> list[Transform]:
        return expanded(self.at(0))  # only a branch asks, to check itself: a `Stack` calls `in_epoch` first


def first_epochs(ops: Sequence[Op]) -> list[int]:
    """0, and the epochs in which a stack changes, in ascending order."""
    epochs = {0}
    for op in ops:
        if isinstance(op, ByEpoch):
            epochs.update(op.stacks)
        for stack in _held(op):
            epochs.update(first_epochs(stack))
    return sorted(epochs)


def has_by_epoch(ops: Sequence[Op]) -> bool:
    """Whether a `ByEpoch` is among the ops, however deep."""
    return any(isinstance(op, ByEpoch) or any(map(has_by_epoch, _held(op))) for op in ops)


def in_epoch(ops: Sequence[Op], epoch: int) -> list[Op]:
    """The stack with each `ByEpoch` replaced by its ops of that epoch."""
    return substituted(ops, lambda op: op.at(epoch) if isinstance(op, ByEpoch) else None)


def substituted(ops: Sequence[Op], substitute: Callable[[Op], list[Op] | None]) -> list[Op]:
    """The stack with `substitute`'s ops in place of each op for which it has any, within branches and views too."""
    result: list[Op] = []
    for op in ops:
        substitutes = substitute(op)
        if substitutes is not None:
            result += substituted(substitutes, substitute)
            continue
        before = _held(op)
        after = [substituted(stack, substitute) for stack in before]
        if [list(map(id, stack)) for stack in before] == [list(map(id, stack)) for stack in after]:
            result.append(op)
        elif isinstance(op, RandomApply):
            result.append(replace(op, transforms=after[0]))
        elif isinstance(op, RandomChoice):
            result.append(replace(op, transforms=after))
        else:
            result.append(Views(*after))
    return result


def _held(op: Op) -> list[list[Op]]:
    """The stacks within an op."""
    match op:
        case RandomApply():
            return [list(op.transforms)]
        case RandomChoice():
            return [_as_list(ops) for ops in op.transforms]
        case Views():
            return [list(ops) for ops in op.stacks]
        case ByEpoch():
            return [_as_list(ops) for ops in op.stacks.values()]
    return []


def _as_list(ops: Sequence[Op] | Op) -> list[Op]:
    return list(ops) if isinstance(ops, list | tuple) else [ops]  # type: ignore[list-item]
