import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset, default_collate
from torchvision import datasets, transforms

import lightning_data as ld
from lightning_data import transforms as T
from tests.copies import put
from tests.layouts import mnist


class Items(Dataset):
    """Counts how often it is read. Further keywords become attributes."""

    def __init__(self, images, answers, transform=np.asarray, target_transform=None, **attributes):
        self.images, self.answers, self.transform, self.target_transform = images, answers, transform, target_transform
        vars(self).update(attributes, reads=0)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        self.reads += 1
        label = self.answers[row]
        return self.transform(self.images[row]), self.target_transform(label) if self.target_transform else label


@pytest.mark.parametrize("own", [None, transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.1, 0.3)])])
def test_a_torchvision_data_set_gives_what_a_dataloader_would(tmp_path, samples, own):
    mnist.write(tmp_path, samples)
    data = ld.TorchDatasetDataModule(*(datasets.MNIST(tmp_path, train, own) for train in (True, False)))
    theirs = datasets.MNIST(tmp_path, False, own or transforms.ToTensor())
    torch.testing.assert_close(list(data.batch("val")), default_collate([theirs[row] for row in range(32)]))
    assert (data.classes, data.dims) == (theirs.classes, (1, 28, 28))


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("form", [np.asarray, Image.fromarray, transforms.ToTensor(), "bytes"])
def test_pil_images_tensors_and_arrays_give_the_same_batch(arrays, form, grey):
    images = arrays[0][..., 0] if grey else arrays[0]
    form = transforms.Compose([Image.fromarray, transforms.PILToTensor()]) if form == "bytes" else form
    ours, _ = ld.TorchDatasetDataModule(Items(images, arrays[1], form)).batch("val")
    torch.testing.assert_close(ours, ld.ArrayDataModule((images, arrays[1])).batch("val")[0])


@pytest.mark.parametrize(("name", "form"), [("targets", list), ("labels", np.array), ("targets", torch.tensor)])
def test_listed_labels_stratify_without_reading_every_item(arrays, name, form):
    items = Items(*arrays, **{name: form(arrays[1])})
    assert np.bincount(ld.TorchDatasetDataModule(items).targets("val")).tolist() == [6, 3, 2, 1]
    assert items.reads <= 16


def test_labels_follow_subsets_joins_and_a_target_transform(arrays):
    items = Items(*arrays, target_transform=lambda label: 3 - label, targets=arrays[1], classes=list("abcd"))
    joined = ConcatDataset([Subset(Subset(items, range(119, -1, -1)), range(0, 120, 2)), items])
    data = ld.TorchDatasetDataModule(joined, test=items, val_split=0)
    assert data.targets().tolist() == [*(3 - arrays[1][::-2]), *(3 - arrays[1])]
    assert items.reads <= 32
    assert data.classes == list("0123")  # the data set's names are for the labels before the transform


def test_labels_that_are_not_listed_or_listed_wrongly_come_from_the_items(arrays):
    tensors = TensorDataset(torch.tensor(arrays[0]).permute(0, 3, 1, 2), torch.tensor(arrays[1]))
    for dataset in tensors, Items(*arrays, targets=arrays[1] + 1), Items(*arrays, labels=list("abcd")):
        assert ld.TorchDatasetDataModule(dataset, val_split=0).targets().tolist() == arrays[1].tolist()


class Turned(Dataset):
    """Turns an image by a random number of quarters. That number, in some form, is its label."""

    def __init__(self, form=int):
        self.form = form

    def __len__(self):
        return 48

    def __getitem__(self, row):
        quarters = int(torch.randint(4, ()))
        return np.rot90(np.array([[0, 1], [3, 2]], np.uint8), quarters), self.form(quarters)


AS_STORED = {"recipe": ld.Recipe([], []), "num_workers": 0}


@pytest.mark.parametrize(("form", "num_workers"), [(int, 2), ("abcd".__getitem__, 0), (np.float32, 0), (np.uint8, 0)])
def test_a_drawn_label_is_the_one_that_came_with_the_image(form, num_workers):
    data = ld.TorchDatasetDataModule(Turned(form), val=Turned(form), **AS_STORED | {"num_workers": num_workers})
    for images, labels in [*data.loader("train"), *data.loader("val"), data.batch(epoch=3)]:
        assert labels.tolist() == images[:, 0, 0, 0].tolist()
        assert labels.dtype == (torch.float32 if form is np.float32 else torch.int64)


def test_drawn_labels_are_mixed_and_stacked_with_their_images():
    recipe = ld.Recipe([T.ToRange(0, 255), T.MixUp()], [])
    data = ld.TorchDatasetDataModule(Turned(), val_split=0, recipe=recipe, batch_size=8, substeps=2, num_workers=0)
    images, labels = data.batch()
    torch.testing.assert_close(labels @ torch.arange(4.0), images[..., 0, 0, 0])


def test_a_label_that_is_listed_wrongly_for_one_item_is_served_rightly():
    labels = np.arange(100) % 2
    listed = labels.copy()
    listed[3] = 0
    items = Items(np.zeros((100, 2, 2), np.uint8), labels, targets=listed)
    data = ld.TorchDatasetDataModule(items, val_split=0, batch_size=100, shuffle=False, **AS_STORED)
    assert data.batch()[1].tolist() == labels.tolist()


