"""Masks and keypoints on their way back to COCO records, checked with pycocotools."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.nn.functional import interpolate
from torchmetrics.detection import MeanAveragePrecision
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.tasks.detection.predictions import Frame
from tests.painted_objects import Painted, served

FORMATS = ["torchvision", "huggingface", "padded", "yolo"]
LOSSLESS = [
    T.RandomHorizontalFlip(1),
    T.RandomVerticalFlip(1),
    T.RandomQuarterTurn(1),
    T.PadToSquare(),
    v2.Pad(3),
]


def echo(data, batch, **changes):
    """The records of a model that predicts a batch's own targets, in pixels and without padding."""
    samples = data.samples(batch)
    columns = {
        "boxes": [sample.xyxy for sample in samples],
        "scores": [np.ones(len(sample.labels)) for sample in samples],
        "labels": [sample.labels for sample in samples],
        "masks": [sample.masks for sample in samples] if data.masks else None,
        "keypoints": [sample.keypoints for sample in samples] if data.keypoints else None,
        "box_format": "xyxy_transformed",
    }
    return data.to_coco([sample.image_id for sample in samples], **columns | changes, split="val")


def own_columns(batch, name):
    """Image ids, boxes, labels, and masks or keypoints, just as a batch has them."""
    if isinstance(batch, tuple):
        return [[target[key] for target in batch[1]] for key in ("image_id", "boxes", "labels", name)]
    if "label" in batch:
        return [batch["label"][key] for key in ("image/id", "boxes", "labels", name)]
    if "labels" in batch:
        return [[target[key] for target in batch["labels"]] for key in ("image_id", "boxes", "class_labels", name)]
    images = [batch["batch_idx"] == place for place in range(len(batch["img"]))]
    columns = batch["bboxes"], batch["cls"][:, 0], batch[name]
    return [batch["image_id"], *([column[own] for own in images] for column in columns)]


def coco_stats(truth, records, iou_type, sigmas=None):
    known = COCO()
    known.dataset = json.loads(json.dumps(truth))
    known.createIndex()
    scorer = COCOeval(known, known.loadRes(json.loads(json.dumps(records))), iou_type)
    if sigmas is not None:
        scorer.params.kpt_oks_sigmas = sigmas
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats


def unresized(folder, target_format, name):
    ops = [T.RandomHorizontalFlip(int(name == "keypoints")), T.ToRange()]  # a mirrored polygon is rounded differently
    options = {"pad_to": 640, "max_boxes": 40} if target_format == "padded" else {}
    options |= {name: True, "batch_size": 3, "num_workers": 0}
    data = ld.CocoDataModule(folder, target_format=target_format, train_transforms=ops, eval_transforms=ops, **options)
    records = []
    for batch in data.loader("val"):
        ids, boxes, labels, parts = own_columns(batch, name)
        records += data.to_coco(ids, boxes, [torch.ones(len(own)) for own in labels], labels, **{name: parts})
    return data, records


@pytest.mark.parametrize("target_format", FORMATS[:3])
def test_cocos_own_masks_come_back_pixel_for_pixel_and_score_1(samples, target_format):
    data, records = unresized(samples / "coco", target_format, "masks")
    file = COCO(samples / "coco/annotations/instances_val2017.json")
    expected = [(one["image_id"], file.annToRLE(one)["counts"].decode()) for one in file.anns.values()]
    assert sorted((record["image_id"], record["segmentation"]["counts"]) for record in records) == sorted(expected)
    assert coco_stats(data.coco_ground_truth(), records, "segm")[0] == pytest.approx(1)


@pytest.mark.parametrize("target_format", FORMATS)
def test_cocos_own_keypoints_and_boxes_come_back_through_a_mirror_and_score_1(samples, target_format):
    data, records = unresized(samples / "coco_keypoints", target_format, "keypoints")
    file = json.loads((samples / "coco_keypoints/annotations/person_keypoints_val2017.json").read_text())
    expected = sorted(one["keypoints"] for one in file["annotations"])
    assert sorted(np.round([record["keypoints"] for record in records], 2).tolist()) == expected
    labelled = [record for record in records if any(record["keypoints"])]
    for truth in file, data.coco_ground_truth():
        assert coco_stats(truth, labelled, "keypoints")[0] == pytest.approx(1)
        assert coco_stats(truth, records, "bbox")[0] == pytest.approx(1)
    (ours,), (theirs,) = data.coco_ground_truth()["categories"], file["categories"]
    assert (ours["keypoints"], ours["skeleton"]) == (theirs["keypoints"], theirs["skeleton"])


@pytest.mark.parametrize(("folder", "name"), [("yolo_pose/coco8-pose", "keypoints"), ("yolo_detect/colony", "bbox")])
def test_a_yolo_export_scores_1_through_the_letterbox(samples, folder, name):
    options = {"target_format": "yolo", "recipe": ld.recipes.yolo(160), "batch_size": 3, "num_workers": 0}
    data, records = ld.YoloDataModule(samples / folder, keypoints=name == "keypoints", **options), []
    for batch in data.loader("val"):
        ids, boxes, labels, points = own_columns(batch, "keypoints" if data.keypoints else "bboxes")
        scores, points = [torch.ones(len(own)) for own in labels], points if data.keypoints else None
        records += data.to_coco(ids, boxes, scores, labels, keypoints=points, split="val")
    assert coco_stats(data.coco_ground_truth(), records, "bbox")[0] == pytest.approx(1)
    assert coco_stats(data.coco_ground_truth(), records, name)[0] == pytest.approx(1)


