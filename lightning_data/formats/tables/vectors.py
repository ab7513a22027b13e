"""Label cells that hold a vector each, such as ``[1, 0, 1]``."""

import pyarrow.compute as pc

from lightning_data.errors import DataError, listed
from lightning_data.formats.tables.text_table import TEXT, Line, TextTable
from lightning_data.targets.target import LabelKind

_VECTOR = r"^(\[[-+\d.eE]+(, ?[-+\d.eE]+)*\])?$"
_FLAG_VECTOR = r"^(\[[01](\.0)?(, ?[01](\.0)?)+\])?$"


def spread_vectors(table: TextTable, column: int, task: LabelKind | None) -> TextTable:
    """A column for each item, if a column has lists of values, or of a 0 or a 1 for each class; else the table."""
    cells = table.columns[column]
    if not pc.any(pc.starts_with(cells, "[")).as_py() or not pc.all(pc.match_substring_regex(cells, _VECTOR)).as_py():
        return table
    are_flags = pc.all(pc.match_substring_regex(cells, _FLAG_VECTOR)).as_py()
    lists = pc.split_pattern(pc.utf8_trim(pc.if_else(pc.equal(cells, ""), None, cells), "[]"), ",")
    lengths = sorted(pc.list_value_length(lists).drop_null().unique().to_pylist())
    heading = table.headings[column]
    if task == "regression":
        if len(lengths) > 1:
            raise DataError(f'The lists in the column "{heading}" must have one length, but have {listed(lengths)}.')
        headings = [f"{heading} {place}" for place in range(lengths[0])]
    elif are_flags and len(lengths) == 1:
        headings = [str(place) for place in range(lengths[0])]
    elif pc.any(pc.match_substring_regex(cells, r"\.\d*[1-9]")).as_py():
        raise DataError(f'The column "{heading}" holds lists of fractions. For values, pass task="regression".')
    else:
        return table
    columns = [pc.utf8_trim_whitespace(pc.list_element(lists, place)) for place in range(lengths[0])]
    filled = [column.fill_null("").cast(TEXT) for column in columns]
    return TextTable(table.name, Line(0, headings), filled, table.line_numbers, (), table.text_headings, table.parts)
