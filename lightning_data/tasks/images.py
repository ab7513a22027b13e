"""Batches of images with their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.loading.batcher import Batcher, Destination, Fields, Returns
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.schedule import Step
from lightning_data.sources.arrays import ArraySource
from lightning_data.transforms.foreign import borrowed_generators
from lightning_data.transforms.images import Images
from lightning_data.transforms.rendering import Decoded, Pictures
from lightning_data.transforms.stack import Stack


class PictureBatcher(Batcher):
    """What batchers of images have in common: they read pictures, and have a stack for them."""

    def __init__(self, reader: PictureReader, stack: Stack) -> None:
        self.source, self.reader, self.stack = reader.source, reader, stack
        self.paired = stack.mixes

    @property
    def wants_workers(self) -> bool:
        return not (isinstance(self.source, ArraySource) and self.stack.is_light)

    @property
    def kernels(self) -> Sequence[str]:
        decoding = () if isinstance(self.source, ArraySource) else ("jpeg",)
        return ["resample", *decoding, *(module for op in self.stack.ops for module in op.kernels)]

    def prefetch(self, rows: np.ndarray) -> None:
        self.reader.prefetch(rows)

    def check(self, row: int) -> None:
        for picture in self.reader.read(np.array([row])):
            if not isinstance(picture, np.ndarray):
                Decoded(picture, shrink=np.inf)

    def pictures(self, rows: np.ndarray, step: Step) -> Pictures:
        """Read rows; under seeded generators, if the source draws from them."""
        if not self.source.draws_randomly:
            return self.reader.read(rows)
        pictures = []
        with borrowed_generators() as seed:
            for row, value in zip(rows[:, None], keyed(step.keys, "source").tolist(), strict=True):
                seed(value)
                pictures.append(self.reader.read(row)[0])
        return pictures


class ImageBatcher(PictureBatcher):
    """Gives the fields ``image`` and ``augmented``, and mixed labels."""

    def __init__(self, reader: PictureReader, stack: Stack, returns: Returns, num_classes: int) -> None:
        super().__init__(reader, stack)
        self.fields = Fields(returns, self.source, own=("image", "augmented"))
        self.num_classes = num_classes

    def assemble(self, rows: np.ndarray, step: Step) -> tuple[list[Images], np.ndarray]:
        draws = step.draws()
        views = self.stack.start(self.pictures(rows, step), draws)
        for view in views:
            if isinstance(view.pixels, list) and len(shapes := _first_of_each_shape(view.pixels)) > 1:
                first, second = (f"{self.source.describe(rows[n])} is {shape}" for shape, n in list(shapes.items())[:2])
                raise DataError(
                    f"The images of a batch must have one shape, but after the transforms {first} and {second}. "
                    "Add an op that fixes the size, such as Resize((224, 224)), or CenterCrop after Resize(256)."
                )
        return views, draws.augmented

    def finish(self, payload: tuple[list[Images], np.ndarray], rows: np.ndarray, step: Step, to: Destination) -> Any:
        views, draws = payload[0], step.draws()
        if self.paired and "label" in self.fields.names:
            views = [views[0]._replace(labels=to.tensor(self.fields.labels(rows)), num_classes=self.num_classes)]
        views = self.stack.finish(views, draws)
        pixels = tuple(in_precision(view.pixels, to) for view in views)
        own = {
            "image": pixels if self.stack.has_views else pixels[0],
            "augmented": (payload[1] | draws.augmented).view(np.uint8),
        }
        if views[0].labels is not None:
            own["label"] = in_precision(views[0].labels, to)
        return self.fields.pack(own, rows, step, to)

    def input(self, row: int) -> tuple[tuple[int | None, ...], str]:
        step = Step.of(np.zeros(1, np.int64))
        pixels = self.stack.finish(self.assemble(np.array([row]), step)[0], step.draws())[0].pixels
        first = tree_leaves(pixels)[0]  # a foreign callable may return several tensors
        return tuple(first.shape[1:]), str(first.dtype).removeprefix("torch.")


def in_precision(value: Any, to: Destination) -> Any:
    """Float tensors in the trainer's precision. The ops compute in float32, so they are rounded only once."""
    return value.to(to.dtype) if isinstance(value, Tensor) and value.is_floating_point() else value


def _first_of_each_shape(images: list[Any]) -> dict[str, int]:
    """For images that could not be stacked. A foreign callable's own list of batches has no such fault."""
    shapes: dict[str, int] = {}
    for place, image in enumerate(images):
        if isinstance(image, Tensor) and image.ndim == 3:
            shapes.setdefault(" x ".join(map(str, image.shape)), place)
    return shapes
