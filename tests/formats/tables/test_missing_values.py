import pytest

from lightning_data import DataWarning
from lightning_data.formats.tables.missing_values import missing_values


def test_among_numbers_the_usual_spellings_are_missing_unless_they_are_named_as_classes():
    labels = ["1", "10", "NA", "nan", "#N/A", "?"]
    assert missing_values(labels, "t.csv") == {"NA", "nan", "#N/A", "?"}
    assert missing_values(labels, "t.csv", classes=["1", "10", "?"]) == {"NA", "nan", "#N/A"}


def test_among_names_they_stay_and_only_words_are_reported():
    assert missing_values(["+", "-", "1"], "t.csv") == set()
    with pytest.warns(DataWarning, match='t.csv has "N/A" among its classes'):
        assert missing_values(["Drama", "N/A"], "t.csv") == set()
