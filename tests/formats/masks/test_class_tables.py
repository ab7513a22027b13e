import random
from contextlib import suppress

import pytest

from lightning_data import DataError
from lightning_data.formats.masks.class_tables import MAX_TABLE_BYTES, ClassTable, parse_class_table

NAMES = ["sky", "traffic light", "café"]
COLOURS = {"#000000": 0, "#804080": 1, "#ff0001": 2}
TABLES = [
    ("_classes.csv", "Pixel Value, Class\n0, sky\n1, traffic light\n2, café\n", None),
    ("_classes.csv", "Pixel Value;Class\n255;café\n0;sky\n128.0;traffic light\n", {0: 0, 128: 1, 255: 2}),
    ("classes.csv", "0,sky\n1,traffic light\n2,café\n255,void\n", {0: 0, 1: 1, 2: 2, 255: "ignore"}),
    ("classes.csv", "sky\ntraffic light\ncafé\n", None),
    ("class_dict.csv", "name,r,g,b\nsky,0,0,0\ntraffic light,128, 64, 128\ncafé,255,0,1\n", COLOURS),
    ("class_dict.csv", 'class,color\nsky,#000000\ntraffic light,"(128, 64, 128)"\ncafé,#FF0001\n', COLOURS),
    ("label_colors.txt", "0 0 0\t\tsky\n128 64 128\ttraffic light\n255 0 1 café\n", COLOURS),
    ("label_colors.txt", "sky 0 0 0\ntraffic light 128 64 128\ncafé 255 0 1\n", COLOURS),
    (
        "labelmap.txt",
        "# label:color_rgb:parts:actions\nsky:0,0,0::\ntraffic light:128,64,128::\ncafé:255,0,1::",
        COLOURS,
    ),
    ("classes.txt", "sky\ntraffic light \ncafé\n\n", None),
    ("classes.txt", "1: traffic light\n0: sky\n2: café\n", None),
    ("classes.txt", "sky 0\ntraffic light 100\ncafé 200\n", {0: 0, 100: 1, 200: 2}),
    ("classes.txt", "café,3\nsky,1\ntraffic light,2\n", {1: 0, 2: 1, 3: 2}),
    ("classes.txt", "sky 1\ntraffic light 2\ncafé 3\n", {1: 0, 2: 1, 3: 2}),
    ("classes.txt", "0 - sky\n1 - traffic light\n2 - café\n", None),
    ("classes.txt", "1. sky\n2. traffic light\n3. café\n", {1: 0, 2: 1, 3: 2}),
    ("classes.txt", "Classes:\nsky\ntraffic light\ncafé\n", None),
    ("classes.txt", "Class\rsky\rtraffic light\rcafé\r", None),
    ("classes.txt", 'My classes\n"id"\t"name"\n"0"\t"sky"\n"1"\t"traffic light"\n"2"\t"café"\n', None),
    ("label_colors.txt", '"0 0 0"\t"sky"\n"128 64 128"\t"traffic light"\n"255 0 1"\t"café"\n', COLOURS),
    ("label_colors.txt", "1 0 0 0 sky\n2 9 9 9 traffic light\n5 255 0 1 café\n", {1: 0, 2: 1, 5: 2}),
    ("labelmap.txt", "sky:0,0.0,0::\ntraffic light:128, 64.0, 128::\ncafé:255,0.0,1::", COLOURS),
    ("labels.txt", "__ignore__\nsky\ntraffic light\ncafé\n", None),
    ("id2label.json", '{"2": "café", "0": "sky", "1": "traffic light"}', None),
    ("id2label.json", '{"id2label": {"0": "sky", "1": "traffic light", "7": "café"}}', {0: 0, 1: 1, 7: 2}),
    ("classes.json", '{"sky": [0, 0, 0], "traffic light": "#804080", "café": [255, 0, 1]}', COLOURS),
    ("classes.json", '["sky", "traffic light", "café"]', None),
    (
        "objectInfo3.txt",
        "Idx\tVal\tName\n1\t9\tsky\n2\t9\ttraffic light\n3\t9\tcafé\n",
        {0: "ignore", 1: 0, 2: 1, 3: 2},
    ),
]


def meaning(name, content, coloured=False):
    return ClassTable(name, parse_class_table(content, name)).meaning(coloured)


