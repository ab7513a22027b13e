"""Arrays, torch data sets and Hugging Face data sets under ``task="segmentation"``."""

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, Subset, TensorDataset
from torchvision.datasets import VOCSegmentation

import lightning_data as ld

AS_STORED = {"train_transforms": [], "eval_transforms": [], "val_split": 0, "shuffle": False, "num_workers": 0}
MASKS = np.random.default_rng(0).integers(0, 3, (8, 6, 7), np.uint8)
IMAGES = np.stack([MASKS * 100] * 3, axis=3)


def pictures(arrays):
    return [None if array is None else Image.fromarray(array) for array in arrays]


def table(**columns):
    features = datasets.Features(dict.fromkeys(columns, datasets.Image()))
    return datasets.Dataset.from_dict({name: pictures(arrays) for name, arrays in columns.items()}, features)


def tensors(masks):
    return TensorDataset(torch.tensor(IMAGES).permute(0, 3, 1, 2), torch.tensor(masks))


MODULES = {
    "arrays": lambda masks, **options: ld.ArrayDataModule((IMAGES, masks), **options),
    "arrays with a channel": lambda masks, **options: ld.ArrayDataModule((IMAGES, masks[:, None] * 1.0), **options),
    "tensors": lambda masks, **options: ld.TorchDatasetDataModule(tensors(masks[:, None]), **options),
    "PIL images": lambda masks, **options: ld.TorchDatasetDataModule(
        list(zip(pictures(IMAGES), pictures(masks), strict=True)), **options
    ),
    "table": lambda masks, **options: ld.HuggingFaceDataModule(table(annotation=masks, image=IMAGES), **options),
}


@pytest.mark.parametrize("kind", MODULES)
def test_images_are_served_with_their_masks(kind):
    returns = {"x": "image", "y": "mask"}
    data = MODULES[kind](MASKS, task="segmentation", batch_size=8, returns=returns, **AS_STORED)
    batch = data.batch()
    assert data.classes == ["0", "1", "2"]
    assert (batch["y"].dtype, batch["y"].tolist()) == (torch.int64, MASKS.tolist())
    assert batch["x"][:, 0].tolist() == (MASKS * 100).tolist()


@pytest.mark.parametrize("kind", MODULES)
def test_255_is_the_object_of_binary_masks(kind):
    binary = (MASKS == 1) & (np.arange(8) > 5)[:, None, None]
    data = MODULES[kind](binary * np.uint8(255), task="segmentation", batch_size=8, **AS_STORED)
    assert data.batch()[1].tolist() == binary.astype(int).tolist()


@pytest.mark.parametrize("kind", MODULES)
def test_the_usual_recipe_runs_in_workers(kind):
    options = {"label_map": {0: "a", 1: "b", 2: "ignore"}, "image_size": 16, "batch_size": 2}
    data = MODULES[kind](MASKS, task="segmentation", num_workers=1, **options)
    images, masks = next(iter(data.train_dataloader()))
    assert images.shape[2:] == masks.shape[1:]
    assert masks.unique().tolist() == [0, 1, 255]
    assert torch.equal(masks, data.batch()[1])


@pytest.mark.parametrize("kind", ["arrays", "tensors", "table"])
def test_without_the_task_the_error_names_it(kind):
    with pytest.raises((ValueError, ld.DataError), match='pass task="segmentation"'):
        MODULES[kind](MASKS, train_transforms=[ld.transforms.RandomHorizontalFlip()], val_split=0, batch_size=2).batch()


def test_without_the_task_labels_of_any_shape_are_still_served_as_they_are():
    with pytest.warns(ld.DataWarning, match="label_map has no effect"):
        data = ld.ArrayDataModule((IMAGES, MASKS), batch_size=8, label_map={0: 1, 1: 0}, **AS_STORED)
    _, labels = data.batch()
    assert (labels.dtype, labels.tolist()) == (torch.uint8, MASKS.tolist())


@pytest.mark.parametrize("kind", ["arrays", "tensors"])
def test_a_class_for_each_row_is_no_mask(kind):
    with pytest.raises(ld.DataError, match='task="segmentation"'):
        MODULES[kind](np.arange(8), task="segmentation").setup()


