"""`RandomRotation`, `Pad`, `Grayscale`, `RandomSolarize` and `TenCrop` beside torchvision's."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.transforms.rasters import Rasters
from tests.painted_objects import Painted, served
from tests.painted_regions import assert_on_their_regions, painted
from tests.transforms.colour_cases import applied, gap, on_pillow, pictures, uniform

SIDES = st.integers(8, 40)
ANGLES = st.integers(-180, 180).map(lambda degrees: degrees + 0.3) | st.sampled_from([0, 90, 180, -90])
PIVOTS = st.sampled_from([{}, {"expand": True}, {"center": [3, 7]}])


def evaluated(ops, pixels, **options):
    images = pixels.permute(0, 2, 3, 1).contiguous().numpy()
    options.setdefault("recipe", ld.Recipe(ops, ops))
    return ld.ArrayDataModule(images, images, returns=["image"], **options).batch("val")[0]


@settings(max_examples=60)
@given(SIDES, SIDES, ANGLES, PIVOTS)
@example(9, 20, 90, {"expand": True})
def test_a_rotation_equals_torchvisions(height, width, angle, options):
    pixels = pictures(2, 3, height, width)
    ours = applied(T.RandomRotation((angle, angle), "bilinear", fill=9, **options), pixels).pixels
    theirs = F.rotate(pixels, angle, F.InterpolationMode.BILINEAR, fill=[9], **options)
    shown = F.rotate(torch.ones(1, height, width), angle, F.InterpolationMode.BILINEAR, **options)[0]
    assert ours.shape == theirs.shape
    assert (gap(ours, theirs)[..., (shown > 0.999) | (shown == 0)] <= 1).all()  # it blends the rim with fill twice


@settings(max_examples=60)
@given(SIDES, SIDES, st.integers(-180, 180), PIVOTS)
def test_nearest_pixels_and_masks_are_rotated_as_torchvision_does(height, width, degrees, options):
    angle, pixels = degrees + 0.3, pictures(1, 1, height, width)
    masks = Rasters([pixels[0, 0].numpy()], 255, 255)
    ours = applied(T.RandomRotation((angle, angle), fill=255, **options), pixels, overlay=masks)
    theirs = F.rotate(pixels, angle, fill=[255], **options)
    assert (ours.pixels != theirs).sum() <= 2  # a centre may lie on a boundary
    assert (ours.overlay.planes[0] != theirs[0, 0].numpy()).sum() <= 2


def test_each_image_is_rotated_by_its_own_uniform_angle():
    pixels = torch.zeros(400, 1, 31, 31)
    pixels[..., 14:17, 25:28] = 1
    rotated = applied(T.RandomRotation((-20, 60), "bilinear"), pixels).pixels[:, 0]
    ys, xs = ((rotated.sum(axis) * torch.arange(-15, 16)).sum(1) for axis in (2, 1))
    assert uniform(torch.atan2(-ys, xs).rad2deg(), -20, 60)


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [
        (T.RandomRotation((25, 25), expand=True), v2.RandomRotation((25, 25), expand=True), 1),  # it skips the rounding
        (T.RandomRotation((2, 2), center=(30, 20)), v2.RandomRotation((2, 2), center=(30, 20)), 0.1),
        (T.Pad((1, 2, 3, 4)), v2.Pad((1, 2, 3, 4)), 0),
        (T.Pad((5, 2), padding_mode="edge"), v2.Pad((5, 2)), 0),
    ],
)
def test_boxes_and_keypoints_move_as_torchvisions_do(ours, theirs, tolerance):
    source = Painted()
    data = served([ours], source)
    for image, points, sample in zip(source.images, source.keypoints, data.samples(data.batch("val")), strict=True):
        corners, size = points[:, 1] - 9.0, image.shape[:2]
        boxes = tv_tensors.BoundingBoxes(np.hstack([corners, corners + 40]), format="XYXY", canvas_size=size)
        pixels, boxes, points = theirs(
            torch.zeros(3, *size), boxes, tv_tensors.KeyPoints(points * 1.0, canvas_size=size)
        )
        assert sample.pixels.shape == pixels.shape
        assert np.abs(np.asarray(sample.xyxy) - boxes.numpy()).max() <= tolerance
        assert np.abs(np.asarray(sample.keypoints)[..., :2] - points.numpy()).max() <= tolerance


@pytest.mark.parametrize(
    "op", [T.RandomRotation(70, expand=True), T.Pad((1, 9, 4, 0)), T.Pad(7, padding_mode="reflect")], ids=str
)
def test_label_masks_stay_on_their_regions(op):
    assert_on_their_regions(*painted([op, T.CenterCrop(72)]).batch())


@pytest.mark.parametrize("padding", [3, (2, 5), (1, 2, 3, 0)], ids=str)
@pytest.mark.parametrize(
    "options", [{"fill": [1, 2, 3]}, *({"padding_mode": mode} for mode in ("edge", "reflect", "symmetric"))], ids=str
)
def test_padding_equals_torchvisions(padding, options):
    assert torch.equal(applied(T.Pad(padding, **options), pictures(2)).pixels, v2.Pad(padding, **options)(pictures(2)))


@pytest.mark.parametrize("before", [1, 3])
@pytest.mark.parametrize("after", [1, 3])
def test_grey_equals_torchvisions(before, after):
    pixels, theirs = pictures(1, before), v2.Grayscale(after)
    assert torch.equal(applied(T.Grayscale(after), pixels).pixels[0], on_pillow(theirs, pixels[0]))
    torch.testing.assert_close(
        applied(T.Grayscale(after), pixels / 255).pixels, theirs(pixels / 255), atol=2e-4, rtol=0
    )


def test_grey_is_the_same_after_a_scaling_op():
    late = applied([T.Normalize((0.2, 0.4, 0.6), (0.1, 0.2, 0.3)), T.Grayscale(), T.ToRange(0, 255)], pictures(2))
    assert gap(late.pixels, applied(T.Grayscale(), pictures(2)).pixels).max() < 0.51


@pytest.mark.parametrize(
    ("white", "threshold", "theirs"), [(255, 100, 100), (255, 99.5, 100), (1, 0.3, 0.3), (1, 100, 99.9 / 255)]
)
def test_solarising_equals_torchvisions_for_a_share_of_the_images(white, threshold, theirs):
    pixels = pictures(200, 3, 8, 8) if white == 255 else pictures(200, 3, 8, 8) / 255
    ours = applied(T.RandomSolarize(threshold, p=0.3), pixels).pixels
    changed = (ours != pixels).flatten(1).any(1)
    assert 40 < changed.sum() < 80
    torch.testing.assert_close(ours[changed], F.solarize(pixels, theirs)[changed])


def test_a_threshold_for_floats_gets_a_warning_on_bytes():
    with pytest.warns(ld.DataWarning, match="the pixels are bytes"):
        evaluated([T.RandomSolarize(0.5)], pictures(4))


@pytest.mark.parametrize("vertical_flip", [False, True])
@pytest.mark.parametrize("size", [20, (21, 33), (35, 43)], ids=str)
def test_ten_crops_equal_torchvisions(size, vertical_flip):
    ours = evaluated([T.TenCrop(size, vertical_flip)], pictures(3))
    assert torch.equal(torch.stack(ours), torch.stack(v2.TenCrop(size, vertical_flip)(pictures(3))))


def test_ten_crops_follow_a_resize_and_grow_with_image_size():
    recipe = ld.Recipe([T.RandomResizedCrop(10)], [T.Resize(12), T.TenCrop(10)])
    ours = evaluated(None, pictures(3), recipe=recipe, image_size=20)
    assert gap(torch.stack(ours), torch.stack(v2.TenCrop(20)(v2.Resize(24)(pictures(3))))).max() <= 1


def test_ten_crops_are_refused_for_small_images_boxes_and_masks():
    with pytest.raises(ld.DataError, match="36 x 44 pixels is smaller than TenCrop"):
        evaluated([T.TenCrop(40)], pictures(1))
    for module in served, painted:
        with pytest.raises(ValueError, match=r"boxes, masks.* TenCrop"):
            module([T.TenCrop(8)]).batch()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Pad(-1), "padding=-1"),
        (lambda: T.Pad(1, padding_mode="wrap"), "padding_mode"),
        (lambda: T.Pad(1, 7, "edge"), "fill=7 has no effect"),
        (lambda: T.Grayscale(2), "1 or 3"),
        (lambda: T.RandomSolarize(300), "at most 255"),
        (lambda: T.RandomRotation(5, "bicubic"), "interpolation"),
        (lambda: T.RandomRotation(5, expand=True, center=(1, 1)), "center=.* has no effect"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises((ValueError, ld.DataWarning), match=message):
        build()
