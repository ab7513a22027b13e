"""Noticing that a folder keeps its labels somewhere else than in the names of class folders."""

import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Listing, Tree, join
from lightning_data.formats.folders.images import FolderImages, is_image
from lightning_data.formats.tables.headings import is_label_heading
from lightning_data.spelling import composed

_IMAGE_FOLDER = re.compile(r"(.*[ _-]|jpe?g|png)?(images?|imgs?|raw)([ _-].*)?|leftimg8bit", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"(.*[ _-])?(masks?|seg|segmentations?\w*|gt(fine)?|ground[ _-]?truths?)", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(r"(.*[ _-])?(labels?|labell?ed|anns?|annots?|annotations?)", re.IGNORECASE)
_MASK_FILE = re.compile(r"[_-]mask\.\w+$", re.IGNORECASE)

_MASKS = "a segmentation data set. SegmentationDataModule reads it; here its masks would be taken for images."
_PUBLISHED_MASKS = {
    "leftImg8bit": "Cityscapes. CityscapesDataModule reads it.",
    "objectInfo150.txt": "ADE20K. ADE20KDataModule reads it.",
    "labelmap.txt": _MASKS,  # CVAT's export has VOC's folders, but not its classes
    "SegmentationClass": "Pascal VOC. VOCDataModule reads its boxes, and VOCSegmentationDataModule its masks.",
}
_LAYOUT_BY_EXTENSION = {
    ".txt": "a YOLO data set, with a text file of boxes for each image. YoloDataModule reads it.",
    ".xml": "a Pascal VOC data set, with an XML file of boxes for each image. VOCDataModule reads it.",
    ".json": "a detection data set. CocoDataModule reads it if its JSON is in COCO's format.",
}

_TEXT_TABLES = (".csv", ".tsv")
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".jsonl")
_MOST_TABLES = 8  # that are opened
_HEAD_BYTES, _HEAD_LINES = 1 << 16, 200


def doubt_about_layout(
    tree: Tree, listings: Mapping[str, Listing], images: FolderImages, classes: Collection[str], wants_labels: bool
) -> str | None:
    """What to tell the user if the folders of a split are probably not its classes. It has no absolute path.

    Args:
        tree: The data.
        listings: All of its folders.
        images: The first split.
        classes: The classes that the user has named, which are beyond doubt.
        wants_labels: Whether batches are to have labels.
    """
    if not set(images.names).isdisjoint(classes):
        return None
    filled = [name for name, count in images.counts().items() if count]
    if not filled:
        if layout := _flat_layout(listings[images.top].files, wants_labels):
            return f"The images have no classes, and this looks like {layout}"
        advice = _unread_table(tree, listings, images) if wants_labels else None
        return advice and f"The images have no classes, but {advice}"

    if layout := annotated_layout(listings, images.top):
        advice = f"this looks like {layout}"
    elif has_masks_among(listings[posixpath.dirname(images.paths[0])].files):
        advice = f"this looks like {_MASKS}"
    elif not wants_labels:
        advice = None
    elif len(filled) > 1:
        advice = _contradicting_table(tree, listings, images)
    else:
        advice = _unread_table(tree, listings, images)
        if advice is None and _IMAGE_FOLDER.fullmatch(filled[0]):
            advice = f'all images are in "{filled[0]}". Pass labels_file=, or make a folder for each class.'
    start = f"The folders {listed(images.names)} are taken for classes"
    return advice and f"{start}, but {advice} If they are classes, name them in classes=."


def _unread_table(tree: Tree, listings: Mapping[str, Listing], images: FolderImages) -> str | None:
    """The end of a sentence on a table that seems to hold the labels that the folders do not give."""
    tables = tables_beside(listings, images.top)
    lists = _files_in(listings, ["", images.top], (".txt",))
    for path in _opened([*tables, *lists], (*_TEXT_TABLES, ".txt")):
        if _rows_named(_head(tree, path), images):
            return f'{path} lists the images. Pass labels_file="{_as_option(path)}" to take the classes from it.'
    for path in tables:
        if path.lower().endswith(_OTHER_TABLES):
            return f'{path} may list the images. If so, pass labels_file="{_as_option(path)}".'
    return None


def _as_option(path: str) -> str:
    """A table's path, or its bare name if by custom every split has one of that name."""
    name = posixpath.basename(path)
    return name if name == "_classes.csv" or name.startswith("metadata.") else path


def _contradicting_table(tree: Tree, listings: Mapping[str, Listing], images: FolderImages) -> str | None:
    """The end of a sentence on a table whose classes differ within a folder, so that folders are mere parts."""
    for path in _opened(tables_beside(listings, images.top), _TEXT_TABLES):
        if _disagrees(_head(tree, path), images):
            return f'{path} gives the images of one folder different classes. Pass labels_file="{path}" to use those.'
    return None


