import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

from lightning_data import DataError, DataWarning
from lightning_data.formats.tables.reading import read_table
from lightning_data.formats.tables.targets import read_labels

TAGS = [["cat", "o'dog"], [], ["ému"], ["o'dog", "ému", "cat"]]
BINARIZER = MultiLabelBinarizer()
MATRIX = BINARIZER.fit_transform(TAGS)


def labels_of(content, **rules):
    table = read_table(content.encode() if isinstance(content, str) else content, "t.csv")
    labels = read_labels(table, range(1, len(table.columns)), **rules)
    return list(labels.names), labels.target.take(np.arange(len(table))).tolist()


@pytest.mark.parametrize(
    ("columns", "separator"),
    [
        ({"tags": [" ".join(tags) for tags in TAGS]}, " "),
        ({"tags": [" | ".join(tags) + "|" for tags in TAGS]}, "|"),
        ({"tags": [",".join(tags) for tags in TAGS]}, ", "),
        ({"tags": TAGS}, None),
        ({"tags": [str(np.array(tags)) for tags in TAGS]}, None),
        ({"tags": [pd.Series(tags).to_json(orient="values") for tags in TAGS]}, None),
        (dict(zip(BINARIZER.classes_, MATRIX.T, strict=True)), None),
        (dict(zip(BINARIZER.classes_, MATRIX.T.astype(bool), strict=True)), None),
        (dict(zip(BINARIZER.classes_, MATRIX.T.astype(float), strict=True)), None),
    ],
)
def test_tags_in_any_form_give_scikit_learns_matrix(columns, separator):
    frame = pd.DataFrame({"id": list("abcd")} | columns)
    for content in frame, frame.to_csv(index=False):
        assert labels_of(content, separator=separator) == (list(BINARIZER.classes_), MATRIX.tolist())


def test_a_missing_list_and_an_empty_row_of_flags_are_no_label():
    assert labels_of("id,y\na,[1]\nb,\nc,[]\n")[1] == [[1], [-1], [0]]
    assert labels_of("id,x,y\na,1,0\nb,,\n")[1] == [[1, 0], [-1, -1]]


def test_classes_order_tags_and_name_their_numbers():
    assert labels_of("id,y\na,2 0\nb,0\n", separator=" ", classes=["x", "y", "z"])[1] == [[1, 0, 1], [1, 0, 0]]
    with pytest.warns(DataWarning, match='not in classes=: "z"'):
        assert labels_of("id,x,y,z\na,1,0,1\n", classes=["y", "x"]) == (["y", "x"], [[0, 1]])


def test_one_hot_columns_are_classes_if_the_task_says_so():
    assert labels_of("id,y,x\na,0,1\nb,1,0\n", task="multiclass") == (["y", "x"], [1, 0])


def test_regression_gives_one_value_or_a_row_of_them():
    assert labels_of("id,y\na,-1\nb,0.5\n", task="regression") == (["y"], [-1, 0.5])
    assert labels_of("id;y;x\na;1;2,5\n", task="regression") == (["y", "x"], [[1, 2.5]])


@pytest.mark.parametrize(
    ("text", "rules", "message"),
    [
        ("id,x,y\na,1,0\nb,-1,1\n", {}, 'line 3 has "-1" in the column "x"'),
        ("id,x,y\na,1,\n", {}, 'line 2 has "" in the column "y"'),
        ("id,x,y\na,1,1\n", {"task": "multiclass"}, "line 2 has 2 classes"),
        ("id,y\na,1e60\n", {"task": "regression"}, "line 2 has a number that is too large"),
        ("id,y\na,0.5\n", {}, 'pass task="regression"'),
    ],
)
def test_cells_that_do_not_fit_the_task_are_refused(text, rules, message):
    with pytest.raises(DataError, match=message):
        labels_of(text, **rules)
