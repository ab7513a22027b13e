"""Read and check the arguments of ops, in the forms that torchvision takes."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from lightning_data.errors import check_choice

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
        count = " or ".join(map(str, lengths)) if lengths else "one or more"
        raise _refuse(op, name, f"{count} numbers" + (f" of at least {least:g}" if least > -np.inf else ""))
    return tuple(values)


def lengths(op: object, name: str, counts: Sequence[int] | None = (1, 2), least: int = 1) -> tuple[int, ...]:
    """An argument that is one or more whole numbers of pixels."""
    values = numbers(op, name, counts, least)
    if any(value != int(value) for value in values):
        raise _refuse(op, name, "in whole pixels")
    return tuple(map(int, values))


def size(op: object, name: str = "size") -> np.ndarray:
    """(2, 1) height and width, from one number for both or a pair."""
    return np.resize(np.array(lengths(op, name), float), (2, 1))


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
