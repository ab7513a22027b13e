"""The image files that a format's annotations name: where they are, their sizes, and which cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from lightning_data.columns import Strings
from lightning_data.decoding.picture import FilePicture, open_stored
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, join
from lightning_data.sources.files import FileSource
from lightning_data.spelling import composed

MAX_SIDE = 2**24
"""An image's stated width or height may be at most this."""

SPOT_CHECKS = 32
"""The stated sizes of this many images of a split are checked at set-up; the others' when they are loaded."""

_READ_TOGETHER = 16
_STARTS_TOGETHER = 64
_HEADER_BYTES = (1 << 13, 1 << 17)  # most headers, and those with a camera's thumbnail
_MOST_FOLDERS = 32  # of a file name that are looked at


class LabelledImageSource(FileSource):
    """One row for each image that annotations name, in their order. The format then adds the targets.

    An image that is missing or cannot be measured is a row too, so that an audit can report it and ``exclude`` can
    name it. If most are, that is an error.

    Args:
        tree: Holds the images.
        folders: Where in the tree they may be, the likeliest first.
        file_names: As the annotations spell them.
        stated_sizes: (N, 2) height and width, with 0 where the annotations have none. Those are read from the files.
        decoding: Decides the frame of an image whose size is not stated.
        spot_check: Open some images, to see whether they have their stated sizes.
        describe_record: What a message calls the annotations of a row.
        advice: A sentence on how to say where the images are.

    Attributes:
        image_sizes: (N, 2) height and width. An unknown size is `MAX_SIDE`, so that it clips no box.
        unusable: The rows whose images are missing, unreadable or of another size, each with a message.
    """

    def __init__(
        self,
        tree: Tree,
        folders: Sequence[str],
        file_names: Sequence[str],
        stated_sizes: np.ndarray,
        *,
        decoding: Decoding,
        spot_check: bool,
        describe_record: Callable[[int], str],
        advice: str,
    ) -> None:
        paths = locate_images(tree, folders, file_names)
        _check_distinct(tree, paths, file_names, describe_record)
        searched = [folder for folder in folders if tree.is_folder(folder)] or folders[:1]
        where = listed([tree.describe(folder) for folder in searched])
        missing = [row for row, path in enumerate(paths) if not path]
        faults = {row: f"{file_names[row]!r} is not in {where}." for row in missing}

        self.image_sizes, unreadable = _measure(tree, paths, stated_sizes, decoding)
        faults |= unreadable
        if len(faults) > len(paths) / 2:
            row, cause = next(iter(faults.items()))
            raise DataError(
                f"{describe_record(row)}: {cause} {len(faults):,} of {len(paths):,} images are missing or "
                f"unreadable. {advice}"
            )
        if spot_check:
            faults |= _misfits(tree, paths, stated_sizes, decoding)
        self.unusable = {row: f"{describe_record(row)}: {cause}" for row, cause in faults.items()}

        self._missing = set(missing)
        for row in missing:
            _, name = _folder_and_name(file_names[row])
            paths[row] = join(searched[0], name)
        super().__init__(tree, Strings.of(paths))
        unstated = np.flatnonzero(~stated_sizes.all(1)).tolist()
        if measured := sum(row not in faults for row in unstated):
            self.notes = {"image sizes read from the image files": measured}

    def read(self, rows: np.ndarray) -> list[bytes]:
        if missing := self._missing.intersection(rows.tolist()):
            raise DataError(f"{self.describe(min(missing))} is missing.")
        return super().read(rows)


def locate_images(tree: Tree, folders: Sequence[str], file_names: Sequence[str]) -> list[str]:
    """The path of each image, or "" if it is missing.

    A file name may begin with folders of the machine that it was exported on, so it stands for the longest end of it
    that is a file in one of `folders`.
    """

    @cache
    def files_in(folder: str) -> dict[str, str]:
        return {composed(name): name for name in tree.listing(folder).files}

    @cache
    def candidates(written: str) -> list[str]:
        parts = [part for part in written.split("/")[-_MOST_FOLDERS:] if part not in ("", ".", "..")]
        ends = ["/".join(parts[first:]) for first in range(len(parts) + 1)]
        places = [join(folder, end) for end in ends for folder in folders]
        return [place for place in places if tree.is_folder(place)]

    def path_of(file_name: str) -> str:
        written, name = _folder_and_name(file_name)
        for folder in candidates(written):
            if found := files_in(folder).get(composed(name)):
                return join(folder, found)
        return ""

    return list(map(path_of, file_names))


