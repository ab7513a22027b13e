import io
import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision import transforms as tv

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.decoding.orientation import Orientation, orientation_in
from lightning_data.decoding.picture import FilePicture
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataWarning
from lightning_data.transforms.rendering import Decoded


class Files(ld.Source):
    def __init__(self, *contents):
        self.contents = contents

    def __len__(self):
        return len(self.contents)

    def read(self, rows):
        return [self.contents[row] for row in rows]


def saved(image, kind="PNG", orientation=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png(height, width, colour_type, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + np.array(row, ">u2").tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + data) + chunk(b"IEND")


def decoded(content, **options):
    return Decoded(FilePicture(content, "picture.xyz", Decoding(**options))).pixels


def loaded(contents, ops, **options):
    options = {"returns": ("image",), "val_split": 0, "batch_size": len(contents), "num_workers": 0, **options}
    data = ld.DataModule(Files(*contents), train_transforms=ops, eval_transforms=ops, shuffle=False, **options)
    return data.batch()[0].permute(0, 2, 3, 1).numpy().astype(int)


def test_odd_images_look_as_in_a_viewer(samples):
    for path in (samples / "odd_images").iterdir():
        if not path.name.startswith("gray16"):
            image = ImageOps.exif_transpose(Image.open(path))
            rgba = np.asarray(image.convert("RGBA")) / 255
            expected = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
            assert np.abs(decoded(path.read_bytes()) - expected).max() <= 0.51, path.name
            assert decoded(path.read_bytes(), channels=1).shape == (image.height, image.width, 1)


def test_sixteen_bits_are_scaled_and_a_dark_result_is_one_warning(samples):
    path = samples / "odd_images" / "gray16.png"
    np.testing.assert_array_equal(decoded(path.read_bytes())[..., 1], np.round(np.asarray(Image.open(path)) / 257))
    dark = path.with_suffix(".tif").read_bytes()
    data = ld.DataModule(Files(*[dark] * 4), returns=("image",), val_split=0, batch_size=1, num_workers=2)
    with pytest.warns(DataWarning, match="nearly black.*pixel_range") as caught:
        list(data.loader("train"))
    assert [warning.category for warning in caught].count(DataWarning) == 1
    stretched = decoded(dark, pixel_range=(291, 694))
    assert (stretched.min(), stretched.max()) == (0, 255)


@pytest.mark.parametrize(
    ("colour_type", "row", "expected"),
    [
        (0, [100, 1020], [[25] * 3, [255] * 3]),
        (2, [0, 100, 400, 800, 1020, 9999], [[0, 25, 100], [200, 255, 255]]),
        (4, [400, 65535, 400, 0], [[100] * 3, [255] * 3]),
        (6, [4, 100, 400, 65535, 0, 0, 0, 0], [[1, 25, 100], [255] * 3]),
    ],
)
def test_pixel_range_uses_all_sixteen_bits(colour_type, row, expected):
    assert decoded(png(1, 2, colour_type, [row]), pixel_range=(0, 1020))[0].tolist() == expected


@pytest.mark.parametrize("compression", [1, 5], ids=["raw", "LZW"])
def test_pixel_range_uses_all_sixteen_bits_of_a_colour_tiff(compression):
    import cv2

    values = np.random.default_rng(0).integers(0, 256, (40, 30, 3), np.uint16)
    content = cv2.imencode(".tif", 4 * values[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, compression])[1].tobytes()
    np.testing.assert_array_equal(decoded(content, pixel_range=(0, 1020)), values)


def test_dark_sixteen_bit_colour_is_reported():
    with pytest.warns(DataWarning, match="nearly black"):
        decoded(png(1, 1, 2, [[100, 4095, 7]]))


def test_float_tiffs_run_from_zero_to_one_and_clipping_is_reported():
    assert decoded(saved(np.float32([[0, 0.2, 1, np.nan]]), "TIFF"), channels=1).ravel().tolist() == [0, 51, 255, 0]
    wide = saved(np.float32([[-100, 0, 410]]), "TIFF")
    with pytest.warns(DataWarning, match="is clipped.*pixel_range"):
        decoded(wide)
    assert decoded(wide, channels=1, pixel_range=(-100, 410)).ravel().tolist() == [0, 50, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_crops_are_cut_from_the_upright_picture(kind, orientation):
    content = saved(np.random.default_rng(0).integers(0, 256, (70, 101, 3), np.uint8), kind, orientation)
    upright = saved(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    for ops in [T.RandomCrop(20, padding=15)], [T.RandomResizedCrop(16, (0.02, 0.5), interpolation="bicubic")]:
        np.testing.assert_array_equal(*(loaded([file] * 8, ops, reduced_decode=False) for file in (content, upright)))
    if kind != "TIFF":
        np.testing.assert_array_equal(decoded(content, apply_exif=False), Image.open(io.BytesIO(content)))


@given(st.sampled_from([b"II*\0\x08\0\0\0", b"MM\0*\0\0\0\x08", b""]), st.binary(max_size=60))
def test_a_damaged_exif_block_is_no_error(start, rest):
    assert isinstance(orientation_in(start + rest), Orientation)


def test_the_size_in_annotations_chooses_the_orientation():
    content = saved(np.zeros((20, 30, 3), np.uint8), "JPEG", 6)
    for size in (20, 30), (30, 20):
        for apply_exif in True, False:
            assert FilePicture(content, "a.jpg", Decoding(apply_exif=apply_exif), size).shape[:2] == size
    with pytest.raises(ld.DataError, match=r"a\.jpg is 20 wide and 30 high, but its annotations say 60 and 40"):
        FilePicture(content, "a.jpg", Decoding(), (40, 60))


@pytest.mark.parametrize(
    ("orientation", "options"), [(1, {}), (6, {}), (3, {"subsampling": 1}), (8, {"progressive": True})]
)
def test_reduced_decoding_stays_within_a_grey_level(samples, orientation, options):
    photos = [Image.open(path).convert("RGB") for path in sorted(samples.glob("imagenet/*/*"))[:3]]
    contents = [saved(photo.resize((1001, 753)), "JPEG", orientation, quality=90, **options) for photo in photos]
    for size in 24, 48, 96:
        ops = [T.RandomResizedCrop(size, scale=(0.4, 1)), T.RandomHorizontalFlip()]
        assert 0 < np.abs(loaded(contents, ops) - loaded(contents, ops, reduced_decode=False)).mean() < 1


def test_nearest_resampling_is_never_reduced():
    contents = [saved(np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8), "JPEG")]
    ops = [T.Resize(20, interpolation="nearest")]
    np.testing.assert_array_equal(loaded(contents, ops), loaded(contents, ops, reduced_decode=False))


def test_an_absurd_size_is_refused_from_the_header():
    photo = bytearray(saved(np.zeros((8, 8, 3), np.uint8), "JPEG"))
    at = photo.index(b"\xff\xc0") + 5
    photo[at : at + 4] = struct.pack(">HH", 60000, 60000)
    for content in bytes(photo), png(60000, 60000, 0, []):
        with pytest.raises(ld.DataError, match=r"huge has .*pixels"):
            FilePicture(content, "huge", Decoding())


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"<html>", "is not an image"), (png(9, 9, 0, [range(9)] * 9)[:-30], "cannot be decoded")],
    ids=["empty", "text", "cut"],
)
def test_what_is_no_picture_is_an_error_with_its_name(content, cause):
    with pytest.raises(ld.DataError, match=f"picture.xyz {cause}"):
        decoded(content)