def tables_beside(listings: Mapping[str, Listing], top: str) -> list[str]:
    """The paths of the tables at the root, in a split's folder, and in folders such as ``annotations/``."""
    annotations = filter(_ANNOTATION_FOLDER.fullmatch, listings[""].folders)
    return _files_in(listings, ["", top, *annotations], _TEXT_TABLES + _OTHER_TABLES)


def annotated_layout(listings: Mapping[str, Listing], top: str) -> str | None:
    """The end of a sentence that says what `top` is, if it has a folder of images beside one of annotations."""
    folders = listings[top].folders
    companions = [name for name in folders if _MASK_FOLDER.fullmatch(name) or _ANNOTATION_FOLDER.fullmatch(name)]
    if not any(_IMAGE_FOLDER.fullmatch(name) for name in folders if name not in companions):
        return None
    names = {*folders, *listings[top].files}
    for_masks = next((layout for name, layout in _PUBLISHED_MASKS.items() if name in names), _MASKS)
    for companion in sorted(companions, key=lambda name: name != "SegmentationClass"):
        path = join(top, companion)
        below = (listing for folder, listing in listings.items() if f"{folder}/".startswith(f"{path}/"))
        for name in (name for listing in below for name in listing.files):
            if is_image(name):
                return for_masks
            if layout := _LAYOUT_BY_EXTENSION.get(posixpath.splitext(name)[1].lower()):
                return layout
    return None


def _flat_layout(files: Sequence[str], wants_labels: bool) -> str | None:
    """The end of a sentence that says what a folder is, if annotations lie among its images."""
    if has_masks_among(files):
        return _MASKS
    first = next(filter(is_image, files), None)
    if not wants_labels or first is None:
        return None
    stem = posixpath.splitext(first)[0]
    if "_annotations.coco.json" in files:
        return _LAYOUT_BY_EXTENSION[".json"]
    return next((layout for extension, layout in _LAYOUT_BY_EXTENSION.items() if stem + extension in files), None)


def has_masks_among(files: Sequence[str]) -> bool:
    """Whether half of a folder's images are named as masks, or are PNG files with the names of the other half."""
    images = list(filter(is_image, files))
    pngs = {name[:-4] for name in images if name.lower().endswith(".png")}
    if len(pngs) > 1 and 2 * len(pngs) == len(images) and all(_stem(name) in pngs for name in images):
        return True
    masks = sum(1 for name in images if _MASK_FILE.search(name))
    return masks > 0 and 2 * masks == len(images)


def _files_in(listings: Mapping[str, Listing], folders: Sequence[str], extensions: tuple[str, ...]) -> list[str]:
    return [
        join(folder, name)
        for folder in dict.fromkeys(folders)
        for name in listings[folder].files
        if name.lower().endswith(extensions)
    ]


def _opened(paths: Sequence[str], extensions: tuple[str, ...]) -> list[str]:
    """The files that are worth opening, with those that are named for training or for labels first."""
    chosen = [path for path in paths if path.lower().endswith(extensions)]
    return sorted(chosen, key=lambda path: not re.search("train|label", path, re.IGNORECASE))[:_MOST_TABLES]


def _head(tree: Tree, path: str) -> list[list[str]]:
    """The first lines of a file that may be a table, or none. Nobody asked for it, so its faults are no errors."""
    try:
        text = composed(tree.read([path])[0][:_HEAD_BYTES].decode("utf-8-sig", "replace").replace("\0", ""))
        delimiter = max(",;\t|", key=text.count)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter if delimiter in text else " ")
        return [[cell.strip() for cell in cells] for cells in islice(reader, _HEAD_LINES) if len(cells) > 1]
    except (DataError, csv.Error):
        return []


def _rows_named(head: Sequence[list[str]], images: FolderImages) -> dict[int, list[int]]:
    """For each line that names images, by its place in `head`, their rows."""
    lines = {_stem(cell): number for number, cells in enumerate(head) for cell in cells}
    rows: dict[int, list[int]] = defaultdict(list)
    if lines:
        for row, path in enumerate(images.paths):
            if (number := lines.get(_stem(composed(path)))) is not None:
                rows[number].append(row)
    return rows


def _disagrees(head: Sequence[list[str]], images: FolderImages) -> bool:
    """Whether a table has a column headed "label" in which the images of one class folder differ."""
    column = next((place for cells in head[:5] for place, cell in enumerate(cells) if is_label_heading(cell)), None)
    if column is None:
        return False
    head = [cells for cells in head if column < len(cells) and cells[column]]
    without_labels = [cells[:column] + cells[column + 1 :] for cells in head]
    labels_by_folder: dict[int, set[str]] = defaultdict(set)
    for number, rows in _rows_named(without_labels, images).items():
        if len(rows) == 1:
            labels_by_folder[int(images.codes[rows[0]])].add(head[number][column])
    return any(len(labels) > 1 for labels in labels_by_folder.values())


def _stem(path: str) -> str:
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_image(name) else name
