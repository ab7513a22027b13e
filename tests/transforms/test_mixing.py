import numpy as np
import pytest
import torch
from timm.data import Mixup as TimmMixup

import lightning_data as ld
from lightning_data import transforms as T
from tests.transforms.colour_cases import alike, applied, draws, gap, pictures

SWITCH = T.RandomChoice(
    [T.MixUp(0.8, label_smoothing=0.1, p=0.9), T.CutMix(1.0, label_smoothing=0.1, p=0.9)], [0.7, 0.3]
)


def measures(images, labels):
    """For images that were 1 mixed with 0: the label, the mean and least pixel, and the extent of what was swapped."""
    swapped = images[:, 0] == 0
    rows, columns = swapped.any(2).int(), swapped.any(1).int()
    shares = (values.round(decimals=4) for values in (labels[:, 1], images.mean((1, 2, 3)), images.amin((1, 2, 3))))
    return *shares, rows.sum(1), columns.sum(1), rows.argmax(1), columns.argmax(1)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (T.MixUp(), {"label_smoothing": 0}),
        (T.MixUp(0.4, label_smoothing=0.1, p=0.5), {"mixup_alpha": 0.4, "prob": 0.5}),
        (T.CutMix(), {"mixup_alpha": 0, "cutmix_alpha": 1.0, "label_smoothing": 0}),
        (SWITCH, {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.9, "switch_prob": 0.3}),
        (T.RandomApply([T.MixUp(2.0)], 0.3), {"mixup_alpha": 2.0, "prob": 0.3, "label_smoothing": 0}),
    ],
)
def test_pixels_and_labels_have_the_distribution_of_timms_pair_mode(op, arguments):
    def flat(labels):
        return labels.float()[:, None, None, None].repeat(1, 1, 14, 21)

    np.random.seed(0)
    halves, turns = torch.tensor([1, 0]).repeat_interleave(2000), torch.tensor([1, 0]).repeat(2000)
    theirs = TimmMixup(mode="pair", num_classes=3, **arguments)(flat(halves), halves)  # it pairs first with last
    ours = applied(op, flat(turns), labels=turns, num_classes=3)
    assert all(map(alike, measures(ours.pixels[::2], ours.labels[::2]), measures(theirs[0][:2000], theirs[1][:2000])))


@pytest.mark.parametrize("op", [T.MixUp(), T.CutMix(), T.RandomChoice([T.MixUp(), T.CutMix(), []])])
def test_neighbours_trade_as_much_label_as_picture_and_an_odd_last_row_stays(op):
    images = torch.eye(9)[:, :, None, None].repeat(1, 1, 10, 12)  # a channel for each row
    result = applied(op, images, labels=torch.arange(9), num_classes=9)
    assert gap(result.pixels.mean((2, 3)), result.labels).max() < 1e-6
    assert gap(result.pixels[0:8:2] + result.pixels[1:8:2], images[0:8:2] + images[1:8:2]).max() < 1e-6
    assert torch.equal(result.pixels[8], images[8])
    assert not torch.equal(result.pixels, images)


def test_only_mixed_rows_are_flagged_and_all_are_smoothed():
    given = draws(41)
    labels = applied(T.MixUp(4, None, 0.2, 0.5), pictures(41), given, labels=torch.arange(41) % 2, num_classes=4).labels
    assert given.augmented.tolist() == (labels.amax(1) < 0.849).tolist()
    assert 0 < given.augmented.sum() < 40
    np.testing.assert_allclose(labels[40], [0.85, 0.05, 0.05, 0.05], rtol=1e-6)


@pytest.mark.parametrize("op", [T.MixUp(), T.CutMix()])
def test_bytes_stay_bytes_and_are_rounded(op):
    images = pictures(6)
    ours = applied(op, images).pixels
    assert ours.dtype == torch.uint8
    assert gap(ours, applied(op, images.float()).pixels).max() <= 0.5


@pytest.mark.parametrize("rows", [27, 28])
def test_mixed_batches_are_the_same_on_any_number_of_devices(arrays, rows):
    ops = [T.RandomHorizontalFlip(), T.ToRange(), T.RandomErasing(mode="pixel"), SWITCH]
    options = {"val_split": 0, "global_batch_size": 16, "drop_last": False, "train_transforms": ops}
    data = ld.ArrayDataModule([part[:rows] for part in arrays], classes=list("abcd"), **options)
    ranks = [list(data.loader("train", rank=rank, world_size=4)) for rank in range(4)]
    for step, (images, labels) in enumerate(data.loader("train")):
        assert labels.shape == (len(images), 4)
        assert torch.equal(images, torch.cat([rank[step][0] for rank in ranks]))
        assert torch.equal(labels, torch.cat([rank[step][1] for rank in ranks]))
    assert step == 1


def test_evaluation_is_not_mixed(arrays):
    data = ld.ArrayDataModule(arrays, train_transforms=[T.ToRange(), T.CutMix()])
    assert data.batch("val")[1].dtype == torch.int64


def test_num_classes_may_widen_the_labels_but_not_narrow_them(arrays):
    wide = T.RandomApply([T.RandomChoice([T.MixUp(num_classes=10), T.CutMix(num_classes=10)])])
    assert ld.ArrayDataModule(arrays, train_transforms=[wide]).batch()[1].shape == (32, 10)
    with pytest.raises(ValueError, match="num_classes=3, but there are 4"):
        ld.ArrayDataModule(arrays, train_transforms=[T.MixUp(num_classes=3)]).batch()


def test_regression_targets_are_refused_but_images_alone_are_mixed(arrays):
    train = arrays[0], arrays[1] / 2
    with pytest.raises(ValueError, match="mix class labels, and this data has none"):
        ld.ArrayDataModule(train, train_transforms=[T.MixUp()]).batch()
    assert ld.ArrayDataModule(train, train_transforms=[T.MixUp()], returns=("image", "augmented")).batch()[1].all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: [T.MixUp(0)], "alpha=0"),
        (lambda: [T.CutMix(label_smoothing=2)], "label_smoothing=2"),
        (lambda: [T.MixUp(), T.RandomCrop(8)], "must come after every crop"),
        (lambda: [SWITCH, T.ColorJitter(0.1)], "must come after every crop"),
        (lambda: [T.RandomChoice([T.MixUp(), T.ColorJitter(0.1)])], "RandomChoice cannot hold them together"),
        (lambda: [T.Views([], []), T.MixUp()], "Views cannot"),
    ],
)
def test_a_bad_argument_or_place_is_named_at_construction(arrays, build, message):
    with pytest.raises(ValueError, match=message):
        ld.ArrayDataModule(arrays, train_transforms=build())


def test_labels_are_mixed_after_a_branch_on_the_device():
    ops = [T.ToRange(0, 1), T.RandomApply([T.RandomErasing()]), T.MixUp(50.0)]
    arrays = np.zeros((8, 6, 6, 3), np.uint8), np.arange(8)
    _, labels = ld.ArrayDataModule(arrays, val_split=0, batch_size=8, train_transforms=ops).batch()
    assert (labels > 0).sum(1).tolist() == [2] * 8
