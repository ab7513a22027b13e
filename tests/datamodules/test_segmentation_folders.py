import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from lightning_data import DataError, DataWarning, SegmentationDataModule
from lightning_data.formats.masks.reading import read_mask_folder
from tests.copies import assert_same_batches, packed, put
from tests.layouts import segmentation
from tests.layouts.segmentation import CLASSES, COLOURS, labels_of, write_pair
from tests.masks_as_served import AS_STORED, masks_by_path

OPTIONS = {"image_size": 32, "batch_size": 4, "num_workers": 0, "returns": ("image", "mask", "path")}


@pytest.fixture(scope="module")
def roads(tmp_path_factory):
    segmentation.write(folder := tmp_path_factory.mktemp("masks") / "roads")
    return folder


def test_each_image_comes_with_its_own_mask(roads):
    data = SegmentationDataModule(roads, **AS_STORED)
    assert (data.classes, len(data.indices("train"))) == (CLASSES, 16)
    expected = {f"images/val/{number}.jpg": labels_of(number) for number in range(16, 22)}
    np.testing.assert_equal(masks_by_path(data, "val"), expected)


def test_the_folders_are_options_like_any_other(roads):
    data = SegmentationDataModule(roads, images="images", masks="masks", **AS_STORED)
    assert (data.hparams["masks"], len(pickle.loads(pickle.dumps(data)).indices("val"))) == ("masks", 6)
    data.masks = "nowhere"
    with pytest.raises(DataError, match="masks='nowhere' matches no picture"):
        data.setup("fit")
    with pytest.raises(ValueError, match="masks=True must be a folder"):
        SegmentationDataModule(roads, masks=True)


@pytest.mark.parametrize(
    ("table", "text", "stored"),
    [
        ("masks/_classes.csv", "Pixel Value, Class\n0, a\n40, b\n80, c\n255, d\n", [0, 40, 80, 255]),
        ("labelmap.txt", "a:110,110,110::\nb:220,30,30::\nc:30,200,30::\nd:30,30,220::\n", COLOURS),
        ("labelmap.txt", "a:110,110,110::\nb:220,30,30::\nc:30,200,30::\nd:30,30,220::\n", None),
        ("classes.csv", "id,name,hex\n1,a,6e6e6e\n2,b,dc1e1e\n3,c,1ec81e\n4,d,1e1edc\n", COLOURS),
        ("classes.csv", "id,name,hex\n1,a,6e6e6e\n2,b,dc1e1e\n3,c,1ec81e\n4,d,1e1edc\n", [1, 2, 3, 4]),
    ],
)
def test_a_table_says_what_the_masks_store(tmp_path, table, text, stored):
    write_pair(tmp_path / "images/a.jpg", tmp_path / "masks/a.png", 0, stored)
    (tmp_path / table).write_text(text)
    data = SegmentationDataModule(tmp_path, val_split=0, **AS_STORED)
    assert data.classes == list("abcd")
    np.testing.assert_equal(masks_by_path(data), {"images/a.jpg": labels_of(0)})


def test_a_mask_may_be_an_array(tmp_path):
    write_pair(tmp_path / "images/a.jpg", None, 0)
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks/a.npy", labels_of(0))
    data = SegmentationDataModule(tmp_path, val_split=0, **AS_STORED)
    np.testing.assert_equal(masks_by_path(data), {"images/a.jpg": labels_of(0)})


def test_tables_that_disagree_are_refused_unless_the_options_replace_them(tmp_path):
    write_pair(tmp_path / "images/a.jpg", tmp_path / "masks/a.png", 0)
    (tmp_path / "classes.txt").write_text("a\nb\nc\nd\n")
    (tmp_path / "masks/classes.txt").write_text("a\nc\nb\nd\n")
    with pytest.raises(DataError, match="list different classes"):
        SegmentationDataModule(tmp_path, val_split=0).setup("fit")
    options = {"classes": ["no", "yes"], "label_map": {0: 0, "1-3": 1}, "val_split": 0}
    data = SegmentationDataModule(tmp_path, **options, **AS_STORED)
    np.testing.assert_equal(masks_by_path(data)["images/a.jpg"], labels_of(0) > 0)


@pytest.mark.parametrize(
    ("lost", "left", "message"),
    [
        ("masks/val/17.png", "images/val/17.jpg", "images/val/17.jpg has no mask"),
        ("images/val/17.jpg", "masks/val/17.png", "masks/val/17.png has no image"),
    ],
)
def test_half_a_pair_is_named_or_skipped_and_the_audit_reports_it(tmp_path, lost, left, message):
    segmentation.write(tmp_path)
    (tmp_path / lost).unlink()
    data = SegmentationDataModule(tmp_path, **AS_STORED)
    with pytest.raises(DataError, match=message):
        data.setup("fit")
    served = [f"images/val/{number}.jpg" for number in (16, 18, 19, 20, 21)]
    skipping = SegmentationDataModule(tmp_path, on_error="skip", **AS_STORED)
    with pytest.warns(DataWarning, match=message):
        assert list(masks_by_path(skipping, "val")) == served
    assert "images skipped as missing or unreadable: 1" in str(skipping.info())
    report = data.audit()
    assert left in str(report)
    assert list(masks_by_path(SegmentationDataModule(tmp_path, exclude=report, **AS_STORED), "val")) == served


