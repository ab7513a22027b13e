import datetime
import sys

import lightning as L
import numpy as np
import pandas as pd
import pytest
import torch
from datasets import ClassLabel, List

import lightning_data as ld
from lightning_data.models import TextClassifier
from tests.datamodules.test_hugging_face import NAMES, Hub, Raw, pictures, png, served
from tests.offline_datasets import offline_datasets  # noqa: F401

WORDS = ["awful", "poor", "fair", "good", "great"]
REVIEWS = pd.DataFrame(
    {
        "id": [f"{n:04}" for n in range(50)],
        "review": [f'a "{WORDS[n % 5]}",\nfilm' for n in range(50)],
        "stars": [n % 5 + 1 for n in range(50)],
    }
)
COLUMNS = {"text_column": "review", "label_column": "stars"}


def saved(frame, path):
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


@pytest.fixture
def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "_", *WORDS])}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=core, unk_token="?", pad_token="_")


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "jsonl", None])
def test_stars_are_five_classes_and_ids_keep_their_zeros(tmp_path, extension):
    table = saved(REVIEWS, tmp_path / f"reviews.{extension}") if extension else REVIEWS
    before = list(tmp_path.iterdir())
    data = Hub(table, **COLUMNS, val_split=0, batch_size=50, returns=("text", "label", "id"))
    ((texts, labels, ids),) = data.loader("train", mode="eval")
    assert data.classes == ["1", "2", "3", "4", "5"]
    assert (texts, labels.tolist(), ids) == (list(REVIEWS.review), list(REVIEWS.stars - 1), list(REVIEWS.id))
    assert list(tmp_path.iterdir()) == before


def test_whole_numbers_in_parquet_stay_class_numbers(tmp_path):
    data = Hub(saved(REVIEWS, tmp_path / "reviews.parquet"), **COLUMNS, val_split=0)
    assert (data.num_classes, data.targets().tolist()) == (6, list(REVIEWS.stars))


def test_a_table_for_each_split_shares_classes_and_types_and_one_without_labels_is_predicted_on(tmp_path):
    splits = {
        "train": saved(REVIEWS, tmp_path / "train.csv"),
        "val": saved(pd.DataFrame({"id": [70], "review": ["good"], "stars": [4]}), tmp_path / "val.csv"),
        "test": saved(REVIEWS[["id", "review"]][:2], tmp_path / "test.csv"),
    }
    data = Hub(splits, **COLUMNS, returns=("id", "label"))
    assert (data.batch("val")[0], data.targets("val").tolist()) == (["70"], [3])
    assert data.targets("predict").tolist() == [-1, -1]
    new = Hub({"predict": splits["test"]}, **COLUMNS, task="regression", classes=["stars"])
    assert np.isnan(new.targets("predict")).tolist() == [True, True]
    assert Hub(str(tmp_path / "t*.csv"), **COLUMNS, val_split=0).info().sizes["train"] == 50


def test_a_csv_file_trains_and_its_checkpoint_restores_the_data(tmp_path):
    data = Hub(saved(REVIEWS[["review", "stars"]], tmp_path / "reviews.csv"), batch_size=45, num_words=20)
    trainer = L.Trainer(max_epochs=40, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    torch.manual_seed(0)
    trainer.fit(TextClassifier(data.num_classes, data.vocab_size, lr=0.02), data)
    assert trainer.callback_metrics["val_acc"] == 1
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    assert ld.HuggingFaceDataModule.load_from_checkpoint(tmp_path / "last.ckpt").classes == list("12345")


def test_a_csv_file_trains_on_the_command_line(tmp_path, monkeypatch):
    from lightning_data.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["lightning-data"])
    saved(REVIEWS, tmp_path / "reviews.csv")
    data = "--data HuggingFaceDataModule --data.dataset reviews.csv --data.text_column review --data.label_column stars"
    main(f"fit {data} --model lightning_data.models.TextClassifier --trainer.max_epochs 1".split())
    (checkpoint,) = tmp_path.rglob("*.ckpt")
    assert TextClassifier.load_from_checkpoint(checkpoint).hparams.num_classes == 5


SETS = [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
FLAGS = {"a": [1, 0, 0, None], "b": [0, 0, 1, None], "c": [1, 0, 0, None]}


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("columns", "options", "classes", "targets"),
    [
        (FLAGS, {"label_column": ["a", "b", "c"]}, ["a", "b", "c"], SETS),
        ({"labels": [["c", "a"], [], ["b"], None]}, {}, ["a", "b", "c"], SETS),
        ({"labels": [[2, 0], [], [1], None]}, {}, ["0", "1", "2"], SETS),
        ({"labels": [*SETS, None]}, {}, ["0", "1", "2"], SETS),
        (
            {"label": ["a|c", "b", "a", "c"]},
            {"label_separator": "|"},
            ["a", "b", "c"],
            [SETS[0], *np.eye(3)[[1, 0, 2]]],
        ),
        ({"label": [0.5, -1, None, 3]}, {"task": "regression"}, ["label"], [0.5, -1, 3]),
        (FLAGS, {"label_column": ["c", "b"], "task": "regression"}, ["c", "b"], [[1, 0], [0, 0], [0, 1]]),
        ({"label": [[0.5, 2], None, None, [1, 3]]}, {"task": "regression"}, ["label 0", "label 1"], [[0.5, 2], [1, 3]]),
        ({"label": [1, None, 0, 1]}, {"task": "multiclass"}, ["0", "1"], [1, 0, 1]),
    ],
)
def test_tags_and_scores_are_read_alike_from_any_file(tmp_path, extension, columns, options, classes, targets):
    table = saved(pd.DataFrame({"text": WORDS[:4], **columns}), tmp_path / f"rows.{extension}")
    data = Hub({"train": table, "test": pd.DataFrame({"text": ["new"]})}, val_split=0, **options)
    assert data.classes == classes
    np.testing.assert_array_equal(data.targets(), targets)
    assert data.batch("predict")[1].shape[1:] == np.shape(targets)[1:]


