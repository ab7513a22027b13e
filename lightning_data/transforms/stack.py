"""A list of ops, divided between the worker and the device."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

import numpy as np

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import limits
from lightning_data.transforms.base import Op, Transform
from lightning_data.transforms.branches import Views
from lightning_data.transforms.by_epoch import first_epochs, has_by_epoch, in_epoch, substituted
from lightning_data.transforms.foreign import Foreign, members
from lightning_data.transforms.images import Images
from lightning_data.transforms.layering import for_boxes
from lightning_data.transforms.mosaic import Supply
from lightning_data.transforms.motion import Overlay
from lightning_data.transforms.rendering import Decoded, Pictures, Rendering
from lightning_data.transforms.scaling import Flatten
from lightning_data.transforms.sequence import expanded, rows_of_sample, run, staged

Ops = Sequence[Op] | Op
"""A list of ops, or one callable that does everything."""


class Stack:
    """Runs ops on pictures: `start` in a worker, `finish` on the device. Each gives one `Images` for each view.

    The device's share is the ops at the end that can run there, from the first that scales, mixes or flattens. In the
    usual stack, pixels thus travel as bytes.

    Args:
        ops: The ops.
        detection: Images may differ in size and are padded in between, so the device only scales.
        segmentation: Likewise, but the overlay is label masks, which `CutMix` mixes in the worker.

    Attributes:
        phases: From each epoch in which `ByEpoch` changes the ops, and from 0, to the ops that then run.
        ops: The ops of all phases.
        mixes: Some phase mixes the rows of a batch.
        rows_of_sample: The most rows that go into one sample: its own, and its companions.
    """

    def __init__(self, ops: Ops, *, detection: bool = False, segmentation: bool = False) -> None:
        if not isinstance(ops, Sequence):
            ops = [ops if isinstance(ops, Transform) else Foreign(ops, alone=True)]
        self._has_by_epoch, self._first_epochs = has_by_epoch(ops), first_epochs(ops)
        self.phases = {epoch: Phase(in_epoch(ops, epoch), detection, segmentation) for epoch in self._first_epochs}
        phases = self.phases.values()
        self.ops = [op for phase in phases for op in phase.ops]
        self.mixes = any(phase.mixes for phase in phases)
        self.rows_of_sample = max(rows_of_sample(phase.ops) for phase in phases)
        self.has_views = self.at(0).has_views
        if any(phase.has_views != self.has_views for phase in phases):
            raise ValueError("Views makes image a tuple, so ByEpoch must have it in every epoch or in none.")
        if self.rows_of_sample > limits.ROWS_OF_SAMPLE:
            raise ValueError(
                f"The transforms put {self.rows_of_sample:,} images into each sample, and the limit is "
                f"{limits.ROWS_OF_SAMPLE}. The companions of an op go through all the ops before it."
            )

    @property
    def last_epoch(self) -> int:
        """The epoch from which the ops no longer change."""
        return self._first_epochs[-1]

    @property
    def is_light(self) -> bool:
        """Whether the worker's share is no more than copying pixels."""
        views = [view for phase in self.phases.values() for view in phase.views]
        return not any(view.in_worker or "interpolation" in view.first.settings for view in views)

    def at(self, epoch: int) -> "Phase":
        """The ops of an epoch."""
        return self.phases[self._first_epochs[bisect_right(self._first_epochs, epoch) - 1]]

    def check_for_evaluation(self) -> None:
        """Raise a `ValueError` if some op makes sense only in training."""
        if self._has_by_epoch:
            raise ValueError("ByEpoch is for training: evaluation is the same in every epoch. Give its ops directly.")
        if self.rows_of_sample > 1:
            raise ValueError(
                f"{self._name_of_combining_op()} draws other rows of the training split, so it cannot be among the "
                "evaluation transforms. Move it to train_transforms."
            )

    def check_for_labels(self) -> None:
        """Raise a `ValueError` if some op needs objects, which data with a label on each image lacks."""
        if self.rows_of_sample > 1:
            raise ValueError(
                f"{self._name_of_combining_op()} puts the objects of several images together, and this data has no "
                "boxes. For a label on each image, use MixUp or CutMix."
            )

    def start(
        self, pictures: Pictures, draws: Draws, overlay: Overlay | None = None, supply: Supply | None = None
    ) -> list[Images]:
        """Run the worker's share of the ops. `supply` draws the companions, if the ops take any."""
        if self.has_views and not isinstance(pictures, np.ndarray):
            pictures = [picture if isinstance(picture, np.ndarray) else Decoded(picture) for picture in pictures]
        return [view.start(pictures, overlay, draws, supply) for view in self.at(draws.epoch).views]

    def finish(self, views: Sequence[Images], draws: Draws) -> list[Images]:
        """Run the device's share of the ops."""
        own_views = self.at(draws.epoch).views
        return [run(view.on_device, images, draws) for view, images in zip(own_views, views, strict=True)]

    def _name_of_combining_op(self) -> str:
        held = [member for op in self.ops for member in members(op) if not hasattr(member, "branches")]
        op = next(member for member in held if isinstance(member, Transform) and member.companions)
        return type(op).__name__.removeprefix("_").removesuffix("WithBoxes")


