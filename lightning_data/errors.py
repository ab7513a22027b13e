"""What the package raises and warns with when the data, rather than an option, is at fault."""

import difflib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_SUBJECT = ContextVar("subject", default="")


class DataError(Exception):
    """The data is missing, damaged or not what it should be. The message names the file or row, and the fix."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class CompanionError(DataError):
    """The fault is not in a sample's own row, but in one that an op drew for it: the source row `row`, if known."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class UnskippableError(DataError):
    """The fault is in what is said of the data and not in a row, so ``on_error="skip"`` does not pass over it."""


class DataWarning(UserWarning):
    """The run goes on, but with data or batches that may differ from what was expected."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


def printable(text: str) -> str:
    """The text with Python's escapes in place of characters that would steer a terminal, or cannot be encoded."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def printable_lines(message: str) -> str:
    """Like `printable`, but line breaks are kept."""
    return "\n".join(printable(line) for line in message.split("\n"))


def warn(message: str) -> None:
    """Issue a `DataWarning`."""
    warnings.warn(_SUBJECT.get() + message, DataWarning, stacklevel=2)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Begin each `DataWarning`, `DataError` and `ValueError` from within with the name of what it is about."""
    token = _SUBJECT.set(f"{_SUBJECT.get()}{subject}: ")
    try:
        yield
    except (DataError, ValueError) as error:
        if len(error.args) == 1:
            error.args = (f"{subject}: {error.args[0]}",)
        raise
    finally:
        _SUBJECT.reset(token)


def listed(names: Sequence[Any], most: int = 8) -> str:
    """Names for a message, as in ``"a", "b" and 3 more``."""
    shown = printable(", ".join(f'"{name}"' for name in names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the closest of `known`, or nothing if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f' Did you mean "{printable(by_folded[close[0]])}"?' if close else ""


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    """Raise a `ValueError` that lists the choices unless `value` is one of them."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option}={value!r} is not one of {listed(choices, 30)}.{did_you_mean(value, choices)}")


def check_count(option: str, value: object, least: int = 1) -> None:
    """Raise a `ValueError` unless `value` is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ValueError(f"{option}={value!r} must be a whole number of at least {least}.")


def as_count(option: str, value: Any, least: int = 1) -> int:
    """`value` as a checked `int`. It may be a NumPy or torch scalar, as from ``losses.argmax()``."""
    count = value.item() if getattr(value, "ndim", None) == 0 else value
    check_count(option, count, least)
    return count
