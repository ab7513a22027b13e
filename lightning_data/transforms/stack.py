"""A list of ops, divided between the worker and the device."""

from collections.abc import Sequence

import numpy as np

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import limits
from lightning_data.transforms.base import Op, Transform
from lightning_data.transforms.branches import Views
from lightning_data.transforms.foreign import Foreign
from lightning_data.transforms.images import Images
from lightning_data.transforms.motion import Overlay
from lightning_data.transforms.rendering import Decoded, Pictures, Rendering
from lightning_data.transforms.scaling import Flatten
from lightning_data.transforms.sequence import expanded, run, staged

Ops = Sequence[Op] | Op
"""A list of ops, or one callable that does everything."""


class Stack:
    """Runs ops on pictures: `start` in a worker, `finish` on the device. Each gives one `Images` for each view.

    The device's share is the ops at the end that can run there, from the first that scales, mixes or flattens. In the
    usual stack, pixels thus travel as bytes.

    Args:
        ops: The ops.
        detection: Images may differ in size and are padded in between, so the device only scales.
    """

    def __init__(self, ops: Ops, *, detection: bool = False) -> None:
        if isinstance(ops, Transform | Sequence):
            parts = expanded(ops if isinstance(ops, Sequence) else [ops])
        else:
            parts = [Foreign(ops, alone=True)]
        shared, own_ops = _split_at_views(parts)
        self.has_views = len(shared) < len(parts)
        self.views = [_View(shared, own, number, detection) for number, own in enumerate(own_ops)]
        self.ops = [op for view in self.views for op in view.ops]
        self.mixes = any(op.mixes for op in self.ops)
        if self.has_views and (self.mixes or detection or any(isinstance(op, Views) for op in self.ops)):
            raise ValueError("Views cannot be nested, or be used with boxes, MixUp or CutMix.")

    @property
    def is_light(self) -> bool:
        """Whether the worker's share is no more than copying pixels."""
        return not any(view.in_worker or "interpolation" in view.first.settings for view in self.views)

    def start(self, pictures: Pictures, draws: Draws, overlay: Overlay | None = None) -> list[Images]:
        """The worker's share."""
        if self.has_views and not isinstance(pictures, np.ndarray):
            pictures = [picture if isinstance(picture, np.ndarray) else Decoded(picture) for picture in pictures]
        return [run(view.in_worker, view.first.render(pictures, overlay, draws), draws) for view in self.views]

    def finish(self, views: Sequence[Images], draws: Draws) -> list[Images]:
        """The device's share."""
        return [run(view.on_device, images, draws) for view, images in zip(self.views, views, strict=True)]


def _split_at_views(ops: list[Transform]) -> tuple[list[Transform], list[list[Transform]]]:
    """The ops before `Views`, and for each view those within and after it. Without `Views` there is one view."""
    for place, op in enumerate(ops):
        if isinstance(op, Views):
            return ops[:place], [[*expanded(stack), *ops[place + 1 :]] for stack in op.stacks]
    return ops, [[]]


class _View:
    """The stages of one view. The ops that all views have in front draw alike in each."""

    _PLACES = 1000  # set aside for each view's own ops, so no less than limits.OPS

    def __init__(self, shared: list[Transform], own: list[Transform], number: int, detection: bool) -> None:
        self.ops = shared + own
        cut = _first_on_device(self.ops, detection)
        _check_order(self.ops, cut, detection)
        first_own = self._PLACES * (number + 1)
        places = [*range(len(shared)), *range(first_own, first_own + len(own))]
        self.in_worker = staged(self.ops[:cut], places[:cut])
        self.on_device = staged(self.ops[cut:], places[cut:])
        self.first = Rendering()  # pictures become pixels by a rendering, even one of no ops
        if self.in_worker and isinstance(leading := self.in_worker[0][1], Rendering):
            self.first = leading
            del self.in_worker[0]


def _first_on_device(ops: list[Transform], detection: bool) -> int:
    """The place where the device's share begins."""
    cut = len(ops)
    for place, op in reversed(list(enumerate(ops))):
        if not (op.scales if detection else op.on_device):
            break
        if op.scales or op.mixes or isinstance(op, Flatten):
            cut = place
    return cut


def _check_order(ops: list[Transform], cut: int, detection: bool) -> None:
    if len(ops) > limits.OPS:
        raise ValueError(f"A stack has {len(ops):,} ops, and the limit is {limits.OPS:,}.")
    for place, op in enumerate(ops):
        if detection and (op.mixes or isinstance(op, Flatten)):
            raise ValueError("MixUp, CutMix and Flatten cannot be used with boxes.")
        if isinstance(op, Flatten) and place < len(ops) - 1:
            raise ValueError("Flatten must be the last op of its stack.")
        if op.mixes and place < cut:
            raise ValueError(
                "MixUp and CutMix run on the device, so they must come after every crop, colour op and callable."
            )
