import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lightning_data as ld
from lightning_data import transforms as T
from tests.layouts import coco, imdb
from tests.layouts.messy import encoded, photo


@given(
    sizes=st.lists(st.tuples(st.integers(1, 300), st.integers(1, 300)), min_size=1, max_size=5), floats=st.booleans()
)
def test_mean_and_deviation_are_those_of_all_pixels(rows, sizes, floats):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, rng.integers(1, 257), (*size, 3), np.uint8) for size in sizes]
    images = [(image / 255).astype(np.float32) for image in images] if floats else images
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]).astype(float) / (1 if floats else 255)
    stats = ld.DataModule(train=rows(images), returns=("image",), val_split=0).statistics()
    assert stats.mean == pytest.approx(pixels.mean(0), abs=1e-12)
    assert stats.std == pytest.approx(pixels.std(0), abs=1e-7)
    assert stats.image_sizes.tolist() == [list(size) for size in sizes]


def test_the_result_standardises_the_training_rows_that_are_served(arrays):
    images, labels = arrays
    options = {"train": (images // (1 + labels[:, None, None, None]).astype(np.uint8), labels), "train_subset": 0.5}
    stats = ld.ArrayDataModule(**options).statistics()
    data = ld.ArrayDataModule(**options, eval_transforms=[T.Normalize(stats.mean, stats.std)])
    pixels = torch.cat([batch for batch, _ in data.loader("train", mode="eval")])
    assert pixels.mean((0, 2, 3)) == pytest.approx([0] * 3, abs=1e-5)
    assert pixels.std((0, 2, 3), correction=0) == pytest.approx([1] * 3, abs=1e-5)
    assert ld.ArrayDataModule(**options, num_workers=7).statistics().std == stats.std


def test_classes_are_counted_in_each_split(arrays):
    stats = ld.ArrayDataModule(train=arrays, classes=["a", "$b^$", "c", "d", "unused"]).statistics()
    counts = {split: count.tolist() for split, count in stats.class_counts.items()}
    assert counts == {"train": [54, 27, 18, 9, 0], "val": [6, 3, 2, 1, 0]}
    assert "rows per class 0 to 54, median 18" in str(stats)
    bars = stats.show().axes[0]
    assert [bar.get_width() for bar in bars.patches] == counts["train"] + counts["val"]
    assert bars.get_yticklabels()[1].get_text() == "$b^$"
    assert "data:image/png" in stats._repr_html_()


def test_an_unreadable_row_is_named_or_if_skipped_counted(rows):
    source = rows([encoded(photo(0), "PNG"), b"junk"], label=[0, 0], path=["good.png", "bad.png"])
    with pytest.raises(ld.DataError, match=r"bad\.png.*on_error"):
        ld.DataModule(train=source, val_split=0).statistics()
    stats = ld.DataModule(train=source, val_split=0, on_error="skip").statistics()
    assert stats.unreadable == 1
    assert stats.mean == pytest.approx(np.asarray(photo(0)).mean((0, 1)) / 255)


def test_detection_counts_and_measures_boxes(tmp_path):
    coco.write(tmp_path, None)
    boxes = json.loads((tmp_path / "annotations/instances_train2017.json").read_text())["annotations"]
    stats = ld.CocoDataModule(tmp_path).statistics()
    assert stats.box_sizes.tolist() == [box["bbox"][:1:-1] for box in boxes]
    expected = {name: sum(box["category_id"] == n for box in boxes) for n, name in coco.CATEGORIES.items()}
    assert dict(zip(stats.classes, stats.class_counts["train"], strict=True)) == expected
    assert [axes.get_title() for axes in stats.show().axes] == ["Classes", "Image sizes in train", "Box sizes in train"]


def test_text_has_lengths_and_no_mean(tmp_path, samples):
    imdb.write(tmp_path, samples)
    data = ld.IMDBDataModule(tmp_path, returns=("text",))
    stats = data.statistics()
    texts = [text for (batch,) in data.loader("train", mode="eval") for text in batch]
    assert stats.text_lengths.tolist() == [len(text.split()) for text in texts]
    assert stats.mean == ()
    assert stats.show()._repr_png_()
