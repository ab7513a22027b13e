import json
import shutil
import zipfile

import fsspec
import pytest

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.files.shards import ShardStore
from tests.layouts.webdataset import sample, write_shard, write_shards

LENGTHS = [5, 3, 4]


def module(shards, **options):
    return ld.WebDatasetDataModule(
        shards, **{"val_split": 0, "batch_size": 4, "image_size": 8, "num_workers": 0} | options
    )


def labels(data):
    return [label for batch in data.loader("train", mode="eval") for label in batch[1].tolist()]


@pytest.fixture
def folder(tmp_path):
    write_shards(tmp_path / "data", LENGTHS, "{:05d}.tar")
    return tmp_path / "data"


@pytest.fixture
def opened(monkeypatch):
    """The shards that have been opened."""
    shards, real = [], ShardStore.open
    monkeypatch.setattr(ShardStore, "open", lambda store, shard: shards.append(shard) or real(store, shard))
    return shards


def state_lengths(folder, way, lengths):
    names = [f"{shard:05d}" for shard in range(len(lengths))]
    if way == "info":
        split = {"name": "train", "filenames": [f"{name}.tar" for name in names], "shard_lengths": lengths}
        (folder / "_info.json").write_text(json.dumps({"name": "toy", "splits": {"train": split}}), "utf-8-sig")
    elif way == "stats":
        for name, length in zip(names, lengths, strict=True):
            (folder / f"{name}_stats.json").write_text(json.dumps({"count": 9, "successes": length}))
    elif way == "list":
        return {"lengths": lengths}
    else:
        return {"lengths": {"00001.tar": lengths[1], "train": lengths[0], "00002.tar": lengths[2]}}
    return {}


@pytest.mark.parametrize("way", ["info", "stats", "list", "mapping"])
def test_with_stated_lengths_no_shard_is_opened_at_set_up(way, folder, opened):
    data = module(folder, **state_lengths(folder, way, LENGTHS))
    data.setup()
    assert len(data.train_dataloader()) == 3
    assert opened == []
    assert labels(data) == [0, 1, 2] * 4
    assert data.num_classes == 3


@pytest.mark.parametrize("way", ["info", "stats", "list"])
@pytest.mark.parametrize("wrong", [0, 2, 4])
def test_a_wrong_length_is_an_error_that_names_the_shard(way, wrong, folder):
    options = state_lengths(folder, way, [5, wrong, 4])
    with pytest.raises(ld.DataError, match=rf"00001.tar has 3 samples, but .* says {wrong}"):
        labels(module(folder, **options))


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_wrong_length_is_not_skipped(mode, folder):
    data = module(folder, lengths=[5, 2, 4], on_error="skip", drop_last=False)
    with pytest.raises(ld.DataError, match=r"^\S+00001.tar has 3 samples"):
        list(data.loader("train", mode=mode))


def test_the_command_refuses_a_field_that_no_sample_has(folder, capsys):
    assert main(["index", str(folder), "--field", "json.kind", "--field", "json.knid"]) == 2
    assert 'no sample has a readable value "json.knid"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lengths", "message"), [([5, 3], "2 lengths, but there are 3"), ({"val": 3}, "neither one of the splits")]
)
def test_lengths_that_fit_no_shards_are_refused(lengths, message, folder):
    with pytest.raises(ld.DataError, match=message):
        module(folder, lengths=lengths).setup()


def test_shards_are_counted_once_and_again_when_they_change(folder, opened):
    module(folder).setup()
    assert len(opened) == 3
    assert module(folder / "0000{0..1}.tar").targets().tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert len(opened) == 3
    write_shard(folder / "00001.tar", [sample(6, classes=7)])
    data = module(folder)
    assert (data.num_classes, data.targets().tolist()) == (7, [0, 1, 2, 0, 1, 6, 2, 0, 1, 2])
    assert len(opened) == 4


def test_a_cache_that_cannot_be_written_only_warns(folder, monkeypatch):
    monkeypatch.setenv("LIGHTNING_DATA_CACHE", str(folder / "00000.tar"))
    with pytest.warns(ld.DataWarning, match="cannot be saved"):
        assert module(folder).targets().tolist() == [0, 1, 2] * 4


def test_a_written_index_serves_a_copy_without_opening_it(folder, tmp_path, opened, capsys):
    index = tmp_path / "toy.index"
    assert main(["index", str(folder), "-o", str(index), "--field", "json.kind"]) == 0
    assert "12 samples of 3 shards" in capsys.readouterr().out
    copy = shutil.copytree(folder, tmp_path / "copy")
    opened.clear()
    data = module(copy, index=index, label_column="json.kind")
    assert (data.classes, data.paths()[5]) == (["a", "b", "c"], "00001.tar/00005")
    assert opened == []
    assert labels(data) == data.targets().tolist() == [0, 1, 2] * 4

    with pytest.raises(ld.DataError, match=r"--field json.number"):
        module(copy, index=index, label_column="json.number").setup()
    write_shard(copy / "00001.tar", map(sample, [7, 6, 5]))
    with pytest.raises(ld.DataError, match=r"00001.tar has changed since it was indexed"):
        labels(module(copy, index=index))
    write_shard(copy / "00003.tar", [sample(0)])
    with pytest.raises(ld.DataError, match=r"does not list .*00003.tar"):
        module(copy, index=index).setup()


def test_an_index_never_replaces_a_shard(folder, capsys):
    assert main(["index", str(folder), "-o", str(folder / "00000.tar")]) == 2
    assert "named like a shard" in capsys.readouterr().err


def test_remote_shards_with_stated_lengths_ask_for_the_command(folder, opened):
    url = f"memory://{folder.parent.name}"
    fsspec.filesystem("memory").put(f"{folder}/", url, recursive=True)
    data = module(url, lengths=LENGTHS)
    assert labels(data) == [0, 1, 2] * 4
    assert "not counted" in str(data)
    assert "none" not in str(data).split()
    for needs_all in data.targets, data.class_weights, lambda: data.num_classes:
        with pytest.raises(ld.DataError, match="lightning-data index"):
            needs_all()
    assert module(url, lengths=LENGTHS, classes=5).num_classes == 5
    assert main(["index", url]) == 0
    opened.clear()
    assert (data.num_classes, data.targets().tolist(), opened) == (3, [0, 1, 2] * 4, [])


def write_version_1(path, version=1):
    entry = {"name": "00001.tar", "samples": 3, "signature": 7, "fault": "", "stamp": "", "greatest": {"cls": 4}}
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("index.json", json.dumps({"version": version, "shards": [entry]}))
        file.writestr("c9428ebed69f2db6-00000007.json", '{"cls": [4, 0, 1], "__key__": ["x", "y", "z"]}')
    return path


def test_version_1_opens_and_a_later_one_is_refused(folder, tmp_path):
    data = module(folder / "00001.tar", index=write_version_1(tmp_path / "a.index"))
    assert (data.num_classes, data.targets().tolist(), data.paths()[2]) == (5, [4, 0, 1], "00001.tar/z")
    with pytest.raises(ld.DataError, match="version 2"):
        module(folder, index=write_version_1(tmp_path / "b.index", 2)).setup()
    with pytest.raises(ld.DataError, match="no readable index"):
        module(folder, index=folder / "00000.tar").setup()
