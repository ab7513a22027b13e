"""The package's JPEG decoder against libjpeg-turbo, from bytes in memory to RGB pixels, header included."""

import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import RandomResizedCrop

from benchmarks import inputs
from benchmarks.peers import turbojpeg
from benchmarks.timing import OURS, Pass, take_turns
from lightning_data.decoding.jpeg import BaselineJpeg
from lightning_data.decoding.picture import open_stored
from lightning_data.decoding.stored import Decoding

_RGB = Decoding()


class Job(NamedTuple):
    """A file, and the window of it that is wanted at 1 / `factor` of its size."""

    content: bytes
    window: tuple[slice, slice]
    factor: int


Decoder = Callable[[bytes, tuple[slice, slice], int], np.ndarray]


def _by_ours(content: bytes, window: tuple[slice, slice], factor: int) -> np.ndarray:
    return BaselineJpeg(content, "").pixels(window, factor, _RGB)[window]


def _by_pillow(content: bytes, window: tuple[slice, slice], factor: int) -> np.ndarray:
    image = Image.open(io.BytesIO(content))
    image.draft("RGB", (image.width // factor, image.height // factor))
    rows, columns = window
    if image.size != (columns.stop - columns.start, rows.stop - rows.start):
        image = image.crop((columns.start, rows.start, columns.stop, rows.stop))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _by_torchvision(content: bytes, window: tuple[slice, slice], factor: int) -> np.ndarray:
    pixels = decode_jpeg(torch.frombuffer(bytearray(content), dtype=torch.uint8), ImageReadMode.RGB)
    return pixels.permute(1, 2, 0).numpy()[window]


def _jobs(files: list[Path], factor: int, cropped: bool) -> list[Job]:
    """One for each baseline JPEG. Crops are drawn as in `recipes.imagenet`."""
    torch.manual_seed(0)
    jobs = []
    for file in files:
        stored = open_stored(content := file.read_bytes(), file.name)
        if isinstance(stored, BaselineJpeg):
            top, left, (height, width) = 0, 0, (-(-side // factor) for side in stored.size)
            if cropped:
                picture = torch.empty(0, height, width)
                top, left, height, width = RandomResizedCrop.get_params(picture, [0.08, 1], [3 / 4, 4 / 3])
            jobs.append(Job(content, (slice(top, top + height), slice(left, left + width)), factor))
    return jobs


def _timed(decoder: Decoder, jobs: list[Job]) -> Pass:
    def one() -> float:
        start = time.process_time()
        for job in jobs:
            decoder(*job)
        return len(jobs) / (time.process_time() - start)

    return one


def _comparison(decoders: dict[str, Decoder], jobs: list[Job]) -> str:
    if jobs[0].factor > 1:
        decoders = {name: one for name, one in decoders.items() if name != "torchvision"}  # it cannot reduce
    for name, decoder in decoders.items():
        if np.abs(decoder(*jobs[0]) - _by_ours(*jobs[0]).astype(int)).mean() > 1:
            raise RuntimeError(f"{name} gives another picture, so its time would mean nothing.")
    rates = take_turns({name: _timed(decoder, jobs) for name, decoder in decoders.items()})
    ours = rates.pop(OURS)
    return f"{ours:,.0f} images/s: " + ", ".join(f"{ours / rate:.2f}x {name}" for name, rate in rates.items())


def measure() -> list[tuple[str, str]]:
    """What was decoded, and our speed as a multiple of each peer's."""
    torch.set_num_threads(1)
    decoders: dict[str, Decoder] = {OURS: _by_ours, "Pillow": _by_pillow, "torchvision": _by_torchvision}
    if turbojpeg.LIBRARY.exists():
        decoders["TurboJPEG"] = turbojpeg.TurboJpeg().decode
    files = sorted((inputs.SAMPLES / "imagenet").glob("*/*.JPEG"))
    with tempfile.TemporaryDirectory() as folder:
        photos = sorted({link.resolve() for link in inputs.photos(Path(folder), samples=4).glob("*/*")})
        cases = {
            "ImageNet files, whole": _jobs(files, 1, cropped=False),
            "ImageNet files, a random crop of each": _jobs(files, 1, cropped=True),
            "12-megapixel photos, whole, at 1/4": _jobs(photos, 4, cropped=False),
            "12-megapixel photos, four random crops of each, at 1/2": _jobs(photos * 4, 2, cropped=True),
            "The same, at 1/4": _jobs(photos * 4, 4, cropped=True),
        }
    return [(what, _comparison(decoders, jobs)) for what, jobs in cases.items()]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
