import os

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import cross_entropy, interpolate, one_hot
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.schedule import Step
from tests.painted_regions import COLOURS, SIZES, Painted, assert_on_their_regions, encoded, painted
from tests.trainers import fitted, in_ranks

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A

ALL = "image", "mask", "original_mask", "placement"
JITTER = [T.RandomResizedCrop(32, (0.4, 1)), T.RandomHorizontalFlip()]
NORMALIZE = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_evaluation_equals_torchvisions_reference_padded_right_and_below():
    source = Painted()
    images, masks, originals, _ = painted(source=source, recipe=None, image_size=48, returns=ALL).batch("val")
    for image, mask, original, labels in zip(images, masks, originals, source.labels, strict=True):
        pixels = v2.functional.to_image(v2.Resize(52)(Image.fromarray(COLOURS[labels])))
        expected = v2.Resize(52, v2.InterpolationMode.NEAREST_EXACT)(torch.from_numpy(labels)[None])[0]
        padding = [0, 0, mask.shape[1] - expected.shape[1], mask.shape[0] - expected.shape[0]]
        same(mask, v2.Pad(padding, 255)(expected[None])[0].long())
        same(original, torch.from_numpy(labels).long())
        torch.testing.assert_close(image, v2.Pad(padding)(NORMALIZE(pixels / 255)).data, rtol=0, atol=0.02)


def test_the_usual_recipe_has_torchvisions_numbers():
    resize, _, pad, crop, _ = ld.recipes.segmentation().train
    assert (resize, pad, crop) == (T.RandomResize(260, 1041), T.PadToSize(480), T.RandomCrop(480))
    assert ld.recipes.segmentation().eval[0] == T.Resize(520)


def test_ade20k_pads_with_zero_after_normalising_as_its_ops_do_one_by_one():
    recipe = ld.recipes.ade20k(40)
    images, masks = painted(recipe=recipe).batch()
    assert images.shape == (6, 3, 40, 40)
    assert (masks == 255).any()
    same((images == 0).all(1), masks == 255)
    same((images, masks), painted([*recipe.train, T.Clip(-9, 9)], []).batch())


@pytest.mark.parametrize(("ignore_index", "dtype"), [(255, torch.uint8), (1000, torch.int16)])
def test_pixels_and_masks_leave_a_worker_in_their_smallest_types(ignore_index, dtype):
    data = painted(recipe="ade20k", image_size=40, ignore_index=ignore_index)
    payload = data.loader("train").dataset.assemble([0, 1]).payload
    assert (payload.pixels.dtype, payload.masks.dtype) == (torch.uint8, dtype)


def test_dims_has_none_for_a_side_that_varies():
    assert painted(recipe=None, image_size=24).dims == (3, 24, 24)
    assert painted().dims == (3, None, None)
    assert painted(source=Painted([(30, 20), (30, 25)])).dims == (3, 30, None)


@pytest.mark.parametrize("ops", [ld.recipes.segmentation(24).eval, [lambda image, mask: (image[:, 5:], mask[5:])]])
def test_preprocess_gives_the_pixels_of_an_evaluation_batch(ops):
    source = Painted(SIZES[:1])
    data = painted(ops, source=source)
    same(data.preprocess(source.images[0]), data.batch("val")[0][0])


