import random
from collections import Counter

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageFilter
from torchvision import models
from torchvision import transforms as tv

import lightning_data as ld
from lightning_data import recipes
from tests.transforms.colour_cases import alike, gap, pictures, uniform

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC = tv.InterpolationMode.BICUBIC


def served(recipe, image, count=2000, split="train", returns=("image",)):
    """The fields of one batch of copies of an (H, W, C) image."""
    images = np.repeat(image[None], count, 0)
    fields = ld.ArrayDataModule(images, images, batch_size=count, recipe=recipe, returns=returns).batch(split)
    return fields if len(returns) > 1 else fields[0]


def picture(height=32, width=32, channels=3):
    return pictures(1, channels, height, width)[0].permute(1, 2, 0).numpy()


def planar(image):
    return torch.from_numpy(image).permute(2, 0, 1)


def grey_levels(normalised):
    return (normalised * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]) * 255


def counted(images):
    return Counter(image.numpy().tobytes() for image in images)


def by_torchvision(ops, image, count=1000):
    torch.manual_seed(0)
    random.seed(0)
    transform, image = tv.Compose(ops), Image.fromarray(image)
    return torch.stack([transform(image) for _ in range(count)])


def assert_alike(ours, theirs):
    """Compare each channel's mean, spread, and slope along both axes."""
    for measure in (
        lambda images: images.mean((2, 3)),
        lambda images: images.std((2, 3)),
        lambda images: (images[..., -1] - images[..., 0]).mean(2),
        lambda images: (images[..., -1, :] - images[..., 0, :]).mean(2),
    ):
        assert all(map(alike, measure(ours).round(decimals=4).T, measure(theirs).round(decimals=4).T))


@pytest.fixture
def slopes():
    """Red grows to the right and green downwards, so a crop shows where it was taken."""
    ys, xs = np.mgrid[:40, :48]
    return np.dstack([20 + 4 * xs, 30 + 5 * ys, picture(40, 48)[..., 0]]).astype(np.uint8)


@pytest.fixture
def photograph(samples):
    return Image.open(sorted(samples.glob("imagenet/*/*.JPEG"))[0]).convert("RGB")


@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [
        ("plain", [0], [1]),
        ("mnist", [0.1307], [0.3081]),
        ("fashion_mnist", [0.286], [0.353]),
        ("cifar10", [0.4914, 0.4822, 0.4465], [0.247, 0.2435, 0.2616]),
        ("cifar100", [0.5071, 0.4865, 0.4409], [0.2673, 0.2564, 0.2762]),
        ("cold_posterior", [0] * 3, [1] * 3),
    ],
)
def test_small_recipes_only_scale_in_evaluation(name, mean, std):
    image = picture(channels=len(mean))
    assert gap(served(name, image, 2, "val"), tv.Normalize(mean, std)(planar(image) / 255)).max() < 1e-5


@pytest.mark.parametrize(
    ("recipe", "outcomes"), [("plain", 1), ("mnist", 1), ("fashion_mnist", 2), (recipes.cold_posterior(False), 1)]
)
def test_the_simplest_recipes_at_most_mirror(recipe, outcomes):
    image = picture(channels=1)
    plain = served(recipe, image, 1, "val")[0]
    assert counted(served(recipe, image, 50)).keys() == counted([plain, plain.flip(2)][:outcomes]).keys()


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "cold_posterior"])
def test_cifar_recipes_draw_every_black_padded_shift_and_mirror_equally_often(name):
    padded = served(name, np.pad(picture(), ((4, 4), (4, 4), (0, 0))), 1, "val")[0]
    crops = [image[:, y : y + 32, x : x + 32] for image in (padded, padded.flip(2)) for y in range(9) for x in range(9)]
    counts = counted(served(name, picture(), 162 * 20))
    assert counts.keys() == counted(crops).keys()
    assert np.std(list(counts.values())) < 1.2 * 20**0.5


@pytest.mark.parametrize(("arguments", "flagged"), [((), 0), ((True,), 0.75), ((True, True), 0.875)])
def test_vdm_gives_bytes_and_flags_the_published_share(arguments, flagged):
    image, recipe, returns = picture(4, 4), recipes.vdm(*arguments), ("image", "augmented")
    images, flags = served(recipe, image, 4000, returns=returns)
    assert images.dtype == flags.dtype == torch.uint8
    assert flags.float().mean() == pytest.approx(flagged, abs=0.02)
    assert (images[flags == 0] == planar(image)).all()
    images, flags = served(recipe, image, 20, "val", returns)
    assert (images == planar(image)).all()
    assert not flags.any()