@pytest.mark.parametrize(("name", "text", "label_map"), TABLES)
def test_a_table_gives_names_and_a_map_however_it_was_saved(name, text, label_map):
    assert meaning(name, text.encode()) == (label_map, NAMES)
    assert meaning(name, text.replace("\n", "\r\n").encode("utf-8-sig")) == (label_map, NAMES)
    with pytest.raises(DataError, match="UTF-8"):
        meaning(name, text.encode("cp1252"))


def test_the_masks_decide_between_the_values_and_the_colours_of_one_table():
    content = "id,name,r,g,b\n1,sky,0,0,0\n2,traffic light,128,64,128\n3,café,255,0,1\n".encode()
    assert meaning("classes.csv", content, coloured=True) == (COLOURS, NAMES)
    assert meaning("classes.csv", content, coloured=False) == ({1: 0, 2: 1, 3: 2}, NAMES)


@pytest.mark.parametrize("names", [["3d printer", "sky"], ["lane 1", "lane 2"], ["1", "2"], ["sky", "2 wheeler"]])
def test_names_with_digits_are_names(names):
    assert meaning("classes.txt", "\n".join(["background", *names]).encode()) == (None, ["background", *names])


def test_names_that_differ_only_in_a_number_keep_it():
    assert meaning("classes.txt", b"class 0\nclass 1\nclass 2") == (None, ["class 0", "class 1", "class 2"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("classes.txt", "\n", "lists no classes"),
        ("classes.csv", "value,name\n0,a\n0,b\n", 'the value 0 to "a", "b"'),
        ("classes.csv", "value,name\n0,a\nx,b\n", 'line 3 has "x" in place of a whole number'),
        ("classes.csv", "value,name\n0,a\n1,\n", "line 3 has no name"),
        ("classes.csv", "grey,name\n0,a\n9,b\n", 'has the columns "grey", "name"'),
        ("_classes.csv", "filename,cat,dog\na.jpg,0,1\n", "needs a header"),
        ("class_dict.csv", "name,r,g\na,0,0\n", "line 2 needs a colour"),
        ("label_colors.txt", "0 0 0 a\n0 0 256 b\n", 'line 2 has "256"'),
        ("label_colors.txt", "0 0 0 a\n1 1 1 b\n2 2 c\n", "line 3 is not in the form of the others"),
        ("id2label.json", '{"0": "a", "0": "b"}', "the value 0"),
        ("id2label.json", '{"0": "a",', "not valid JSON"),
        ("id2label.json", '{"id2label": 3}', "must list classes"),
        ("classes.json", '["a", ""]', "entry 2 has no name"),
        ("classes.json", '[{"name": "a"}]', "must list classes"),
        pytest.param("classes.txt", "a\n" * MAX_TABLE_BYTES, "too many", id="large"),
    ],
)
def test_a_faulty_table_is_named_with_its_line(name, text, message):
    with pytest.raises(DataError, match=f"^{name}.*{message}.*pass both classes= and label_map="):
        parse_class_table(text.encode(), name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("label_colors.txt", "0 0 0\tsky\tstuff\n9 9 9\tcar\tthing\n"),
        ("label_colors.txt", "0 0 0 sky 0\n9 9 9 car 1\n7 7 7 bus 1\n"),
        ("label_colors.txt", "0,0,0,sky,stuff\n9,9,9,car,thing\n"),
        ("classes.csv", "0,sky,stuff\n1,car,thing\n"),
    ],
)
def test_an_extra_column_without_a_header_does_not_join_the_names(name, text):
    with pytest.raises(DataError, match="a column too many"):
        meaning(name, text.encode())


@pytest.mark.parametrize("names", [["lane 1", "lane 2"], ["sky", "lane 2"], ["car, auto", "bus, coach"]])
def test_names_may_have_numbers_and_commas(names):
    assert meaning("label_colors.txt", "0 0 0 {}\n9 9 9 {}".format(*names).encode())[1] == names


def test_a_mangled_table_is_read_or_refused():
    draw = random.Random(0)
    pieces = ["", ",", "\n", '"', "\t", "\0", "²", "999999999999", "-", "#", ":", "[", " "]
    for name, text, _ in TABLES * 10:
        place = draw.randrange(len(text))
        mangled = text[:place] + draw.choice(pieces) + text[place + draw.choice([0, 1, 8]) :]
        with suppress(DataError):
            label_map, names = meaning(name, mangled.encode())
            assert all(names)
            assert label_map is None or set(label_map.values()) - {"ignore"} == set(range(len(names)))
