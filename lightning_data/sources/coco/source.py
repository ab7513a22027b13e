"""The images and boxes of one annotation file."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from lightning_data.errors import DataError, listed, warn
from lightning_data.sources.annotations import annotate, as_xyxy
from lightning_data.sources.coco.categories import Classes
from lightning_data.sources.coco.layouts import find_images
from lightning_data.sources.coco.records import Records
from lightning_data.sources.decoding import FilePicture, open_stored
from lightning_data.sources.files import FileSource
from lightning_data.sources.stored import Decoding
from lightning_data.sources.strings import Strings
from lightning_data.sources.trees import Tree

SPOT_CHECKS = 32
"""The stated sizes of this many images of a file are checked at set-up; the others' when they are loaded."""

_READ_TOGETHER = 16


class CocoSource(FileSource):
    """The images that an annotation file lists, in its order.

    Args:
        records: What the file says.
        classes: How its categories are numbered.
        tree: Holds the images.
        folders: Where in the tree they may be.
        decoding: Decides the frame of an image whose size the file does not state.
        skip: Leave out the images that cannot be found or measured, instead of raising.
    """

    def __init__(
        self, records: Records, classes: Classes, tree: Tree, folders: Sequence[str], decoding: Decoding, skip: bool
    ) -> None:
        paths = find_images(tree, folders, records.file_names)
        _check_distinct(records, paths, tree)
        sizes, unsized = records.sizes.copy(), np.flatnonzero(~records.sizes.all(1))
        faults = {row: "" for row, path in enumerate(paths) if not path}
        if faults:
            first, places = next(iter(faults)), [tree.describe(folder) for folder in folders if tree.is_folder(folder)]
            faults[first] = f"{records.file_names[first]!r} is not in {listed(places or [tree.describe(folders[0])])}."
        for row, content in _contents(tree, paths, [row for row in unsized.tolist() if row not in faults]):
            try:
                sizes[row] = FilePicture(content, tree.describe(paths[row]), decoding).shape[:2]
            except DataError as error:
                faults[row] = str(error)
        _report(records, faults, skip)
        if not skip:
            _spot_check(records, paths, tree, decoding)

        kept = ~np.isin(np.arange(len(paths)), list(faults))
        boxes = np.flatnonzero(kept[records.rows])
        super().__init__(tree, Strings.of(compress(paths, kept)), classes=classes.names)
        self.annotations, notes = annotate(
            image_ids=list(compress(records.image_ids, kept)),
            sizes=sizes[kept],
            category_ids=classes.ids,
            rows=(np.cumsum(kept) - 1)[records.rows[boxes]],
            xyxy=as_xyxy(records.xywh[boxes], "xywh", sizes),
            labels=classes.labels[records.labels[boxes]],
            area=records.area[boxes],
            crowd=records.crowd[boxes],
            ids=records.ids[boxes],
            describe=lambda box: f"{records.name}: annotations[{records.places[boxes[box]]}]",
        )
        counts = {
            "annotations dropped for having no box": records.boxless,
            "images skipped as missing or unreadable": len(faults),
            "image sizes read from the image files": int(kept[unsized].sum()),
        }
        self.notes = {"annotations": records.name, **notes, **{what: n for what, n in counts.items() if n}}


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


def _report(records: Records, faults: dict[int, str], skip: bool) -> None:
    if not faults:
        return
    (row, cause), total = next(iter(faults.items())), len(records.image_ids)
    message = f"{records.describe_image(row)}: {cause} {len(faults):,} of {total:,} images are missing or unreadable."
    if len(faults) > total / 2:
        raise DataError(f"{message} Say where they are with train_images=, val_images= or test_images=.")
    if not skip:
        raise DataError(f'{message} Restore them, or pass on_error="skip".')
    warn(f"Skipping images. {message}")


def _spot_check(records: Records, paths: Sequence[str], tree: Tree, decoding: Decoding) -> None:
    """Opening every image would take longer than all the rest, and a wrong size seldom comes alone."""
    stated = np.flatnonzero(records.sizes.all(1))
    for row, content in _contents(tree, paths, stated[:: 1 + (len(stated) - 1) // SPOT_CHECKS or 1].tolist()):
        name = f"{records.describe_image(row)}: {tree.describe(paths[row])}"
        try:
            open_stored(content, name)
        except DataError:
            continue  # a damaged file is for loading and audit() to report, so that it can be excluded
        FilePicture(content, name, decoding, tuple(records.sizes[row].tolist()))
