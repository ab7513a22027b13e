"""Finding the images that the cells of a table name."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.columns import Strings
from lightning_data.formats.tables.text_table import TEXT, as_mask
from lightning_data.spelling import composed

NOT_FOUND, SEVERAL = -1, -2

_EXTENSION = re.compile(r"\.\w+$")


class ImageIndex:
    """Finds an image by its path or any end of that, with its extension or without.

    Where splits reuse names (``train/1.png`` and ``test/1.png``), a bare name means an image of the first split.

    Args:
        splits: For each split's folder, the paths of its images from the root of the data.

    Attributes:
        paths: Those of all splits, end to end. An image's position is its place among them.
    """

    def __init__(self, splits: Mapping[str, Iterable[str]]) -> None:
        self._keys: list[tuple[pa.Array, np.ndarray]] = []  # names, and the positions that they stand for
        self._deepest = 0
        all_paths: list[pa.Array] = []
        bare_names: list[pa.Array] = []
        for folder, texts in splits.items():
            paths = _comparable_paths(texts)
            keys = list(_ends(paths, first=sum(map(len, all_paths))))
            self._deepest = max(self._deepest, len(keys) // 2 - 1)
            bare = pa.concat_arrays([names.filter(pc.invert(pc.match_substring(names, "/"))) for names, _ in keys])
            if any(pc.any(pc.is_in(earlier, bare)).as_py() for earlier in bare_names):
                prefix = _comparable(folder).decode() + "/"
                keys = [_where(pc.starts_with(names, prefix), names, positions) for names, positions in keys]
            else:
                bare_names.append(bare)
            self._keys += keys
            all_paths.append(paths)
        self.paths = pa.concat_arrays(all_paths)

    def find(self, cells: pa.Array, folder: str | None = None) -> np.ndarray:
        """(N,) the position of the image that each cell names, or `NOT_FOUND`, or `SEVERAL`.

        Among several, a cell means the one whose path it is from `folder`, if that is given.
        """
        encoded = _normalised(cells).dictionary_encode()
        names = encoded.dictionary
        keys = pa.chunked_array([keys for keys, _ in self._keys])
        named = pc.index_in(keys, names).fill_null(NOT_FOUND).to_numpy()  # for each key, the name that equals it
        is_named = named != NOT_FOUND
        found = np.full(len(names), NOT_FOUND)
        found[named[is_named]] = np.concatenate([positions for _, positions in self._keys])[is_named]
        found[np.bincount(named[is_named], minlength=len(names)) > 1] = SEVERAL
        if folder is not None and len(unclear := np.flatnonzero(found == SEVERAL)):
            prefix = _comparable(f"{folder}/".lstrip("/")).decode()
            whole = pc.utf8_replace_slice(names.take(unclear), 0, 0, prefix)
            found[unclear] = pc.index_in(whole, self.paths).fill_null(SEVERAL).to_numpy()
        self._find_longer_paths(names, found)
        return found[encoded.indices.to_numpy()]

    def _find_longer_paths(self, names: pa.Array, found: np.ndarray) -> None:
        """Fill in the names that end in an image's whole path, as those from another machine do."""
        for depth in range(self._deepest, -1, -1):
            open_rows = np.flatnonzero((found == NOT_FOUND) & as_mask(pc.match_substring(names, "/")))
            if not len(open_rows):
                return
            ends = pc.extract_regex(names.take(open_rows), f"/(?P<end>(?:[^/]*/){{{depth}}}[^/]*)$").flatten()[0]
            found[open_rows] = pc.index_in(ends, self.paths).fill_null(NOT_FOUND).to_numpy()

    def near_miss(self, cells: Iterable[str]) -> str:
        """A sentence on an image whose name is a cell's but for letter case, extension or leading zeros, or nothing."""
        wanted = {_loosely(cell): cell for cell in cells}
        wanted.pop("", None)
        for first in range(0, len(self.paths), 1 << 16):
            for path in self.paths.slice(first, 1 << 16).to_pylist():
                if (cell := wanted.get(_loosely(path))) is not None:
                    return (
                        f' Is "{cell}" meant to be "{path}"? The folder, the letter case, the extension and leading '
                        "zeros (which spreadsheets drop) must agree."
                    )
        return ""


def _comparable_paths(paths: Iterable[str]) -> pa.Array:
    if isinstance(paths, Strings) and paths.data.max(initial=0) < 128:  # ASCII, which Arrow can take as it lies
        return pa.LargeStringArray.from_buffers(len(paths), pa.py_buffer(paths.offsets), pa.py_buffer(paths.data))
    return pa.array(map(_comparable, paths), TEXT)


def _comparable(path: str) -> bytes:
    """Valid UTF-8 with composed accents, as a table's cells are."""
    return composed(path).encode(errors="backslashreplace")


def _ends(paths: pa.Array, first: int) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The paths with their positions; then those that have a folder, without it; and so on. Each also as a stem."""
    positions = np.arange(first, first + len(paths))
    while len(paths):
        yield paths, positions
        yield pc.list_element(pc.split_pattern(paths, ".", max_splits=1, reverse=True), 0), positions
        paths, positions = _where(pc.match_substring(paths, "/"), paths, positions)
        paths = pc.list_element(pc.split_pattern(paths, "/", max_splits=1), 1)


def _where(keep: pa.Array, names: pa.Array, positions: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    return names.filter(keep), positions[as_mask(keep)]


def _normalised(cells: pa.Array) -> pa.Array:
    """Paths with plain forward slashes, and ids without the ``.0`` that pandas gives a column with gaps."""
    cells = pc.replace_substring_regex(cells, r"^(-?\d+)[.,]0+$", r"\1")
    cells = pc.replace_substring(cells, "\\", "/")
    is_untidy = pc.match_substring_regex(cells, r"^\./|//|/\.|/$")
    tidied = (posixpath.normpath(cell.as_py()) for cell in cells.filter(is_untidy))
    return pc.replace_with_mask(cells, is_untidy, pa.array(tidied, TEXT))


def _loosely(name: str) -> str:
    file_name = name.replace("\\", "/").rpartition("/")[2]
    stem = _EXTENSION.sub("", file_name).casefold()
    return stem.lstrip("0") or stem[:1]
