"""Make each kind of raw access just inside an array and just outside it, and print what the bounds check says."""

import json

import numpy as np
from numba import types

from lightning_data.kernels import arrays, integers, lanes
from lightning_data.kernels.compiler import kernel, writes
from lightning_data.kernels.lanes import LANES, SIDE
from lightning_data.kernels.parts import inlined

LENGTH = 1024
WIDTHS = {
    "load": LANES,
    "store": LANES,
    "splat": 1,
    "load_word": 8,
    "store_word": 8,
    "Memory.load": 16,
    "Memory.store": 16,
    "split_channels, reading": 3 * SIDE,
    "split_channels, writing": 3 * SIDE,
    "an index": 1,
}

move = integers.formula(lambda values, at, to: values.store(to, values.load(at, 16).as_bytes()))


@inlined
def access(kind, at, floats, values):
    if kind == 0:
        lanes.store(floats, 0, lanes.load(values, at))
    elif kind == 1:
        lanes.store(floats, at, lanes.load(values, 0))
    elif kind == 2:
        lanes.store(floats, 0, lanes.splat(floats, at))
    elif kind == 3:
        values[0] = integers.load_word(values, at)
    elif kind == 4:
        integers.store_word(values, at, 0)
    elif kind == 5:
        move(values, at, 0)
    elif kind == 6:
        move(values, 0, at)
    elif kind == 7:
        lanes.split_channels(values, at, values, 0, SIDE, 3, False)
    elif kind == 8:
        lanes.split_channels(values, 0, values, at, SIDE, 3, True)
    else:
        arrays.flat(values)[np.uintp(at)] = 0


@kernel((types.intp, types.intp, writes(types.float32, 1), writes(types.uint8, 1)))
def reach(kind, at, floats, values):
    access(kind, at, floats, values)


def is_caught(kind, at):
    # The arrays have room on both sides, so that an access which is not caught does no harm.
    floats, values = (np.zeros(3 * LENGTH, dtype)[LENGTH:-LENGTH] for dtype in (np.float32, np.uint8))
    try:
        reach(kind, at, floats, values)
    except IndexError:
        return True
    return False


if __name__ == "__main__":
    caught = {
        name: [is_caught(kind, at) for at in (-1, 0, LENGTH - width, LENGTH - width + 1)]
        for kind, (name, width) in enumerate(WIDTHS.items())
    }
    print(json.dumps(caught))
