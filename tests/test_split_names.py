import pytest

from lightning_data.split_names import SPLITS, split_named, words_for


@pytest.mark.parametrize(
    ("word", "split"),
    [("Train", "train"), ("training", "train"), ("VALID", "val"), ("testing", "test"), ("predict", "predict")],
)
def test_a_word_names_its_split_in_any_letter_case(word, split):
    assert split_named(word) == split


@pytest.mark.parametrize("word", ["dev", "eval", "trains", "contest", ""])
def test_a_word_that_may_be_a_class_names_no_split(word):
    assert split_named(word) is None


def test_among_names_of_splits_dev_is_the_last_choice_for_validation():
    assert words_for("val") == ("validation", "val", "valid", "dev")
    assert all(split in words_for(split) for split in SPLITS)
