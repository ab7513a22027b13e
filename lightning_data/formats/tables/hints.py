"""Warnings that a table seems to mean more than one class for each image."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lightning_data.errors import listed, warn
from lightning_data.formats.tables.headings import is_label_heading
from lightning_data.formats.tables.targets import holds_lists
from lightning_data.formats.tables.text_table import TextTable
from lightning_data.split_names import split_named

_SCORE = re.compile(r"(.*[ _-])?(scores?|age|rating|price|count|weight|height|length|value)", re.IGNORECASE)
_CODE = re.compile(r"(.*[ _-])?(id|idx|index|code|number|class|category|label)|column \d+", re.IGNORECASE)
_FOLD = re.compile(r"(k|cv|strat)?[ _-]?folds?([ _-]?id)?", re.IGNORECASE)
_SPLIT = re.compile(r"(data[ _-]?)?split|is[ _-]?val(id|idation)?", re.IGNORECASE)
_MANY_CLASSES = 20


def warn_of_other_task(
    table: TextTable, column: int, classes: Sequence[str], remedy: str = "name it in label_column="
) -> None:
    """Warn if the classes that were found in a column look like tags, or like scores. `remedy` ends the warning."""
    start = f'The column "{table.headings[column]}" of {table.name} is read as {len(classes):,} classes, but'
    end = f"If they are classes, {remedy}."
    if all(name.startswith("[") and name.endswith("]") for name in classes):
        warn(f'{start} it holds lists. For tags, pass task="multilabel". {end}')
    elif advice := _on_separator(classes):
        warn(f"{start} {advice} {end}")
    elif _look_like_scores(classes, table.headings[column], len(table)):
        warn(f'{start} its numbers look like scores. For those, pass task="regression". {end}')


def warn_of_joined_tags(table: TextTable, column: int, tags: Sequence[str]) -> None:
    """Warn if whole cells were taken for one tag each, but seem to have several."""
    if not holds_lists(table.columns[column]) and (advice := _on_separator(tags)):
        warn(f"Each cell of {table.name} is read as one tag, but {advice} If it is one, name all tags in classes=.")


def warn_of_unused_splits(
    table: TextTable, columns: Iterable[int], remedy: str = "name the labels in label_column="
) -> None:
    """Warn if one of these columns seems to hold the user's own splits or folds. `remedy` ends the warning."""
    for column in columns:
        heading, values = table.headings[column], table.columns[column].unique()
        if not 2 <= len(values) <= _MANY_CLASSES:
            continue
        words = sorted(set(values.to_pylist()) - {""})
        start = f'{table.name} has the column "{heading}" with {listed(words)}, which does not decide the splits.'
        end = f"To do without it, {remedy}."
        if _SPLIT.fullmatch(heading) or (len(words) > 1 and all(map(split_named, words))):
            warn(f'{start} Pass split_column="{heading}". {end}')
        elif _FOLD.fullmatch(heading):
            warn(f'{start} Pass fold_column="{heading}" and fold=. {end}')


def _on_separator(names: Sequence[str]) -> str | None:
    """The end of a sentence on the separator that seems to join tags in these names."""
    for separator in "|;, ":
        if _joins_tags(names, separator):
            example = next(name for name in names if separator in name)
            return f'"{example}" looks like several tags. For those, pass label_separator="{separator}".'
    return None


def _joins_tags(classes: Sequence[str], separator: str) -> bool:
    """Whether a separator seems to join tags. A space or a comma may be part of a name, so the parts must recur."""
    parts = [{part.strip() for part in name.split(separator)} - {""} for name in classes]
    joined = [own for own in parts if len(own) > 1]
    if not joined or separator in "|;":
        return bool(joined)
    uses = Counter(part for own in parts for part in own)
    alone = set(classes)
    return len(uses) < len(classes) or any(own & alone and min(map(uses.__getitem__, own)) > 1 for own in joined)


def _look_like_scores(classes: Sequence[str], heading: str, row_count: int) -> bool:
    if len(classes) < 3 or not all(re.fullmatch(r"-?[1-9]\d{0,8}|0", name) for name in classes):
        return False
    if _SCORE.fullmatch(heading):
        return True
    if not is_label_heading(heading) and not _CODE.fullmatch(heading) and len(classes) > _MANY_CLASSES:
        return True
    values = sorted(map(int, classes))
    has_gaps = values[-1] - values[0] >= len(values)
    return has_gaps and len(classes) > max(10, row_count / 2)
