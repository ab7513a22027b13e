"""From patterns, globs, lists and folders to the shards of each split."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

from braceexpand import braceexpand

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import Tree, is_url, open_tree
from lightning_data.files.trees.client import Client
from lightning_data.files.trees.tree import local_path
from lightning_data.split_names import SPLITS, split_named

Shards = str | os.PathLike | Sequence[str | os.PathLike]
"""A pattern, a glob, a shard or a folder; or a list of these."""

MAX_SHARDS = 10**6
"""The most shards that one pattern may stand for."""

SUFFIXES = ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"
"""How the shards in a folder are told from its other files."""

_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)")
_Options = Mapping[str, Any] | None


def patterns_in(given: Any, option: str) -> list[str]:
    """The patterns that an argument holds, or a `ValueError`. The disk is left alone."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | os.PathLike) and os.fspath(item) for item in items):
        raise ValueError(f'{option} must be a folder, a pattern such as "train-{{000..127}}.tar", or a list of shards.')
    patterns = [pattern for item in items for pattern in os.fspath(item).split("::")]
    if any(pattern.lstrip().startswith("pipe:") for pattern in patterns):
        raise ValueError(
            f'{option} has a "pipe:" address, and no command is ever run. Give the URL that the command reads, such as '
            "s3://bucket/train-{000..127}.tar, and any credentials as storage_options."
        )
    return patterns


def find_shards(
    data_dir: Shards | None, given: Mapping[str, Shards], storage_options: _Options
) -> dict[str, list[str]]:
    """The absolute path or the URL of each shard, by split.

    Args:
        data_dir: Where relative patterns in `given` start. Without any, the shards, whose names tell their splits.
        given: The shards of some splits.
        storage_options: For fsspec.
    """
    if not given:
        return _by_split(*_expanded(patterns_in(data_dir, "data_dir"), storage_options))
    splits = {}
    for split, shards in given.items():
        patterns = patterns_in(shards, split)
        if data_dir is not None:
            (root,) = patterns_in(data_dir, "data_dir")
            patterns = [pattern if is_url(pattern) else posixpath.join(root, pattern) for pattern in patterns]
        splits[split], _ = _expanded(patterns, storage_options)
    for split in splits.keys() - {"train", "predict"}:
        if shared := sorted(set(splits[split]).intersection(splits.get("train", ()))):
            warn(f"train and {split} share {len(shared):,} shard(s), such as {without_credentials(shared[0])}.")
    return splits


def is_shard(name: str) -> bool:
    """Whether a file is named like a shard."""
    return name.lower().endswith(SUFFIXES)


def _common_folder(urls: Sequence[str]) -> str:
    """The deepest folder that all shards are in, with a slash at its end and without credentials."""
    prefix = os.path.commonprefix(list(map(without_credentials, urls)))  # noqa: RUF071 (they may be URLs)
    return prefix[: prefix.rfind("/") + 1]


def name_below(folder: str, url: str) -> str:
    """The path of a shard below a `_common_folder`."""
    return without_credentials(url).removeprefix(folder)


def short_names(urls: Sequence[str]) -> Iterator[str]:
    """The path of each shard below the folder that all are in."""
    folder = _common_folder(urls)
    return (name_below(folder, url) for url in urls)


