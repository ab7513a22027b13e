"""Run ops in order, with consecutive geometric ones gathered into one rendering."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from lightning_data.errors import CompanionError, DataError
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms.base import Geometric, Op, Others, Transform
from lightning_data.transforms.foreign import Foreign
from lightning_data.transforms.images import Images
from lightning_data.transforms.mosaic import Mosaic
from lightning_data.transforms.rasters import Rasters, check_followed
from lightning_data.transforms.rendering import Rendering
from lightning_data.transforms.torchvision_names import check_takes_tensors

Stage = tuple[tuple[int, ...], Transform]
"""An op, and the place in its stack that keys its draws."""


def expanded(ops: Iterable[Op]) -> list[Transform]:
    """The ops that really run: callables wrapped, and compound ops taken apart."""
    parts: list[Transform] = []
    for op in ops:
        if isinstance(op, type):
            raise ValueError(f"{op.__name__} in a list of transforms is a class. Call it: {op.__name__}(...).")
        if not isinstance(op, Transform) and not callable(op):
            raise ValueError(f"{op!r} in a list of transforms is neither an op nor a callable.")
        if isinstance(op, Transform):
            parts += op.parts()
        else:
            check_takes_tensors(op)
            parts.append(Foreign(op))
    return parts


def staged(ops: Sequence[Transform], places: Sequence[int] | None = None) -> list[Stage]:
    """Gather runs of geometric ops. A rendering knows the places of its own ops."""
    stages: list[Stage] = []
    for place, op in zip(places or range(len(ops)), ops, strict=True):
        if isinstance(op, Mosaic):
            stages.append(((), Rendering((place, op))))
            continue
        if not isinstance(op, Geometric):
            stages.append(((place,), op))
            continue
        rendering = stages[-1][1] if stages else None
        if not (isinstance(rendering, Rendering) and rendering.accepts(op)):
            rendering = Rendering()
            stages.append(((), rendering))
        rendering.append(place, op)
    return stages


def rows_of_sample(ops: Iterable[Transform]) -> int:
    """The most rows that the ops put into one sample. Companions have companions of their own from earlier ops."""
    return math.prod(1 + op.companions for op in ops)


def run(stages: Sequence[Stage], images: Images, draws: Draws, others: Others | None = None) -> Images:
    """Apply the stages to a batch, or to each image by itself while their sizes differ.

    `others` gives companions as they are before the first stage, and is needed if any stage takes some.
    """
    for number, (place, op) in enumerate(stages):
        has_masks = isinstance(images.overlay, Rasters)
        if op.companions:
            assert others is not None
            images = op.combine(images, draws.for_op(*place), partial(_companions_after, stages[:number], others))
        elif isinstance(images.pixels, Tensor) or isinstance(op, Rendering | Foreign):
            images = op.apply(images, draws.for_op(*place))
        else:
            images = _one_by_one(op, place, images, draws)
        if has_masks:
            check_followed(op, images.pixels, images.overlay)
    return images


def _one_by_one(op: Transform, place: tuple[int, ...], images: Images, draws: Draws) -> Images:
    if op.mixes:
        raise ValueError("MixUp and CutMix need images of one size. Put a crop or Resize((height, width)) before them.")
    parts, places = [], list(np.arange(len(draws))[:, None])
    for one in places:
        single, own = images.select(one), draws.select(one)
        parts.append(op.apply(single._replace(pixels=single.pixels[0][None]), own.for_op(*place)))
        draws.augmented[one] = own.augmented
    return Images.join(parts, places)


def _companions_after(stages: Sequence[Stage], others: Others, draws: Draws) -> Images:
    try:
        return run(stages, others(draws.for_op(0)), draws.for_op(1), others)
    except CompanionError:
        raise
    except DataError as error:  # an op cannot use a companion, such as one that is smaller than a crop
        raise CompanionError(str(error)) from error
