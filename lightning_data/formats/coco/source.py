"""The images and boxes of one annotation file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lightning_data.columns import Strings
from lightning_data.decoding.picture import FilePicture, open_stored
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, join
from lightning_data.formats.coco.categories import Classes
from lightning_data.formats.coco.layouts import find_images
from lightning_data.formats.coco.records import MAX_SIDE, Records
from lightning_data.sources.files import FileSource
from lightning_data.targets.objects import annotate, as_xyxy

SPOT_CHECKS = 32
"""The stated sizes of this many images of a file are checked at set-up; the others' when they are loaded."""

_READ_TOGETHER = 16


class CocoSource(FileSource):
    """The images that an annotation file lists, in its order.

    One that is missing or cannot be measured is a row too, so that an audit can report it and ``exclude`` can name it.

    Args:
        records: What the file says.
        classes: How its categories are numbered.
        tree: Holds the images.
        folders: Where in the tree they may be.
        decoding: Decides the frame of an image whose size the file does not state.
        spot_check: Open some images, to see whether they have their stated sizes.
    """

    def __init__(
        self,
        records: Records,
        classes: Classes,
        tree: Tree,
        folders: Sequence[str],
        decoding: Decoding,
        spot_check: bool,
    ) -> None:
        paths = find_images(tree, folders, records.file_names)
        _check_distinct(records, paths, tree)
        places = [folder for folder in folders if tree.is_folder(folder)] or folders[:1]
        where = listed([tree.describe(folder) for folder in places])
        faults = {row: f"{records.file_names[row]!r} is not in {where}." for row, path in enumerate(paths) if not path}
        sizes, unsized = _sizes(records, paths, tree, decoding, faults)
        if len(faults) > len(paths) / 2:
            row, cause = next(iter(faults.items()))
            raise DataError(
                f"{records.describe_image(row)}: {cause} {len(faults):,} of {len(paths):,} images are missing or "
                "unreadable. Say where they are with train_images=, val_images= or test_images=."
            )
        if spot_check:
            faults |= _misfits(records, paths, tree, decoding)

        self._missing = {row for row in faults if not paths[row]}
        for row in self._missing:
            paths[row] = join(places[0], records.file_names[row].replace("\\", "/").rpartition("/")[2])
        super().__init__(tree, Strings.of(paths), classes=classes.names)
        annotations, notes = annotate(
            image_ids=records.image_ids,
            sizes=sizes,
            category_ids=classes.ids,
            rows=records.rows,
            xyxy=as_xyxy(records.xywh, "xywh", sizes),
            labels=classes.labels[records.labels],
            area=records.area,
            crowd=records.crowd,
            ids=records.ids,
            describe=lambda box: f"{records.name}: annotations[{records.places[box]}]",
        )
        unusable = {row: f"{records.describe_image(row)}: {cause}" for row, cause in faults.items()}
        self.box_annotations = replace(annotations, unusable=unusable)
        counts = {
            "annotations dropped for having no box": records.boxless,
            "image sizes read from the image files": unsized,
        }
        self.notes = {"annotations": records.name, **notes, **{what: n for what, n in counts.items() if n}}

    def read(self, rows: np.ndarray) -> list[bytes]:
        for row in self._missing.intersection(rows.tolist()):
            raise DataError(f"{self.describe(row)} is missing.")
        return super().read(rows)


def _sizes(
    records: Records, paths: Sequence[str], tree: Tree, decoding: Decoding, faults: dict[int, str]
) -> tuple[np.ndarray, int]:
    """(N, 2) each image's size, and how many were read from their files. Those that cannot be are added to `faults`."""
    stated = records.sizes.all(1)
    sizes, count = np.where(np.expand_dims(stated, 1), records.sizes, MAX_SIDE), 0  # so an unknown size clips no box
    for row, content in _contents(tree, paths, [row for row in np.flatnonzero(~stated).tolist() if paths[row]]):
        try:
            sizes[row] = FilePicture(content, tree.describe(paths[row]), decoding).shape[:2]
            count += 1
        except DataError as error:
            faults[row] = str(error)
    return sizes, count


def _contents(tree: Tree, paths: Sequence[str], rows: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(rows), _READ_TOGETHER):
        some = rows[start : start + _READ_TOGETHER]
        yield from zip(some, tree.read([paths[row] for row in some]), strict=True)


def _check_distinct(records: Records, paths: Sequence[str], tree: Tree) -> None:
    """Leaving off the folders of two names must not make them one."""
    firsts: dict[str, int] = {}
    for row, path in enumerate(paths):
        if path and (first := firsts.setdefault(path, row)) != row:
            names = [records.file_names[one] for one in (first, row)]
            if names[0] != names[1]:
                raise DataError(
                    f"{records.describe_image(row)}: both {names[0]!r} and {names[1]!r} lead to {tree.describe(path)}. "
                    "Put the images into the folders that their file_name has."
                )


def _misfits(records: Records, paths: Sequence[str], tree: Tree, decoding: Decoding) -> dict[int, str]:
    """Opening every image would take longer than all the rest, and a wrong size seldom comes alone."""
    stated, faults = [row for row in np.flatnonzero(records.sizes.all(1)).tolist() if paths[row]], {}
    for row, content in _contents(tree, paths, stated[:: 1 + (len(stated) - 1) // SPOT_CHECKS or 1]):
        name = tree.describe(paths[row])
        try:
            open_stored(content, name)
        except DataError:
            continue  # a damaged file is for loading to report, as it is when it is not among these few
        try:
            FilePicture(content, name, decoding, tuple(records.sizes[row].tolist()))
        except DataError as error:
            faults[row] = str(error)
    return faults
