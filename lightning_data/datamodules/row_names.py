"""The options that name rows of a source: ``groups`` and ``exclude``."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from lightning_data.errors import DataError, check_choice, did_you_mean, listed, warn
from lightning_data.sources.source import Source
from lightning_data.sources.strings import Strings, hashes

SPLITS = ("train", "val", "test", "predict")


def group_identities(groups: Any, source: Source) -> np.ndarray:
    """(N,) a hash of each row's group."""
    if not isinstance(groups, str):
        if np.ndim(groups) != 1 or len(groups) != len(source):
            raise ValueError(
                f"groups has the shape {np.shape(groups)}. Give one value for each of the {len(source)} training rows."
            )
        return hashes(map(str, np.asarray(groups).tolist()))
    if groups in source.table:
        return hashes(map(str, source.table[groups]))
    paths = source.table.get("path")
    if not isinstance(paths, Strings):
        raise ValueError(
            f"groups={groups!r} is not one of the columns {listed(list(source.table))}, and the rows have no paths "
            f"that it could match.{did_you_mean(groups, source.table)}"
        )
    pattern = re.compile(groups)

    def group_of(path: str) -> str:
        if (match := pattern.search(path)) is None:
            raise DataError(f"groups={groups!r} is not a column, and as a pattern does not match {path}.")
        return str(match[min(1, pattern.groups)])

    return hashes(map(group_of, paths))


def as_exclusions(exclude: Any) -> dict[str, list[str | int]] | list[str | int]:
    """The option ``exclude`` as plain data."""
    exclude = getattr(exclude, "exclusions", exclude)  # an audit's report
    if isinstance(exclude, Mapping):
        for split in exclude:
            check_choice("exclude: split", split, SPLITS)
        return {split: _names(names) for split, names in exclude.items()}
    return _names(exclude)


def _names(names: Any) -> list[str | int]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        values = names.tolist() if hasattr(names, "tolist") else list(names)
        if all(
            isinstance(name, str | os.PathLike | int | np.integer) and not isinstance(name, bool) for name in values
        ):
            return [PurePath(name).as_posix() if isinstance(name, str | os.PathLike) else int(name) for name in values]
    raise ValueError(f"exclude={names!r} must be a report from audit(), or a list of paths or of row numbers.")


def excluded_rows(
    exclude: Mapping[str, list[str | int]] | list[str | int], sources: Mapping[str, Source], root: str
) -> dict[str, np.ndarray]:
    """The excluded rows of each split's source. A path may be relative to `root`, or lead into it."""
    by_split = exclude if isinstance(exclude, Mapping) else {"train": exclude}
    paths = {name for names in by_split.values() for name in names if isinstance(name, str)}
    spellings = [(path, form) for path in sorted(paths) for form in (path, _inside(path, root))]
    wanted, unknown = hashes(form for _, form in spellings), set(paths)
    rows = {}
    for split, source in sources.items():
        numbers = [
            n for other, names in by_split.items() if sources.get(other) is source for n in names if isinstance(n, int)
        ]
        if beyond := [number for number in numbers if not 0 <= number < len(source)]:
            raise ValueError(f"exclude names row {beyond[0]}, but the {split} source has rows 0 to {len(source) - 1}.")
        rows[split] = np.union1d(np.array(numbers, np.int64), np.flatnonzero(np.isin(source.identities, wanted)))
        unknown -= {spellings[place][0] for place in np.flatnonzero(np.isin(wanted, source.identities))}
    if unknown:
        warn(f"exclude names files that are not in the data: {listed(sorted(unknown))}.")
    return rows


def _inside(path: str, root: str) -> str:
    return PurePath(os.path.abspath(path)).as_posix().removeprefix(PurePath(os.path.abspath(root)).as_posix() + "/")
