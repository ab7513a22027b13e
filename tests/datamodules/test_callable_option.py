"""`HuggingFaceDataModule.dataset` is an option and a method."""

import copy
import dataclasses
import pickle

import pytest
from datasets import Dataset, DatasetDict

import lightning_data as ld

TEXTS = Dataset.from_dict({"text": ["good film", "bad", "good"], "label": [1, 0, 1]})


def labels(data):
    return [int(sample[-1]) for sample in data.dataset("train")]


def test_data_in_memory_is_read_and_changed_through_the_option():
    given = DatasetDict(train=TEXTS)
    data = ld.HuggingFaceDataModule(given, val_split=0)
    assert isinstance(data.dataset, DatasetDict)
    assert data.dataset == given == data.dataset
    assert (data.dataset["train"], len(data.dataset), data.dataset.num_rows) == (TEXTS, 1, {"train": 3})
    data.dataset["test"] = TEXTS
    assert list(given) == ["train", "test"]
    for twin in data, dataclasses.replace(data, batch_size=2), copy.deepcopy(data), pickle.loads(pickle.dumps(data)):
        assert labels(twin) == [1, 0, 1]
    data.dataset = data.dataset["train"].select([1, 2])
    assert labels(data) == [0, 1]


@pytest.mark.parametrize("spelt", [str, lambda path: path, lambda path: [str(path)]])
def test_a_path_stays_a_path_and_is_saved_as_plain_data(tmp_path, spelt):
    TEXTS.to_parquet(tmp_path / "train.parquet")
    given = spelt(tmp_path / "train.parquet")
    data = dataclasses.replace(ld.HuggingFaceDataModule(given), val_split=0)
    assert (data.dataset, f"{data.dataset}") == (given, f"{given}")
    assert isinstance(data.dataset, type(given))
    assert type(data.hparams["dataset"]) in (str, list)
    assert type(pickle.loads(pickle.dumps(data.dataset))) is type(given)
    assert labels(data) == [1, 0, 1]


def test_the_option_has_no_default():
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'dataset'"):
        ld.HuggingFaceDataModule()
