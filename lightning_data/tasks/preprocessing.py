"""The evaluation transforms on images that are no part of the data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lightning_data.decoding.cache import CachingReader
from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.files.trees import read_file
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source
from lightning_data.tasks.pictures import PictureTask

_IMAGE = str | os.PathLike | bytes | Image.Image | np.ndarray


def preprocess(task: PictureTask, images: Any, channels: int, storage_options: Mapping[str, Any] | None) -> Any:
    """What an evaluation batch would hold of one image or of a list of them. See `DataModule.preprocess`."""
    is_single = isinstance(images, _IMAGE) and getattr(images, "ndim", 0) != 4
    if not is_single and (isinstance(images, Tensor) or not hasattr(images, "__len__") or not len(images)):
        raise ValueError(f"preprocess takes a path, a PIL image, an H x W x C array, or a list of them: {images!r:.80}")
    source = _GivenImages([images] if is_single else list(images), storage_options)
    decoding = replace(task.decoding, channels=channels)
    if task.cache_folder is None:
        pixels = _evaluated(task, PictureReader(source, decoding))
    else:  # cached pixels are decoded whole, and may be shrunk
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            pixels = _evaluated(task, CachingReader(source, decoding, Path(folder), "given", task.cache_max_side))
    if not is_single:
        return pixels
    return pixels[0] if isinstance(pixels, list) else tree_map_only(Tensor, lambda batch: batch[0], pixels)


def _evaluated(task: PictureTask, reader: PictureReader) -> Any:
    stack, rows = task.stack(training=False), np.arange(len(reader.source))
    step, pictures = Step.of(rows), reader.read(rows)
    views = stack.finish(stack.start(pictures, step.draws(), task.blank_overlay(pictures)), step.draws())
    return tuple(view.pixels for view in views) if stack.has_views else views[0].pixels


class _GivenImages(Source):
    def __init__(self, images: Sequence[Any], storage_options: Mapping[str, Any] | None) -> None:
        self.images, self.storage_options = images, storage_options

    def __len__(self) -> int:
        return len(self.images)

    def read(self, rows: np.ndarray) -> list[Any]:
        return [self._content(row) for row in rows.tolist()]

    def describe(self, row: int) -> str:
        image = self.images[row]
        return os.fspath(image) if isinstance(image, str | os.PathLike) else f"Image {row}"

    def _content(self, row: int) -> Any:
        image = self.images[row]
        if not isinstance(image, _IMAGE):
            raise DataError(f"Image {row} is a {type(image).__name__}. Give a path, a PIL image or an array.")
        return read_file(image, self.storage_options) if isinstance(image, str | os.PathLike) else image
