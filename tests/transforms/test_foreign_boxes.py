import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest version

import albumentations as A
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from tests.layouts import coco


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    coco.write(folder := tmp_path_factory.mktemp("coco"), None)
    return folder


def served(folder, transforms, **options):
    options = {"batch_size": 4, "num_workers": 0, "target_format": "padded", "pad_to": 200} | options
    return ld.CocoDataModule(folder, train_transforms=transforms, eval_transforms=transforms, **options)


def albumentations(box_format, **params):
    ops = [A.HorizontalFlip(), A.RandomCrop(50, 40), A.Resize(100, 60, interpolation=0)]
    return A.Compose(ops, bbox_params=A.BboxParams(box_format, **params) if box_format else None)


CROPPING = [v2.RandomHorizontalFlip(), v2.RandomCrop((50, 40)), v2.Resize((100, 80))]
PIPELINES = {
    "v2 alone": v2.Compose([*CROPPING, v2.SanitizeBoundingBoxes()]),
    "v2 without sanitising": v2.Compose([v2.ToImage(), *CROPPING, v2.ConvertBoundingBoxFormat("CXCYWH")]),
    "v2 among ours": [T.RandomVerticalFlip(), *CROPPING, v2.SanitizeBoundingBoxes(), T.RandomQuarterTurn()],
    "v2 in a branch": [T.RandomApply([*CROPPING, v2.SanitizeBoundingBoxes()], 0.8)],
    "albumentations coco": albumentations("coco", label_fields=["category"]),
    "albumentations voc": albumentations("pascal_voc", label_fields=["a", "b"]),
    "albumentations yolo": albumentations("yolo"),
    "albumentations without bbox_params": albumentations(None),
    "albumentations among ours": [T.RandomVerticalFlip(), A.RandomCrop(50, 40), T.Resize(80)],
    "image only": [
        T.RandomCrop((50, 40)),
        v1.RandomAutocontrast(),
        lambda image, gain=1: image * gain,
    ],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_boxes_follow_the_pixels_and_keep_their_fields(folder, name):
    data, kept = served(folder, PIPELINES[name]), 0
    records = {record["id"]: record for record in coco.painted(folder / "again", 16, 100)["annotations"]}
    for batch in data.loader("train"):
        for sample, ids in zip(data.samples(batch), batch["label"]["objects/id"].tolist(), strict=True):
            assert {*sample.labels} >= {n + 1 for n in range(3) if (sample.pixels[n] > 127).sum() > 150}
            for box, label, crowd, own in zip(sample.xyxy, sample.labels, sample.crowd, ids, strict=False):
                ys, xs = np.nonzero(sample.pixels[label - 1].numpy() > 127)
                assert np.abs(box - [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).max() <= 1
                record, kept = records[own], kept + 1
                assert (record["image_id"], record["iscrowd"]) == (sample.image_id, crowd)
                assert coco.CATEGORIES[record["category_id"]] == data.classes[label]
    assert 10 < kept < len(records)


def test_alone_a_callable_gets_a_pil_image_and_tv_tensors_and_may_relabel(folder):
    def one_class(image, target):
        assert isinstance(image, Image.Image)
        assert isinstance(target["boxes"], tv_tensors.BoundingBoxes)
        return image, target | {"labels": torch.ones_like(target["labels"])}

    assert served(folder, one_class).batch("val")["label"]["labels"].unique().tolist() == [0, 1]


def test_area_follows_a_foreign_resize(folder):
    label = served(folder, v2.Resize((150, 90))).batch("val")["label"]
    assert torch.allclose(label["area"], 0.75 * label["boxes"][..., 2:].prod(-1) * 150 * 90, rtol=1e-4)


def test_callables_that_would_misplace_boxes_are_refused(folder):
    with pytest.raises(ValueError, match=r"RandomHorizontalFlip would move the pixels.*v2"):
        served(folder, v1.Compose([v1.RandomHorizontalFlip(), v1.ToTensor()]))
    with pytest.raises(ValueError, match="changes the size of an image"):
        served(folder, [lambda image: image[:, 5:]]).batch()
    with pytest.raises(ValueError, match=r"must return \(image, target\)"):
        served(folder, lambda image, target: image).batch()


def test_boxes_that_have_lost_their_format_are_refused_rather_than_dropped(folder):
    bare = v2.Compose([v2.ToImage(), v2.ConvertBoundingBoxFormat("CXCYWH"), v2.ToPureTensor()])
    with pytest.raises(ValueError, match="not xyxy"):
        served(folder, bare).batch()


def test_albumentations_gives_the_same_batches_with_any_workers(folder, arrays):
    def epochs(data, pick):
        loader = data.loader("train")
        return [torch.cat([pick(batch) for batch in loader]) for _ in range(2)]

    noisy = A.Compose([A.RandomCrop(12, 12), A.GaussNoise(), A.HorizontalFlip()])
    for make, pick in (
        (lambda **more: served(folder, albumentations("coco"), **more), lambda batch: batch["label"]["boxes"]),
        (lambda **more: ld.ArrayDataModule(arrays, recipe=ld.Recipe(noisy, []), **more), lambda batch: batch[0]),
    ):
        alone, helped = (epochs(make(num_workers=workers), pick) for workers in (0, 2))
        assert all(map(torch.equal, alone, helped))
        assert not torch.equal(*alone)


def test_the_coins_of_albumentations_ops_fall_independently():
    images = np.zeros((64, 2, 2, 1), np.uint8)
    images[:, 0, 0] = 255
    flips = ld.Recipe(A.Compose([A.HorizontalFlip(), A.VerticalFlip()]), [])
    (batch,) = ld.ArrayDataModule(images, recipe=flips, val_split=0, batch_size=64, returns=["image"]).batch()
    assert batch.flatten(1).argmax(1).unique().tolist() == [0, 1, 2, 3]