def test_the_usual_recipe_takes_images_that_are_not_rgb():
    assert painted(recipe=None, image_size=24, channels=1).batch()[0].shape == (6, 1, 24, 24)
    masks = np.stack(Painted([(30, 30)] * 4).labels)
    for images in masks * 50, np.stack([masks * 50] * 5, axis=3):
        data = ld.ArrayDataModule((images, masks), task="segmentation", image_size=24, batch_size=2, val_split=0)
        assert data.batch()[0].shape == (2, images[0].size // 900, 24, 24)


def test_training_ops_alone_get_a_warning_that_names_the_size_in_evaluation():
    with pytest.warns(ld.DataWarning, match=r"evaluation keeps the usual recipe's Resize\(size=520\)"):
        painted(recipe=None, train_transforms=JITTER).loader("val")


def test_a_mask_of_another_size_is_an_error_that_names_both_files():
    source = Painted()
    source.masks[2] = encoded(source.labels[2][:-1])
    with pytest.raises(ld.DataError, match=r"masks/2.png is 70 wide and 35 high.*images/2.png"):
        painted(JITTER, source=source).batch("val")


@pytest.mark.filterwarnings("ignore:Skipping a row")
def test_skipping_replaces_or_leaves_out_a_row_whose_mask_is_at_fault():
    source = Painted(SIZES * 2)
    source.masks[2], source.masks[7] = encoded(source.labels[2][:-1]), b"no image"
    data = painted(JITTER, source=source, on_error="skip", returns=("image", "mask", "index"))
    images, masks, index = next(iter(data.loader("train")))
    assert len(index) == 12
    assert not {2, 7} & set(index.tolist())
    assert_on_their_regions(images, masks)
    assert [row for batch in data.loader("val") for row in batch[2].tolist()] == [0, 1, 3, 4, 5, 6, 8, 9, 10, 11]


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"cache": True, "cache_max_side": 90}])
def test_masks_line_up_with_reduced_and_cached_pixels(options):
    source = Painted([(515, 643), (601, 450)], "JPEG", cell=90)
    ops = [T.RandomResizedCrop(40, (0.6, 1)), T.RandomQuarterTurn()]
    whole_images, whole_masks = painted(ops, source=source, reduced_decode=False).batch()
    for _ in "filling", "reading":
        images, masks = painted(ops, source=source, **options).batch()
        assert not torch.equal(images, whole_images) or options == {"cache": True}
        same(masks, whole_masks)
        assert_on_their_regions(images, masks)


def test_workers_give_the_same_batches():
    options = {"recipe": "ade20k", "image_size": 32, "batch_size": 3, "returns": ALL}
    for split in "train", "val":
        same(list(painted(num_workers=1, **options).loader(split)), list(painted(**options).loader(split)))


def test_substeps_stack_images_and_masks():
    images, masks = painted(JITTER, batch_size=2, substeps=3).batch()
    assert masks.shape == (3, 2, 32, 32)
    assert_on_their_regions(images.flatten(0, 1), masks.flatten(0, 1))


def test_a_dataset_collates_to_the_loaders_batch():
    returns = {"pixel_values": "image", "labels": "mask", "whole": "original_mask", "at": "placement", "file": "path"}
    data = painted([T.Resize(30), T.Normalize(0.5, 0.5)], returns=returns)
    dataset = data.dataset("val")
    assert dataset[1]["labels"].shape == (41, 30)
    (batch,), expected = DataLoader(dataset, 6, collate_fn=dataset.collate_fn), data.batch("val")
    assert batch.pop("file") == expected.pop("file")
    same(batch, expected)
    training = data.dataset("train")
    assert training.collate_fn([training[0], training[1]])["whole"] is None


def test_rows_without_masks_are_all_ignored_in_prediction():
    data = ld.DataModule(Painted(), predict=Painted(labelled=[False] * 6), image_size=24, batch_size=2, val_split=0)
    assert data.batch("predict")[1].unique().tolist() == [255]


def test_the_field_label_is_refused():
    with pytest.raises(ValueError, match='Name "mask" instead'):
        painted(returns=("image", "label"))


def test_show_draws_what_a_batch_has():
    data = painted([T.CenterCrop(50)])
    step = Step.of(np.arange(6))
    previews = data._batch_task.previews(data._corpus, "val", step)
    masks = data.batch("val")[1]
    assert np.array_equal([preview.label_mask for (preview,) in previews], torch.where(masks == 255, -1, masks))


def test_scores_go_back_as_interpolate_takes_them():
    data = painted([T.Resize((32, 40))], returns=ALL)
    *_, originals, placement = data.batch("val")
    scores = torch.rand(6, 5, 8, 10, generator=torch.Generator().manual_seed(0))
    for own, back, original in zip(scores, data.original_scores(scores, placement), originals, strict=True):
        torch.testing.assert_close(back, interpolate(own[None], original.shape, mode="bilinear")[0])


