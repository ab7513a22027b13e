import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data import DataError, DataWarning
from lightning_data.formats.tables.delimited import read_delimited
from lightning_data.formats.tables.reading import read_table
from lightning_data.formats.tables.text_table import Line
from lightning_data.formats.tables.values import numbers, source_column, typed_column

FRAME = pd.DataFrame(
    {
        "id": ["007", "010", "123"],
        "text": ['a, "b"\nc', "NA", "é; f"],
        "count": [3, -1, 2**40],
        "weight": [0.1, np.nan, 2.0],
        "day": ["2020-01-02", "2021-03-04", "2022-05-06"],
    }
)


def saved(frame, extension):
    file = io.BytesIO()
    if extension == "xlsx":
        frame.to_excel(file, index=False)
    elif extension == "parquet":
        frame.to_parquet(file)
    elif extension == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        dialect = {"csv": {}, "tsv": {"sep": "\t"}, "txt": {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}}
        frame.to_csv(file, index=False, **dialect[extension])
    return file.getvalue()


def columns_of(table):
    rows = np.arange(len(table))
    return {name: source_column(typed_column(table, number), rows) for number, name in enumerate(table.headings)}


@pytest.mark.parametrize("form", ["csv", "tsv", "txt", "xlsx", "parquet", "jsonl", "pandas", "arrow"])
def test_every_format_gives_the_same_columns(form):
    frames = {"pandas": FRAME, "arrow": pa.table(FRAME)}
    columns = columns_of(read_table(frames[form] if form in frames else saved(FRAME, form), f"t.{form}"))
    assert list(columns) == list(FRAME)
    for name in "id", "text", "day":
        assert list(columns[name]) == FRAME[name].tolist()
    np.testing.assert_array_equal(columns["count"], FRAME["count"].to_numpy(), strict=True)
    np.testing.assert_array_equal(columns["weight"], FRAME["weight"].to_numpy(np.float32), strict=True)


def test_a_frame_may_have_paths_mixed_types_and_an_index_of_names():
    frame = pd.DataFrame(
        {"file": [Path("a"), None], "mixed": [1, "b"], "kind": pd.Categorical("xy"[n] for n in (0, 1))}
    )
    columns = columns_of(read_table(frame.set_axis(["p", "q"]), "frame"))
    expected = {"id": ["p", "q"], "file": ["a", ""], "mixed": ["1", "b"], "kind": ["x", "y"]}
    assert {name: list(column) for name, column in columns.items()} == expected


@pytest.mark.parametrize("content", [b"id,n\n12345678901,1\n,2\n", pd.DataFrame({"id": [12345678901, None], "n": 1})])
def test_long_ids_with_gaps_keep_every_digit(content):
    np.testing.assert_array_equal(columns_of(read_table(content, "t.csv"))["id"], [12345678901, np.nan])


def test_titles_above_the_header_are_passed_over():
    table = read_table(b"My reviews\n\ntext;stars\ngood, very;5\nbad;1\n", "t.csv")
    assert (table.headings, table.line(0)) == (["text", "stars"], (4, ["good, very", "5"]))


def test_a_workbook_gives_its_first_sheet_as_it_is_shown():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["id", "n"], [7, 1]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.create_sheet("notes").append(["x"])
    book.save(file)
    with pytest.warns(DataWarning, match='2 sheets, and only "Sheet"'):
        assert read_table(file.getvalue(), "t.xlsx").line(0).cells == ["007", "1"]


@pytest.mark.parametrize("extension", ["xlsx", "parquet", "jsonl"])
def test_a_file_that_is_cut_short_is_refused(extension):
    with pytest.raises(DataError, match=f"t.{extension}"):
        read_table(saved(FRAME, extension)[:-9], f"t.{extension}")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1,234", "NA"], [1.5, 1.234, np.nan]),
        (["0,125", "\N{MINUS SIGN}2"], [0.125, -2]),
        (["+1e3", ".5", "3."], [1e3, 0.5, 3]),
    ],
)
def test_numbers_may_have_decimal_commas(cells, expected):
    text = "id;y\n" + "".join(f"a;{cell}\n" for cell in cells)
    np.testing.assert_array_equal(numbers(read_table(text.encode(), "t.csv"), 1), expected)


@pytest.mark.parametrize(("first", "second"), [("2", "1,234"), ("2.5", "1,5"), ("2", "3 kg"), ("2", "inf")])
def test_a_number_in_doubt_is_refused_with_its_line(first, second):
    with pytest.raises(DataError, match=f'line 3: "{second}" in the column "y"'):
        numbers(read_table(f"id;y\na;{first}\nb;{second}\n".encode(), "t.csv"), 1)


CELLS = st.sampled_from(["", "a", " b ", '"c,d"', ' "e"', '"f\ng"', '"h""\r\n"', 'i"j', '"k"l', '"m'])


@settings(max_examples=200, derandomize=True)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2) | st.just([]), min_size=1), st.sampled_from(["\n", "\r\n", "\r"])
)
def test_cells_and_line_numbers_are_those_of_pythons_csv(rows, end):
    text = end.join(["x,y", "1,2", *map(",".join, rows)])
    header = Line(1, ["x", "y"])
    reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except csv.Error:
        lines = None
    if lines is None or any(any(cells[2:]) for _, cells in lines):
        with pytest.raises(DataError):
            read_delimited(text.encode(), "t.csv", ",", [header], header)
        return
    table = read_delimited(text.encode(), "t.csv", ",", [header], header)
    assert list(map(table.line, range(len(table)))) == [(number, [*cells, ""][:2]) for number, cells in lines[1:]]
