"""The options that name rows of a source: ``groups`` and ``exclude``."""

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from lightning_data.columns import Strings, hashes
from lightning_data.errors import DataError, check_choice, did_you_mean, listed, warn
from lightning_data.explore.report import saved_exclusions
from lightning_data.formats.split_names import SPLITS
from lightning_data.sources.source import Source

Names = list[str | int]
"""Paths, and numbers of source rows."""


def group_identities(names: np.ndarray) -> np.ndarray:
    """(N,) a hash of each of `group_names`."""
    return hashes(map(str, names.tolist()))


def group_names(groups: Any, source: Source) -> np.ndarray:
    """(N,) the number or text that names each row's group."""
    if not isinstance(groups, str):
        if np.ndim(groups) != 1 or len(groups) != len(source):
            raise ValueError(
                f"groups has the shape {np.shape(groups)}. Give one value for each of the {len(source)} training rows."
            )
        names = np.asarray(groups)
        return names.astype(str) if names.dtype == object else names
    if (column := source.checked_columns.get(groups)) is not None:
        return np.array(list(column)) if isinstance(column, Strings) else column
    paths = source.checked_columns.get("path")
    if not isinstance(paths, Strings):
        raise ValueError(
            f"groups={groups!r} is not one of the columns {listed(list(source.checked_columns))}, and the rows have "
            f"no paths that it could match.{did_you_mean(groups, source.checked_columns)}"
        )
    pattern = re.compile(groups)

    def group_of(path: str) -> str:
        if (match := pattern.search(path)) is None:
            raise DataError(f"groups={groups!r} is not a column, and as a pattern does not match {path}.")
        return str(match[min(1, pattern.groups)])

    return np.array([group_of(path) for path in paths])


def as_exclusions(exclude: Any) -> dict[str, Names] | Names:
    """The option ``exclude`` as plain data."""
    if isinstance(exclude, str | os.PathLike) and Path(exclude).suffix.lower() == ".json":
        exclude = saved_exclusions(Path(exclude))
    exclude = getattr(exclude, "exclusions", exclude)  # an audit's report
    if isinstance(exclude, Mapping):
        for split in exclude:
            check_choice("exclude: split", split, SPLITS)
        return {split: _names(names) for split, names in exclude.items()}
    return _names(exclude)


def _names(names: Any) -> Names:
    if isinstance(names, Iterable) and not isinstance(names, str | bytes) and getattr(names, "ndim", 1) == 1:
        values = names.tolist() if hasattr(names, "tolist") else list(names)
        values = [Path(name).as_posix() if isinstance(name, os.PathLike) else name for name in values]
        if all(isinstance(name, str | int | np.integer) and not isinstance(name, bool) for name in values):
            return [str(name) if isinstance(name, str) else int(name) for name in values]
    raise ValueError(
        f"exclude={reprlib.repr(names)} must be a report from audit() or its .json file, or a list of paths or of "
        "row numbers."
    )


def excluded_rows(
    exclude: Mapping[str, Names] | Names, served: Mapping[str, Source], root: str, own: Mapping[str, Source]
) -> dict[str, np.ndarray]:
    """The excluded rows of each served split's source.

    Args:
        exclude: Names by split. In a plain list, numbers are training rows, and paths may be in any split.
        served: The source of each split, after validation rows are held out.
        root: A path may be relative to it, or lead into it.
        own: The data set's own splits. Their names come first, so a report means the same under any ``val_split``.
    """
    sources = {**served, **own}
    if isinstance(exclude, Mapping):
        wanted = [(split, names) for split, names in exclude.items() if names]
    else:
        numbers, paths = ([name for name in exclude if isinstance(name, kind)] for kind in (int, str))
        wanted = [(split, paths) for split in sources] + ([("train", numbers)] if numbers else [])
    rows = {split: np.zeros(0, np.int64) for split in served}
    unknown = {name for _, names in wanted for name in names if isinstance(name, str)}
    for split, names in wanted:
        if split not in sources:
            raise ValueError(f"exclude names rows of a {split} split, but the splits are {listed(list(sources))}.")
        found, known = _find(names, split, sources[split], root)
        rows |= {name: np.union1d(rows[name], found) for name in served if served[name] is sources[split]}
        unknown -= known
    if unknown:
        warn(f"exclude names files that are not in the data: {listed(sorted(unknown))}.")
    return rows


def _find(names: Names, split: str, source: Source, root: str) -> tuple[np.ndarray, set[str]]:
    """The rows that `names` stand for, and those of its paths that the source has."""
    numbers = [name for name in names if isinstance(name, int)]
    if beyond := [number for number in numbers if not 0 <= number < len(source)]:
        raise ValueError(f"exclude names row {beyond[0]}, but the {split} source has rows 0 to {len(source) - 1}.")
    paths = [name for name in names if isinstance(name, str)]
    spellings = hashes(form for path in paths for form in (path, PurePath(path).as_posix(), _inside(path, root)))
    known = np.isin(spellings, source.row_identities).reshape(-1, 3).sum(1)
    found = np.union1d(np.array(numbers, np.int64), np.flatnonzero(np.isin(source.row_identities, spellings)))
    return found, set(compress(paths, known.tolist()))


def _inside(path: str, root: str) -> str:
    return PurePath(os.path.abspath(path)).as_posix().removeprefix(PurePath(os.path.abspath(root)).as_posix() + "/")