@pytest.mark.parametrize(("label", "message"), [(7, "the label 7"), (0.5, "type float64"), (None, "type object")])
def test_an_items_label_that_is_unlike_those_listed_is_named(label, message):
    items = Items(np.zeros((100, 2, 2), np.uint8), [0, 0, 0, label] + [0] * 96, targets=[0] * 100, classes=["a"])
    with pytest.raises(ld.DataError, match=f"Item 3 of Items has .*{message}"):
        ld.TorchDatasetDataModule(items, val_split=0, shuffle=False, **AS_STORED).batch()


def image_folder(root, *classes, count=2):
    return datasets.ImageFolder(put(root, *(f"{name}/{number}.png" for name in classes for number in range(count))))


def test_an_image_folders_corrected_samples_decide_the_splits_too(tmp_path):
    folder = image_folder(tmp_path, "cat", "dog", count=40)
    folder.samples[3] = folder.samples[3][0], 1
    assert ld.TorchDatasetDataModule(folder, val_split=0).targets().tolist() == [label for _, label in folder]


def test_data_sets_that_give_one_number_to_different_classes_draw_a_warning(tmp_path):
    pets, more = image_folder(tmp_path / "a", "cat", "dog"), image_folder(tmp_path / "b", "cat", "dog", "fox")
    wild = image_folder(tmp_path / "c", "cat", "fox")
    assert ld.TorchDatasetDataModule(ConcatDataset([pets, more]), val_split=0).num_classes == 3
    for splits in (
        {"train": Subset(ConcatDataset([pets, ConcatDataset([Subset(wild, [0, 3])])]), range(6)), "val_split": 0},
        {"train": ConcatDataset([pets, pets]), "val": wild},
        {"train": pets, "val": wild, "classes": ["x", "y"]},
    ):
        with pytest.warns(ld.DataWarning, match='label 1 is "dog" .* but "fox"'):
            ld.TorchDatasetDataModule(**splits).setup()
    with pytest.warns(ld.DataWarning, match='classes has "cat", "dog" in other places'):
        ld.TorchDatasetDataModule(pets, classes=["dog", "cat"], val_split=0).setup()


def test_the_further_parts_of_an_item_are_not_dropped_in_silence(arrays):
    items = [(image, label, 0.5) for image, label in zip(*arrays, strict=True)]
    with pytest.warns(ld.DataWarning, match="3 parts, but batches get only the first two"):
        assert len(ld.TorchDatasetDataModule(items).batch()) == 2


def test_names_as_labels_are_numbered_in_sorted_order(arrays):
    data = ld.TorchDatasetDataModule(Items(arrays[0], ["dcba"[label] for label in arrays[1]]), val_split=0)
    assert (data.classes, data.targets().tolist()) == (list("abcd"), (3 - arrays[1]).tolist())


def test_a_missing_value_among_numbers_in_text_is_no_label():
    data = ld.TorchDatasetDataModule(predict=Items(np.zeros((3, 2, 2), np.uint8), ["1", "NA", "2"]), **AS_STORED)
    assert (data.classes, data.batch("predict")[1].tolist()) == (["1", "2"], [0, -1, 1])


def test_items_may_be_images_alone(arrays):
    data = ld.TorchDatasetDataModule(list(arrays[0]), returns=("image",))
    assert (data.num_classes, data.batch()[0].shape) == (0, (32, 3, 20, 20))


def test_a_data_sets_own_augmentation_follows_the_seed_for_any_number_of_workers(arrays):
    items = Items(*arrays, transforms.Compose([Image.fromarray, transforms.RandomCrop(8)]))
    state = torch.get_rng_state()

    def images(**options):
        loader = ld.TorchDatasetDataModule(items, val_split=0, shuffle=False, **options).train_dataloader()
        return torch.cat([images for images, _ in loader])

    assert images(num_workers=0).equal(images(num_workers=2))
    assert not images(num_workers=0).equal(images(num_workers=0, seed=1))
    assert torch.get_rng_state().equal(state)


def test_holding_out_of_a_data_set_that_augments_draws_a_warning(arrays):
    items = Items(*arrays, transforms.Compose([Image.fromarray, transforms.RandomHorizontalFlip()]))
    ld.TorchDatasetDataModule(items, val=Items(*arrays)).batch("val")
    with pytest.warns(ld.DataWarning, match="augments by itself"):
        ld.TorchDatasetDataModule(items).batch("val")


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([({"image": 1}, 0)] * 40, "has a dict in place of"),
        ([(np.zeros((3, 8, 8), np.uint8), 0)] * 40, "Arrays are H x W x C"),
        ([(np.zeros((8, 8), np.uint8), {"boxes": []})] * 40, "use CocoDataModule"),
        ([(Image.new("RGB" if row == 1 else "L", (8, 8)), 0) for row in range(40)], "Item 1 of list is in colour"),
    ],
)
def test_items_that_cannot_be_served_are_explained(items, message):
    with pytest.raises(ld.DataError, match=message):
        ld.TorchDatasetDataModule(items, val_split=0, shuffle=False).batch()


@pytest.mark.parametrize("train", [None, iter([]), "photos", (np.zeros(3), np.zeros(3))])
def test_what_is_no_data_set_fails_at_construction(train):
    with pytest.raises(ValueError, match="train="):
        ld.TorchDatasetDataModule(train)
