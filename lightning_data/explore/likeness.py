"""When two rows are copies of each other: a hash that finds suspects, and the comparison that decides."""

from functools import cache

import numpy as np
from PIL import Image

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


def signature(content: Content) -> tuple[int, np.ndarray, tuple[int, ...], bool]:
    """A row's `SIGNATURE`. Copies have hashes that differ in few bits, and unrelated rows in about half."""
    if isinstance(content, str):
        words = _words(content)
        return _text_digest(content), keyed(np.arange(WORDS, dtype=np.uint64) + _text_digest(words)), (0, 0), not words
    image = viewable(content)
    signs = np.asarray(_shrunk(image.convert("L"), _SIDE), np.float32).ravel() @ _hyperplanes() > 0
    ranges = np.ptp(np.reshape(image.getextrema(), (-1, 2)), axis=1)
    exact = digest(content.tobytes()) ^ digest(repr(content.shape).encode())
    return exact, np.packbits(signs).view(">u8"), content.shape[:2], ranges.max() <= _BLANK_RANGE


def alike(first: Content, second: Content) -> bool:
    """Whether one may be the other resized or recompressed; for texts, whether only case and spacing differ."""
    if isinstance(first, str) or isinstance(second, str):
        return _words(str(first)) == _words(str(second))
    # At half the smaller picture's resolution, little is left of what JPEG and resampling filters do.
    side = int(np.clip(min(*first.shape[:2], *second.shape[:2]) // 2, _COARSEST, _FINEST))
    one, other = (
        np.asarray(_shrunk(viewable(pixels), side).convert("RGB").convert("YCbCr"), np.float32)
        for pixels in (first, second)
    )
    light, colour = np.split(one - other, [1], axis=2)
    return bool(
        np.abs(light).max() <= np.clip(side, *_MOST_ERROR)  # two people's handwritten 1s pass every test but this
        and light.std() <= max(_MOST_NOISE * one[..., 0].std(), _ROUNDING_NOISE)
        and np.abs(colour).mean() <= _MOST_COLOUR_ERROR
    )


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
