import os

import pytest
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from tests.painted_regions import Painted, assert_on_their_regions, painted

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A


def mirrored(image, mask):
    return image.flip(-1), mask.flip(-1)


def padded_by_a_function(image, mask):
    return v2.functional.pad(image, [5, 6]), v2.functional.pad(mask, [5, 6])


@pytest.mark.filterwarnings("ignore:Pad is told to fill masks")
@pytest.mark.parametrize("ignore_index", [255, -100])
@pytest.mark.parametrize(
    "ops",
    [
        [v2.RandomHorizontalFlip(), v2.RandomResizedCrop(40, (0.4, 1))],
        [v2.RandomRotation(40), T.RandomVerticalFlip(), v2.CenterCrop(70)],
        [v2.RandomAffine(20, (0.2, 0.2)), v2.RandomPerspective(0.3), v2.ElasticTransform(10.0)],
        [v2.RandomZoomOut(side_range=(1, 1.5)), v2.Pad(4, padding_mode="reflect")],
        v2.Compose([v2.RandomResize(30, 70), v2.RandomCrop(60, pad_if_needed=True)]),
        v2.Compose(
            [
                v2.ToImage(),
                v2.Pad(6, fill={tv_tensors.Image: 0, tv_tensors.Mask: 255}),
                v2.ToDtype({tv_tensors.Image: torch.uint8, tv_tensors.Mask: torch.int64}),
                v2.ToPureTensor(),
            ]
        ),
        [mirrored, padded_by_a_function, v1.RandomAutocontrast(0)],
        A.Compose([A.HorizontalFlip(), A.Rotate(40, p=1), A.PadIfNeeded(70, 70), A.RandomCrop(60, 60)]),
        A.Compose([A.OneOf([A.Resize(50, 40), A.RandomResizedCrop((50, 40), (0.5, 1))], p=1), A.ToTensorV2()]),
        [A.Affine(scale=0.7, p=1), T.RandomHorizontalFlip(), A.Transpose()],
    ],
)
def test_masks_follow_other_libraries_ops_and_their_padding_is_ignored(ops, ignore_index):
    data = painted(ops, ignore_index=ignore_index)
    images, masks = data.batch()
    assert_on_their_regions(images, masks, ignore_index)
    assert torch.equal(masks, data.batch()[1])


@pytest.mark.parametrize(
    "resize",
    [v2.Resize((12, 20)), v2.RandomResizedCrop((12, 20), (1, 1), (5 / 3, 5 / 3)), A.Compose([A.Resize(12, 20)])],
)
def test_other_libraries_resize_masks_by_pixel_centres(resize):
    source = Painted([(36, 60)] * 2, cell=1)
    _, masks = painted([resize], source=source).batch("val")
    assert masks[0].tolist() == source.labels[0][1::3, 1::3].tolist()


@pytest.mark.parametrize("pad", [v2.Pad(2, fill={tv_tensors.Mask: 3, "others": 0}), A.Pad(2, fill_mask=3)])
def test_a_fill_for_masks_gets_a_warning_since_padding_is_ignored(pad):
    with pytest.warns(ld.DataWarning, match="Pad is told to fill masks with 3"):
        assert painted([pad]).batch()[1][0, 0, 0] == 255


def test_a_users_pipeline_is_not_changed():
    pipeline, table = A.Compose([A.Resize(12, 20)]), {tv_tensors.Image: torch.uint8, tv_tensors.Mask: torch.int64}
    before = repr(pipeline), dict(table)
    painted([pipeline, v2.Compose([v2.ToDtype(table)])]).batch()
    assert (repr(pipeline), table) == before


def test_a_function_sees_the_labels_and_may_change_them():
    source = Painted([(30, 30)] * 2)
    _, masks = painted([lambda image, mask: (image, torch.where(mask == 2, 255, mask))], source=source).batch("val")
    assert (masks[0] == 255).tolist() == (source.labels[0] == 2).tolist()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (v1.RandomHorizontalFlip(), "Import it from torchvision.transforms.v2"),
        (v1.Compose([v1.ColorJitter(0.1), v1.RandomCrop(8)]), "Import it from torchvision.transforms.v2"),
        (lambda image: image.flip(-1), r"function of \(image, mask\)"),
        (v1.Compose([v1.Lambda(torch.flipud)]), r"function of \(image, mask\)"),
        (v2.Compose([v2.Lambda(torch.flipud, tv_tensors.Image)]), r"function of \(image, mask\)"),
        (v2.Compose([v2.RandAugment()]), "policies that move masks"),
        (A.Compose([A.Rotate(mask_interpolation=1)]), "would blend labels"),
    ],
)
def test_a_callable_that_could_leave_the_mask_behind_is_refused(op, message):
    with pytest.raises(ValueError, match=message):
        painted([T.RandomApply([op])])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image, mask: (image[:, :20], mask), "mask of the same size"),
        (lambda image, mask: (image, mask / 255), "must not be interpolated or scaled"),
        (lambda image, mask: (image, mask + 5), "neither one of the 5 classes"),
        (lambda image, mask: image, r"must return \(image, mask\)"),
    ],
)
def test_what_a_callable_returns_is_checked(function, message):
    with pytest.raises(ValueError, match=message):
        painted([function]).batch()
