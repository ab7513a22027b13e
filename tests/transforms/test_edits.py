import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from lightning_data import transforms as T
from lightning_data.kernels.codes import Edit
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.edits import Warping
from lightning_data.transforms.images import Images
from tests.transforms.colour_cases import applied, draws, gap, on_pillow, pictures

COLOURS = {
    Edit.IDENTITY: (lambda image, _: image, [0]),
    Edit.BRIGHTNESS: (F.adjust_brightness, [0, 0.3, 1, 1.9]),
    Edit.COLOR: (F.adjust_saturation, [0, 0.3, 1, 1.9]),
    Edit.CONTRAST: (F.adjust_contrast, [0, 0.3, 1, 1.9]),
    Edit.SHARPNESS: (F.adjust_sharpness, [0, 0.3, 1, 1.9]),
    Edit.POSTERIZE: (F.posterize, [2, 5, 8]),
    Edit.SOLARIZE: (lambda image, level: F.solarize(image, level / 255 if is_float(image) else level), [0, 85, 113.3]),
    Edit.INVERT: (lambda image, _: F.invert(image), [0]),
    Edit.AUTOCONTRAST: (lambda image, _: F.autocontrast(image), [0]),
    Edit.EQUALIZE: (lambda image, _: F.equalize(image), [0]),
}
HUES = [-0.5, -0.13, 0, 0.07, 0.5]
WARPS = {
    Edit.SHEARX: [-0.99, 0.137],
    Edit.SHEARY: [-0.137, 0.3],
    Edit.TRANSLATEX: [-7, 19, 300],
    Edit.TRANSLATEY: [-19, 7],
    Edit.ROTATE: [-131.5, 0, 26.7],
}


@dataclass(frozen=True)
class Fixed(Warping):
    edit: Edit
    amount: float
    interpolation: str = "nearest"
    fill: tuple = (0,)

    def draw(self, draws, height, width):
        return [(np.full(len(draws), self.edit), np.full(len(draws), self.amount))]


def is_float(image):
    return isinstance(image, torch.Tensor) and image.is_floating_point()


def warped(image, edit, amount, interpolation="nearest", fill=None):
    """As torchvision's policies call it."""
    options = {"interpolation": InterpolationMode(interpolation), "fill": fill}
    if edit == Edit.ROTATE:
        return F.rotate(image, amount, **options)
    shift = [amount * (edit == Edit.TRANSLATEX), amount * (edit == Edit.TRANSLATEY)]
    shear = [math.degrees(math.atan(amount)) * (edit == which) for which in (Edit.SHEARX, Edit.SHEARY)]
    return F.affine(image, 0.0, shift, 1.0, shear, center=[0, 0], **options)


def assert_matches_pillow(images, edit, amount):
    for ours, image in zip(applied(Fixed(edit, amount), images).pixels, images, strict=True):
        theirs = on_pillow(lambda picture: COLOURS[edit][0](picture, amount), image)
        assert gap(ours, theirs).max() <= (edit == Edit.AUTOCONTRAST)  # Pillow's can end just below a whole number


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("edit", COLOURS, ids=lambda edit: edit.name)
def test_colour_edits_of_bytes_equal_torchvision_on_pillow(edit, channels):
    for amount in COLOURS[edit][1]:
        assert_matches_pillow(pictures(3, channels), edit, amount)


def test_colour_edits_of_photographs_equal_torchvision_on_pillow(samples):
    files = sorted(samples.glob("imagenet/*/*.JPEG"))[:3]
    images = torch.stack([F.pil_to_tensor(Image.open(file).convert("RGB").resize((224, 224))) for file in files])
    for edit, (_, amounts) in COLOURS.items():
        assert_matches_pillow(images, edit, amounts[-1])


@given(
    st.sampled_from(list(COLOURS)), st.sampled_from([1, 3]), st.integers(1, 40), st.integers(1, 40), st.integers(0, 255)
)
def test_colour_edits_equal_pillow_on_tiny_and_flat_images(edit, channels, height, width, top):
    assert_matches_pillow(pictures(2, channels, height, width).clamp(max=top), edit, COLOURS[edit][1][-1])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("edit", COLOURS, ids=lambda edit: edit.name)
def test_colour_edits_of_floats_equal_torchvision(edit, channels):
    images = pictures(3, channels) / 255
    if edit != Edit.EQUALIZE:  # which torchvision quantises
        images += torch.rand(images.shape, generator=torch.Generator().manual_seed(0)) / 256
    function, amounts = COLOURS[edit]
    for amount in amounts:
        assert gap(applied(Fixed(edit, amount), images).pixels, function(images, amount)).max() < 2e-4