def test_a_subclass_keeps_its_own_ignore_index():
    class Own(ld.ArrayDataModule):
        def __init__(self):
            self.ignore_index, self.label_map = None, ["cat"]
            super().__init__((IMAGES, np.arange(8) % 2), val_split=0, batch_size=2)

    data = Own()
    assert (data.ignore_index, data.label_map, data.batch()[1].shape) == (None, ["cat"], (2,))


def test_images_without_masks_are_predicted_on():
    data = ld.ArrayDataModule((IMAGES, MASKS), predict=IMAGES[:3], task="segmentation", **AS_STORED)
    assert data.batch("predict")[1].tolist() == np.full((3, 6, 7), 255).tolist()


class Rolled(Dataset):
    classes = ("sky", "sea", "sand")

    def __len__(self):
        return len(MASKS)

    def __getitem__(self, row):
        shift = int(torch.randint(7, ())) + np.random.randint(7)
        return np.roll(IMAGES[row], shift, 1), np.roll(MASKS[row], shift, 1)


def test_a_random_transform_inside_a_data_set_stays_paired():
    data = ld.TorchDatasetDataModule(Subset(Rolled(), range(8)), task="segmentation", batch_size=8, **AS_STORED)
    before = torch.get_rng_state()
    images, masks = data.batch()
    assert data.classes == ["sky", "sea", "sand"]
    assert torch.equal(images[:, 0].long(), masks * 100)
    assert torch.equal(masks, data.batch()[1])
    assert not torch.equal(masks, data.batch(epoch=1)[1])
    assert torch.equal(before, torch.get_rng_state())


def test_torchvisions_voc_gives_its_palette_indices(samples):
    voc = VOCSegmentation(samples / "voc", image_set="val")
    data = ld.TorchDatasetDataModule(voc, task="segmentation", classes=list(map(str, range(21))), **AS_STORED)
    data.batch_size = 1
    for row, (_, mask) in enumerate(data.loader("train")):
        assert np.array_equal(mask[0], voc[row][1])
    assert row == len(voc) - 1


def test_the_columns_of_a_table_are_chosen_and_its_selection_is_followed():
    rows = table(left=IMAGES, truth=MASKS, depth=MASKS).select([5, 2])
    with pytest.raises(ld.DataError, match="label_column="):
        ld.HuggingFaceDataModule(rows, task="segmentation").setup()
    options = {"image_column": "left", "label_column": "truth", "batch_size": 2}
    data = ld.HuggingFaceDataModule(rows, task="segmentation", **options, **AS_STORED)
    assert data.batch()[1].tolist() == MASKS[[5, 2]].tolist()


def test_a_missing_mask_in_a_table_is_named_and_a_split_without_any_is_for_prediction():
    splits = {"train": table(image=IMAGES, label=[*MASKS[:7], None]), "test": table(image=IMAGES, label=[None] * 8)}
    with pytest.raises(ld.DataError, match='"label" of row 7 of the train split is missing'):
        ld.HuggingFaceDataModule(splits, task="segmentation", **AS_STORED).setup()
    data = ld.HuggingFaceDataModule(splits, task="segmentation", on_error="skip", **AS_STORED)
    with pytest.warns(ld.DataWarning, match="Skipping"):
        assert data.indices().tolist() == [*range(7)]
    assert len(data.batch("predict")[0]) == 8
    with pytest.raises(ld.DataError, match="has no labels"):
        data.batch("test")


@pytest.mark.parametrize("make", [np.asarray, Image.fromarray, lambda grey: torch.from_numpy(grey)[None]])
def test_the_usual_recipe_serves_the_grey_images_of_a_torch_data_set(make):
    items = [(make(np.full((8, 8), 255, np.uint8)), np.eye(8, dtype=np.uint8))] * 4
    images, _ = ld.TorchDatasetDataModule(items, items, task="segmentation", image_size=8, batch_size=2).batch("val")
    assert images.shape[:2] == (2, 1)
    assert images.numpy() == pytest.approx((1 - 0.459) / 0.226)