def test_vdm_mirrors_half_and_turns_half_by_one_to_three_quarters():
    image = planar(picture(4, 4))
    counts = counted(served(recipes.vdm(True), picture(4, 4), 6000))
    shares = [
        counts[side.rot90(k, (1, 2)).numpy().tobytes()] / 6000 for side in (image, image.flip(2)) for k in range(4)
    ]
    assert shares == pytest.approx([1 / 4, 1 / 12, 1 / 12, 1 / 12] * 2, abs=0.017)


def test_vdm_permutes_the_channels_of_half():
    counts = counted(served(recipes.vdm(True, True), np.uint8([[[1, 2, 3]]]), 6000))
    assert counts.pop(bytes([1, 2, 3])) / 6000 == pytest.approx(7 / 12, abs=0.02)
    assert [count / 6000 for count in counts.values()] == pytest.approx([1 / 12] * 5, abs=0.012)


def only(**arguments):
    return recipes.affine(**{"brightness": 0, "rotation": 0, "zoom": 0, "translate": 0, "flatten": False} | arguments)


def moments(recipe):
    """The centre (y, x) and the covariance of a bar in the middle of a 48 x 64 image, after the recipe."""
    bar = np.zeros((48, 64, 1), np.uint8)
    bar[18:30, 20:44] = 255
    mass = served(recipe, bar, 1000)[:, 0].flatten(1).double()
    mass /= mass.sum(1, keepdim=True)
    places = torch.cartesian_prod(torch.arange(48.0) - 23.5, torch.arange(64.0) - 31.5).double()
    centre = mass @ places
    return centre, (mass @ (places[:, :, None] * places[:, None]).flatten(1)).view(-1, 2, 2) - centre[
        :, :, None
    ] * centre[:, None]


@pytest.mark.parametrize(
    ("scale", "low", "high"),
    [("standard", -1, 1), ("zero_one", 0, 1), ("identity", 0, 255), (lambda image: image / 127.5 - 1, -1, 1)],
)
def test_affine_scales_flattens_channels_last_and_stays_in_range(scale, low, high):
    image = picture(8, 8) % 4 * 85
    np.testing.assert_allclose(
        served(recipes.affine(scale), image, 1, "val")[0], image.ravel() / 255 * (high - low) + low, atol=1e-4
    )
    train = served(recipes.affine(scale, brightness=0.5), image, 200)
    assert (train.shape, train.min(), train.max()) == ((200, 192), low, high)
    offsets = served(only(scale=scale, brightness=0.2), np.full((1, 1, 1), 128, np.uint8)) - (low + high) / 2
    assert uniform(offsets / (high - low), -0.2, 0.2)


def test_affine_rotates_by_a_uniform_share_of_a_turn():
    _, spread = moments(only(scale="zero_one", rotation=0.1))
    assert uniform(torch.atan2(2 * spread[:, 0, 1], spread[:, 1, 1] - spread[:, 0, 0]) / (4 * np.pi), -0.1, 0.1)


def test_affine_zooms_each_axis_by_its_own_factor():
    _, spread = moments(only(scale="zero_one", zoom=(0.4, 0.2)))
    heights, widths = ((12 * spread[:, axis, axis] - 1).sqrt() / side for axis, side in enumerate((12, 24)))
    assert uniform(heights, 0.6, 1.4)
    assert uniform(widths, 0.8, 1.2)
    assert abs(np.corrcoef(heights, widths)[0, 1]) < 0.1


def test_affine_shifts_by_a_uniform_share_of_each_side():
    centre, _ = moments(only(scale="zero_one", translate=(0.1, 0.2)))
    assert uniform(centre[:, 0] / 48, -0.1, 0.1)
    assert uniform(centre[:, 1] / 64, -0.2, 0.2)


def test_affine_brings_in_zero_in_scaled_units_whatever_the_brightness():
    images = served(only(translate=0.4, brightness=0.2), np.full((20, 20, 1), 255, np.uint8), 200)
    assert images.min() == 0
    assert (images.amin((1, 2, 3)) == 0).float().mean() > 0.95


def test_affine_changes_contrast_only_on_request():
    image = np.uint8([[[100], [150]]])
    assert uniform(served(only(scale="identity", contrast=0.3), image).diff() / 50, 0.7, 1.3)


