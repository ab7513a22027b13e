"""When two rows are copies of each other: a hash that finds suspects, and the comparison that decides."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import morphological_gradient

from lightning_data.explore.parts import Content
from lightning_data.explore.tiles import viewable
from lightning_data.sampling.keyed import digest, keyed

WORDS = 12
"""A perceptual hash is this many uint64."""

SIGNATURE = np.dtype([("digest", "u8"), ("hash", "u8", WORDS), ("size", "i4", 2), ("blank", "?")])
"""All that an audit keeps of a row: a digest of its exact content, its perceptual hash, and its height and width."""

_SIDE = 16  # of the thumbnail that is hashed
_FREQUENCIES = 10  # on each of its axes
_BLANK_RANGE = 4  # grey levels

_COARSEST, _FINEST = 12, 64  # the sides of the grids on which suspects are compared
_MOST_NOISE = 0.12  # of the picture's own deviation
_ROUNDING_NOISE = 1.5  # grey levels, allowed however flat the picture is
_MOST_ERROR = 16, 32  # grey levels in any one cell, on a coarse grid and on a fine one
_MOST_COLOUR_ERROR = 8  # levels, on average
# By the side of a cell in pixels, the levels of Y, Cb and Cr by which it may differ. JPEG of quality 25 errs less.
_MOST_SPOT_ERROR = {4: np.array([12, 16, 16], np.float32), 2: np.array([24, 64, 64], np.float32)}


def signature(content: Content) -> tuple[int, np.ndarray, tuple[int, ...], bool]:
    """A row's `SIGNATURE`. Copies have hashes that differ in few bits, and unrelated rows in about half."""
    if isinstance(content, str):
        words = _words(content)
        words_hash = keyed(np.arange(WORDS, dtype=np.uint64) + _text_digest(words))
        return _text_digest(content), words_hash, (0, 0), not words
    image = viewable(content)
    thumbnail = np.asarray(_shrunk(image.convert("L"), _SIDE), np.float32)
    signs = thumbnail.ravel() @ _hyperplanes() > 0
    ranges = np.ptp(np.reshape(image.getextrema(), (-1, 2)), axis=1)
    exact = digest(content.tobytes()) ^ digest(repr(content.shape).encode())
    return exact, np.packbits(signs).view(">u8"), content.shape[:2], ranges.max() <= _BLANK_RANGE


def alike(first: Content, second: Content) -> bool:
    """Whether one may be the other resized or recompressed; for texts, whether only case and spacing differ."""
    if isinstance(first, str) or isinstance(second, str):
        return _words(str(first)) == _words(str(second))
    images = viewable(first), viewable(second)
    return _alike_as_a_whole(images) and _alike_in_every_spot(images)


def _alike_as_a_whole(images: Sequence[Image.Image]) -> bool:
    # At half the smaller picture's resolution, little is left of what JPEG and resampling filters do.
    shortest = min(min(image.size) for image in images)
    side = int(np.clip(shortest // 2, _COARSEST, _FINEST))
    one, other = (_light_and_colour(_shrunk(image, side)) for image in images)
    light, colour = np.split(one - other, [1], axis=2)
    return bool(
        np.abs(light).max() <= np.clip(side, *_MOST_ERROR)  # two people's handwritten 1s pass every test but this
        and light.std() <= max(_MOST_NOISE * one[..., 0].std(), _ROUNDING_NOISE)
        and np.abs(colour).mean() <= _MOST_COLOUR_ERROR
    )


def _alike_in_every_spot(images: Sequence[Image.Image]) -> bool:
    """Whether no small object tells two pictures apart, as it does the photographs of a fixed camera.

    Resampling and JPEG err most along edges, so a cell may differ more where both pictures have contrast.
    """
    width, height = min(image.width for image in images), min(image.height for image in images)
    for cell, limits in _MOST_SPOT_ERROR.items():
        grid = max(1, width // cell), max(1, height // cell)
        one, other = (_light_and_colour(image.resize(grid, Image.Resampling.BILINEAR)) for image in images)
        excess = np.abs(one - other) - limits
        if excess.max() <= 0:
            continue
        contrast = np.minimum(morphological_gradient(one, (3, 3, 1)), morphological_gradient(other, (3, 3, 1)))
        if (excess > contrast / 2).any():
            return False
    return True


def _light_and_colour(image: Image.Image) -> np.ndarray:
    """(H, W, 3) float32 YCbCr."""
    return np.asarray(image.convert("RGB").convert("YCbCr"), np.float32)


def _shrunk(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=4)


@cache
def _hyperplanes() -> np.ndarray:
    """(pixels, bits) random sums of cosine waves. Finer waves weigh more, because photographs have less of them."""
    frequencies = np.arange(_FREQUENCIES)
    waves = np.cos(np.pi / _SIDE * np.outer(np.arange(_SIDE) + 0.5, frequencies))
    weighted = np.kron(waves, waves) * np.hypot(*np.meshgrid(frequencies, frequencies)).ravel()
    coins = keyed(np.arange(_FREQUENCIES**2 * WORDS * 64), "perceptual hash") % 2
    return (weighted @ (2.0 * coins - 1).reshape(_FREQUENCIES**2, -1)).astype(np.float32)


def _words(text: str) -> str:
    return " ".join(text.casefold().split())


def _text_digest(text: str) -> int:
    return digest(text.encode(errors="surrogatepass"))