def test_a_split_without_masks_is_for_prediction(tmp_path):
    segmentation.write(tmp_path)
    write_pair(tmp_path / "images/test/new.jpg", None, 30)
    data = SegmentationDataModule(tmp_path, **OPTIONS)
    _, masks, paths = data.batch("predict")
    assert (list(paths), masks.unique().tolist()) == (["images/test/new.jpg"], [255])
    with pytest.raises(DataError, match="test split has no labels"):
        data.batch("test")
    alone = SegmentationDataModule(tmp_path / "images/test", classes=CLASSES, returns=("image", "path"), num_workers=0)
    assert list(alone.batch("predict")[1]) == ["new.jpg"]


@pytest.mark.parametrize(("kind", "workers"), [("zip", 0), ("tar", 1)])
def test_an_archive_gives_its_folders_batches(roads, kind, workers):
    copy = SegmentationDataModule(packed(roads, kind), **OPTIONS | {"num_workers": workers})
    assert_same_batches(copy, SegmentationDataModule(roads, **OPTIONS))


def test_no_python_object_is_kept_for_each_row(tmp_path):
    put(tmp_path, *(f"{folder}/{number}.png" for folder in ("images", "masks") for number in range(1000)))
    read_mask_folder(tmp_path)
    tracemalloc.start()
    sources = read_mask_folder(tmp_path)
    gc.collect()
    blocks = len(tracemalloc.take_snapshot().traces)
    tracemalloc.stop()
    assert blocks < 200 < len(sources["train"])


def assert_served(data, folder, count, mask_of, labels):
    """All of a sample set's masks equal `labels` of the pixels that Pillow reads."""
    served = {}
    for split in {"train", "val", "test"} & data._corpus.splits.keys():
        served |= masks_by_path(data, split)
    assert len(served) == count
    for path, mask in served.items():
        np.testing.assert_array_equal(mask, labels(np.array(Image.open(folder / mask_of(path)))))


def test_roboflows_export_loads_as_it_is(samples):
    data = SegmentationDataModule(folder := samples / "masks_roboflow", **AS_STORED)
    assert [len(data.indices(split)) for split in ("train", "val", "test")] == [14, 6, 4]
    assert (data.classes[:3], data.num_classes) == (["background", "cabinet", "ceiling"], 11)
    assert_served(data, folder, 24, lambda path: path.removesuffix(".jpg") + "_mask.png", lambda values: values)


def test_camvid_loads_as_it_is(samples):
    data = SegmentationDataModule(folder := samples / "masks_camvid", **AS_STORED)
    colours = np.loadtxt(folder / "label_colors.txt", usecols=(0, 1, 2))
    assert (data.classes[0], data.classes[30], data.num_classes) == ("Animal", "Void", 32)
    served = masks_by_path(data) | masks_by_path(data, "val")
    assert len(served) == 5
    for path, mask in served.items():
        pixels = Image.open(folder / path.replace("Raw", "Labeled").replace(".png", "_L.png"))
        np.testing.assert_array_equal(colours[mask], pixels)


def test_the_ade20k_sample_loads_as_it_is(samples):
    data = SegmentationDataModule(folder := samples / "masks_ade20k", val_split=0, **AS_STORED)
    assert (data.classes[1], data.num_classes) == ("building, edifice", 150)
    mask_of = lambda path: path.replace("images", "annotations").replace(".jpg", ".png")  # noqa: E731
    assert_served(data, folder, 3, mask_of, lambda values: values - 1)  # in uint8, where 0 becomes 255


def test_cwfid_has_two_kinds_of_mask_and_asks_which(samples):
    folder, options = samples / "masks_cwfid", {"val_split": 0, **AS_STORED}
    with pytest.raises(DataError, match='masks="annotations" or masks="masks"'):
        SegmentationDataModule(folder, **options).setup("fit")
    data = SegmentationDataModule(folder, masks="masks", **options)
    assert_served(data, folder, 3, lambda path: path.replace("image", "mask"), lambda values: values)
    label_map = {"#000000": "soil", "#00ff00": "crop", "#ff0000": "weed"}
    data = SegmentationDataModule(folder, masks="annotations", label_map=label_map, **options)
    labels = lambda pixels: (pixels[..., 1] > 0) + 2 * (pixels[..., 0] > 0)  # noqa: E731
    assert_served(data, folder, 3, lambda path: path.replace("image", "annotation"), labels)


def test_the_tiles_have_soft_edges_and_ask_for_a_threshold(samples):
    with pytest.raises(DataError, match='"128-255": 1'):
        SegmentationDataModule(folder := samples / "masks_tiles").setup("fit")
    data = SegmentationDataModule(folder, label_map={"0-127": 0, "128-255": 1}, **AS_STORED)
    assert_served(data, folder, 12, lambda path: path.replace(".jpg", ".png"), lambda values: values > 127)