def test_affine_pads_to_a_square_and_resizes_on_request():
    image = served(only(scale="zero_one", image_size=16), np.full((16, 32, 3), 255, np.uint8), 1, "val")[0, 0]
    assert (image.shape, image[:3].max(), image[13:].max(), image[5:11].min()) == ((16, 16), 0, 0, 1)


def test_imagenet_trains_like_torchvision(slopes):
    ops = [tv.RandomResizedCrop(16), tv.RandomHorizontalFlip(), tv.ToTensor(), tv.Normalize(MEAN, STD)]
    assert_alike(served(recipes.imagenet(16), slopes), by_torchvision(ops, slopes))


@pytest.mark.parametrize("auto_augment", [True, False])
def test_vit_trains_like_torchvision_and_timm(slopes, auto_augment):
    ops = [
        tv.RandomResizedCrop(20, scale=(0.05, 1), interpolation=BICUBIC),
        tv.AutoAugment(fill=128) if auto_augment else tv.ColorJitter(0.4, 0.4, 0.4),
        tv.ToTensor(),
        tv.Normalize(MEAN, STD),
        timm.data.random_erasing.RandomErasing(0.25, mode="pixel", device="cpu"),
    ]
    assert_alike(served(recipes.vit(20, auto_augment=auto_augment), slopes), by_torchvision(ops, slopes))


def test_vit_passes_on_its_erasing_options():
    recipe = recipes.vit(
        24, auto_augment=False, color_jitter=0, erase_prob=1, erase_mode="const", erase_count=3, erase_splits=2
    )
    erased = served(recipe, np.full((8, 8, 3), 255, np.uint8), 200)[:, 0] == 0
    assert erased.any((1, 2)).tolist() == [False] * 100 + [True] * 100
    is_one_rectangle = erased.sum((1, 2)) == erased.any(1).sum(1) * erased.any(2).sum(1)
    assert 0.2 < is_one_rectangle[100:].float().mean() < 0.5


def test_vit_treats_float_images_like_bytes(slopes):
    difference = grey_levels(served(recipes.vit(32), slopes, 200)) - grey_levels(
        served(recipes.vit(32), slopes / 255, 200)
    )
    assert difference.abs().mean((1, 2, 3)).median() < 1
    assert difference.abs().mean() < 2


@pytest.mark.parametrize("recipe", [recipes.vit(16, erase_prob=0.8), recipes.simclr(16)])
def test_workers_change_no_batch(arrays, recipe):
    alone, shared = (ld.ArrayDataModule(arrays, recipe=recipe, num_workers=n).loader("train") for n in (0, 2))
    torch.testing.assert_close(list(alone), list(shared), rtol=0, atol=0)


def test_deit_trains_like_timm(slopes):
    np.random.seed(0)
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    theirs = timm.data.create_transform(32, is_training=True, color_jitter=0.4, **options)
    ours = recipes.deit(32, mixup=0, cutmix=0, label_smoothing=0)
    assert_alike(served(ours, slopes), by_torchvision([theirs], slopes))


@pytest.mark.parametrize("options", [{}, {"mixup": 0}, {"cutmix": 0}, {"mixup": 0, "cutmix": 0}], ids=str)
def test_deit_mixes_and_smooths_labels_like_timm(options):
    images, labels = np.zeros((1000, 32, 32, 3), np.uint8), torch.arange(1000) % 2
    data = ld.ArrayDataModule(
        (images, labels.numpy()), val_split=0, batch_size=1000, shuffle=False, recipe=recipes.deit(32, **options)
    )
    alphas = {"mixup": 0.8, "cutmix": 1.0} | options
    theirs = timm.data.Mixup(*alphas.values(), mode="pair", label_smoothing=0.1, num_classes=2)
    theirs.mixup_enabled = any(alphas.values())
    np.random.seed(0)
    expected = theirs(torch.zeros(1000, 1, 32, 32), labels)[1][:500].gather(1, labels[:500, None])
    assert alike(data.batch()[1][::2, 0].round(decimals=4), expected.round(decimals=4))


