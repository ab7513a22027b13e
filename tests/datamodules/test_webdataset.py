import csv
import gzip
import io
import json
import pickle

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from sklearn.utils.class_weight import compute_class_weight

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.cli import main
from lightning_data.models import Classifier
from tests.layouts import webdataset as layout
from tests.layouts.webdataset import png, sample, write_shard, write_shards

AS_STORED = ld.Recipe([], [])
NUMBERED = "image", "label", "json.number"


def module(shards=None, **options):
    usual = {"recipe": AS_STORED, "val_split": 0, "batch_size": 4, "num_workers": 0}
    return ld.WebDatasetDataModule(shards, **usual | options)


def in_order(data, split="train"):
    """Each field of a whole split, as a list."""
    return [
        [value for batch in field for value in batch] for field in zip(*data.loader(split, mode="eval"), strict=True)
    ]


def one(tmp_path, fields, **options):
    """The batch of a shard that has one sample."""
    shard = write_shard(tmp_path / "one.tar", [{"__key__": "k"} | fields])
    return module(shard, batch_size=1, **options).batch()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def trainer(**options):
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
    }
    return pl.Trainer(accelerator="cpu", **quiet | options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    layout.write(root := tmp_path_factory.mktemp("shards"), None)
    return root


def test_shards_of_the_real_library_give_the_samples_that_it_gives(tmp_path):
    rng = np.random.default_rng(0)
    with webdataset.ShardWriter(str(tmp_path / "%03d.tar"), maxcount=4, verbose=0) as writer:
        for number in range(10):
            pixels, vector = rng.integers(0, 256, (16, 24, 3), np.uint8), rng.random(3, np.float32)
            fields = {"jpg" if number % 2 else "png": pixels, "npy": vector, "note.txt.gz": f"né {number}"}
            writer.write({name: value for name, value in sample(number).items() if name != "png"} | fields)
    pattern = str(tmp_path / "{000..002}.tar")
    names = "cls", "txt", "npy", "note.txt.gz", "__key__", "__url__"
    images, labels, texts, *others = in_order(module(pattern, returns=("image", "label", "json", *names)))
    expected = list(webdataset.WebDataset(pattern, shardshuffle=False).decode("rgb8"))
    assert len(expected) == len(images) == 10
    for place, theirs in enumerate(expected):
        assert np.array_equal(images[place].permute(1, 2, 0), theirs.get("jpg", theirs.get("png")))
        assert (labels[place], json.loads(texts[place])) == (theirs["cls"], theirs["json"])
        for name, values in zip(names, others, strict=True):
            assert np.array_equal(values[place], theirs[name])


def test_the_librarys_compressed_shard_gives_its_digits(samples):
    shard = str(samples / "tables" / "webdataset" / "sample.tgz")
    images, labels = in_order(module(shard, channels=1))
    expected = list(webdataset.WebDataset(shard, shardshuffle=False).decode("l8").to_tuple("png", "cls"))
    assert labels == [label for _, label in expected]
    assert np.array_equal(torch.cat(images), [image for image, _ in expected])


def test_workers_give_the_same_batches_and_fields_stay_with_their_images(folder):
    alone, with_workers = (
        list(module(folder, returns=NUMBERED, num_workers=count).loader("train")) for count in (0, 2)
    )
    torch.testing.assert_close(alone, with_workers, rtol=0, atol=0)
    images, labels, numbers = map(torch.cat, zip(*alone, strict=True))
    assert images[:, 0, 0, 0].tolist() == numbers.tolist() != sorted(numbers.tolist()) == list(range(48))
    assert torch.equal(labels, numbers % 3)


def test_json_values_become_tensors_or_text(tmp_path):
    records = [
        {"a.b": 1, "n": 0.5, "s": "x", "v": [1, 2], "d": {"k": "é"}},
        {"a.b": 2, "n": None, "s": None, "v": [3, 4], "d": {"k": "z"}},
    ]
    write_shard(tmp_path / "0.tar", [sample(n) | {"json": record} for n, record in enumerate(records)])
    returns = [f"json.{name}" for name in ("a.b", "n", "s", "v", "d", "d.k")]
    dotted, numbers, texts, vectors, dicts, nested, paths = module(
        tmp_path, returns=[*returns, "path"], shuffle=False, batch_size=2
    ).batch()
    assert (dotted.tolist(), vectors.tolist(), numbers.isnan().tolist()) == ([1, 2], [[1, 2], [3, 4]], [False, True])
    assert (texts, dicts[0], nested, paths[1]) == (["x", ""], '{"k": "é"}', ["é", "z"], "0.tar/00001")


@pytest.mark.parametrize(("choice", "value"), [("png", 1), ("jpg;Depth.png", 2), ("npy", 3)])
def test_image_column_chooses_among_images(choice, value, tmp_path):
    fields = {"png": png(1), "depth.png": png(2), "npy": np.full((8, 8, 3), 3, np.uint8), "cls": 0}
    assert one(tmp_path, fields, image_column=choice)[0].unique().tolist() == [value]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"png": png(1), "webp": png(2), "cls": 0}, {}, "several images.*image_column"),
        ({"txt": "a", "cls": 0}, {}, "one.tar/k has no image"),
        ({"png": png(1)}, {}, 'no field "cls".*leave "label" out'),
        ({"png": png(1), "cls": -1}, {}, "has no label"),
        ({"png": png(1), "cls": b"cat"}, {}, "k.cls cannot be read.*'cat' is not a whole number.*txt or json"),
        ({"png": png(1), "cls": 3}, {"classes": 3, "lengths": 1}, "Labels run from 0 to 2"),
        ({"rf.9f3.png": png(1), "rf.9f3.cls": 0}, {}, "first dot.*Roboflow"),
        (sample(0), {"returns": ["kind"]}, '"json.kind"'),
        (sample(0), {"returns": ["json.size"]}, 'no value "size".*"number"'),
        (sample(0), {"label_column": "json.kind", "lengths": 1}, "List all names as classes"),
        (sample(0) | {"json": {"y": 0.5}}, {"label_column": "json.y"}, 'task="regression"'),
        (sample(0) | {"json": b"[" * 10**5}, {"returns": ["json.a"]}, "cannot be read as json"),
        (sample(0) | {"txt": b"\xff"}, {"returns": ["txt"]}, "cannot be read as txt"),
        (sample(0) | {"npy": npy(np.array([{}]))}, {"returns": ["npy"]}, "cannot be read as npy"),
        (sample(0) | {"pkl": pickle.dumps(1)}, {"returns": ["pkl"]}, "never loaded"),
        (sample(0) | {"mp3": b""}, {"returns": ["mp3"]}, "not decoded"),
    ],
    ids=range(16),
)
def test_a_faulty_sample_is_named_with_the_cause(fields, options, message, tmp_path):
    with pytest.raises(ld.DataError, match=message):
        one(tmp_path, fields, **options)


