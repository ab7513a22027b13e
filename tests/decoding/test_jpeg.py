import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lightning_data import DataError, ImageFolderDataModule, Recipe
from lightning_data import transforms as T
from lightning_data.decoding import jpeg
from lightning_data.decoding.picture import FilePicture, open_stored
from lightning_data.decoding.stored import Decoding
from lightning_data.transforms.rendering import Decoded


def encoded(height=48, width=64, mode="RGB", seed=0, **options):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 2 + 1, width // 2 + 1, 3), np.uint8)
    Image.fromarray(noise).resize((width, height)).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def by_pillow(content, channels=3, factor=1):
    image, mode = Image.open(io.BytesIO(content)), "L" if channels == 1 else "RGB"
    image.draft(mode, (image.width // factor, image.height // factor))
    return np.atleast_3d(np.asarray(image.convert(mode)))


def by_kernel(content, window, factor=1, channels=3):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(jpeg, "PillowImage")  # or a fault could hide behind the fallback
        return jpeg.BaselineJpeg(content, "file").pixels(window, factor, Decoding(channels))[window]


def windows(height, width):
    def spans(length):
        return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(lambda a: slice(*sorted(a)))

    return st.tuples(spans(height), spans(width))


@st.composite
def files(draw, least=5):
    height, width = draw(st.integers(least, 90)), draw(st.integers(least, 90))
    sampling = draw(st.sampled_from(["4:4:4", "4:2:2", "4:2:0", "4:4:0"]))
    mode = draw(st.sampled_from(["RGB", "RGB", "RGB", "L"]))
    options = {
        "quality": draw(st.sampled_from([10, 75, 96, 100])),
        "optimize": draw(st.booleans()),
        "restart_marker_blocks": draw(st.sampled_from([0, 0, 1, 3, 7])),
    }
    if sampling != "4:4:0" or mode == "L":
        return encoded(height, width, mode, subsampling=sampling.replace("4:4:0", "4:4:4"), **options), height, width
    # Pillow cannot write 4:4:0. The blocks of a 4:2:2 file whose sides are swapped make a valid one.
    content = bytearray(encoded(width, height, subsampling="4:2:2", **options))
    at = content.index(b"\xff\xc0\x00\x11") + 5
    content[at : at + 4], content[at + 6] = height.to_bytes(2) + width.to_bytes(2), 0x12
    return bytes(content), height, width


@settings(max_examples=250)
@given(files(), st.sampled_from([3, 3, 1]), st.data())
def test_any_window_equals_pillows_pixels(file, channels, data):
    content, height, width = file
    window = data.draw(windows(height, width))
    np.testing.assert_array_equal(by_kernel(content, window, 1, channels), by_pillow(content, channels)[window])


@settings(max_examples=100)
@given(files(least=33), st.sampled_from([2, 4, 8]), st.data())
def test_a_reduced_window_is_part_of_the_whole_and_close_to_libjpegs(file, factor, data):
    content, height, width = file
    height, width = -(-height // factor), -(-width // factor)
    window, everything = data.draw(windows(height, width)), np.s_[0:height, 0:width]
    np.testing.assert_array_equal(by_kernel(content, window, factor), by_kernel(content, everything, factor)[window])
    assert np.abs(by_kernel(content, everything, factor, 1) - by_pillow(content, 1, factor).astype(int)).max() <= 1


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", [3, 40])
def test_a_batch_does_not_depend_on_the_pixels_that_were_not_decoded(tmp_path, monkeypatch, interpolation, size):
    for number in range(8):
        (exif := Image.Exif())[0x0112] = number + 1
        (tmp_path / f"{number}.jpg").write_bytes(encoded(101 + number, 150, subsampling=number % 3, exif=exif))
    ops = [T.RandomResizedCrop(size, scale=(0.01, 1), interpolation=interpolation)]
    options = {"recipe": Recipe(ops, ops), "returns": ("image",), "batch_size": 8, "val_split": 0}

    def batch(rest, pixels=jpeg.BaselineJpeg.pixels):
        def poisoned(stored, window, *arguments):
            decoded = pixels(stored, window, *arguments)
            (result := np.full_like(decoded, rest))[window] = decoded[window]
            return result

        monkeypatch.setattr(jpeg.BaselineJpeg, "pixels", poisoned)
        return ImageFolderDataModule(tmp_path, **options).batch()[0]

    assert batch(0).equal(batch(255))


def test_real_photographs_equal_pillows(samples):
    for path in [*sorted(samples.glob("imagenet/*/*"))[::2], *sorted(samples.glob("coco/val2017/*"))[::3]]:
        expected = by_pillow(content := path.read_bytes())
        assert np.array_equal(by_kernel(content, np.s_[0 : len(expected), 0 : expected.shape[1]]), expected), path


def _as_mpo(content):
    first = Image.open(io.BytesIO(content))
    first.save(file := io.BytesIO(), "MPO", save_all=True, append_images=[first.rotate(90)])
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(encoded() + b"\0" * 99 + b"a video", id="trailing bytes"),
        pytest.param(encoded()[:-2] + b"\1\2\3\xff\xff\xd9", id="bytes before the end marker"),
        pytest.param(encoded()[:-2] + b"\xff\xfe\0\4hi\xff\xd9", id="comment after the scan"),
        pytest.param(encoded().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), id="bytes between segments"),
        pytest.param(encoded()[:-300] + b"\xff\xd9", id="early end marker"),
        pytest.param(encoded(restart_marker_blocks=2).replace(b"\xff\xd1", b"\xff\xd2"), id="restart out of order"),
        pytest.param(encoded(progressive=True), id="progressive"),
        pytest.param(encoded(mode="CMYK"), id="CMYK"),
        pytest.param(encoded(keep_rgb=True), id="RGB"),
        pytest.param(encoded(qtables=[[300] * 64] * 2), id="16-bit quantisers"),
        pytest.param(encoded(3, 4), id="tiny"),
        pytest.param(_as_mpo(encoded()), id="MPO"),
    ],
)
def test_an_unusual_file_loads_as_in_pillow(content):
    np.testing.assert_array_equal(Decoded(FilePicture(content, "file", Decoding())).pixels, by_pillow(content))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("kept", [0.02, 0.6, 0.99])