@pytest.mark.parametrize(
    ("view", "size", "scale", "blurred", "solarized"),
    [(0, 28, (0.4, 1), 1, 0), (1, 28, (0.4, 1), 0.1, 0.2), (2, 12, (0.05, 0.4), 0.5, 0)],
)
def test_dinos_views_are_like_those_made_with_pillow(slopes, view, size, scale, blurred, solarized):
    ops = [
        tv.RandomResizedCrop(size, scale, interpolation=BICUBIC),
        tv.RandomHorizontalFlip(),
        tv.RandomApply([tv.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        tv.RandomGrayscale(0.2),
        tv.RandomApply([lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))], blurred),
        tv.RandomSolarize(128, solarized),
        tv.ToTensor(),
        tv.Normalize(MEAN, STD),
    ]
    assert_alike(served(recipes.dino(28, local_crops=1), slopes, 600)[view], by_torchvision(ops, slopes, 500))


def test_dino_gives_two_large_and_eight_small_views_that_all_differ(slopes):
    views = served(recipes.dino(), slopes, 1)
    assert [view.shape[-1] for view in views] == [224] * 2 + [96] * 8
    assert len({view.sum().item() for view in views}) == 10


def test_simclr_gives_two_independent_views_like_torchvisions(slopes):
    ops = [
        tv.RandomResizedCrop(20, interpolation=BICUBIC),
        tv.RandomHorizontalFlip(),
        tv.RandomApply([tv.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        tv.RandomGrayscale(0.2),
        tv.RandomApply([tv.GaussianBlur(3)], 0.5),
        tv.ToTensor(),
        tv.Normalize(MEAN, STD),
    ]
    first, second = served(recipes.simclr(20), slopes)
    assert_alike(torch.cat([first, second]), by_torchvision(ops, slopes))
    assert abs(np.corrcoef(first.mean((1, 2, 3)), second.mean((1, 2, 3)))[0, 1]) < 0.07


@pytest.mark.parametrize(
    ("recipe", "resize", "crop"),
    [
        (recipes.imagenet(), tv.Resize(256), 224),
        (recipes.vit(), tv.Resize(256, BICUBIC), 224),
        (recipes.vit(100, 0.9), tv.Resize(111, BICUBIC), 100),
        (recipes.simclr(), tv.Resize(256, BICUBIC), 224),
        (recipes.deit(), tv.Resize(256, BICUBIC), 224),
        (recipes.dino(), tv.Resize(256, BICUBIC), 224),
    ],
)
def test_evaluation_is_within_a_grey_level_of_torchvision(photograph, recipe, resize, crop):
    theirs = tv.Compose([resize, tv.CenterCrop(crop), tv.PILToTensor()])(photograph)
    assert gap(grey_levels(served(recipe, np.array(photograph), 1, "val")[0]), theirs).mean() < 0.5


def assert_evaluates_like(name, theirs, photograph):
    recipe, expected = recipes.pretrained(name), theirs(photograph)
    ours = served(recipe, np.array(photograph), 1, "val")[0]
    assert gap(ours, expected).mean() < expected.std() / 150
    assert served(recipe, np.array(photograph), 1).shape[1:] == ours.shape == expected.shape


@pytest.mark.parametrize(
    "name",
    ["resnet18.a1_in1k", "timm/vit_base_patch16_224.augreg_in21k", "convnext_tiny.fb_in22k_ft_in1k_384", "resnet18"],
)
def test_pretrained_evaluates_like_timm(photograph, name):
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name.removeprefix("timm/")).to_dict())
    assert_evaluates_like(name, timm.data.create_transform(**config), photograph)


@pytest.mark.parametrize("weights", [models.ResNet50_Weights.IMAGENET1K_V2, models.EfficientNet_V2_L_Weights.DEFAULT])
def test_pretrained_evaluates_like_torchvision_by_enum_or_by_name(photograph, weights):
    assert_evaluates_like(weights, weights.transforms(), photograph)
    assert recipes.pretrained(str(weights)) == recipes.pretrained(weights)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: recipes.pretrained("resnet18.a1_in1"), 'Did you mean "resnet18.a1_in1k"'),
        (lambda: recipes.pretrained("ResNet50_Weights.V9"), "torchvision has no weights"),
        (lambda: recipes.pretrained(models.ResNet50_Weights), "ResNet50_Weights.DEFAULT"),
        (lambda: recipes.pretrained(models.detection.SSD300_VGG16_Weights.DEFAULT), "not weights for image classif"),
        (lambda: recipes.vit(crop_pct=0), "crop_pct=0"),
        (lambda: recipes.vit(erase_mode="noise"), "mode='noise'"),
        (lambda: recipes.affine("normal"), "scale='normal'"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
