"""The ways in which people and programs write that a label is missing."""

import re
from collections.abc import Collection

from lightning_data.errors import listed, warn

_WORDS = re.compile(r"na|n/a|n\.a\.|-?nan|null|none|nil|<na>|\\n|#(n/a|na|nv|value!|ref!|div/0!|name\?)", re.IGNORECASE)
_MARKS = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".")  # among names, these are ordinary classes
MISSING_NUMBER = f"(?i:{_WORDS.pattern})|{'|'.join(map(re.escape, _MARKS))}|"
"""A pattern for whatever stands in place of a number, the empty cell among it."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def missing_values(labels: Collection[str], where: str, classes: Collection[str] | None = None) -> set[str]:
    """Those of a column's distinct `labels` that mean "no label", such as ``NA`` among numbers.

    Among names such a word may be a real class, so it stays, with a warning.

    Args:
        labels: The distinct values, without the empty one.
        where: What a message calls the column or its file.
        classes: The classes that the user has named. None of them is a missing value.
    """
    words = {label for label in labels if _WORDS.fullmatch(label)}
    suspects = words.union(label for label in labels if label in _MARKS)
    others = [label for label in labels if label not in suspects]
    if others and all(map(_NUMBER.fullmatch, others)):
        return suspects.difference(classes or ())
    if words and classes is None:
        warn(
            f"{where} has {listed(sorted(words))} among its classes. If that means no label, empty those cells. If it "
            "is a class, name all classes in classes=."
        )
    return set()
