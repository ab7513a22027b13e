import io
import json
import pickle
from functools import partial

import datasets
import fsspec
import lightning as L
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Classifier
from tests.layouts import huggingface, imagefolder
from tests.offline_datasets import offline_datasets  # noqa: F401

Hub = partial(ld.HuggingFaceDataModule, num_workers=0)
Raw = partial(Hub, recipe=ld.Recipe([], []), batch_size=100, drop_last=False)
NAMES = ["zebra", "ant", "moth"]


def png(value, size=(4, 4)):
    Image.new("RGB", size, (value,) * 3).save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": None}


def pictures(count=30, **columns):
    """Each image's grey level is its row number. Without other columns, its label is that modulo 3."""
    data = Dataset.from_dict({"img": [png(n) for n in range(count)], **columns}).cast_column("img", datasets.Image())
    if columns:
        return data
    return data.add_column("fine_label", [n % 3 for n in range(count)], feature=ClassLabel(names=NAMES))


def served(data, split="train"):
    """The grey levels and the other fields of a whole split."""
    ((images, *others),) = data.loader(split, mode="eval")
    return images[:, 0, 0, 0].tolist(), *(other if isinstance(other, list) else other.tolist() for other in others)


def assert_same_batches(ours, theirs, splits=("train", "val")):
    assert ours.classes == theirs.classes
    for split in splits:
        reference = theirs.loader(split)
        reference.set_epoch(0)  # the same epoch again, on purpose
        torch.testing.assert_close(list(ours.loader(split)), list(reference), rtol=0, atol=0)


def test_a_folder_and_its_copies_give_identical_batches(tmp_path):
    imagefolder.write(photos := tmp_path / "photos", None)
    options = {"recipe": ld.recipes.imagenet(32), "batch_size": 16, "num_workers": 0}
    loaded = datasets.load_dataset("imagefolder", data_dir=str(photos))
    loaded.save_to_disk(tmp_path / "saved")
    (tmp_path / "hub").mkdir()
    for split, part in datasets.load_from_disk(tmp_path / "saved").items():
        part.to_parquet(tmp_path / "hub" / f"{split}-00000-of-00001.parquet")
    folder = ld.ImageFolderDataModule(photos, **options)
    for copy in loaded, tmp_path / "saved", str(tmp_path / "hub"):
        assert_same_batches(Hub(copy, **options), folder)
    assert_same_batches(Hub(loaded, **options | {"num_workers": 2}), folder)
    options["val_split"] = 0.25  # drawn by path
    assert_same_batches(Hub(loaded, **options), ld.ImageFolderDataModule(photos, **options))


def test_columns_are_found_by_type_and_classes_keep_their_order():
    data = Raw(pictures(), val_split=0)
    assert served(data) == (list(range(30)), [n % 3 for n in range(30)])
    assert (data.classes, data.dims) == (NAMES, (3, 4, 4))


def test_every_form_of_parquet_is_read(tmp_path):
    pictures().select(range(12)).to_parquet(first := tmp_path / "a.parquet")
    pictures().select(range(12, 30)).to_parquet(second := tmp_path / "b.parquet")
    assert served(Raw(first, val_split=0))[0] == list(range(12))
    for form in [first, second], str(tmp_path / "*.parquet"):
        assert served(Raw(form, val_split=0))[0] == list(range(30))
    assert Raw({"train": second, "validation": [first]}).info().sizes == {"train": 18, "val": 12}


def test_storage_options_reach_the_file_system_of_a_parquet_files_url():
    class Locked(MemoryFileSystem):
        protocol, cachable = "locked", False

        def glob(self, *arguments, **options):
            raise PermissionError(f"the key {self.storage_options.get('key')} has expired")

    fsspec.register_implementation("locked", Locked, clobber=True)
    with pytest.raises(ld.DataError, match="the key A1 has expired"):
        Raw("locked://a.parquet", storage_options={"key": "A1"}).setup()


