"""Decode JPEG files with random damage. ``python -m tests.kernels.mutations COUNT SEED`` tries as many as you like.

Run it with ``NUMBA_BOUNDSCHECK=1``, which makes any read or write outside an array an `IndexError`.
"""

import io
import json
import sys
from collections import Counter
from itertools import product

import numpy as np
from PIL import Image

from lightning_data.decoding import jpeg
from lightning_data.decoding.stored import Decoding
from lightning_data.kernels.codes import RADII
from lightning_data.kernels.resample import render

FRAME, HUFFMAN, SCAN = b"\xff\xc0", b"\xff\xc4", b"\xff\xda"
MOST_PIXELS = 300_000


class IrregularError(Exception):
    """The kernel has handed the file to Pillow."""


def refuse(*_):
    raise IrregularError


def originals(rng):
    files = []
    for sampling, restart, quality in product([0, 1, 2, "grey"], [0, 1, 3], [5, 80, 100]):
        image = Image.fromarray(rng.integers(0, 256, (*rng.integers(5, 50, 2), 3), np.uint8))
        options = {"quality": quality, "restart_marker_blocks": restart, "optimize": bool(rng.integers(2))}
        if sampling == "grey":
            image.convert("L").save(file := io.BytesIO(), "JPEG", **options)
        else:
            image.save(file := io.BytesIO(), "JPEG", subsampling=sampling, **options)
        files.append(file.getvalue())
    return files


def any_bytes(content, rng):
    at = rng.integers(2, len(content))
    content[at : at + rng.choice([0, 1, 1, 1, 9])] = [rng.choice([0, 255, rng.integers(256)])]


def size(content, rng):
    at = content.find(FRAME) + rng.choice([5, 7])
    content[at : at + 2] = int(rng.integers(1, rng.choice([20, 70, 2**16]))).to_bytes(2)


def sampling(content, rng):
    at = content.find(FRAME) + 11
    content[at : at + 1] = [rng.choice([0x11, 0x12, 0x21, 0x22, 0x41])]


def symbol(content, rng):
    """Long runs and large values lead furthest."""
    at = content.rfind(HUFFMAN, 0, rng.integers(len(content))) + 21 + rng.integers(8)
    content[at : at + 1] = [rng.choice([0x0F, 0xF0, 0xFF, rng.integers(256)])]


def code_lengths(content, rng):
    at = content.rfind(HUFFMAN, 0, rng.integers(len(content))) + 5
    content[at : at + 16] = rng.permutation(list(content[at : at + 16])).tolist()


def coded_bytes(content, rng):
    """Overwrite a stretch of the scan, with no marker in it."""
    at, length = content.find(SCAN) + 14 + rng.integers(rng.choice([4, 400])), rng.integers(1, 60)
    pattern = [b"\0", b"\xff\0", rng.bytes(length).replace(b"\xff", b"\xfe")][rng.integers(3)]
    content[at : at + length] = (pattern * length)[: length // 2 * 2]


def early_end(content, rng):
    content[content.find(SCAN) + rng.integers(10, rng.choice([30, 900])) :] = b"\xff\xd9"[: rng.choice([0, 1, 2, 2, 2])]


def longer_scan(content, rng):
    """So that a file whose codes or size have changed does not run out of bits."""
    content[-2:-2] = rng.bytes(3000).replace(b"\xff", b"\xff\0")


MUTATIONS = [any_bytes, size, sampling, symbol, code_lengths, coded_bytes, early_end, longer_scan]


def span(length, rng):
    """Often one that touches an edge."""
    start = rng.choice([0, rng.integers(length)])
    return slice(start, rng.choice([length, rng.integers(start, length) + 1]))


def resample(pixels, window, rng):
    """Resize, or only mirror, the window as a batch would."""
    axes, is_copy = [], rng.integers(2)
    for own in window:
        length = own.stop - own.start
        side = min(length, 60) if is_copy else rng.integers(1, 40)
        step = 1 if is_copy else length / side
        start, step = (own.start, step) if rng.integers(2) else (own.stop, -step)
        axes.append([side, start, step, 0, side, own.start, own.stop, own.start, own.stop])
    out = np.empty((1, pixels.shape[2], axes[0][0], axes[1][0]), np.uint8)
    radius, fill = rng.choice(list(RADII.values())), np.zeros(pixels.shape[2], np.float32)
    render(pixels[None], np.zeros(1, np.intp), np.array([axes], float), np.zeros(1, bool), radius, fill, out)


def outcome(content, rng):
    try:
        stored = jpeg.BaselineJpeg(content, "file")
    except LookupError:
        return "not baseline"
    if np.prod(stored.size) > MOST_PIXELS:
        return "too large"
    factor, channels = rng.choice([1, 1, 2, 4, 8]), rng.choice([1, 3, 3])
    window = tuple(span(-(-side // factor), rng) for side in stored.size)
    try:
        pixels = stored.pixels(window, factor, Decoding(channels))
    except IrregularError:
        return "irregular"
    resample(pixels, window, rng)
    return "decoded"


def outcomes(count, seed):
    rng = np.random.default_rng(seed)
    files, counts = originals(rng), Counter()
    for attempt in range(count):
        content = bytearray(files[attempt % len(files)])
        for mutation in rng.choice(MUTATIONS, rng.integers(1, 4)):
            mutation(content, rng)
        counts[outcome(bytes(content), rng)] += 1
    return counts


if __name__ == "__main__":
    jpeg.PillowImage = refuse
    print(json.dumps(outcomes(*map(int, sys.argv[1:]))))
