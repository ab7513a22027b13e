import numpy as np
from PIL import Image

from lightning_data import SegmentationDataModule
from lightning_data.columns import Strings
from lightning_data.files.trees import open_tree
from lightning_data.formats.masks.source import MaskFiles


def test_a_batch_that_was_read_ahead_is_served_in_parts_without_reading_again(tmp_path):
    for name in "abcde":
        (tmp_path / name).write_text(name)
    files = MaskFiles(open_tree(tmp_path), Strings.of("abcde"))
    files.prefetch(np.array([3, 0, 1]))
    files.prefetch(np.array([4]))
    assert files.read(np.array([3])) == [b"d"]
    for name in "ab":
        (tmp_path / name).unlink()
    assert files.read(np.array([0, 1])) == [b"a", b"b"]
    assert (files.read(np.array([2])), files.read(np.array([4]))) == ([b"c"], [b"e"])


def test_a_palette_with_the_tables_colours_under_other_indices_goes_by_colour(tmp_path):
    (tmp_path / "class_dict.csv").write_text("id,name,r,g,b\n0,ground,0,0,0\n1,car,255,0,0\n2,tree,0,255,0\n")
    Image.new("RGB", (3, 1)).save(tmp_path / "a.jpg")
    mask = Image.fromarray(np.uint8([[0, 1, 2]]))
    mask.putpalette([0, 255, 0, 0, 0, 0, 255, 0, 0])
    mask.save(tmp_path / "a_mask.png")
    data = SegmentationDataModule(tmp_path, train_transforms=[], eval_transforms=[], val_split=0, batch_size=1)
    assert data.batch()[1].tolist() == [[[2, 0, 1]]]


def test_images_without_masks_are_served_for_prediction_without_classes(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    data = SegmentationDataModule(tmp_path, returns=("image", "path"), image_size=8)
    assert data.batch("predict")[1] == ["a.jpg"]
    assert "1 row" in str(data.info())
