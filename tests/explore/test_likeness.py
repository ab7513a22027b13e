import io

import numpy as np
import pytest
from PIL import Image

import lightning_data as ld
from lightning_data.explore.likeness import alike
from tests.layouts.messy import encoded, photo


def scene(colour, side, size):
    """What a fixed camera sees, with one small object on a grey patch."""
    pixels = np.array(photo(0, size))
    pixels[40:100, 40:100] = 128
    pixels[61 : 61 + side, 61 : 61 + side] = colour
    return Image.fromarray(pixels)


def saved(image, quality=90):
    return np.asarray(Image.open(io.BytesIO(encoded(image, quality=quality))))


@pytest.mark.parametrize("size", [(160, 120), (1280, 720)])
@pytest.mark.parametrize(
    ("colours", "side"),
    [(("black", "white"), 3), (("grey", "silver"), 4), (("#c83c3c", "#3c7d3c"), 6), (("grey", "#999999"), 10)],
)
def test_a_small_object_tells_two_photographs_of_one_scene_apart(colours, side, size):
    one, other = (scene(Image.new("RGB", (1, 1), colour).getpixel((0, 0)), side, size) for colour in colours)
    assert not alike(saved(one), saved(other))
    assert alike(saved(one), saved(one, quality=60))


def test_an_audit_keeps_every_photograph_of_a_fixed_camera_and_still_finds_a_copy():
    scenes = [scene(colour, 6, (640, 480)) for colour in [(255, 0, 0), (0, 160, 0), (0, 0, 255), (255, 255, 255)]]
    images = np.stack([*map(saved, scenes), saved(scenes[0], quality=70)])
    report = ld.ArrayDataModule((images, [0, 1, 2, 3, 0]), val_split=0).audit()
    assert report.exclusions == {"train": [4]}
    assert not report.conflicts