@pytest.mark.parametrize(
    "ops",
    [
        [T.Resize(150)],
        [T.Resize(160, max_size=160), T.PadToSquare(), T.RandomQuarterTurn(), T.RandomHorizontalFlip()],
        [T.RandomApply([T.Resize(140), T.ColorJitter(0.1), T.RandomVerticalFlip()]), T.Resize(170)],
        [T.Resize(150), T.ToRange(), T.PadToSize(300)],
        [v2.Resize(150), v2.RandomHorizontalFlip(), v2.Pad([3, 9, 0, 1])],
        A.Compose([A.LongestMaxSize(200), A.PadIfNeeded(200, 200), A.RandomRotate90()]),
    ],
)
def test_perfect_scores_at_half_the_size_come_back_as_the_original_masks(ops):
    data = painted(ops, returns=ALL)
    _, masks, originals, placement = data.batch("val")
    scores = one_hot(masks.clamp(max=5))[..., :5].permute(0, 3, 1, 2).float()
    smaller = interpolate(scores, scale_factor=0.5, mode="area")
    for back, original in zip(data.original_scores(smaller, placement), originals, strict=True):
        assert (back.argmax(0) == original).float().mean() > 0.995


def test_the_way_back_through_a_callable_is_as_exact_as_through_our_ops():
    ours = painted([T.Resize((24, 30)), T.RandomHorizontalFlip(1)], returns=["placement"])
    theirs = painted([v2.Resize((24, 30)), v2.RandomHorizontalFlip(1)], returns=["placement"])
    scores = torch.rand(6, 2, 24, 30, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(*(data.original_scores(scores, *data.batch("val")) for data in (ours, theirs)))


@pytest.mark.parametrize(
    "ops",
    [
        [T.CenterCrop(30)],
        [T.CenterCrop(30), T.CenterCrop(90)],
        [T.RandomAffine((20, 20))],
        [v2.Compose([v2.CenterCrop(30), v2.Pad(30)])],
        [v2.RandomPerspective(p=1)],
    ],
)
def test_scores_for_a_part_of_an_image_are_refused(ops):
    data = painted(ops, returns=["placement"])
    with pytest.raises(ValueError, match="some original pixels have no scores"):
        data.original_scores(torch.zeros(6, 5, 8, 8), *data.batch("val"))


def test_wrong_arguments_of_the_way_back_are_named():
    data = painted(returns=ALL)
    _, masks, _, placement = data.batch("val")
    with pytest.raises(ValueError, match="Take the argmax afterwards"):
        data.original_scores(masks, placement)
    with pytest.raises(ValueError, match="6 images, but there are scores for 2"):
        data.original_scores(torch.zeros(2, 5, 8, 8), placement)
    with pytest.raises(ValueError, match="placement must be that field"):
        data.original_scores(torch.zeros(6, 5, 8, 8), torch.arange(6))


class Recorder(L.LightningModule):
    """`seen` has, for each step, the index and a digest of the pixels and of the mask of each row."""

    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.validated = torch.nn.Conv2d(3, 5, 1), [], []

    def training_step(self, batch):
        images, masks, index = batch
        weights = torch.arange(masks[0].numel())
        digests = (images.sum(1).long().flatten(1) * weights).sum(1), (masks.flatten(1) * weights).sum(1)
        self.seen.append(torch.stack([index, *digests], 1).tolist())
        return cross_entropy(self.layer(images / 255), masks, ignore_index=255)

    def validation_step(self, batch):
        self.validated += batch[2].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def recorded(ckpt_path=None, **options):
    ops = [T.RandomMixedCrop(36, 0.3), *JITTER, T.CutMix()]
    returns = "image", "mask", "index"
    data = painted(ops, [], Painted(SIZES * 2), batch_size=None, global_batch_size=4, returns=returns)
    return fitted(data, Recorder(), ckpt_path, **options)


def two_epochs():
    model = recorded(max_epochs=2)
    return model.seen, model.validated


def test_a_resumed_run_goes_on_with_the_same_masks(tmp_path):
    recorded(max_steps=4).trainer.save_checkpoint(tmp_path / "last.ckpt")
    assert recorded(tmp_path / "last.ckpt", max_epochs=2).seen == two_epochs()[0][4:]


def test_two_devices_share_the_batches_of_one_and_validate_each_row_once():
    (first, first_validated), (second, second_validated) = in_ranks(2, two_epochs)
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == [sorted(step) for step in two_epochs()[0]]
    assert sorted(first_validated + second_validated) == sorted([*range(12)] * 2)