@given(st.lists(st.sampled_from(LOSSLESS), max_size=3))
def test_flips_turns_and_pads_are_undone_exactly(ops):
    source = Painted(count=2)
    data = served(ops, source)
    records = echo(data, data.batch("val"))
    masks = [coco_masks.decode(record["segmentation"]) for record in records]
    assert all(np.array_equal(a, b) for a, b in zip(masks, [*source.masks[0], *source.masks[1]], strict=True))
    points = np.reshape([record["keypoints"] for record in records], (6, 3, 3))
    np.testing.assert_allclose(points[..., :2], np.concatenate(source.keypoints), atol=0.01)


def test_a_foreign_mirror_is_undone_and_its_points_are_swapped_back():
    source = Painted(count=1)
    data = served([v2.RandomHorizontalFlip(1)], source)
    records = echo(data, data.batch("val"))
    np.testing.assert_array_equal([coco_masks.decode(record["segmentation"]) for record in records], source.masks[0])
    points = np.reshape([record["keypoints"] for record in records], (3, 3, 3))
    np.testing.assert_allclose(points[..., :2], source.keypoints[0], atol=1.01)  # torchvision's is W - 1 - x


@given(st.tuples(*[st.integers(3, 40)] * 4), st.integers(0, 99))
def test_probabilities_are_resized_as_torch_does_it_and_then_cut_at_a_half(sides, seed):
    size, original = np.array(sides[:2]), np.array(sides[2:])
    probabilities = torch.zeros(*size)
    probabilities[1:, :-1] = torch.rand(*size - 1, generator=torch.Generator().manual_seed(seed))
    frame = Frame(size, np.eye(3, 2) * (original / size)[::-1])
    expected = interpolate(probabilities[None, None], original.tolist(), mode="bilinear")[0, 0].numpy()
    clear = np.abs(expected - 0.5) > 1e-4
    np.testing.assert_array_equal(frame.original_mask(probabilities.numpy(), original)[clear], expected[clear] > 0.5)


def test_what_a_crop_has_cut_off_stays_empty():
    source = Painted(count=1)
    data = served([T.CenterCrop(20)], source)
    (mask,) = data.original_masks([0], [torch.ones(1, 1, 20, 20, dtype=torch.bfloat16)], split="val")[0]
    shown = torch.from_numpy(source.images[0])[mask].reshape(20, 20, 3)
    assert shown.equal(data.batch("val")[0][0].permute(1, 2, 0))


def test_masks_and_keypoints_on_the_original_are_taken_as_they_are():
    source = Painted(count=1)
    data = served([T.Resize((30, 40)), T.RandomHorizontalFlip(1)], source)
    (truth,) = data.ground_truth([0], split="val")
    columns = {"boxes": [truth["boxes"]], "masks": source.masks, "keypoints": source.keypoints}
    records = echo(data, data.batch("val"), **columns, box_format="xyxy")
    np.testing.assert_array_equal([coco_masks.decode(record["segmentation"]) for record in records], source.masks[0])
    np.testing.assert_array_equal([record["keypoints"][::3] for record in records], source.keypoints[0][..., 0])
    np.testing.assert_array_equal(truth["keypoints"][..., :2], source.keypoints[0])


def test_torchmetrics_scores_the_original_masks():
    source = Painted()
    data = served([T.PadToSquare(), T.RandomVerticalFlip(1)], source)
    ids, _, labels, masks = own_columns(data.batch("val"), "masks")
    truth, found = data.ground_truth(ids, split="val"), data.original_masks(ids, masks, split="val")
    assert all(np.array_equal(own["masks"], painted) for own, painted in zip(truth, source.masks, strict=True))
    metric = MeanAveragePrecision(iou_type="segm")
    metric.update(
        [{"masks": a, "labels": b, "scores": torch.ones(3)} for a, b in zip(found, labels, strict=True)], truth
    )
    assert metric.compute()["map"] == 1


def test_an_image_without_predictions_gives_no_record():
    data = served([], Painted(count=1))
    assert data.to_coco([0], [[]], [[]], [[]], masks=[[]], keypoints=[[]], split="val") == []


SHAPE = Painted(count=1).images[0].shape[:2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"masks": [torch.full((3, 40, 40), -2.0)]}, "logits.sigmoid"),
        ({"masks": [torch.full((3, 40, 40), torch.nan)]}, "values from nan"),
        ({"masks": [torch.ones(3, 10, 10)]}, "Enlarge them"),
        ({"masks": [torch.ones(3, *SHAPE)]}, 'as the original has.*box_format="xyxy"'),
        ({"masks": [torch.ones(2, 40, 40)]}, "3 boxes, but 2 masks"),
        ({"masks": [torch.ones(3, 2, 40, 40)]}, r"\(M, 1, H, W\)"),
        ({"masks": []}, "masks for 0 images"),
        ({"box_format": "xyxy"}, 'pass box_format="xyxy_transformed"'),
        ({"keypoints": [torch.ones(3, 9)]}, r"\(K, 2\) or \(K, 3\)"),
        ({"keypoints": [torch.ones(3, 17, 3)]}, "17 keypoints for each box, but the data has 3"),
        ({"keypoints": [torch.full((3, 3, 2), 0.5)]}, "look like shares"),
        ({"keypoints": [torch.full((3, 3, 2), torch.inf)]}, "not all finite"),
        ({"boxes": [torch.full((3, 4), 0.5)], "masks": None, "box_format": "cxcywh_normalized"}, "look like pixels"),
    ],
)
def test_masks_and_keypoints_that_cannot_be_what_is_stated_are_refused(changes, message):
    data = served([T.Resize((40, 40))], Painted(count=1))
    with pytest.raises(ValueError, match=message):
        echo(data, data.batch("val"), **changes)
