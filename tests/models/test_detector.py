"""Real detectors on our batches."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import lightning as L
import pytest
import torch
from PIL import Image
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Detector
from tests.datamodules.test_detection import FORMATS, scored, small
from tests.layouts import coco

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    coco.write(folder := tmp_path_factory.mktemp("coco"), None)
    return folder


class PaintFinder(torch.nn.Module):
    """Finds each red and green rectangle exactly, and no blue one, so that the true score is known."""

    def __init__(self, transform, first_label):
        super().__init__()
        self.transform, self.first_label = transform, first_label

    def forward(self, images):
        found = []
        for image in images:
            points = {n: (image[n] > 0.5).nonzero().flip(1) for n in range(2) if image[n].max() > 0.5}
            boxes = torch.tensor([[*xy.min(0)[0], *xy.max(0)[0] + 1] for xy in points.values()]).reshape(-1, 4)
            labels = torch.tensor(list(points), dtype=torch.int64) + self.first_label + 1
            found.append({"boxes": boxes.float(), "scores": torch.ones(len(labels)), "labels": labels})
        return found


def paint_finder(folder, target_format):
    ops = [T.PadToSquare(), T.Resize((600, 600)), T.ToRange()]
    data = small(folder, target_format, train_transforms=ops, eval_transforms=ops, eval_subset=5, batch_size=2)
    model = Detector(data.num_classes)
    model.network = PaintFinder(model.network.transform, data.classes.index("red"))
    return model, data


@pytest.mark.parametrize("target_format", FORMATS)
def test_the_detector_reports_the_map_of_its_predictions(folder, target_format):
    model, data = paint_finder(folder, target_format)
    (scores,) = L.Trainer(accelerator="cpu", **QUIET).validate(model, data, verbose=False)
    assert scores["val_map"] == pytest.approx(2 / 3)
    records = [record for batch in L.Trainer(accelerator="cpu", **QUIET).predict(model, data) for record in batch]
    assert {record["category_id"] for record in records} == {1, 3}


def test_the_map_is_the_same_on_two_devices_with_unequal_shares(folder):
    script = f"""
import lightning as L
from tests.models.test_detector import QUIET, paint_finder
model, data = paint_finder({str(folder)!r}, "padded")
trainer = L.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", **QUIET)
print(trainer.validate(model, data, verbose=False)[0]["val_map"])
"""
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout.split()[-1]) == pytest.approx(2 / 3)


@pytest.mark.parametrize("target_format", FORMATS)
def test_the_detector_trains_on_each_format(folder, target_format):
    data = small(folder, target_format, batch_size=2)
    sizes = {"min_size": 96, "max_size": 128} if target_format == "torchvision" else {}
    model = Detector(data.num_classes, **sizes)
    model.network.rpn._post_nms_top_n = {"training": 20, "testing": 20}  # the box head is most of the time
    head = model.network.roi_heads.box_predictor.cls_score.weight
    before, trainer = head.detach().clone(), L.Trainer(accelerator="cpu", fast_dev_run=True, **QUIET)
    trainer.fit(model, data)
    assert head.isfinite().all()
    assert not torch.equal(head, before)
    assert 0 <= trainer.callback_metrics["val_map"] <= 1


def test_faster_rcnn_takes_a_training_step_on_a_batch_as_it_comes(samples):
    data = small(samples / "coco", batch_size=2)
    sizes = {"min_size": 96, "max_size": 128, "box_batch_size_per_image": 16}
    model = fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=data.num_classes, **sizes)
    sum(model(*data.batch()).values()).backward()
    assert 0 < model.roi_heads.box_predictor.bbox_pred.weight.grad.abs().sum() < torch.inf


@pytest.fixture(scope="module")
def detr(needs):
    import transformers

    try:
        model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
        return model, transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    except OSError:
        needs(False, "facebook/detr-resnet-50")


def detr_scores(model, processor, root, max_size, count):
    """The mAP on the first validation images through our batches, and through transformers' own processor."""
    options = {"category_ids": "original", "batch_size": 1}
    data = small(root, "huggingface", recipe=ld.recipes.detr(max_size), **options)
    size, ours, theirs = {"shortest_edge": 800 * max_size // 1333, "longest_edge": max_size}, [], []
    for batch in islice(data.loader("val"), count):
        (target,) = batch["labels"]
        image_id = int(target["image_id"])
        own = processor(Image.open(root / f"val2017/{image_id:012}.jpg").convert("RGB"), size=size, return_tensors="pt")
        with torch.no_grad():
            output, their_output = model.eval()(batch["pixel_values"], batch["pixel_mask"]), model(**own)
        scores, labels = output.logits.softmax(-1)[..., :-1].max(-1)
        ours += data.to_coco([image_id], output.pred_boxes, scores, labels)
        (found,) = processor.post_process_object_detection(their_output, 0, target["orig_size"][None])
        theirs += [
            {"image_id": image_id, "category_id": label, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
            for (x0, y0, x1, y1), score, label in zip(
                *(found[n].tolist() for n in ("boxes", "scores", "labels")), strict=True
            )
        ]
    annotations, ids = root / "annotations/instances_val2017.json", {record["image_id"] for record in theirs}
    return [scored(annotations, records, ids)[0] for records in (ours, theirs)]


def test_pretrained_detr_scores_as_through_its_own_processor(samples, detr):
    ours, theirs = detr_scores(*detr, samples / "coco", max_size=500, count=4)
    assert theirs > 0.2
    assert ours == pytest.approx(theirs, abs=0.01)


def test_a_huggingface_batch_equals_the_processors_and_detr_trains_on_it(samples, detr):
    model, processor = detr
    root, size = samples / "coco", {"shortest_edge": 120, "longest_edge": 200}
    data = small(root, "huggingface", category_ids="original", recipe=ld.recipes.detr(200), batch_size=2)
    ours, file = data.batch("val"), json.loads((root / "annotations/instances_val2017.json").read_text())
    images = [Image.open(root / "val2017" / image["file_name"]) for image in file["images"][:2]]
    annotations = [
        {"image_id": image["id"], "annotations": [box for box in file["annotations"] if box["image_id"] == image["id"]]}
        for image in file["images"][:2]
    ]
    theirs = processor(images, annotations=annotations, size=size, return_tensors="pt")
    torch.testing.assert_close(ours["pixel_mask"], theirs["pixel_mask"])
    assert (ours["pixel_values"] - theirs["pixel_values"]).abs().mean() < 0.02  # about one grey level
    for image, annotation, target in zip(images, annotations, ours["labels"], strict=True):
        (expected,) = processor([image], annotations=[annotation], size=size, return_tensors="pt")["labels"]
        objects = target["iscrowd"] == 0  # the processor drops crowds in evaluation too
        for name, value in target.items():
            torch.testing.assert_close(
                value if name in ("image_id", "size", "orig_size") else value[objects], expected[name]
            )
    model.train()(**data.batch("train")).loss.backward()
    assert 0 < model.class_labels_classifier.weight.grad.abs().sum() < torch.inf


def test_sizes_for_a_network_that_does_not_resize_draw_a_warning(folder):
    data = small(folder, "padded")
    model = Detector(data.num_classes, "fasterrcnn_resnet18_small", min_size=64)
    with pytest.warns(ld.DataWarning, match="min_size has no effect"):
        L.Trainer(accelerator="cpu", limit_val_batches=0, **QUIET).validate(model, data, verbose=False)