def _folder_and_name(file_name: str) -> tuple[str, str]:
    folder, _, name = file_name.replace("\\", "/").rpartition("/")
    return folder, name


def _check_distinct(
    tree: Tree, paths: Sequence[str], file_names: Sequence[str], describe_record: Callable[[int], str]
) -> None:
    """Refuse two names that lead to one file once their folders are left off."""
    firsts: dict[str, str] = {}
    for row, (path, name) in enumerate(zip(paths, file_names, strict=True)):
        if path and firsts.setdefault(path, name) != name:
            raise DataError(
                f"{describe_record(row)}: both {firsts[path]!r} and {name!r} lead to {tree.describe(path)}. "
                "Put the images into the folders that their file names have."
            )


def _measure(
    tree: Tree, paths: Sequence[str], stated_sizes: np.ndarray, decoding: Decoding
) -> tuple[np.ndarray, dict[int, str]]:
    """(N, 2) each image's size, from its header where none is stated; and the error of each unreadable header."""
    unstated = np.flatnonzero(~stated_sizes.all(1))
    sizes, faults = stated_sizes.copy(), {}
    sizes[unstated] = MAX_SIDE
    waiting = [row for row in unstated.tolist() if paths[row]]
    for length in _HEADER_BYTES:
        measured = _sizes_from_starts(tree, paths, waiting, length, decoding)
        sizes[list(measured)] = np.reshape(list(measured.values()), (-1, 2))
        waiting = [row for row in waiting if row not in measured]
    for row, content in _contents(tree, paths, waiting):
        try:
            sizes[row] = FilePicture(content, tree.describe(paths[row]), decoding).shape[:2]
        except DataError as error:
            faults[row] = str(error)
    return sizes, faults


def _sizes_from_starts(
    tree: Tree, paths: Sequence[str], rows: Sequence[int], length: int, decoding: Decoding
) -> dict[int, tuple[int, int]]:
    """The size of each JPEG and PNG file whose header ends within `length` bytes. Other formats may end with theirs."""
    rows = [row for row in rows if paths[row].lower().endswith((".jpg", ".jpeg", ".png"))]
    sizes = {}
    for first in range(0, len(rows), _STARTS_TOGETHER):
        some = rows[first : first + _STARTS_TOGETHER]
        for row, start in zip(some, tree.read_starts([paths[row] for row in some], length), strict=True):
            if not start.startswith((b"\xff\xd8", b"\x89PNG")):
                continue
            try:
                stored = open_stored(start, paths[row])
            except DataError:
                continue  # more of the file is read next
            sizes[row] = stored.orientation.size(stored.size) if decoding.apply_exif else stored.size
    return sizes


def _misfits(tree: Tree, paths: Sequence[str], stated_sizes: np.ndarray, decoding: Decoding) -> dict[int, str]:
    """The error of each image that lacks its stated size, among `SPOT_CHECKS` of them.

    Opening every image would take longer than all the rest of set-up, and a wrong size seldom comes alone.
    """
    stated = [row for row in np.flatnonzero(stated_sizes.all(1)).tolist() if paths[row]]
    step = max(1, -(-len(stated) // SPOT_CHECKS))
    faults = {}
    for row, content in _contents(tree, paths, stated[::step]):
        name = tree.describe(paths[row])
        try:
            open_stored(content, name)
        except DataError:
            continue  # a damaged file is for loading to report, as it is when it is not among these few
        try:
            FilePicture(content, name, decoding, tuple(stated_sizes[row].tolist()))
        except DataError as error:
            faults[row] = str(error)
    return faults


def _contents(tree: Tree, paths: Sequence[str], rows: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(rows), _READ_TOGETHER):
        some = rows[start : start + _READ_TOGETHER]
        yield from zip(some, tree.read([paths[row] for row in some]), strict=True)