class Phase:
    """The ops of the epochs between two changes, for each view."""

    def __init__(self, ops: Sequence[Op], detection: bool, segmentation: bool) -> None:
        parts = expanded(substituted(ops, for_boxes) if detection else ops)
        shared, own_ops = _split_at_views(parts)
        self.has_views = len(shared) < len(parts)
        self.views = [_View(shared, own, number, detection or segmentation) for number, own in enumerate(own_ops)]
        self.ops = [op for view in self.views for op in view.ops]
        self.mixes = any(op.mixes for op in self.ops)
        if detection and any(op.mixes or isinstance(op, Flatten) for op in self.ops):
            raise ValueError("CutMix and Flatten cannot be used with boxes. Mosaic, MixUp and CopyPaste can.")
        is_nested = any(isinstance(op, Views) for op in self.ops)
        if self.has_views and (self.mixes or detection or segmentation or is_nested):
            raise ValueError("Views cannot be nested, or be used with boxes, masks, MixUp or CutMix. Nor can TenCrop.")


def _split_at_views(ops: list[Transform]) -> tuple[list[Transform], list[list[Transform]]]:
    """The ops before `Views`, and for each view those within and after it. Without `Views` there is one view."""
    for place, op in enumerate(ops):
        if isinstance(op, Views):
            return ops[:place], [[*expanded(stack), *ops[place + 1 :]] for stack in op.stacks]
    return ops, [[]]


class _View:
    """The stages of one view. The ops that all views have in front draw alike in each."""

    _PLACES = 1000  # set aside for each view's own ops, so no less than limits.OPS

    def __init__(self, shared: list[Transform], own: list[Transform], number: int, padded: bool) -> None:
        self.ops = shared + own
        cut = _first_on_device(self.ops, padded)
        _check_order(self.ops, cut, padded)
        first_own = self._PLACES * (number + 1)
        places = [*range(len(shared)), *range(first_own, first_own + len(own))]
        self.in_worker = staged(self.ops[:cut], places[:cut])
        self.on_device = staged(self.ops[cut:], places[cut:])
        self.first = Rendering()  # pictures become pixels by a rendering, even one of no ops
        if self.in_worker and isinstance(leading := self.in_worker[0][1], Rendering):
            self.first = leading
            del self.in_worker[0]

    def start(self, pictures: Pictures, overlay: Overlay | None, draws: Draws, supply: Supply | None) -> Images:
        """Run the worker's share of the ops."""
        others = None if supply is None else partial(self._companions, supply)
        return run(self.in_worker, self.first.render(pictures, overlay, draws, supply), draws, others)

    def _companions(self, supply: Supply, draws: Draws) -> Images:
        return self.first.render(*supply(draws.for_op(0)), draws.for_op(1), supply)


def _first_on_device(ops: list[Transform], padded: bool) -> int:
    """The place where the device's share begins. If images are `padded` on their way there, it only scales."""
    cut = len(ops)
    for place, op in reversed(list(enumerate(ops))):
        if not (op.scales if padded else op.on_device):
            break
        if op.scales or op.mixes or isinstance(op, Flatten):
            cut = place
    return cut


def _check_order(ops: list[Transform], cut: int, padded: bool) -> None:
    if len(ops) > limits.OPS:
        raise ValueError(f"A stack has {len(ops):,} ops, and the limit is {limits.OPS:,}.")
    for place, op in enumerate(ops):
        if isinstance(op, Flatten) and place < len(ops) - 1:
            raise ValueError("Flatten must be the last op of its stack.")
        if op.mixes and place < cut and not padded:
            raise ValueError(
                "MixUp and CutMix run on the device, so they must come after every crop, colour op and callable."
            )