def test_a_cut_off_file_is_an_error_even_for_a_crop_at_the_top(options, kept):
    content = encoded(200, 200, comment=b"\xff\xd9", **options)
    with pytest.raises(DataError, match=r"cat\.jpg"):
        FilePicture(content[: int(len(content) * kept)], "cat.jpg", Decoding()).decode(np.s_[0:8, 0:8], 1)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_damaged_files_give_pixels_or_a_data_error():
    rng, outcomes = np.random.default_rng(0), []
    exif = Image.Exif()
    exif[0x0112] = 6
    originals = [
        encoded(24, 40, mode, subsampling=sampling, restart_marker_blocks=restart, optimize=True, exif=exif)
        for mode, sampling, restart in [("RGB", 0, 0), ("RGB", 1, 2), ("RGB", 2, 0), ("L", 0, 1)]
    ]
    for attempt in range(2400):
        content = bytearray(originals[attempt % 4])
        for at in rng.integers(2, len(content) if attempt % 3 else 380, rng.integers(1, 4)).tolist():
            content[at : at + rng.choice([1, 1, 1, 0, 9])] = [rng.choice([0, 255, rng.integers(256)])]
        try:
            if np.prod(open_stored(bytes(content), "file").size) < 10**5:
                picture = FilePicture(bytes(content), "file", Decoding())
                outcomes.append(Decoded(picture, rng.choice([1, 1, 8])).pixels.ndim)
        except DataError:
            outcomes.append(None)
    assert min(outcomes.count(3), outcomes.count(None)) > 300
