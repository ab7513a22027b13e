"""From the spellings in a table's cells to the names of classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

from lightning_data.errors import warn

_WHOLE = re.compile(r"(-?\d+)[.,]0+")  # as pandas writes a column of whole numbers that has gaps
_SCIENTIFIC = re.compile(r"(-?\d)(?:[.,](\d+))?[eE]\+(\d\d)")  # as NumPy's savetxt writes any number


def in_order(names: Collection[str]) -> list[str]:
    """Names sorted as text, or as numbers if all are such."""
    if all(map(str.isdecimal, names)):
        return sorted(names, key=lambda name: (Decimal(name), name))
    return sorted(names)


def warn_of_slips(names: Sequence[str], table: str) -> None:
    """Warn of classes that are probably typing mistakes."""
    if slip := _twins(names) or _stray(names):
        warn(f"{table} has {slip}. Correct the cells, or name all classes in classes=.")


def plainly(text: str) -> str:
    """A whole number without decimals or an exponent, unless rounding may have cost it digits. Other text stays."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if scientific := _SCIENTIFIC.fullmatch(text):
        first, decimals, exponent = scientific[1], scientific[2] or "", int(scientific[3])
        if exponent <= len(decimals) and not decimals[exponent:].strip("0"):
            return first + decimals[:exponent]
    return text


def named(found: list[str], classes: Sequence[str]) -> list[str]:
    """The names of `classes` in place of numbers, if all that are found are places in it."""
    by_place = {str(place): name for place, name in enumerate(classes)}
    if by_place.keys() >= set(found) and set(found).isdisjoint(classes):
        return [by_place[number] for number in found]
    return found


def _twins(classes: Iterable[str]) -> str | None:
    """Words for two names that look alike. They may be slips, or two classes, as "A" and "a" are in handwriting."""
    seen: dict[str, str] = {}
    for name in classes:
        twin = seen.setdefault(_look(name), name)
        if twin != name:
            return f'both "{twin}" and "{name}" as classes'
    return None


def _stray(classes: Sequence[str]) -> str | None:
    """Words for a name that is probably a slip: it has a control character, or is the only text among numbers."""
    for name in classes:
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            return f"the class {name!r}, with a line break or another control character in it"
    texts = [name for name in classes if not name.removeprefix("-").isdecimal()]
    if len(texts) == 1 and len(classes) > 2:
        return f'the class "{texts[0]}" among numbers, so its classes are sorted as text'
    return None


def _look(name: str) -> str:
    """A name without what the eye passes over: letter case, spacing, invisible characters, a full stop, zeros."""
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    plain = " ".join("".join(letter for letter in plain if unicodedata.category(letter) != "Cf").split())
    return plain.lstrip("0") if plain.isdecimal() else plain
