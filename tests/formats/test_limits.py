"""A small file that stands for a huge one, or that nests deeply, is refused by name. The docs state each limit."""

import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

import lightning_data as ld
from lightning_data.formats.tables import text_table, workbook
from tests.formats.small_data_sets import CASES

DEEP = b"[" * 100_000
ENTITIES = b"".join(b'<!ENTITY e%d "%s">' % (level + 1, b"&e%d;" % level * 10) for level in range(10))
LAUGHS = b'<!DOCTYPE a [<!ENTITY e0 "ha">' + ENTITIES + b"]>"
ALIASES = b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 10) for n in range(30))


def in_zip(ending, change):
    def changed(content):
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
            for name in old.namelist():
                new.writestr(name, change(old.read(name)) if name.endswith(ending) else old.read(name))
        return file.getvalue()

    return changed


def replacing(old, new):
    return lambda content: content.replace(old, new)


def huge_png(_):
    Image.new("1", (13_400, 13_400)).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def many_points(content):
    file = json.loads(content)
    file["categories"][0]["keypoints"] = list(range(1001))
    return json.dumps(file).encode()


def refusal(case, change):
    case.file.write_bytes(change(case.file.read_bytes()))
    with pytest.raises(ld.DataError, match=case.file.name) as raised:
        case.open(val_split=0, batch_size=4, num_workers=0).batch()
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("csv of classes", replacing(b"cat", b"a" * 131_073), "131072"),
        ("csv of classes", lambda content: content.replace(b"\n", b"," * 30_000 + b"\r") + b"a\r" * 20_000, "cells"),
        ("json lines", lambda _: b'{"id":' + DEEP + b"]" * len(DEEP) + b"}", "nested"),
        ("json lines", lambda _: b"".join(b'{"%d.jpg": 1}\n' % n for n in range(10_001)), "10,000 different keys"),
        ("excel", in_zip("sheet1.xml", replacing(b'<row r="5"', b'<row r="9999999999"')), "1,048,576 rows"),
        ("excel", in_zip("sheet1.xml", lambda xml: LAUGHS + xml.replace(b"<v>", b"<v>&e10;")), "not a whole"),
        ("yolo yaml", lambda content: ALIASES + content.replace(b"list.txt", b"*a30"), "must be one value"),
        ("yolo yaml", lambda content: content + b"a:\n" + b"- " * 10_000, "recursion"),
        ("yolo yaml", lambda content: content + b"#" * 2**22, "4,194,304 bytes"),
        ("yolo yaml", replacing(b"[2, 3]", b"[1001, 3]"), "up to 1000 points"),
        ("yolo list", replacing(b"train", b"tr\0in"), "not UTF-8"),
        ("yolo list", replacing(b"im1", b"im9"), "im9.png' is not in"),
        ("yolo polygons", replacing(b"0.9", b"inf"), "not between 0 and 1"),
        ("voc xml", lambda content: LAUGHS + content.replace(b"cat", b"&e10;"), "DOCTYPE"),
        ("voc xml", lambda content: content + b" " * 2**24, "16,777,216 bytes"),
        ("voc object mask", huge_png, "too many pixels"),
        ("png mask", huge_png, "too many pixels"),
        ("coco masks", replacing(b"[12, 16]", b"[65536, 65536]"), "4,294,967,295 pixels"),
        ("coco masks", replacing(b"8.5", b"1.1e7"), "has a polygon with the point"),
        ("coco keypoints", many_points, "the limit is 1,000"),
        ("class lines", lambda content: content + b"\n" * 2**22, "4,194,304 bytes"),
        ("class lines", replacing(b"road", b"a" * 300), "300 characters"),
        ("class json", lambda _: DEEP, "recursion"),
        ("shard info", lambda _: b'{"a":' + DEEP, "recursion"),
        ("shard stats", replacing(b"4", b"1000000001"), "<= 1000000000"),
        ("shard index", in_zip("index.json", lambda _: DEEP), "recursion"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, change, cause):
    assert cause in refusal(CASES[name](tmp_path), change)


@pytest.mark.parametrize(
    ("name", "module", "limit"),
    [("excel", workbook, "MAX_CELLS"), ("excel", workbook, "MAX_UNPACKED"), ("parquet", text_table, "MAX_CELLS")],
)
def test_a_packed_table_past_a_limit_is_refused(tmp_path, monkeypatch, name, module, limit):
    monkeypatch.setattr(module, limit, 23)
    assert " 23 " in refusal(CASES[name](tmp_path), bytes)


@pytest.mark.parametrize("word", [b"kind", b"cat"])
def test_parquet_whose_text_is_damaged_is_refused(tmp_path, word):
    def damaged(content):
        table = pyarrow.parquet.read_table(pa.BufferReader(content))
        pyarrow.parquet.write_table(table, file := io.BytesIO(), compression=None, store_schema=False)
        return file.getvalue().replace(word, b"\xff" + word[1:])

    assert "not a whole Parquet file" in refusal(CASES["parquet"](tmp_path), damaged)


def test_many_long_ranges_are_refused_before_any_is_expanded():
    with pytest.raises(ld.DataError, match="1,000,000 shards"):
        ld.WebDatasetDataModule("{0..999999}" * 1000).setup()