def test_lists_of_class_labels_keep_their_order_and_a_null_is_no_label():
    rows = pictures(4, tags=[[2, 0], [], [1], None]).cast_column("tags", List(ClassLabel(names=NAMES)))
    data = Raw(rows.select([3, 2, 1, 0]), val_split=0)
    assert (data.classes, served(data)) == (NAMES, ([2, 1, 0], SETS[::-1]))
    joined = Raw(pictures(4, label=["a c", "", "b", None]), label_separator=" ", val_split=0)
    assert served(joined) == ([0, 1, 2], SETS)


def test_dates_vectors_and_class_labels_work_in_other_options():
    days = [datetime.date(2020, 1, 1 + n // 2) for n in range(4)]
    rows = pictures(4, label=[0, 1] * 2, day=days, point=[[n, 1.0] for n in range(4)], part=[1, 1, 0, 0])
    rows = rows.cast_column("part", ClassLabel(names=["validation", "train"]))
    data = Raw(rows, split_column="part", returns=("image", "day", "point"))
    assert served(data, "val") == ([2, 3], ["2020-01-02"] * 2, [[2, 1], [3, 1]])


def test_tags_and_splits_that_no_option_names_draw_a_warning():
    with pytest.warns(ld.DataWarning, match=r'label_separator="\|"'):
        assert Raw(pictures(2, label=["a|b", "a"]), val_split=0).classes == ["a", "a|b"]
    named = Raw(pictures(2, tags=["a|b", "a"]), label_column="tags", val_split=0)
    with pytest.warns(ld.DataWarning, match='If they are classes, pass task="multiclass"'):
        named.setup()
    named.task = "multiclass"
    assert named.classes == ["a", "a|b"]
    with pytest.warns(ld.DataWarning, match='Pass split_column="part"'):
        assert len(Raw(pictures(2, label=[0, 1], part=["train", "test"]), val_split=0).indices()) == 2


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "images").mkdir()
    for n in range(20):
        (tmp_path / "images" / f"{n:02}.png").write_bytes(png(n)["bytes"])
    return pd.DataFrame({"file": [f"images/{n:02}.png" for n in range(20)], "label": ["cat", "dog"] * 10})


def test_paths_are_relative_to_the_table_and_split_as_with_labels_file(tmp_path, photos):
    data = Raw(saved(photos, tmp_path / "rows.csv"), image_column="file")
    folder = ld.ImageFolderDataModule(tmp_path, labels_file="rows.csv", recipe=data.recipe, num_workers=0)
    assert served(data, "val") == served(folder, "val")
    parquet = Raw(saved(photos, tmp_path / "rows.parquet"), image_column="file", val_split=0)
    assert served(parquet) == (list(range(20)), [0, 1] * 10)
    with pytest.raises(ld.DataError, match=r'names images.*image_column="file"'):
        Hub(tmp_path / "rows.csv").setup()
    with pytest.raises(ld.DataError, match=r'such as "00\.png".*labels_file='):
        Hub(saved(photos.assign(file=photos.file.str[7:]), tmp_path / "ids.csv"), image_column="file").setup()


def test_a_folder_with_metadata_gives_a_batch_that_clip_takes(tmp_path, photos, tokenizer):
    from transformers import CLIPConfig, CLIPModel

    captions = [" ".join(WORDS[: n % 5 + 1]) for n in range(20)]
    table = saved(pd.DataFrame({"file_name": photos.file, "text": captions}), tmp_path / "metadata.jsonl")
    returns = {"pixel_values": "image", "input_ids": "tokens", "attention_mask": "attention_mask"}
    for dataset, column in (tmp_path, "image"), (table, "file_name"):
        options = {"image_size": 8, "batch_size": 20, "val_split": 0, "returns": returns}
        (batch,) = Hub(dataset, image_column=column, tokenizer=tokenizer, **options).loader("train", mode="eval")
        assert batch["input_ids"].tolist() == tokenizer(captions, padding=True)["input_ids"]
    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = CLIPModel(CLIPConfig(text_config=tiny, vision_config=tiny | {"image_size": 8, "patch_size": 4}))
    output = model(**batch, return_loss=True)
    assert (output.logits_per_image.shape, output.loss.isfinite()) == ((20, 20), True)


def test_a_tokenizer_alone_serves_texts_and_says_so(tokenizer):
    with pytest.warns(ld.DataWarning, match='pass image_column="img"'):
        tokens, _, _ = Hub(
            pictures(1, text=["fair"], label=[0]), tokenizer=tokenizer, val_split=0, batch_size=1
        ).batch()
    assert tokens.tolist() == [[4]]
    with pytest.raises(ld.DataError, match="holds lists, not text"):
        Hub(pictures(1, caption=[["a", "b"]]), image_column="img", tokenizer=tokenizer).setup()


def test_a_missing_table_is_not_looked_for_on_the_hub():
    with pytest.raises(ld.DataError, match=r"absent\.csv is missing"):
        Hub("absent.csv").setup()