def naming_folders(splits: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The common folder of each split, or that of all shards if one name would else stand for two of them."""
    folders = {split: _common_folder(urls) for split, urls in splits.items()}
    if len(set(folders.values())) == 1:
        return folders
    url_of: dict[str, str] = {}
    for split, urls in splits.items():
        if any(url_of.setdefault(name_below(folders[split], url), url) != url for url in urls):
            return dict.fromkeys(splits, _common_folder([url for own in splits.values() for url in own]))
    return folders


def _expanded(patterns: Sequence[str], options: _Options) -> tuple[list[str], dict[str, str]]:
    """The shards, and for those that were found in a folder, their paths within it."""
    urls: list[str] = []
    within: dict[str, str] = {}
    for pattern in patterns:
        for location in _without_braces(pattern):
            if _is_glob(location):
                urls += _matches(location, options)
            elif _is_folder(location, options):
                found = _in_folder(location, open_tree(location, options))
                urls += found
                within |= found
            else:
                urls.append(location if is_url(location) else local_path(location))
    for url, following in pairwise(sorted(urls)):
        if url == following:
            shown = without_credentials(url)
            raise DataError(f"{shown} is named more than once. To train on some data more often, use a mixture.")
    return urls, within


def _without_braces(pattern: str) -> Iterable[str]:
    if "{" not in pattern or os.path.exists(pattern):
        return [pattern]
    shown = without_credentials(pattern)
    try:
        # Each range is held whole before the first name comes.
        count = 1 + sum(abs(int(last) - int(first)) for first, last in _RANGE.findall(pattern))
        if count <= MAX_SHARDS:
            count = sum(1 for _ in islice(braceexpand(pattern, escape=False), MAX_SHARDS + 1))
    except (ValueError, RecursionError):
        raise DataError(f'The braces of {shown} cannot be expanded. Write them as in "{{000..127}}".') from None
    if count > MAX_SHARDS:
        raise DataError(f"{shown} stands for more than the limit of {MAX_SHARDS:,} shards.")
    return braceexpand(pattern, escape=False)


def _is_glob(location: str) -> bool:
    if location.startswith(("http://", "https://")):  # a question mark begins the query
        return "*" in location.partition("?")[0]
    return re.search(r"[*?[]", location) is not None and not os.path.exists(location)


def _is_folder(location: str, options: _Options) -> bool:
    """Whether a location is a folder. No request is made for a URL that is named like a shard."""
    if is_url(location):
        return not is_shard(without_credentials(location)) and not _is_remote_file(location, options)
    if ":/" in location[2:] and not location.startswith("file://"):  # it is not shown, as it may hold a password
        raise DataError("A URL has lost a slash, as happens in a Path. Pass it as a string.")
    path = local_path(location)
    if os.path.isfile(path):
        return False
    if not os.path.exists(path):
        raise DataError(f"{path} does not exist. A range such as {{000..127}} includes both of its ends.")
    return os.path.isdir(path)


def _is_remote_file(url: str, options: _Options) -> bool:
    (info,) = ask("info", [url], options)
    return not isinstance(info, OSError) and info["type"] == "file" and not url.endswith("/")


def ask(method: str, urls: Sequence[str], options: _Options) -> list[Any]:
    """The answer of fsspec's `method` for each of some URLs on one server, or an `OSError` without credentials."""
    return Client(urls[0], options or {}).ask(method, urls)


def _matches(pattern: str, options: _Options) -> list[str]:
    if is_url(pattern):
        (paths,) = ask("glob", [pattern], options)
        if isinstance(paths, OSError):
            raise DataError(f"{without_credentials(pattern)} cannot be listed. Check storage_options. {paths}")
        # fsspec drops the protocol, and for some the server. The pattern has them, before the part that varies.
        fixed = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
        stripped = Client(pattern, options or {}).connection.path_of(fixed).rstrip("/")
        urls = [fixed + path.removeprefix(stripped) for path in paths]
    else:
        urls = list(filter(os.path.isfile, glob.glob(local_path(pattern), recursive=True)))
    urls = [url for url in urls if is_shard(url)] or urls  # as "train-*" also matches the statistics beside shards
    if not urls:
        raise DataError(f"No file matches {without_credentials(pattern)}.")
    return sorted(urls)


def _in_folder(location: str, tree: Tree) -> dict[str, str]:
    paths = list(filter(is_shard, tree.files()))
    if not paths:
        raise DataError(f"{tree.location} has no shards: no file in it ends with {listed(SUFFIXES)}.")
    root = location.rstrip("/") if is_url(location) else tree.location
    return {f"{root}/{path}": path for path in paths}


def _by_split(urls: Sequence[str], within: Mapping[str, str]) -> dict[str, list[str]]:
    """The shards of each split, by their names. Those that name none are for training, unless others name that."""
    splits: dict[str | None, list[str]] = {}
    for url, name in zip(urls, short_names(urls), strict=True):
        splits.setdefault(_split_of(within.get(url, name)), []).append(url)
    if None in splits:
        if "train" in splits:
            raise DataError(
                f"{without_credentials(splits[None][0])} is named for no split, but other shards are named for "
                "training. Say which to use, as train=, val= and test=."
            )
        splits["train"] = splits.pop(None)
    return {split: splits[split] for split in SPLITS if split in splits}


def _split_of(path: str) -> str | None:
    """The split that the first folder to name one names, else the last such word of the file name."""
    *folders, file = path.split("/")
    for part in *folders, file:
        for word in reversed(re.findall("[a-z]+", part.lower())):
            if split := split_named(word):
                return split
    return None
