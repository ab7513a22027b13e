"""The option ``exclude``: rows that are left out of every split."""

import json
import os
import reprlib
from collections.abc import Iterable, Mapping
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from lightning_data.columns import hashes
from lightning_data.errors import DataError, check_choice, listed, warn
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS

REPORT_VERSION = 1
"""The version of the JSON format of an audit's report."""

Names = list[str | int]
"""Paths, and numbers of source rows."""


def as_exclusions(exclude: Any) -> dict[str, Names] | Names:
    """The option ``exclude`` as plain data."""
    if isinstance(exclude, str | os.PathLike) and Path(exclude).suffix.lower() == ".json":
        exclude = _saved_exclusions(Path(exclude))
    exclude = getattr(exclude, "exclusions", exclude)  # an audit's report
    if isinstance(exclude, Mapping):
        for split in exclude:
            check_choice("exclude: split", split, SPLITS)
        return {split: _names(names) for split, names in exclude.items()}
    return _names(exclude)


def _saved_exclusions(path: Path) -> Any:
    """The exclusions in a file of `Report.to_json`."""
    try:
        saved = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"exclude={str(path)!r} cannot be read as JSON: {error}") from None
    if not (isinstance(saved, dict) and saved.get("version") == REPORT_VERSION and "exclusions" in saved):
        raise DataError(
            f"exclude={str(path)!r} is not an audit report of version {REPORT_VERSION}. Write one with "
            "lightning-data audit --json."
        )
    return saved["exclusions"]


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
        paths: Names = [name for name in exclude if isinstance(name, str)]
        numbers: Names = [name for name in exclude if isinstance(name, int)]
        wanted = [(split, paths) for split in sources]
        if numbers:
            wanted.append(("train", numbers))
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
    if not paths:
        return np.array(numbers, np.int64), set()
    if source.shard_layout is not None and "path" not in source.checked_columns:
        raise ValueError(f"exclude names {paths[0]!r}, but the rows of these shards have no paths. Pass their numbers.")
    spellings = hashes(form for path in paths for form in (path, PurePath(path).as_posix(), _inside(path, root)))
    known = np.isin(spellings, source.row_identities).reshape(-1, 3).sum(1)
    found = np.union1d(np.array(numbers, np.int64), np.flatnonzero(np.isin(source.row_identities, spellings)))
    return found, set(compress(paths, known.tolist()))


def _inside(path: str, root: str) -> str:
    return PurePath(os.path.abspath(path)).as_posix().removeprefix(PurePath(os.path.abspath(root)).as_posix() + "/")
