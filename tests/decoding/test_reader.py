import io

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import lightning_data as ld

RGB = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


class Listed(ld.Source):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def read(self, rows):
        return [self.items[row] for row in rows]


def batch(*items):
    data = ld.DataModule(test=Listed(items), returns=("image",), num_workers=0, batch_size=len(items))
    return data.batch("test")[0].mul(255).round().byte().permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (RGB, RGB[..., 0], r"row 0 has 3 channel\(s\) of uint8, but row 1 has 1 "),
        (RGB[..., 0], Image.fromarray(RGB), r"row 0 has 1 channel\(s\) of uint8, but row 1 has 3 "),
        (RGB, RGB / 255, r"of uint8, but row 1 has 3 channel\(s\) of float32"),
    ],
)
def test_arrays_that_cannot_share_a_batch_are_named(first, second, message):
    with pytest.raises(ld.DataError, match=message):
        batch(first, second)


def test_grey_and_colour_pil_images_share_a_batch():
    assert np.array_equal(batch(Image.fromarray(RGB[..., 0]), Image.fromarray(RGB)), [RGB[..., [0, 0, 0]], RGB])


@pytest.mark.parametrize("kind", ["profile", "text", "international text"])
def test_a_png_with_megabytes_of_metadata_is_read(kind):
    text = PngInfo()
    if kind != "profile":
        (text.add_text if kind == "text" else text.add_itxt)("history", "x" * 2**21, zip=True)
    profile = bytes(2**21) if kind == "profile" else b"small"
    Image.fromarray(RGB).save(file := io.BytesIO(), "PNG", icc_profile=profile, pnginfo=text)
    assert np.array_equal(batch(file.getvalue())[0], RGB)
