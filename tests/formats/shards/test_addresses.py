import os

import fsspec
import pytest
from webdataset.shardlists import expand_urls

from lightning_data.errors import DataError, DataWarning
from lightning_data.formats.shards.addresses import find_shards


@pytest.fixture
def touch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return make


def found(data_dir=None, **given):
    return {split: list(map(os.path.relpath, urls)) for split, urls in find_shards(data_dir, given, None).items()}


@pytest.mark.parametrize("pattern", ["s-{008..011}.tar", "{b,a}/{9..10}.tar::c.tar", "{3..1}.tar", "{0..6..3}.tgz"])
def test_patterns_expand_as_in_webdataset(pattern, touch):
    touch(*expand_urls(pattern))
    assert found(train=pattern) == {"train": expand_urls(pattern)}


def test_globs_lists_and_folders_start_from_data_dir(touch):
    touch("d/a-1.tar", "d/a-0.tar", "d/a-0_stats.json", "d/v/0.tgz", "d/v/.hidden.tar", "d/t[1].tar", "d/u.tar")
    assert found("d", train="a-*", val="v", test=["u.tar", "t[1].tar"]) == {
        "train": ["d/a-0.tar", "d/a-1.tar"],
        "val": ["d/v/0.tgz"],
        "test": ["d/u.tar", "d/t[1].tar"],
    }


@pytest.mark.parametrize(
    "splits",
    [
        {"train": ["test/train/0.tar"], "val": ["test/valid/0.tar"], "test": ["test/test/0.tar"]},
        {"train": ["test/in1k-train-00.tar"], "val": ["test/in1k-validation-00.tar"]},
        {"train": ["test/00000.tar", "test/contest.tar"], "val": ["test/val0.tar"]},
    ],
)
def test_names_below_a_folder_tell_the_splits(splits, touch):
    touch(*(name for names in splits.values() for name in names))
    assert found("test") == splits


def test_urls_are_listed_globbed_and_expanded(tmp_path):
    root = f"memory://{tmp_path.name}"
    urls = [f"{root}/train/{number}.tar" for number in range(2)]
    for url in urls:
        fsspec.filesystem("memory").pipe(url, b"")
    for shards in root, f"{root}/*/*.tar", f"{root}/train/{{0..1}}.tar":
        assert find_shards(shards, {}, None) == {"train": urls}


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ("train-{0..2}.tar", r"train-2.tar does not exist.*both of its ends"),
        ("none-*.tar", "No file matches"),
        ("empty", "has no shards"),
        ("train-{0..1.tar", "braces"),
        ("{0..99999999999999}.tar", "limit of 1,000,000"),
        ("{" * 3000 + "a,b" + "}" * 3000, "braces"),
        (["train-0.tar", "train-*.tar"], "more than once"),
        (".", "other.tar is named for no split"),
    ],
    ids=range(8),
)
def test_a_wrong_address_is_explained(shards, message, touch):
    touch("train-0.tar", "train-1.tar", "other.tar", "empty/notes.txt")
    with pytest.raises(DataError, match=message):
        found(shards)


def test_a_shard_in_training_and_validation_is_pointed_out(touch):
    touch("0.tar", "1.tar")
    with pytest.warns(DataWarning, match="train and val share 1 shard"):
        found(train="*.tar", val="1.tar")
