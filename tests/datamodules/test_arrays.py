import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T


def all_rows(train, **options):
    return ld.ArrayDataModule(test=train, eval_batch_size=500, **options).batch("test")


def test_tensors_wider_integers_and_channels_first_give_the_same_batch(arrays):
    images, labels = arrays
    expected = all_rows(arrays)
    planar = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    torch.testing.assert_close(all_rows((planar, torch.from_numpy(labels).int()), channels_first=True), expected)
    torch.testing.assert_close(all_rows((images.astype(np.int64), labels[:, None].tolist())), expected)


def test_floats_are_never_quantised():
    images = np.random.default_rng(0).random((4, 18, 18))
    served, _ = all_rows((images, [0, 1, 0, 1]), eval_transforms=[T.RandomHorizontalFlip(1), T.ToRange(0, 1)])
    assert np.array_equal(served[:, 0], images[..., ::-1].astype(np.float32))


def test_class_names_are_numbered_across_splits(arrays):
    data = ld.ArrayDataModule((arrays[0][:3], ["dog", "cat", "emu"]), val=(arrays[0][:2], ["emu", "dog"]))
    assert (data.classes, data.targets("val").tolist()) == (["cat", "dog", "emu"], [2, 1])


def test_float_labels_are_regression_targets(arrays):
    data = ld.ArrayDataModule((arrays[0], np.linspace(0, 1, 120, dtype=np.float32)))
    assert data.num_classes == 0
    assert np.array_equal(data.batch("val")[1], np.linspace(0, 1, 120, dtype=np.float32)[data.indices("val")])


def test_images_without_labels_train_when_none_are_returned(arrays):
    assert ld.ArrayDataModule(arrays[0], returns=("image",)).batch()[0].shape == (32, 3, 20, 20)
    with pytest.raises(ld.DataError, match=r'returns=\("image",\)'):
        ld.ArrayDataModule(arrays[0]).batch()


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ((np.zeros((4, 3, 9, 9), np.uint8), [0] * 4), "channels_first=True"),
        ((np.full((4, 9, 9), 200.0), [0] * 4), "Divide floats by 255"),
        ((np.full((4, 9, 9), np.nan), [0] * 4), "floats must lie in 0..1"),
        ((np.zeros((4, 81), np.uint8), [0] * 4), "N x H x W"),
        ((np.zeros((4, 9, 9), np.uint8), [0] * 3), "4 images, but labels of shape"),
        ((np.zeros((4, 9, 9), np.uint8), [0, 1, -2, 0]), "row 2 has the label -2"),
        ((np.zeros((4, 9, 9), np.uint8), [0, 1, 10**12, 0]), "greatest label"),
    ],
)
def test_arrays_that_are_not_images_and_labels_are_refused(train, message):
    with pytest.raises(ld.DataError, match=message):
        ld.ArrayDataModule(train).info()


@pytest.mark.parametrize("missing", ["NA", "", None, float("nan")])
def test_a_missing_value_among_numbers_in_text_is_no_label(missing):
    labels = np.array(["1", "2", missing, "10"], object)
    data = ld.ArrayDataModule((np.zeros((4, 2, 2), np.uint8), labels), val_split=0)
    assert (data.num_classes, data.indices().tolist()) == (3, [0, 1, 3])
    assert [data.classes[label] for label in data.targets()] == ["1", "2", "10"]


def test_a_missing_value_among_names_is_a_class_with_a_warning():
    with pytest.warns(ld.DataWarning, match='"None" among its classes'):
        assert ld.ArrayDataModule((np.zeros((2, 2, 2), np.uint8), ["cat", None]), val_split=0).classes == [
            "None",
            "cat",
        ]


@pytest.mark.parametrize("classes", [{"dog": 1, "cat": 0}, {1: "dog", 0: "cat"}, {"1": "dog", "0": "cat"}])
def test_a_mapping_of_classes_is_put_in_label_order(classes):
    train = np.zeros((20, 2, 2), np.uint8), np.arange(20) % 2
    assert ld.ArrayDataModule(train, classes=classes).classes == ["cat", "dog"]


@pytest.mark.parametrize("classes", [{"cat", "dog"}, {"cat": 1, "dog": 2}])
def test_classes_without_a_label_order_are_refused(classes):
    with pytest.raises(ValueError, match="Pass a list"):
        ld.ArrayDataModule((np.zeros((20, 2, 2), np.uint8), np.arange(20) % 2), classes=classes)
