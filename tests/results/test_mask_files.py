import warnings
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.results.mask_files import mask_names
from tests.results.painted import Painter, blocks, flawed, served
from tests.trainers import trainer


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(data, model=None, path="out"):
    trainer(callbacks=[ld.PredictionFile(path)]).predict(model or Painter(), data, return_predictions=False)
    return {file.relative_to(path).as_posix(): np.array(Image.open(file)) for file in Path(path).rglob("*.png")}


def test_new_images_get_palette_masks_of_their_own_size_under_their_own_paths():
    names = {"a.png": "a.png.png", "a.bmp": "a.bmp.png", "deep/er/b.1.bmp": "deep/er/b.1.png"}
    images, masks = flawed(3)
    for name, image in zip(names, images, strict=True):
        Path("new", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"new/{name}")
    turning = [T.RandomHorizontalFlip(1), T.Resize((48, 96), interpolation="nearest"), T.PadToSize(100)]
    like = served(images, masks, recipe=ld.Recipe([], turning))
    np.testing.assert_equal(predict(ld.NewImages("new", like)), dict(zip(names.values(), images, strict=True)))
    with Image.open("out/a.png.png") as mask:
        assert (mask.mode, mask.getpalette()[:12]) == ("P", [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        assert mask.getpalette()[45:48] == [192, 128, 128]  # Pascal VOC's person
    assert Path("out/classes.txt").read_text().splitlines() == like.classes


@pytest.mark.parametrize("key", ["out", "logits"])
def test_logits_at_a_quarter_of_the_size_are_enlarged_before_the_argmax(key):
    images, masks = flawed(1)
    logits = torch.randn(1, 4, 2, 4, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(logits, (8, 16), mode="bilinear").argmax(1)[0].numpy()
    np.testing.assert_equal(
        predict(served(images, masks), Painter(finish=lambda _: {key: logits})), {"0.png": expected}
    )


def test_more_than_256_classes_are_written_in_16_bits():
    image = blocks((8, 8), 40, 0)
    found = predict(served([image], [image], 300, ignore_index=-100), Painter(300, offset=250))
    np.testing.assert_equal(found, {"0.png": image.astype(np.uint16) + 250})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["a", "A", ".png", ".jpg", ".0", "/", ".."]), max_size=5).map("".join)))
def test_names_never_collide_and_never_lead_out_of_the_folder(images):
    paths = [PurePosixPath(name.casefold()) for name in mask_names(dict(enumerate(images))).values()]
    assert len(set(paths)) == len(images)
    assert set(paths).isdisjoint(folder for path in paths for folder in path.parents)
    assert all(not path.is_absolute() and ".." not in path.parts and path.name.endswith(".png") for path in paths)


def test_a_folder_with_anything_in_it_is_never_written_to():
    data, writer = served(*flawed(2)), ld.PredictionFile("out")
    Path("out").mkdir()
    assert predict(data).keys() == {"0.png", "1.png"}
    assert sorted(path.name for path in Path("out").iterdir()) == ["0.png", "1.png", "classes.txt"]
    with pytest.raises(ValueError, match="not empty"):
        ld.PredictionFile("out")
    with pytest.raises(ValueError, match="not empty"):
        trainer(callbacks=[writer]).predict(Painter(), data)
    with pytest.raises(ValueError, match="Name a new folder"):
        predict(data, path="out.csv")
    assert len(predict(data, path="v1.2/")) == 2


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda logits: logits.argmax(1), "Leave out the argmax"),
        (lambda logits: logits[:, :1], r"torch.cat\(\[-z, z\], 1\)"),
        (lambda logits: logits / 0, "NaN"),
        (lambda logits: logits if len(logits) == 2 else [], "type list"),
    ],
)
def test_what_is_not_logits_is_refused_and_leaves_nothing_behind(finish, message):
    images = [blocks((8, 8), 2, seed) for seed in range(3)]
    with pytest.raises(ValueError, match=f"N x 2 x h x w.*{message}"):
        predict(served(images, images, 2), Painter(2, finish))
    assert not list(Path().iterdir())


def test_a_crop_that_hides_pixels_from_the_model_is_refused():
    with pytest.raises(ValueError, match="cut off"):
        predict(served(*flawed(1), recipe=ld.Recipe([], [T.CenterCrop(8)])))


def test_a_skipped_image_is_named_and_has_no_mask():
    images, masks = flawed(3)
    Path("new").mkdir()
    for name, image in zip("abc", images, strict=True):
        Image.fromarray(image).save(f"new/{name}.png")
    Path("new/a.png").write_bytes(b"broken")
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = predict(ld.NewImages("new", served(images, masks), on_error="skip"))
    np.testing.assert_equal(found, {"b.png": images[1], "c.png": images[2]})
    assert any("no masks for 1 unreadable images" in str(one.message) for one in caught)


def test_masks_among_new_images_get_a_warning():
    for name in "images", "masks":
        Path("new", name).mkdir(parents=True)
        Image.new("L", (8, 8)).save(f"new/{name}/a.png")
    with pytest.warns(ld.DataWarning, match="seems to hold masks"):
        ld.NewImages("new", served(*flawed(2))).batch("predict")