def test_a_batch_of_nulls_has_the_type_that_the_field_has_elsewhere_in_its_shard(tmp_path):
    values = [{"n": None, "v": None, "s": None}] * 2 + [{"n": 0.5, "v": [1, 2], "s": "a"}] * 2
    shard = write_shard(tmp_path / "0.tar", [sample(number) | {"json": own} for number, own in enumerate(values)])
    data = module(shard, batch_size=2, shuffle=False, returns=["json.n", "json.v", "json.s"])
    numbers, vectors, texts = data.batch()
    assert (numbers.isnan().tolist(), vectors.isnan().tolist()) == ([True] * 2, [[True, True]] * 2)
    assert (numbers.dtype, texts) == (data.batch(step=1)[0].dtype, ["", ""])


def test_a_gz_field_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lightning_data.formats.shards.sample.MAX_UNZIPPED", 100)
    with webdataset.TarWriter(str(tmp_path / "0.tar"), encoder=False) as writer:
        writer.write({"__key__": "k", "png": png(0), "txt.gz": gzip.compress(b"a" * 101)})
    with pytest.raises(ld.DataError, match="limit of 100"):
        module(tmp_path, returns=["txt.gz"], batch_size=1).batch()


def test_files_of_a_sample_that_lie_apart_are_explained(tmp_path):
    files = [{"__key__": key, field: sample(0)[field]} for field in ("png", "cls") for key in "ab"]
    with pytest.raises(ld.DataError, match="--sort=name"):
        in_order(module(write_shard(tmp_path / "0.tar", files)))