def test_arrays_in_another_layout_or_range_do_not_pass_silently():
    with pytest.raises(ld.DataError, match=r"row 0 .* looks like C x H x W"):
        loaded([np.zeros((3, 16, 16), np.uint8)], [])
    with pytest.warns(DataWarning, match="row 0 holds floats up to 200"):
        loaded([np.full((16, 16, 3), 200.0)], [])


def imagenet(samples, **options):
    root = samples / "imagenet"
    options = {"val_split": 0, "batch_size": 29, "num_workers": 0, "apply_exif": False, **options}
    return ld.ImageFolderDataModule(root, classes=root / "classes.txt", **options).loader("train", mode="eval")


def test_evaluation_pixels_are_within_a_grey_level_of_torchvisions(samples):
    theirs = tv.Compose([tv.Resize(256), tv.CenterCrop(224), tv.PILToTensor()])
    ops, errors = [T.Resize(256), T.CenterCrop(224)], []
    for images, paths in imagenet(samples, train_transforms=ops, eval_transforms=ops, returns=("image", "path")):
        expected = torch.stack([theirs(Image.open(samples / "imagenet" / path).convert("RGB")) for path in paths])
        errors += (images.float() - expected).abs().mean((1, 2, 3)).tolist()
    assert len(errors) == 145
    assert max(errors) < 1


def test_a_pretrained_model_scores_as_through_timms_own_loader(samples):
    import timm

    name, root = "timm/resnet18.a1_in1k", samples / "imagenet"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=model)
    dataset = timm.data.create_dataset("", str(root), split="", class_map=str(root / "classes.txt"))
    theirs = timm.data.create_loader(
        dataset, batch_size=29, use_prefetcher=False, num_workers=0, persistent_workers=False, **config
    )
    with torch.inference_mode():
        scores = [
            sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)
            for loader in (theirs, imagenet(samples, recipe=ld.recipes.pretrained(name)))
        ]
    assert scores[0] > 100
    assert abs(scores[0] - scores[1]) <= 1
