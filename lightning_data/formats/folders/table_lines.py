"""Matching the lines of tables to the images of a folder's splits."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, compress

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError, warn
from lightning_data.formats.folders.images import FolderImages, MissingImages
from lightning_data.formats.folders.table_files import TableFile
from lightning_data.formats.tables.choosing import read_image_table, rows_taken_for_titles
from lightning_data.formats.tables.image_index import NOT_FOUND, SEVERAL, ImageIndex
from lightning_data.formats.tables.rules import TableRules
from lightning_data.formats.tables.text_table import TextTable
from lightning_data.split_names import SPLITS
from lightning_data.targets.target import UNLABELLED

NO_LINE = -1

_LINES_SHOWN = 20


@dataclass(frozen=True)
class MatchedTable:
    """A table whose lines have been looked up among the images.

    Attributes:
        table: All of its lines.
        split: The split whose images it lists, or `None` if it is for all.
        image_column: The number of that column.
        index: The images that it may name.
        is_found: (lines,) whether a line's image is there.
        positions: For each line that is found, its image's place among those of all splits, end to end.
    """

    table: TextTable
    split: str | None
    image_column: int
    index: ImageIndex
    is_found: np.ndarray
    positions: np.ndarray


@dataclass(frozen=True)
class SplitLines:
    """The images of a split, and the M lines that name them.

    Attributes:
        images: With the classes of their folders.
        places: (M,) each line's image.
        rows: (M,) ascending: each line's place among the found lines of all tables, end to end.
    """

    images: FolderImages
    places: np.ndarray
    rows: np.ndarray

    @cached_property
    def first_rows(self) -> np.ndarray:
        """(images,) the first of `rows` that names each image, or `NO_LINE`."""
        first = np.full(len(self.images.paths), NO_LINE)
        first[self.places[::-1]] = self.rows[::-1]
        return first

    def repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """For each line that names an image again, the row of the image's first line, and its own row."""
        first = self.first_rows[self.places]
        return first[first != self.rows], self.rows[first != self.rows]


def match_tables(
    files: Sequence[TableFile], splits: Mapping[str, FolderImages], rules: TableRules
) -> list[MatchedTable]:
    """Parse the tables. One that is for a split with a folder may name the images there, and any other all images."""

    @cache
    def index_of(split: str | None) -> ImageIndex:
        return ImageIndex({images.top: images.paths for own, images in splits.items() if split in (None, own)})

    starts = _starts(splits)
    matched = []
    for file in files:
        scope = file.split if file.split in splits else None
        index = index_of(scope)
        table, column = read_image_table(file.content, file.name, index, rules)
        positions = index.find(table.columns[column], file.folder)
        if (positions == SEVERAL).any():
            row = int((positions == SEVERAL).argmax())
            cell = table.line(row).cell(column)
            raise DataError(f'{table.where(row)}: "{cell}" fits several images. Give its folder and extension.')
        is_found = positions != NOT_FOUND
        if not is_found.any():
            cell = table.line(0).cell(column)
            raise DataError(
                f'The column "{table.headings[column]}" of {table.name} names no image: it has "{cell}", and the '
                f'images are such as "{index.paths[0]}".{index.near_miss([cell])}'
            )
        start = 0 if scope is None else starts[scope]
        matched.append(MatchedTable(table, file.split, column, index, is_found, positions[is_found] + start))
    return matched


def lines_by_split(tables: Sequence[MatchedTable], splits: Mapping[str, FolderImages]) -> dict[str, SplitLines]:
    """The images and lines of each split. A table for a split without a folder takes its images from the others."""
    positions = np.concatenate([table.positions for table in tables])
    owners = np.repeat(np.arange(len(tables)), [len(table.positions) for table in tables])
    starts = _starts(splits)
    total = sum(len(images.paths) for images in splits.values())
    table_counts = sum(np.bincount(table.positions, minlength=total).clip(max=1) for table in tables)
    if (shared := np.count_nonzero(np.greater(table_counts, 1))) > 0:
        warn(f"{shared:,} images are in the tables of several splits, and are served in each. Keep them in one.")

    result = {}
    for split in SPLITS:
        is_own = np.array([table.split in (None, split) for table in tables])[owners]
        is_member = np.zeros(total, bool)
        if split in splits:
            images = splits[split]
            folder = slice(starts[split], starts[split] + len(images.paths))
            is_member[folder] = True
            is_own &= is_member[positions]
            is_member[positions[~is_own]] = False
            is_member[positions[is_own]] = True
            images = images.where(is_member[folder], "images that tables give to other splits")
        elif any(table.split == split for table in tables):
            is_member[positions[is_own]] = True
            all_paths = chain.from_iterable(images.paths for images in splits.values())
            paths = Strings.of(compress(all_paths, is_member))
            images = FolderImages(split, paths, [], np.full(len(paths), UNLABELLED))
        if is_member.any():
            places = np.cumsum(is_member) - 1
            result[split] = SplitLines(images, places[positions[is_own]], np.flatnonzero(is_own))
    return result


def noting_absent(lines: SplitLines, matched: MatchedTable, labels: Sequence[int], skip: bool) -> SplitLines:
    """Report the lines of a table whose images are not there. Those that may be mere titles are never an error."""
    table, column = matched.table, matched.image_column
    absent = np.flatnonzero(~matched.is_found)
    doubtful = rows_taken_for_titles(table, column, labels)
    count = len(doubtful) + len(absent)
    if not count:
        return lines
    shown = [*doubtful, *map(table.line, absent[:_LINES_SHOWN])][:_LINES_SHOWN]
    places = [f'"{line.cell(column)}" on {table.unit} {line.number}' for line in shown]
    fault = f"names images that are not there: {places[0]}"
    if count > 1:
        fault += f", and {count - 1:,} more"
    hint = matched.index.near_miss([shown[0].cell(column)])
    if len(absent) and not skip:
        raise MissingImages(f'{table.name} {fault}.{hint} Correct or remove those lines, or pass on_error="skip".')
    warn(f"{table.name} {fault}.{hint} Those lines are skipped.")
    more = f" and {count - len(places):,} more" if count > len(places) else ""
    doubt = f"{posixpath.basename(table.name)} names images that are not there: {', '.join(places)}{more}."
    return replace(lines, images=lines.images.noting("lines whose images are missing", count).doubting(doubt))


def _starts(splits: Mapping[str, FolderImages]) -> dict[str, int]:
    """The position of each split's first image."""
    sizes = [len(images.paths) for images in splits.values()]
    return {split: sum(sizes[:number]) for number, split in enumerate(splits)}
