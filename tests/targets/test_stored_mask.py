import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import lightning_data as ld
from lightning_data.targets.stored_mask import read_mask

VALUES = np.array([[0, 1, 1, 7], [200, 0, 255, 7], [3, 3, 3, 0]], np.uint8)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def with_palette(values):
    image = Image.fromarray(values)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return image


def png_of_header(width, height, depth, kind, data=b""):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


FORMS = {
    "grey": saved,
    "palette": lambda values: saved(with_palette(values)),
    "palette with transparency": lambda values: saved(with_palette(values), transparency=0),
    "palette BMP": lambda values: saved(with_palette(values), "BMP"),
    "grey and alpha": lambda values: saved(np.dstack([values, np.full_like(values, 255)])),
    "three equal channels": lambda values: saved(np.dstack([values] * 3)),
    "three equal channels and alpha": lambda values: saved(np.dstack([values] * 3 + [np.full_like(values, 128)])),
    "16 bits": lambda values: saved(values.astype(np.uint16)),
    "big-endian TIFF": lambda values: saved(values.astype(">u2"), "TIFF"),
    "float TIFF": lambda values: saved(values.astype(np.float32), "TIFF"),
    "lossless WebP": lambda values: saved(values, "WEBP", lossless=True),
    "npy": lambda values: npy(np.asfortranarray(values, np.int64)),
    "PIL image": with_palette,
    "array with a channel": lambda values: values[..., None].astype(np.float16),
}


@pytest.mark.parametrize("form", FORMS)
@given(values=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=5)))
def test_every_form_of_a_mask_gives_its_values(form, values):
    mask = read_mask(FORMS[form](values), "a")
    assert mask.values.tolist() == values.tolist()
    assert np.repeat(*mask.runs).tolist() == values.reshape(-1).tolist()


@pytest.mark.parametrize(("dtype", "format", "factor"), [(np.uint16, "PNG", 257), (np.int32, "TIFF", -(10**6))])
def test_deep_values_are_not_scaled(dtype, format, factor):
    values = VALUES.astype(dtype) * dtype(factor)
    assert read_mask(saved(values, format), "a").values.tolist() == values.tolist()


def test_one_bit_is_0_and_1():
    assert read_mask(saved(VALUES > 3), "a").values.tolist() == (VALUES > 3).astype(int).tolist()


@given(pixels=arrays(np.uint8, (3, 4, 3)), form=st.sampled_from(["RGB", "RGBA", "P", "array"]))
def test_colours_are_those_that_were_saved(pixels, form):
    image = Image.fromarray(pixels)
    content = pixels if form == "array" else saved(image.quantize() if form == "P" else image.convert(form))
    mask = read_mask(content, "a")
    expected = [[int.from_bytes(bytes(pixel)) for pixel in row] for row in pixels.tolist()]
    assert mask.colours_of(mask.values.astype(np.int64)).tolist() == expected


@pytest.mark.parametrize("grey", [0, 255])
def test_a_shape_in_alpha_alone_is_not_lost(grey):
    alpha = (VALUES > 3) * np.uint8(255)
    assert read_mask(saved(np.dstack([np.full_like(alpha, grey), alpha])), "a").values.tolist() == alpha.tolist()


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_mask_follows_its_own_orientation(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_mask(saved(VALUES, format, exif=exif), "a").values.tolist() == np.rot90(VALUES, -1).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a mask in a format"),
        (saved(np.random.default_rng(0).integers(0, 9, (40, 40), np.uint8))[:200], "cannot be decoded"),
        (png_of_header(20000, 20000, 8, 0), "too many pixels"),
        (png_of_header(1, 1, 16, 2, bytes(7)), "16 bits"),
        (png_of_header(1, 1, 16, 4, bytes(5)), "16 bits"),
        (saved(VALUES, "TIFF", save_all=True, append_images=[Image.fromarray(VALUES)]), "several pages"),
        (saved(VALUES, "PNG", save_all=True, append_images=[Image.fromarray(VALUES[::-1])]), "or frames"),
        (saved(VALUES, "GIF", save_all=True, append_images=[Image.fromarray(VALUES[::-1])]), "or frames"),
        (saved(Image.new("CMYK", (2, 2)), "TIFF"), "mode CMYK"),
        (npy(np.array([[None]])), "cannot be decoded"),
        (VALUES / 255, "whole numbers"),
        (np.full((2, 2), np.nan), "whole numbers"),
        (np.eye(6)[VALUES % 6], "argmax"),
        (np.eye(2)[VALUES % 2], "argmax"),
        (np.eye(3)[VALUES % 3], "argmax"),
        (np.zeros(4), "not a mask"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_mask_is_refused_by_name(content, cause):
    with pytest.raises(ld.DataError, match=f"^a.png .*{cause}"):
        read_mask(content, "a.png")
