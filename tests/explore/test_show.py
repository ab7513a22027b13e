import gc
import warnings
import weakref

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.explore.tiles import named_boxes
from tests.layouts import coco, imdb

CLASSES = ["ant", "bee", "cow", "doe"]
CROP = [T.RandomCrop(16), T.RandomHorizontalFlip()]
NORMAL = (0.2, 0.5, 0.7), (0.1, 0.2, 0.3)


def pictures(figure):
    return np.stack([axes.images[0].get_array() for axes in figure.axes])


def captions(figure):
    return [axes.get_xlabel() for axes in figure.axes]


def module(arrays, ops, **options):
    return ld.ArrayDataModule(train=arrays, classes=CLASSES, train_transforms=ops, eval_transforms=ops, **options)


@pytest.mark.parametrize("scaling", [[], [T.ToRange(-1, 1)], [T.Normalize(*NORMAL)], [T.ToRange(0, 9), T.Flatten()]])
@pytest.mark.parametrize("returns", [None, {"x": "image"}, ("index",)])
def test_it_shows_the_real_batch_unscaled_whatever_is_returned(arrays, scaling, returns):
    images, labels = module(arrays, CROP).batch(epoch=2, step=1)
    figure = module(arrays, CROP + scaling, returns=returns).show(epoch=2, step=1, count=3)
    assert np.array_equal(pictures(figure), images[:3].permute(0, 2, 3, 1))
    assert captions(figure) == [CLASSES[label] for label in labels[:3]]


@pytest.mark.parametrize(
    "function",
    [
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*NORMAL)]),
        lambda image: v2.functional.pil_to_tensor(image).flatten() / 255,
        lambda image: {"pixels": v2.functional.pil_to_tensor(image), "weight": 1.0},
        lambda image: v2.functional.pil_to_tensor(image) / 127.5 - 1,
    ],
)
def test_what_a_callable_returns_is_unscaled_and_unflattened(arrays, function):
    data = module(arrays, function)
    assert np.array_equal(pictures(data.show("val", count=2)), arrays[0][data.indices("val")[:2]])


def test_mixed_rows_are_captioned_with_their_shares(arrays):
    data = module(arrays, [T.ToRange(0, 1), T.MixUp(alpha=1.0)])
    images, labels = data.batch()
    figure = data.show(count=6)
    assert np.abs(pictures(figure) - 255 * images[:6].permute(0, 2, 3, 1).numpy()).max() < 0.51
    shares = [{f"{share:.0%} {CLASSES[n]}" for n, share in enumerate(row) if share > 0.005} for row in labels[:6]]
    assert [set(caption.split("\n")) for caption in captions(figure)] == shares
    assert max(map(len, shares)) == 2


def test_views_stand_side_by_side(arrays):
    data = module(arrays, [T.Views([T.RandomCrop(8)], [T.RandomCrop(8), T.ToRange(0, 255)])])
    views, _ = data.batch()
    expected = torch.stack([view[:2].float() for view in views], 1).flatten(0, 1).permute(0, 2, 3, 1)
    assert np.array_equal(pictures(data.show(count=2)), expected)


def test_substeps_show_their_first_batch(arrays):
    data = module(arrays, CROP, substeps=3, batch_size=8)
    assert np.array_equal(pictures(data.show(count=4)), data.batch()[0][0, :4].permute(0, 2, 3, 1))


def test_an_original_stands_beside_its_augmentations(arrays):
    data = module(arrays, [T.RandomHorizontalFlip(), T.Normalize(*NORMAL)])
    original = arrays[0][data.indices("train")[5]]
    first, *others = pictures(data.show(index=5))
    assert np.array_equal(first, original)
    assert {other.tobytes() for other in others} == {original.tobytes(), original[:, ::-1].tobytes()}
    with pytest.raises(ValueError, match=r"index=108 .* 0 to 107"):
        data.show(index=108)


def test_an_unreadable_row_that_is_skipped_is_named(messy_folder):
    data = ld.ImageFolderDataModule(messy_folder, on_error="skip", shuffle=False, recipe=ld.recipes.imagenet(16))
    with pytest.warns(ld.DataWarning, match=r"cut\.jpg"):
        assert len(data.show().axes) == 24
    with pytest.raises(ld.DataError, match=r"cut\.jpg"):
        data.show(index=22)


def test_a_split_smaller_than_a_batch_can_be_seen(arrays):
    assert len(module((arrays[0][:5], arrays[1][:5]), CROP, val_split=0).show().axes) == 5


@pytest.mark.parametrize("target_format", ["torchvision", "huggingface", "padded"])
def test_boxes_frame_their_paint_and_no_padding_is_shown(tmp_path, target_format):
    coco.write(tmp_path, None)
    ops = [T.RandomHorizontalFlip(), T.Resize(100, max_size=160), T.ToRange(0, 1)]
    data = ld.CocoDataModule(tmp_path, target_format=target_format, train_transforms=ops, batch_size=4)
    for figure in data.show(), data.show(index=3, count=2):
        assert sum(len(axes.patches) for axes in figure.axes) >= 6
        for axes in figure.axes:
            pixels = axes.images[0].get_array()
            assert min(pixels.shape[:2]) == 100 or axes.get_xlabel() == "original"
            for box, name in zip(axes.patches, axes.texts, strict=True):
                ys, xs = np.nonzero(pixels[..., ["red", "green", "blue"].index(name.get_text())] > 127)
                assert box.get_bbox().extents == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=1)


def test_text_is_a_table_of_what_the_model_reads(tmp_path, samples):
    imdb.write(tmp_path, samples)
    data = ld.IMDBDataModule(tmp_path, sequence_length=6, batch_size=4)
    tokens, labels = data.batch()
    expected = [
        cell for row, label in zip(tokens, labels, strict=True) for cell in (data.classes[label], data.decode(row))
    ]
    assert [text.get_text() for text in data.show().axes[0].texts] == expected


def test_names_are_never_mathematics_or_missing_glyphs_or_too_long(arrays):
    names = [r"$\nonsense{$", "ёж\U000f0000", "x" * 500 + "end", "<b>5% & _"]
    figure = ld.ArrayDataModule(train=(arrays[0][:4], np.arange(4)), classes=names, val_split=0).show()
    with warnings.catch_warnings(action="error"):
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert captions(figure) == [names[0], "ёж\\U000f0000", "xxxxxxxxxx…xxxxxxxend", names[3]]


def test_a_figure_is_freed(arrays):
    figure = weakref.ref(module(arrays, CROP).show(count=1))
    gc.collect()
    assert figure() is None


def test_a_notebook_displays_a_figure_once_with_or_without_pyplot():
    cells = "import lightning_data as ld; data = ld.DigitsDataModule()", "data.show(count=1)"
    cells += "import matplotlib.pyplot as plt; plt.plot([0]);", "data.show(count=1)", "assert not plt.get_fignums()"
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, timeout=300)
    shown = [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in notebook.cells]
    assert shown == [0, 1, 1, 1, 0]


def test_the_classes_on_one_picture_have_different_colours():
    boxes = named_boxes(np.zeros((4, 4)), np.array([0, 8, 16, 8]), list("abcdefghijklmnopq"))
    assert len({box.colour for box in boxes}) == len({(box.name, box.colour) for box in boxes}) == 3
