"""The option ``groups``: rows that must stay in one split."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_data.columns import Strings, hashes
from lightning_data.errors import DataError, did_you_mean, listed, warn
from lightning_data.sources.source import Source
from lightning_data.splits.split import Split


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


def groups_of(split: Split, groups: Any) -> np.ndarray:
    """(N,) the `group_names` of a split's rows, with a warning if some have none."""
    names = group_names(groups, split.source)[split.rows]
    missing = split.rows[names == ""] if names.dtype.kind == "U" else split.rows[names != names]
    if len(missing) > 1:
        warn(
            f"groups has no value for {len(missing):,} rows, such as {split.source.describe(missing[0])}, so these "
            "count as one group. If they are unrelated, give each a value of its own."
        )
    return names


def warn_of_shared_groups(groups: str, splits: Mapping[str, Split]) -> None:
    """Warn of groups that the data set's own splits divide. These splits are not redrawn, so no more can be done."""
    train = splits["train"]
    training = group_identities(group_names(groups, train.source)[train.rows])
    for name in "val", "test":
        if name not in splits or not {groups, "path"} & splits[name].source.checked_columns.keys():
            continue
        source, rows = splits[name].source, splits[name].rows
        shared = rows[np.isin(group_identities(group_names(groups, source)[rows]), training)]
        if len(shared):
            warn(
                f"{len(shared)} rows of the data set's own {name} split, such as {source.describe(shared[0])}, are "
                "in a group that also has training rows."
            )
