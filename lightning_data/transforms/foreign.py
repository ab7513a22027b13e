"""Callables from other libraries, run sample by sample under generators seeded from the sample's key."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import default_collate

from lightning_data.errors import DataError
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import foreign_masks
from lightning_data.transforms.base import Transform
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.fitted_motion import FittedMotion
from lightning_data.transforms.foreign_boxes import takes_target, through_albumentations, through_torchvision
from lightning_data.transforms.foreign_parts import Handover
from lightning_data.transforms.images import Images, batched
from lightning_data.transforms.rasters import Rasters

_borrowing = threading.RLock()


def _unlock_in_child() -> None:
    """Free the lock in a forked worker, which lacks the thread that may have held it."""
    global _borrowing
    _borrowing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


@contextmanager
def borrowed_generators() -> Iterator[Callable[[int], None]]:
    """Yield a function that seeds Python's, NumPy's and torch's global generators, and put them back afterwards.

    The generators belong to the whole process, so threads borrow them in turn. A thread that draws from them without
    borrowing is beyond our reach.
    """
    with _borrowing:
        python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch.get_rng_state()
        try:
            yield _seed_generators
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            torch.set_rng_state(torch_state)


def _seed_generators(value: int) -> None:
    random.seed(value)
    np.random.seed([value >> 32, value & 0xFFFFFFFF, 1])  # the same two words alone would repeat Python's stream
    torch.default_generator.manual_seed(value)


@dataclass(frozen=True)
class Foreign(Transform):
    """A callable as an op.

    Args:
        function: torchvision's, timm's or albumentations' transform, or any function of one image. With boxes, a
            function of ``(image, target)`` moves them, and one of the image alone must leave its pixels in place.
            With label masks it is a function of ``(image, mask)``.
        alone: It is the whole stack: it gets a PIL image, and may return anything that can be collated.
    """

    function: Callable[..., Any]
    alone: bool = False

    def apply(self, images: Images, draws: Draws) -> Images:
        if isinstance(images.overlay, Rasters) and self.takes_masks:
            function = foreign_masks.by_pixel_centres(self.function) if self._is_albumentations else self.function
            return replace(self, function=function)._apply_with_masks(images, images.overlay, draws)
        if isinstance(images.overlay, Rasters):  # the task admits only those that leave pixels in place
            return self.apply(images._replace(overlay=None), draws)._replace(overlay=images.overlay)
        if images.overlay is not None and images.boxes is None:
            raise ValueError(f"{self.function!r} cannot be given {type(images.overlay).__name__}, only boxes or masks.")
        results, boxes = [], []
        places = list(np.arange(len(draws))[:, None])
        with borrowed_generators() as seed:
            for image, place, value in zip(images.pixels, places, draws.seeds().tolist(), strict=True):
                if images.boxes is None:
                    self._seed(seed, value)
                    results.append(self._call(image))
                else:
                    result, moved = self._call_with(images.boxes.on(place), image, partial(self._seed, seed, value))
                    results.append(result)
                    boxes.append(moved)
        images = images._replace(overlay=Boxes.join(boxes, places) if boxes else None)
        if all(isinstance(result, Tensor) for result in results):
            ragged = len({result.shape for result in results}) > 1
            return images._replace(pixels=results if ragged else torch.stack(results))
        try:
            return images._replace(pixels=default_collate(results))
        except (RuntimeError, TypeError) as error:
            raise DataError(f"What {self.function!r} returns cannot be made into a batch: {error}") from error

    @property
    def takes_masks(self) -> bool:
        """Whether the callable is written for an image and its label mask."""
        return self._is_albumentations or takes_target(self.function, "mask")

    def _apply_with_masks(self, images: Images, masks: Rasters, draws: Draws) -> Images:
        results, parts = [], []
        places = list(np.arange(len(draws))[:, None])
        with borrowed_generators() as seed:
            for image, place, value in zip(images.pixels, places, draws.seeds().tolist(), strict=True):
                result, moved = self._call_with_mask(masks.on(place), image, partial(self._seed, seed, value))
                results.append(result)
                parts.append(moved)
        return images._replace(pixels=batched(results), overlay=Rasters.join(parts, places))

    def _call_with_mask(self, mask: Rasters, image: Tensor, rewind: Callable[[], None]) -> tuple[Tensor, Rasters]:
        through = foreign_masks.through_albumentations if self._is_albumentations else foreign_masks.through_torchvision
        (plane,), trace = mask.planes, mask.trace
        if trace is not None:
            rewind()
            numbers = np.arange(plane.size, dtype=np.int32).reshape(plane.shape)
            _, origins = through(self.function, self._argument(image.clone()), numbers, -1)
            trace = trace.moved(FittedMotion.of(origins.reshape(origins.shape[-2:]), *plane.shape))
        rewind()
        result, moved = through(self.function, self._argument(image), plane, mask.ignore_index)
        result = self._checked(result)
        moved = foreign_masks.checked_labels(self.function, moved, plane, mask.num_classes, mask.ignore_index)
        if not isinstance(result, Tensor) or result.shape[1:] != moved.shape:
            raise ValueError(
                f"{self.function!r} must give a PIL image or a C x H x W tensor, and an H x W mask of the same size."
            )
        return result, replace(mask, planes=[moved], trace=trace)

    @property
    def _is_albumentations(self) -> bool:
        """Whether the callable has its own generators, takes keywords, and works on H x W x C arrays."""
        return hasattr(self.function, "set_random_state")

    def _seed(self, seed: Callable[[int], None], value: int) -> None:
        seed(value)
        if self._is_albumentations:
            # Its set_random_seed gives every op the same stream, so that all their coins would fall alike.
            generators = np.random.default_rng(value), random.Random(random.getrandbits(64))
            self.function.set_random_state(*generators)  # type: ignore[attr-defined]

    def _argument(self, image: Tensor) -> Any:
        if self._is_albumentations:
            return np.ascontiguousarray(image.numpy().transpose(1, 2, 0))
        return as_pil(image) if self.alone else image

    def _call(self, image: Tensor) -> Any:
        given = self._argument(image)
        if self._is_albumentations:
            return self._checked(self.function(image=given)["image"])
        try:
            result = self.function(given)
        except TypeError as error:
            if self.alone:
                raise
            raise TypeError(
                f"{self.function!r} failed on a C x H x W tensor of {image.dtype}: {error}\nIf it needs floats, put "
                "ToRange(0, 1) before it. If it needs a PIL image, pass it alone, in place of the list."
            ) from error
        return self._checked(result)

    def _call_with(self, boxes: Boxes, image: Tensor, rewind: Callable[[], None]) -> tuple[Tensor, Boxes]:
        rewind()
        size, moved = (image.shape[1], image.shape[2]), None
        handover = Handover(self.function, boxes, size)
        if self._is_albumentations:
            moved = through_albumentations(handover, self._argument(image))
        elif takes_target(self.function):
            moved = through_torchvision(handover, self._argument(image), rewind)
        result = self._call(image) if moved is None else self._checked(moved.image)
        if not isinstance(result, Tensor) or result.ndim != 3:
            raise ValueError(f"With boxes, {self.function!r} must give a PIL image or a C x H x W tensor.")
        if moved is None and result.shape[1:] != size:
            raise ValueError(
                f"{self.function!r} changes the size of an image, but does not take its boxes. Write it as a "
                "function of (image, target), or use an op of lightning_data.transforms."
            )
        return result, boxes if moved is None else moved.boxes(handover, *result.shape[1:])

    def _checked(self, result: Any) -> Any:
        if self._is_albumentations and isinstance(result, np.ndarray):
            result = channels_first(result)
        if isinstance(result, Image.Image):
            result = channels_first(np.array(result))
        if self.alone:
            return result.as_subclass(Tensor) if isinstance(result, Tensor) else result
        if not isinstance(result, Tensor):
            raise ValueError(
                f"{self.function!r} returned {type(result).__name__}, but in a list of ops a callable takes and "
                "returns a C x H x W tensor. Pass it alone, without the list, to return anything else."
            )
        return result.as_subclass(Tensor).to(torch.uint8 if result.dtype == torch.uint8 else torch.float32)


def members(op: Any) -> Iterator[Any]:
    """An op and all that it holds, however deep: ours, torchvision's and albumentations' alike."""
    yield op
    held = [op.function] if isinstance(op, Foreign) else getattr(op, "transforms", ())
    for member in chain(held if isinstance(held, Iterable) else (), *getattr(op, "branches", ())):
        yield from members(member)


def channels_first(image: np.ndarray) -> Tensor:
    """(C, H, W) from (H, W, C) or (H, W)."""
    return torch.from_numpy(np.atleast_3d(image).transpose(2, 0, 1).copy())


def as_pil(image: Tensor) -> Image.Image | Tensor:
    """The image as torchvision's data sets give it. One that Pillow cannot hold without loss stays a tensor."""
    if image.dtype != torch.uint8 or len(image) > 4:
        return image
    planes = [Image.fromarray(plane) for plane in image.numpy()]
    return Image.merge(("L", "LA", "RGB", "RGBA")[len(planes) - 1], planes)