def test_equalizing_floats_keeps_their_order_and_their_fine_steps():
    ramp = (torch.linspace(0, 1, 10_000) ** 2 / 2).reshape(1, 1, 100, 100)
    ours = applied(Fixed(Edit.EQUALIZE, 0), ramp).pixels
    assert (ours.flatten().diff() >= 0).all()
    assert len(ours.unique()) > 9000
    assert gap(ours, F.equalize(ramp)).mean() < 2 / 255


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("turns", HUES)
def test_hue_equals_torchvision_on_tensors(turns, channels):
    images = pictures(3, channels)
    images[0, :, :5] = images[0, :1, :5]  # grey has no hue
    assert gap(applied(Fixed(Edit.HUE, turns), images).pixels, F.adjust_hue(images, turns)).max() <= 1
    assert gap(applied(Fixed(Edit.HUE, turns), images / 255).pixels, F.adjust_hue(images / 255, turns)).max() < 1e-5


@pytest.mark.parametrize("fill", [(128,), (10, 20, 250)])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("edit", WARPS, ids=lambda edit: edit.name)
def test_warps_equal_torchvision_on_pillow(edit, interpolation, fill):
    image = pictures(1, len(fill))
    for amount in WARPS[edit]:
        op = Fixed(edit, amount, interpolation, fill)
        theirs = on_pillow(lambda picture: warped(picture, edit, amount, interpolation, list(fill)), image[0])  # noqa: B023
        for ours in applied(op, image).pixels[0], applied(op, image / 255).pixels[0] * 255:
            assert (gap(ours, theirs) > 1.001).float().mean() < 0.003  # a point on a boundary may fall either way


@pytest.mark.parametrize("edit", WARPS, ids=lambda edit: edit.name)
def test_warps_move_boxes_with_their_pixels(edit):
    image, amount = torch.zeros(2, 1, 100, 120, dtype=torch.uint8), WARPS[edit][1]
    image[:, :, 30:60, 50:80] = 255
    boxes = Boxes(np.array([[50.0, 30, 80, 60]]), np.array([1]), np.array([900.0]), {})
    result = applied(Fixed(edit, amount), image, overlay=boxes)
    ys, xs = result.pixels[1, 0].nonzero().T
    np.testing.assert_allclose(result.boxes.xyxy[0], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=1)
    theirs = tv_tensors.BoundingBoxes(boxes.xyxy, format="XYXY", canvas_size=(100, 120))
    np.testing.assert_allclose(result.boxes.xyxy, warped(theirs, edit, amount), atol=1e-3)


@pytest.mark.parametrize("edit", Edit, ids=lambda edit: edit.name)
def test_an_edit_after_normalize_does_what_it_would_before(edit):
    amount = {Edit.POSTERIZE: 3, Edit.SOLARIZE: 85, Edit.TRANSLATEX: 5, Edit.TRANSLATEY: 5}.get(edit, 0.3)
    op, normalize = Fixed(edit, amount, fill=(128,)), T.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.25))
    images = pictures(2) / 255
    assert gap(applied([normalize, op], images).pixels, applied([op, normalize], images).pixels).max() < 1e-3


ANY_FLOAT = st.floats(width=32) | st.floats(-3, 3, width=32)


@given(st.sampled_from([1, 3]), st.integers(1, 20), st.integers(1, 20), ANY_FLOAT, ANY_FLOAT, st.booleans())
def test_no_amount_or_pixel_makes_a_kernel_leave_its_image(channels, height, width, amount, odd, smooth):
    from lightning_data.kernels.adjust import adjust
    from lightning_data.kernels.blur import blur
    from lightning_data.kernels.warp import warp

    for dtype, white in (np.uint8, 255), (np.float32, 1):
        memory = np.full((len(Edit) + 2, channels, height, width), 77, dtype)
        inner = memory[1:-1]
        inner[:] = odd if white == 1 else 5
        inverses = np.resize([amount, odd, 1, 0.5, amount, -1, 2], (len(inner), 2, 3))
        warp(inner, np.ones(len(inner), bool), inverses, smooth, np.full(channels, 5, np.float32))
        assert white == 1 or (inner == 5).all()
        blur(inner, np.full(len(inner), amount), width + 3, height, 0.5)
        adjust(inner, np.array(list(Edit)), np.full(len(inner), amount, np.float32), white)
        assert (memory[[0, -1]] == 77).all()


def test_four_channels_are_refused_by_name():
    with pytest.raises(ValueError, match="ColorJitter needs grey or RGB images, not 4 channels"):
        T.ColorJitter(0.1).apply(Images(pictures(1, 4)), draws(1))
