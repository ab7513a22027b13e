"""Predicted masks as PNG files in a folder that mirrors the images' own."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from lightning_data.sources.source import Source

CLASSES_FILE = "classes.txt"
_PALETTE_SIZE = 256


class MaskWriter:
    """Writes a PNG file of labels for each row, and a list of the classes.

    Args:
        folder: The empty folder to write to.
        source: The source of the images.
        rows: (N,) the rows that will be written.
        classes: The name of each label.
    """

    def __init__(self, folder: Path, source: Source, rows: np.ndarray, classes: Sequence[str]) -> None:
        self._folder, self._classes = folder, classes
        self._palette = _voc_palette()
        paths = source.checked_columns.get("path")
        named = {row: str(row if paths is None else paths[row]) for row in rows.tolist()}
        self._names = mask_names(named)

    def write(self, row: int, labels: np.ndarray) -> None:
        """Add an image's (H, W) labels, as a palette image, or with more than 256 classes as a 16-bit grey one."""
        if len(self._classes) > _PALETTE_SIZE:
            image = Image.fromarray(labels.astype(np.uint16))
        else:
            image = Image.fromarray(labels.astype(np.uint8))
            image.putpalette(self._palette)
        path = self._folder / self._names[row]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            image.save(file, "PNG")

    def write_skipped(self, row: int, reason: str) -> None:
        """An unreadable image has no mask."""

    def finish(self) -> None:
        """Name the labels, one on each line."""
        lines = "".join(f"{' '.join(name.splitlines())}\n" for name in self._classes)
        (self._folder / CLASSES_FILE).write_text(lines, "utf-8", errors="backslashreplace")


def mask_names(images: dict[int, str]) -> dict[int, str]:
    """The relative path of each row's mask, from that of its image. No two are alike, even if case is ignored.

    The mask of ``a.jpg`` is ``a.png``. Where that is another's name too, it is ``a.jpg.png``, and where even that is,
    the row's number is put in. A root and ``..`` are left out, so that no path leads out of the folder.
    """
    paths = {row: _inside(image) for row, image in images.items()}
    folders = {str(folder).casefold() for parent in {path.parent for path in paths.values()} for folder in _up(parent)}
    names = {row: str(path.with_suffix(".png")) for row, path in paths.items()}
    while True:
        uses = Counter([*folders, *(name.casefold() for name in names.values())])
        clashing = [row for row, name in names.items() if uses[name.casefold()] > 1]
        if not clashing:
            return names
        for row in clashing:
            whole = f"{paths[row]}.png"
            if len(names[row]) < len(whole):
                names[row] = whole
            else:
                names[row] = f"{names[row].removesuffix('.png')}.{row}.png"


def _inside(image: str) -> PurePosixPath:
    parts = [part for part in image.split("/") if part not in ("", ".", "..")]
    return PurePosixPath(*parts or ["image"])


def _up(folder: PurePosixPath) -> list[PurePosixPath]:
    return [folder, *folder.parents]


def _voc_palette() -> bytes:
    """Pascal VOC's 256 colours. A label's bits go to red, green and blue in turn, from the highest bit of each down."""
    labels = np.arange(_PALETTE_SIZE)[:, None]
    colours = np.zeros((_PALETTE_SIZE, 3), np.int64)
    for turn in range(3):
        colours |= ((labels >> (3 * turn + np.arange(3))) & 1) << (7 - turn)
    return colours.astype(np.uint8).tobytes()
