"""Read and check the arguments of ops, in the forms that torchvision takes."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from lightning_data.errors import check_choice, check_count, warn
from lightning_data.notices import notice
from lightning_data.transforms import limits

Size = int | Sequence[int]
Fill = float | Sequence[float]


def _refuse(op: object, name: str, expected: str) -> ValueError:
    return ValueError(f"{type(op).__name__}: {name}={getattr(op, name)!r} must be {expected}.")


def numbers(op: object, name: str, lengths: Sequence[int] | None = None, least: float = -np.inf) -> tuple[float, ...]:
    """An argument that is one number or several, as a tuple."""
    value = getattr(op, name)
    values = np.ravel(np.asarray(value, object) if isinstance(value, str | Sequence) else np.asarray(value)).tolist()
    finite = all(isinstance(number, Real) and least <= float(number) < np.inf for number in values)
    if not values or not finite or (lengths and len(values) not in lengths):
        how_many = " or ".join(map(str, lengths)) if lengths else "one or more"
        raise _refuse(op, name, f"{how_many} numbers" + (f" of at least {least:g}" if least > -np.inf else ""))
    return tuple(values)


def lengths(
    op: object, name: str, counts: Sequence[int] | None = (1, 2), least: int = 1, most: float = limits.SIDE
) -> tuple[int, ...]:
    """An argument that is one or more whole numbers of pixels."""
    values = numbers(op, name, counts, least)
    if any(value != int(value) for value in values):
        raise _refuse(op, name, "in whole pixels")
    if max(values) > most:
        raise _refuse(op, name, f"at most {most:,}, which is the limit")
    return tuple(map(int, values))


def count(op: object, name: str, least: int, most: int) -> None:
    """Check that an argument is a whole number from `least` to `most`."""
    check_count(f"{type(op).__name__}: {name}", getattr(op, name), least)
    if getattr(op, name) > most:
        raise _refuse(op, name, f"at most {most:,}, which is the limit")


def unused(op: object, name: str, reason: str) -> None:
    """Warn that an argument has no effect."""
    warn(f"{type(op).__name__}: {name}={getattr(op, name)!r} has no effect {reason}")


def size(op: object, name: str = "size") -> np.ndarray:
    """(2, 1) height and width, from one number for both or a pair."""
    sides = lengths(op, name)
    height, width = sides[0], sides[-1]
    if height * width > limits.PIXELS_OF_IMAGE:
        raise _refuse(op, name, f"at most {limits.PIXELS_OF_IMAGE:,} pixels in all, which is the limit")
    return np.array([[height], [width]], float)


def interval(op: object, name: str, least: float = -np.inf) -> tuple[float, float]:
    """A pair (low, high). Where negative values are allowed, one number x stands for (-x, x)."""
    values = numbers(op, name, (1, 2) if least < 0 else (2,), least)
    low, high = values if len(values) == 2 else (-values[0], values[0])
    if low > high:
        raise _refuse(op, name, "a range (low, high)")
    return low, high


def probability(op: object, name: str = "p") -> None:
    """Check that an argument lies in 0..1."""
    if not 0 <= numbers(op, name, (1,))[0] <= 1:
        raise _refuse(op, name, "between 0 and 1")


def interpolation(op: Any, choices: Sequence[str] = ("nearest", "bilinear", "bicubic")) -> None:
    """Check ``op.interpolation``, and replace torchvision's `InterpolationMode` by its name."""
    object.__setattr__(op, "interpolation", getattr(op.interpolation, "value", op.interpolation))
    check_choice(f"{type(op).__name__}: interpolation", op.interpolation, choices)


def per_channel(values: Sequence[float], channels: int, what: str) -> np.ndarray:
    """(C,) float32, from one value or one for each channel."""
    if len(values) not in (1, channels):
        raise ValueError(f"{what} has {len(values)} values, but the images have {channels} channel(s).")
    return np.full(channels, values, np.float32)


def fill(values: Sequence[float], channels: int, in_bytes: bool, what: str) -> np.ndarray:
    """As `per_channel`, with a warning if the pixels are bytes and a value is meant for floats."""
    for value in values:
        if in_bytes and value != 0 and not 1 <= value <= 255:
            message = f"{what}={value:g} is not a grey level, and the pixels are still bytes in 0..255 at this point."
            notice(message, f"{message} Give it in those units, or put the op after the scaling op.")
    return per_channel(values, channels, what)