def test_parquet_without_features_and_columns_of_bytes_or_paths_are_read(tmp_path):
    for n in range(3):
        (tmp_path / f"{n} [x].png").write_bytes(png(n + 20)["bytes"])
    columns = {
        "image": [png(n) for n in range(3)],
        "raw": [png(n + 10)["bytes"] for n in range(3)],
        "file": [str(tmp_path / f"{n} [x].png") for n in range(3)],
        "label": pa.array(["b", "a", "b"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "plain.parquet")
    for column, first in (None, 0), ("raw", 10), ("file", 20):
        data = Raw(tmp_path / "plain.parquet", image_column=column, val_split=0)
        assert served(data) == ([first, first + 1, first + 2], [1, 0, 1])


def test_config_name_picks_a_configuration_of_the_hubs_layout(tmp_path):
    configs = []
    for name, count in ("small", 6), ("large", 9):
        (tmp_path / name).mkdir()
        pictures(count).to_parquet(tmp_path / name / "train-00000-of-00001.parquet")
        configs.append({"config_name": name, "data_files": [{"split": "train", "path": f"{name}/train-*"}]})
    (tmp_path / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    assert Raw(tmp_path, config_name="large", val_split=0).info().sizes == {"train": 9}
    with pytest.raises(ld.DataError, match=r"(?s)small.*large|large.*small"):
        Raw(tmp_path).setup()


@settings(max_examples=15)
@given(st.lists(st.integers(0, 29), min_size=1, max_size=12), st.integers(0, 9))
def test_rows_follow_select_shuffle_and_filter(rows, seed):
    view = pictures().add_column("n", range(30)).add_column("name", [f"é{n}" for n in range(30)])
    view = view.shuffle(seed).select(rows).filter(lambda n: n != 7, input_columns="n").with_format("torch")
    if numbers := [int(n) for n in view["n"]]:
        data = Raw(view, val_split=0, returns=("image", "label", "n", "name"))
        assert served(data) == (numbers, [n % 3 for n in numbers], numbers, [f"é{n}" for n in numbers])


def test_ambiguous_columns_are_listed_and_an_option_decides():
    both = pictures().add_column("coarse_label", [0, 1] * 15, feature=ClassLabel(names=["even", "odd"]))
    with pytest.raises(ld.DataError, match=r'"fine_label", "coarse_label"\. Choose with label_column='):
        Raw(both).setup()
    assert served(Raw(both, label_column="coarse_label", val_split=0))[1] == [0, 1] * 15
    assert served(Raw(both, returns=("image", "coarse_label"), val_split=0))[1] == [0, 1] * 15
    with pytest.raises(ValueError, match='Did you mean "coarse_label"'):
        Raw(both, label_column="coarse").setup()
    masked = pictures(mask=[png(99)] * 30, label=[0] * 30).cast_column("mask", datasets.Image())
    with pytest.raises(ld.DataError, match=r'"img", "mask"\. Choose with image_column='):
        Raw(masked).setup()
    assert set(served(Raw(masked, image_column="mask"))[0]) == {99}


def test_a_caption_is_not_taken_for_a_label():
    captioned = pictures(caption=["a picture"] * 30)
    with pytest.raises(ld.DataError, match=r'"img", "caption".*label_column='):
        Raw(captioned).setup()
    assert served(Raw(captioned, returns=("image", "caption")), "val")[1] == ["a picture"] * 3


def test_string_labels_are_numbered_alike_in_all_splits():
    splits = {"train": pictures(4, label=["dog", "cat", None, "dog"]), "validation": pictures(2, label=["dog", "bee"])}
    data = Raw(DatasetDict(splits))
    assert data.classes == ["bee", "cat", "dog"]
    assert (served(data), served(data, "val")) == (([0, 1, 3], [2, 1, 2]), ([0, 1], [2, 0]))
    assert served(Raw(splits, classes=["dog", "cat", "bee"]))[1] == [0, 1, 0]
    with pytest.raises(ld.DataError, match='label "bee", which classes lacks'):
        Raw(splits, classes=["dog", "cat"]).setup()


def test_among_numbers_a_word_for_a_missing_value_is_no_label():
    splits = {"train": pictures(4, label=["1", "2", "NA", "10"]), "test": pictures(2, label=["n/a", "null"])}
    data = Raw(splits, val_split=0)
    grey, labels = served(data)
    assert (grey, [data.classes[label] for label in labels]) == ([0, 1, 3], ["1", "2", "10"])
    assert (data.num_classes, served(data, "predict")[1]) == (3, [-1, -1])
    boxes = Hub(boxed([[[0, 0, 9, 9]] * 3], [["1", "NaN", "2"]]), box_format="xyxy", val_split=0)
    assert (boxes.classes, targets_of(boxes)[0][1]) == (["background", "1", "2"], [1, 2])


def test_among_names_such_a_word_is_a_class_with_a_warning_unless_classes_lists_it():
    rows = pictures(2, label=["cat", "N/A"])
    with pytest.warns(ld.DataWarning, match='"N/A" among its classes'):
        assert Raw(rows, val_split=0).classes == ["N/A", "cat"]
    assert served(Raw(rows, classes=["cat", "N/A"], val_split=0))[1] == [0, 1]


def test_classes_reorder_the_names_of_a_class_label_or_else_rename_them():
    assert served(Raw(pictures(3), classes=sorted(NAMES), val_split=0))[1] == [2, 0, 1]
    assert served(Raw(pictures(3), classes=["x", "y", "z"], val_split=0))[1] == [0, 1, 2]


def test_unlabelled_rows_reach_no_loss_or_stratum_and_are_predicted_on():
    data = Raw({"train": pictures(label=[0, 1, -1] * 10), "test": pictures(5, label=[-1] * 5)}, val_split=0.2)
    assert (sorted(served(data)[1]), sorted(served(data, "val")[1])) == ([0] * 8 + [1] * 8, [0, 0, 1, 1])
    assert data.info().notes["train"]["rows without a label"] == 10
    assert served(data, "predict") == ([0, 1, 2, 3, 4], [-1] * 5)
    with pytest.raises(ld.DataError, match="test split has no labels"):
        data.loader("test")


def test_unusual_splits_are_noted_named_or_predicted_on():
    splits = {"train": pictures(), "dev_matched": pictures(6), "extra": pictures(4).remove_columns("fine_label")}
    info = Raw(splits).info()
    assert info.sizes == {"train": 27, "val": 3, "predict": 4}
    assert '"dev_matched"' in info.notes["train"].values()
    assert Raw(splits, splits={"val": "dev_matched"}).info().sizes["val"] == 6
    with pytest.raises(ValueError, match='Did you mean "dev_matched"'):
        Raw(splits, splits={"val": "dev_match"}).setup()
    with pytest.raises(ld.DataError, match='"en", and none is train'):
        Raw({"en": pictures()}).setup()


def test_float_labels_are_targets_unless_some_are_missing():
    assert served(Raw(pictures(2, label=[0.5, 1.5]), val_split=0))[1] == [0.5, 1.5]
    with pytest.raises(ld.DataError, match="holds floats, and some are missing"):
        Raw(pictures(2, label=[0.0, None])).setup()


def test_stratifying_decodes_nothing_and_a_bad_image_is_named():
    broken = Dataset.from_dict({"image": [{"bytes": b"no", "path": None}] * 19 + [None], "label": [0, 1] * 10})
    data = Raw(broken, num_folds=2, fold=0, train_subset=0.4, balance_classes=True)
    assert np.bincount(data.targets("train")).tolist() == [2, 2]
    with pytest.raises(ld.DataError, match=r"row 0 of the train split is not an image"):
        Raw(broken.select([0]), val_split=0).batch()
    with pytest.raises(ld.DataError, match=r"row 0 of the train split has no image"):
        Raw(broken.select([19]), val_split=0).batch()


def test_file_names_that_repeat_do_not_tie_rows_together():
    images = [png(n) | {"path": "image.png"} for n in range(20)]
    assert Raw(Dataset.from_dict({"image": images, "label": [0, 1] * 10})).info().sizes == {"train": 18, "val": 2}


def test_a_spawned_worker_gets_a_path_and_not_the_images(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8)
    Dataset.from_dict({"image": list(map(Image.fromarray, noise)), "label": [0] * 20}).save_to_disk(tmp_path)
    dataset = Raw(datasets.load_from_disk(tmp_path).shuffle(0), val_split=0).loader("train").dataset
    sent = pickle.dumps(dataset)
    assert len(sent) < noise.nbytes / 10
    torch.testing.assert_close(pickle.loads(sent)[3], dataset[3])


def test_a_trainer_fits_the_hubs_layout_and_the_checkpoint_restores_the_data(tmp_path, samples):
    huggingface.write(tmp_path / "cifar", samples)
    data = Hub(tmp_path / "cifar", recipe="cifar10", batch_size=12, val_split=0.25)
    trainer = L.Trainer(max_steps=2, default_root_dir=tmp_path, logger=False, enable_progress_bar=False)
    trainer.fit(Classifier(num_classes=data.num_classes, dims=data.dims), data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    assert_same_batches(ld.HuggingFaceDataModule.load_from_checkpoint(tmp_path / "last.ckpt"), data)


def test_text_is_counted_tokenised_and_decoded():
    texts = {"review": ["Good, good film", None, "bad film good"], "label": ["up", "down", "down"]}
    data = Hub(Dataset.from_dict(texts).select([2, 1, 0]), sequence_length=5, val_split=0, batch_size=3)
    ((tokens, labels),) = data.loader("train", mode="eval")
    assert (tokens.tolist(), labels.tolist()) == ([[0, 1, 6, 5, 4], [0, 0, 0, 0, 1], [0, 1, 4, 4, 5]], [0, 0, 1])
    assert data.decode(tokens) == ["bad film good", "", "good good film"]
    info = data.info()
    assert (info.dims, info.transforms, info.notes["train"]) == ((5,), {}, {"empty or missing texts": 1})


def test_text_needs_one_column_and_takes_no_transforms():
    pairs = Dataset.from_dict({"premise": ["a b"], "hypothesis": ["c"], "label": [0]})
    with pytest.raises(ld.DataError, match=r'"premise", "hypothesis"\. Choose with text_column='):
        Hub(pairs).setup()
    with pytest.raises(ValueError, match="eval_transforms is for images"):
        Hub(pairs.remove_columns("premise"), eval_transforms=[T.ToRange(0, 1)]).setup()
    data = Hub(pictures(2, caption=["a b", "c"], label=[0, 1]), text_column="caption", val_split=0)
    assert data.decode(next(iter(data.loader("train", mode="eval")))[0]) == ["a b", "c"]


def boxed(bbox, category, feature=None, **columns):
    """Images 40 wide and 20 high."""
    objects = [{"bbox": boxes, "category": labels} for boxes, labels in zip(bbox, category, strict=True)]
    data = Dataset.from_dict({"image": [png(0, (40, 20))] * len(bbox), "objects": objects, **columns})
    lists = {"bbox": List(List(Value("float64"))), "category": List(feature)}
    return data if feature is None else data.cast_column("objects", lists)


def targets_of(data):
    ((_, targets),) = data.loader("train", mode="eval")
    return [(target["boxes"].tolist(), target["labels"].tolist()) for target in targets]


@pytest.mark.parametrize(
    ("box_format", "box"),
    [
        ("xyxy", [10, 5, 30, 20]),
        ("xywh", [10, 5, 20, 15]),
        ("cxcywh", [20, 12.5, 20, 15]),
        ("cxcywh_normalized", [0.5, 0.625, 0.5, 0.75]),
    ],
)
def test_box_format_says_what_the_numbers_are(box_format, box):
    data = Hub(
        boxed([[], [box]], [[], [1]], ClassLabel(names=NAMES)).select([1, 0]), box_format=box_format, val_split=0
    )
    assert targets_of(data) == [([[10, 5, 30, 20]], [2]), ([], [])]
    assert data.classes == ["background", *NAMES]


def test_categories_may_be_names_or_ids_with_gaps_and_minus_one_is_none():
    bbox, options = [[[0, 0, 9, 9]] * 3], {"box_format": "xyxy", "val_split": 0}
    assert targets_of(Hub(boxed(bbox, [["dog", "cat", "dog"]]), **options))[0][1] == [2, 1, 2]
    assert targets_of(Hub(boxed(bbox, [[7, 3, -1]]), category_ids="original", **options))[0][1] == [7, 3]
    assert targets_of(data := Hub(boxed(bbox, [[7, 3, -1]]), **options))[0][1] == [2, 1]
    assert data.info().notes["train"]["boxes without a label"] == 1


def test_coco_and_its_copy_as_lists_of_objects_give_identical_batches(samples):
    coco = json.loads((samples / "coco/annotations/instances_val2017.json").read_text())
    categories = sorted(coco["categories"], key=lambda category: category["id"])
    names = {category["id"]: category["name"] for category in categories}
    options = {"recipe": ld.recipes.detr(128), "target_format": "huggingface", "batch_size": 5, "num_workers": 0}
    folder = ld.CocoDataModule(samples / "coco", **options)
    images = {image["id"]: image for image in coco["images"]}
    rows = [
        {
            "image_id": (own := int(target["image_id"])),
            "image": str(samples / "coco/val2017" / images[own]["file_name"]),
            "things": [
                {key: box[key] for key in ("bbox", "area", "iscrowd")} | {"kind": names[box["category_id"]]}
                for box in coco["annotations"]
                if box["image_id"] == own
            ],
        }
        for batch in folder.loader("val")
        for target in batch["labels"]
    ]
    thing = {"bbox": List(Value("float64"), 4), "area": Value("float64"), "iscrowd": Value("bool")}
    thing["kind"] = ClassLabel(names=list(names.values()))
    features = Features(image_id=Value("int64"), image=datasets.Image(), things=List(thing))
    rows = [features.encode_example(row) for row in rows]
    copy = Hub({"validation": Dataset.from_list(rows, features)}, box_format="xywh", **options)
    assert_same_batches(copy, folder, ["val"])


def test_a_wrong_stated_size_gives_way_to_the_images_own_if_the_boxes_fit_that():
    rows = boxed([[[10, 5, 40, 20]]] * 4, [[0]] * 4, width=[40, 15, 80, 0], height=[20, 10, 25, 0])
    data = Hub(rows, box_format="xyxy", val_split=0)
    with pytest.warns(ld.DataWarning, match=r"row 1 .* say 15 and 10.*\(2 such rows\)"):
        assert targets_of(data) == [([[10, 5, 40, 20]], [1])] * 4
    assert data.info().notes["train"]["stated sizes replaced by the image's own"] == 2


def test_normalized_boxes_are_shares_of_the_true_size():
    rows = boxed([[[0.25, 0.25, 1, 1]]], [[0]], width=[80], height=[90])
    assert targets_of(Hub(rows, box_format="xyxy_normalized", val_split=0)) == [([[10, 5, 40, 20]], [1])]


def test_boxes_that_fit_only_a_wrong_stated_size_stop_set_up_or_are_skipped():
    rows = boxed([[[0, 0, 9, 9]], [[0, 0, 70, 9]], []], [[0], [0], []], width=[40, 80, 40], height=[20] * 3)
    with pytest.raises(ld.DataError, match=r"row 1 .* say 80 and 20, and its boxes do not fit.*on_error="):
        Hub(rows, box_format="xyxy", val_split=0).setup()
    with pytest.warns(ld.DataWarning, match="Skipping"):
        assert len(targets_of(Hub(rows, box_format="xyxy", val_split=0, on_error="skip"))) == 2


def test_crowds_may_be_marked_in_text_and_unusable_image_ids_are_noted():
    objects = {"bbox": [[0, 0, 3, 3], [1, 1, 4, 4]], "category": [0, 0], "iscrowd": ["1", "0"]}
    rows = Dataset.from_dict({"image": [png(0)] * 2, "objects": [objects] * 2, "image_id": [7, 7]})
    data = Hub(rows, box_format="xyxy", val_split=0)
    assert data.ground_truth([0])[0]["iscrowd"].tolist() == [1, 0]
    assert data.info().notes["train"]["image ids"].startswith("row numbers")


def test_a_transform_or_an_option_that_has_no_effect_draws_a_warning(tmp_path):
    with pytest.warns(ld.DataWarning, match="with_transform .* is not applied"):
        Raw(pictures().with_transform(lambda rows: rows)).setup()
    pictures().to_parquet(tmp_path / "a.parquet")
    pictures().save_to_disk(tmp_path / "saved")
    for dataset, option in ("a.parquet", "config_name"), ("saved", "config_name"), ("*.parquet", "revision"):
        with pytest.warns(ld.DataWarning, match=f"{option}='large' has no effect"):
            Raw(tmp_path / dataset, **{option: "large"}).setup()


def test_faults_in_boxes_are_named():
    with pytest.raises(ld.DataError, match=r'boxes in "objects".*box_format='):
        Hub(boxed([[[0, 0, 9, 9]]], [[0]])).setup()
    with pytest.raises(ld.DataError, match=r"row 1 of the train split is \[1, 2, 3\]"):
        Hub(boxed([[], [[1, 2, 3]]], [[], [0]]), box_format="xyxy").setup()
    with pytest.raises(ld.DataError, match='one "category" for each "bbox"'):
        Hub(boxed([[[0, 0, 9, 9]]], [[0, 1]]), box_format="xyxy").setup()
    with pytest.warns(ld.DataWarning, match="Is box_format='xyxy' right"):
        Hub(boxed([[[30, 10, 5, 5]]] * 12, [[0]] * 12), box_format="xyxy", val_split=0).setup()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box_format": "coco"}, '"xywh"'),
        ({"target_format": "padded"}, "Detection needs box_format"),
        ({"box_format": "xywh", "tokenizer": "b"}, "tokenizer is for text, and box_format for images"),
        ({"text_column": "a", "recipe": "plain"}, "recipe is for images"),
        ({"splits": {"validation": "dev"}}, '"val"'),
    ],
)
def test_a_wrong_option_is_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        Hub("owner/name", **options)


def test_what_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 cut off")
    (tmp_path / "empty").mkdir()
    for dataset in tmp_path / "cut.parquet", tmp_path / "absent.parquet", tmp_path / "absent", tmp_path / "empty":
        with pytest.raises(ld.DataError, match=rf"{dataset.name}' cannot be loaded"):
            Hub(dataset).setup()
    with pytest.raises(ld.DataError, match=r"'owner/name' cannot be loaded: .*Hub"):  # offline
        Hub("owner/name", revision="v1").setup()
    with pytest.raises(ld.DataError, match="local path, which has no revisions"):
        Hub(tmp_path, revision="v1").setup()
    with pytest.raises(ValueError, match="streaming=False"):
        Hub(pictures().to_iterable_dataset()).setup()


def test_a_slip_in_classes_does_not_swap_the_names_of_the_others():
    with pytest.raises(ld.DataError, match='"zebra", which classes lacks'):
        Raw(pictures(3), classes=["ant", "moth", "Zebra"], val_split=0).setup()


def test_the_usual_recipe_suits_grey_images_and_targets_suit_a_model():
    images, targets = Hub(pictures(2, label=[0.5, 1.5]), channels=1, batch_size=2, val_split=0).batch()
    assert (images.shape, targets.dtype) == ((2, 1, 224, 224), torch.float32)