def test_a_value_for_each_pixel_is_refused_beside_an_op_that_moves_pixels(tmp_path):
    with pytest.raises(ValueError, match="RandomHorizontalFlip"):
        one(tmp_path, sample(0) | {"npy": np.eye(8)}, returns=["npy"], train_transforms=[T.RandomHorizontalFlip()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the shards"),
        ({"train": "pipe:cat a.tar"}, "no command is ever run"),
        ({"train": ["a.tar", 3]}, "train must be"),
        ({"train": "a.tar", "data_dir": ["a", "b"]}, "one folder"),
        ({"train": "a.tar", "lengths": [1.5]}, "whole number"),
        ({"train": "a.tar", "lengths": 1, "index": "i"}, "Leave one out"),
        ({"train": "a.tar", "task": "segmentation"}, "Masks are not read"),
        ({"train": "a.tar", "lanes": 0}, "lanes=0"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        ld.WebDatasetDataModule(**options)


def test_captions_are_tokenised_as_the_tokenizer_does(folder):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = ["[PAD]", "a", "b", "c", "picture", "of", *map(str, range(72))]
    backend = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")
    data = module(folder, tokenizer=tokenizer, lengths=12)
    images, tokens, mask = data.batch()
    expected = tokenizer([f"a picture of {number}" for number in images[:, 0, 0, 0].tolist()], padding=True)
    assert (tokens.tolist(), mask.tolist()) == (expected["input_ids"], expected["attention_mask"])
    assert data.show(count=2).axes
    kinds = module(folder, tokenizer=tokenizer, text_column="json.kind", val_split=None).batch("val")[1]
    assert data.decode(kinds) == ["a", "b", "c", "a"]


def test_without_a_tokenizer_the_words_of_captions_are_counted(folder):
    data = module(folder, text_column="txt", shuffle=False)
    assert data.decode(data.batch()[1])[2] == "a picture of 2"


def test_labels_can_be_values_or_tags(tmp_path):
    write_shard(tmp_path / "0.tar", [sample(n) | {"json": {"y": n / 2, "tags": ["b", "a"][:n]}} for n in range(3)])
    assert in_order(module(tmp_path, label_column="json.y", task="regression"))[1] == [0, 0.5, 1]
    tagged = module(tmp_path, label_column="json.tags", task="multilabel")
    assert (tagged.classes, torch.stack(in_order(tagged)[1]).tolist()) == (["a", "b"], [[0, 0], [0, 1], [1, 1]])


def test_mixup_finds_the_number_of_classes(folder):
    labels = module(folder, lengths=12, train_transforms=[T.ToRange(0, 1), T.MixUp()]).batch()[1]
    assert labels.shape == (4, 3)
    torch.testing.assert_close(labels.sum(1), torch.ones(4))


def test_mixup_that_is_set_later_finds_the_number_of_classes_too(folder):
    data = module(folder, lengths=12)
    data.batch()
    data.train_transforms = [T.ToRange(0, 1), T.MixUp()]
    assert data.batch()[1].shape == (4, 3)


def test_options_that_pick_samples_work_on_local_shards(tmp_path):
    labels = [0] * 20 + [1] * 4
    for shard in range(3):
        write_shard(
            tmp_path / f"{shard}.tar", [sample(n) | {"cls": labels[n]} for n in range(8 * shard, 8 * shard + 8)]
        )
    data = module(tmp_path, lengths=8, returns=NUMBERED)
    assert np.allclose(data.class_weights(), compute_class_weight("balanced", classes=np.arange(2), y=labels))
    data.balance_classes = True
    assert torch.cat([batch[1] for batch in data.loader("train")]).float().mean() == 0.5

    grouped = module(tmp_path, groups="json.of.patient", val_split=0.3)
    assert set(grouped.indices("train") // 4).isdisjoint(grouped.indices("val") // 4)
    assert module(tmp_path, exclude=["1.tar/00009"]).indices().tolist() == [*range(9), *range(10, 24)]
    weighted = module(tmp_path, sample_weights="cls", returns=NUMBERED)
    assert weighted.batch()[2].min() >= 20
    with pytest.warns(ld.DataWarning, match="lanes has no effect beside balance_classes"):
        module(tmp_path, balance_classes=True, lanes=2).setup()


def test_a_fold_names_the_classes_that_it_loses_though_the_lengths_are_stated(folder):
    with pytest.warns(ld.DataWarning, match='lost 1 of its 3 classes: "0"'):
        module(folder, lengths=12, fold_column="cls", fold=0, val_split=None).setup()


def test_shards_of_one_name_in_two_splits_have_different_paths(tmp_path):
    for split in "train", "val":
        write_shards(tmp_path / split, [4], "{}.tar")
    data = module(tmp_path, val_split=None, exclude=["val/0.tar/00001"], returns=["path"])
    assert data.paths() == [f"train/0.tar/0000{n}" for n in range(4)]
    assert in_order(data, "val") == [[f"val/0.tar/0000{n}" for n in (0, 2, 3)]]


@pytest.fixture
def cut(tmp_path):
    """Shards of 20 samples each. The second ends in the header of its last sample's second file."""
    shard = write_shards(tmp_path / "cut", [20, 20])[1]
    content = shard.read_bytes()
    shard.write_bytes(content[: content.index(b"00039.json") + 20])
    return shard.parent


@pytest.mark.parametrize("lengths", [None, 20])
def test_a_cut_off_shard_is_an_error_or_gives_its_whole_samples(lengths, cut):
    with pytest.raises(ld.DataError, match=r"train-001.tar is cut off after"):
        in_order(module(cut, lengths=lengths))
    with pytest.warns(ld.DataWarning, match="train-001.tar is cut off"):
        numbers = in_order(module(cut, lengths=lengths, on_error="skip", returns=NUMBERED))[2]
    assert numbers == list(range(39))


def test_skipping_leaves_out_a_sample_that_lacks_a_field(tmp_path):
    write_shard(tmp_path / "0.tar", [*map(sample, range(5)), {"__key__": "bare", "png": png(5)}, sample(6)])
    with pytest.warns(ld.DataWarning, match="0.tar/bare"):
        assert in_order(module(tmp_path, on_error="skip", returns=NUMBERED))[2] == [0, 1, 2, 3, 4, 6]


@pytest.mark.parametrize("lengths", [None, 12])
def test_info_pictures_and_statistics(lengths, folder):
    data = module(folder, val_split=None, lengths=lengths)
    assert data.info().sizes == {"train": 48, "val": 12, "test": 12}
    assert data.show(count=2).axes
    assert data.show(index=1, count=1).axes
    statistics = data.statistics()
    assert np.allclose(statistics.mean, 23.5 / 255)
    assert list(statistics.class_counts["train"]) == [16, 16, 16]


def test_an_audit_names_bad_samples_and_its_report_excludes_them(tmp_path):
    rng = np.random.default_rng(0)
    noisy = [sample(n) | {"png": Image.fromarray(rng.integers(0, 256, (40, 40, 3), np.uint8))} for n in range(36)]
    noisy[7]["png"] = b"no picture"
    write_shard(tmp_path / "0.tar", noisy)
    report = module(tmp_path, lengths=36).audit()
    assert "0.tar/00007" in report.to_json()
    assert set(range(36)) - set(module(tmp_path, exclude=report).indices()) == {7}


def test_a_fit_gives_a_checkpoint_with_the_shards_and_a_file_of_predictions(folder, tmp_path):
    write_shard(tmp_path / "new.tar", [{"__key__": f"new{n}", "png": png(n)} for n in range(3)])
    shards = {"train": str(folder / "train-{000..003}.tar"), "val": [folder / "val-000.tar"], "predict": tmp_path}
    data = module(**shards, lengths={"train": 12}, val_split=None, recipe=None, image_size=8)
    fitted, model = (
        trainer(max_steps=2, callbacks=[ld.PredictionFile(tmp_path / "out.csv")]),
        Classifier(data.num_classes, data.dims),
    )
    fitted.fit(model, data)
    fitted.save_checkpoint(tmp_path / "last.ckpt")
    again = ld.WebDatasetDataModule.load_from_checkpoint(tmp_path / "last.ckpt")
    torch.testing.assert_close(again.batch(step=1), data.batch(step=1))
    fitted.predict(model, data)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == [f"new.tar/new{n}" for n in range(3)]
    assert {"p_0", "p_1", "p_2"} <= rows[0].keys()


def test_the_command_predicts_alike_on_shards_and_on_their_images_as_files(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = module(folder, lengths=12, recipe=None, image_size=8)
    fitted = trainer(max_steps=1)
    fitted.fit(Classifier(3, data.dims), data)
    fitted.save_checkpoint("last.ckpt")
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "k.png").write_bytes(png(200, side=20))
    write_shard(tmp_path / "new.tar", [{"__key__": "k", "png": png(200, side=20)}])
    lines = []
    for given in ["--data.data_dir=new"], ["--data.predict=new.tar"]:
        assert main(["predict", "--ckpt_path=last.ckpt", "-o", "out.csv", *given]) == 0
        lines.append((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert lines[0] == [line.removeprefix("new.tar/").replace("k,", "k.png,") for line in lines[1]]


@pytest.mark.parametrize("target", ["", "train-{000..003}.tar", "train-*", "train-000.tar"])
def test_the_commands_recognise_shards(target, folder, capsys):
    assert main(["info", str(folder / target), "--data.label_column=json.kind", "--data.val_split=0"]) == 0
    printed = capsys.readouterr().out
    assert "WebDatasetDataModule" in printed
    assert '"a", "b", "c"' in printed
