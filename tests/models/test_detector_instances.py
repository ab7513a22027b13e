"""The reference detector with masks and keypoints."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Detector
from tests.painted_objects import Painted, served
from tests.results.pages import headline
from tests.tasks.test_scoring import FORMATS, coco_stats
from tests.trainers import trainer

SMALL = {"masks": "maskrcnn_resnet18_small", "keypoints": "keypointrcnn_resnet18_small"}


def pair(part, target_format="torchvision", count=2):
    options = {"masks": part == "masks", "keypoints": part == "keypoints", "target_format": target_format}
    options |= {"pad_to": 96, "max_boxes": 3} if target_format == "padded" else {}
    data = served([T.RandomHorizontalFlip(1), T.ToRange()], Painted(count=count), batch_size=2, **options)
    points = {"num_keypoints": 3} if part == "keypoints" else {}
    sizes = {"min_size": 64, "max_size": 96} if target_format == "torchvision" else {}
    return Detector(data.num_classes, SMALL[part], **sizes, **points), data


@pytest.mark.parametrize(("part", "target_format"), list(zip(["masks", "keypoints"] * 2, FORMATS[::-1], strict=True)))
def test_the_head_for_masks_or_keypoints_learns_from_each_format(part, target_format):
    name = part.removesuffix("s")
    model, data = pair(part, target_format)
    weights = next(getattr(model.network.roi_heads, f"{name}_predictor").parameters())
    run = trainer(fast_dev_run=True)
    before = weights.detach().clone()
    run.fit(model, data)
    assert weights.isfinite().all()
    assert (weights - before).abs().max() > 5e-5  # a step of AdamW, and more than its decay
    assert 0 <= run.callback_metrics[f"val_{name}_map"] <= 1


class Sloppy(torch.nn.Module):
    """Finds each painted object in a mirrored image. Its masks and points are the worse, the later its channel."""

    def __init__(self, transform):
        super().__init__()
        self.transform = transform

    def forward(self, images):
        return [self.found(image > 0) for image in images]

    def found(self, planes):
        corners = torch.stack([plane.nonzero().min(0)[0].flip(0) for plane in planes]).float()
        masks = torch.stack([plane.roll(2 * channel, 1) for channel, plane in enumerate(planes)])
        points = corners[:, None] + torch.tensor([[31, 31], [9, 31], [31, 9]]) + 9 * torch.arange(3)[:, None, None]
        return {
            "boxes": torch.hstack([corners, corners + 40]),
            "scores": corners.sum(1).div(200),
            "labels": torch.arange(3) + 2,
            "masks": 0.9 * masks[:, None],
            "keypoints": torch.dstack([points, torch.ones(3, 3)]),
        }


@pytest.mark.parametrize(
    ("part", "name", "iou_type"), [("masks", "mask", "segm"), ("keypoints", "keypoint", "keypoints")]
)
def test_the_log_the_report_and_the_file_have_pycocotools_score(part, name, iou_type, tmp_path):
    model, data = pair(part, count=5)
    model.network = Sloppy(model.network.transform)
    run = trainer(callbacks=[ld.EvaluationReport(tmp_path / "r.html"), ld.PredictionFile(tmp_path / "out.json")])
    (logged,) = run.validate(model, data, verbose=False)
    run.predict(model, data)
    records = json.loads((tmp_path / "out.json").read_text())
    expected = coco_stats(data.coco_ground_truth(), records, iou_type, np.full(3, 1 / 3))
    assert 0.4 < expected[0] < 0.95
    names = ["", "_50", "_75", *["_small"] * (part == "masks"), "_medium", "_large"]
    assert [logged[f"val_{name}_map{end}"] for end in names] == pytest.approx(expected[: len(names)].tolist())
    figures = headline((tmp_path / "r.html").read_text("utf-8"))
    assert (figures["mAP"], logged["val_map"], figures[f"{name} mAP"]) == (1, 1, round(expected[0], 4))


def test_masks_are_predicted_on_new_images(tmp_path):
    model, data = pair("masks")
    model.network, image = Sloppy(model.network.transform), Painted().images[0]
    Image.fromarray(image).save(tmp_path / "new.png")
    ((red, _, _),) = trainer().predict(model, ld.NewImages(tmp_path, like=data))
    np.testing.assert_array_equal(coco_masks.decode(red["segmentation"]), image[..., 0] > 0)


@pytest.mark.parametrize(
    ("architecture", "parts", "message"),
    [
        (SMALL["masks"], [], "Give the DataModule masks=True"),
        (SMALL["masks"], ["masks", "keypoints"], 'architecture="keypointrcnn_'),
        (SMALL["keypoints"], [], "Give the DataModule keypoints=True"),
        (SMALL["keypoints"], ["keypoints"], "num_keypoints=3"),
        ("fasterrcnn_mobilenet_v3_large_320_fpn", ["masks"], 'architecture="maskrcnn_'),
    ],
)
def test_data_that_does_not_fit_the_architecture_is_refused(architecture, parts, message):
    data = served([T.ToRange()], masks="masks" in parts, keypoints="keypoints" in parts)
    with pytest.raises(ValueError, match=message):
        trainer().fit(Detector(data.num_classes, architecture), data)


def test_a_detector_of_boxes_trains_on_pasted_objects():
    source, ops = Painted(count=2), [T.Resize((64, 64)), T.ToRange()]
    options = {"train_transforms": [ops[0], T.CopyPaste(), ops[1]], "eval_transforms": ops, "num_workers": 0}
    data = ld.DataModule(source, val=source, masks=True, target_format="yolo", batch_size=2, **options)
    model, run = Detector(data.num_classes), trainer(fast_dev_run=True)
    model.network.rpn._post_nms_top_n = {"training": 20, "testing": 20}  # the box head is most of the time
    run.fit(model, data)
    assert 0 < run.callback_metrics["train_loss"] < torch.inf


def test_num_keypoints_is_refused_where_it_would_be_ignored():
    with pytest.raises(ValueError, match="for a Keypoint R-CNN"):
        Detector(3, SMALL["masks"], num_keypoints=5)


def test_torchvisions_keypoint_rcnn_gets_the_number_of_points():
    network = Detector(1, "keypointrcnn_resnet50_fpn", num_keypoints=5).network
    assert network.roi_heads.keypoint_predictor.out_channels == 5
