"""The target formats, and the way back from them."""

import json

import lightning as L
import numpy as np
import psutil
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.utils._pytree import tree_leaves
from torchmetrics.detection import MeanAveragePrecision
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from tests.layouts import coco

FORMATS = ["torchvision", "huggingface", "padded"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    coco.write(folder := tmp_path_factory.mktemp("coco"), None)
    return folder


def small(folder, target_format="torchvision", **options):
    usual = {"num_workers": 0} | ({} if "global_batch_size" in options else {"batch_size": 4})
    if target_format != "torchvision" and "eval_transforms" not in options:
        usual["recipe"] = ld.recipes.detr(160)
    return ld.CocoDataModule(folder, target_format=target_format, **usual | options)


def own_fields(batch):
    """Image ids, boxes and labels, as they are in a batch."""
    if isinstance(batch, tuple):
        return [[target[name] for target in batch[1]] for name in ("image_id", "boxes", "labels")]
    if "label" in batch:
        return [batch["label"][name] for name in ("image/id", "boxes", "labels")]
    return [[target[name] for target in batch["labels"]] for name in ("image_id", "boxes", "class_labels")]


def echoed(data, split="val", **options):
    records = []
    for batch in data.loader(split):
        ids, boxes, labels = own_fields(batch)
        records += data.to_coco(ids, boxes, [torch.ones(len(own)) for own in labels], labels, **options)
    return records


def scored(annotations, records, image_ids=None):
    truth = COCO(annotations)
    evaluation = COCOeval(truth, truth.loadRes(records), "bbox")
    evaluation.params.imgIds = sorted(image_ids or truth.getImgIds())
    for stage in evaluation.evaluate, evaluation.accumulate, evaluation.summarize:
        stage()
    return evaluation.stats


@pytest.mark.parametrize("category_ids", ["contiguous", "original"])
@pytest.mark.parametrize("target_format", FORMATS)
def test_ground_truth_sent_through_a_format_scores_a_map_of_one(samples, target_format, category_ids):
    records = echoed(small(samples / "coco", target_format, category_ids=category_ids))
    assert len(records) == 199
    assert scored(samples / "coco/annotations/instances_val2017.json", records)[0] == pytest.approx(1)


@pytest.mark.parametrize("target_format", FORMATS)
@pytest.mark.parametrize(
    "ops",
    [
        [T.Resize((50, 90))],
        [T.PadToSquare(), T.Resize(64, max_size=64)],
        [T.RandomQuarterTurn(), T.RandomHorizontalFlip(), T.LargeScaleJitter(96, (0.5, 1))],
        [v2.Pad((3, 20, 0, 1)), v2.Resize((70, 60))],
    ],
)
def test_to_coco_undoes_the_evaluation_transforms(folder, target_format, ops):
    padding = {"pad_to": 100} if target_format == "padded" else {}
    records = echoed(small(folder, target_format, train_transforms=ops, eval_transforms=ops, **padding))
    expected = json.loads((folder / "annotations/instances_val2017.json").read_text())["annotations"]
    assert [(r["image_id"], r["category_id"]) for r in records] == [(r["image_id"], r["category_id"]) for r in expected]
    assert np.allclose([r["bbox"] for r in records], [r["bbox"] for r in expected], atol=1e-3)


def test_to_coco_undoes_a_crop_and_refuses_a_rotation(folder):
    data = small(folder, eval_transforms=[T.CenterCrop(32), T.ToRange()])
    height, width = data.batch("val")[1][0]["orig_size"].tolist()
    (record,) = data.to_coco([500], [[[2, 4, 12, 24]]], [[0.5]], [[2]])
    assert record["bbox"] == pytest.approx([round((width - 32) / 2) + 2, round((height - 32) / 2) + 4, 10, 20])
    with pytest.raises(ValueError, match="cannot be undone"):
        small(folder, eval_transforms=[T.RandomAffine((30, 30))]).to_coco([500], [[[2, 4, 12, 24]]], [[0.5]], [[2]])


@pytest.mark.parametrize(
    ("box_format", "box"), [("xyxy", [10, 20, 40, 60]), ("xywh", [10, 20, 30, 40]), ("cxcywh", [25, 40, 30, 40])]
)
def test_box_format_takes_other_conventions(folder, box_format, box):
    data = small(folder, "huggingface")
    shares = torch.tensor(box) / data.batch("val")["labels"][0]["orig_size"].flip(0).repeat(2)
    for name, boxes in (box_format, [[box]]), (f"{box_format}_normalized", shares[None, None]):
        (record,) = data.to_coco([500], boxes, [[0.25]], [[2]], box_format=name)
        assert record == {"image_id": 500, "category_id": 7, "bbox": pytest.approx([10, 20, 30, 40]), "score": 0.25}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"boxes": [[[10, 20, 40, 60]]]}, 'cannot be "cxcywh_normalized".*far outside'),
        ({"box_format": "xyxy", "boxes": [[[0.1, 0.2, 0.4, 0.6]]]}, "within one pixel"),
        ({"box_format": "xyxy", "boxes": [[[50, 20, 10, 10]]]}, "negative width"),
        ({"boxes": [[[np.nan, 0, 1, 1]]]}, "not finite"),
        ({"boxes": [[0.5, 0.5, 0.1, 0.1]]}, r"an \(M, 4\)"),
        ({"box_format": "voc"}, "box_format='voc' is not one of"),
        ({"labels": [[7]]}, "label 7.*category_ids"),
        ({"scores": [[1, 1]]}, "one score and one label"),
        ({"image_ids": [500, 501]}, "2 image ids, but boxes for 1"),
        ({"image_ids": [9]}, r"No split has the image ids \[9\]"),
        ({"split": "train"}, "The train split lacks"),
    ],
)
def test_predictions_that_cannot_be_right_are_refused(folder, arguments, message):
    good = {"image_ids": [500], "boxes": [[[0.5, 0.5, 0.1, 0.1]]], "scores": [[1]], "labels": [[0]]}
    with pytest.raises(ValueError, match=message):
        small(folder, "huggingface").to_coco(**good | arguments)


def test_torchmetrics_on_ground_truth_equals_pycocotools(samples):
    data, records = small(samples / "coco", "huggingface"), []
    metric = MeanAveragePrecision(rec_thresholds=np.linspace(0, 1, 101).tolist())
    generator = torch.Generator().manual_seed(0)
    for batch in data.loader("val"):
        ids, boxes, labels = own_fields(batch)
        boxes = [own * (1 + 0.02 * torch.randn(own.shape, generator=generator)) for own in boxes]
        scores = [torch.rand(len(own), generator=generator) for own in boxes]
        records += data.to_coco(ids, boxes, scores, labels)
        found = zip(data.original_boxes(ids, boxes), scores, labels, strict=True)
        metric.update([{"boxes": b, "scores": s, "labels": n} for b, s, n in found], data.ground_truth(ids))
    ours, theirs = metric.compute(), scored(samples / "coco/annotations/instances_val2017.json", records)
    names = "map", "map_50", "map_75", "map_small", "map_medium", "map_large"
    assert [ours[name].item() for name in names] == pytest.approx(theirs[:6].tolist(), abs=1e-5)
    assert 0.1 < theirs[3] < theirs[5] < 1


@pytest.mark.parametrize(
    ("target_format", "category_ids", "classes"),
    [
        ("torchvision", "contiguous", ["background", "red", "green", "blue"]),
        ("padded", "contiguous", ["background", "red", "green", "blue"]),
        ("huggingface", "contiguous", ["red", "green", "blue"]),
        ("torchvision", "original", ["background", "red", "N/A", "green", "N/A", "N/A", "N/A", "blue"]),
        ("huggingface", "original", ["N/A", "red", "N/A", "green", "N/A", "N/A", "N/A", "blue"]),
    ],
)
def test_classes_names_the_paint_in_each_box(folder, target_format, category_ids, classes):
    data = small(folder, target_format, category_ids=category_ids)
    assert (data.classes, data.num_classes) == (classes, len(classes))
    seen = []
    for sample in data.samples(data.batch("train")):
        for box, label in zip(sample.xyxy, sample.labels, strict=True):
            x, y = ((box[:2] + box[2:]) / 2).astype(int)
            seen.append((classes[label], list(coco.COLOURS)[sample.pixels[:, y, x].argmax()]))
    assert len(seen) > 3
    assert all(name == colour for name, colour in seen)


@pytest.mark.parametrize(("target_format", "in_training"), [("torchvision", 0), ("huggingface", 0), ("padded", 1)])
def test_crowd_boxes_are_in_training_batches_only_when_padded(folder, target_format, in_training):
    ops = [T.Resize((40, 40))]
    data = small(folder, target_format, train_transforms=ops, eval_transforms=ops)
    crowds = [
        sum(sample.crowd.sum() for batch in data.loader("train", mode=mode) for sample in data.samples(batch))
        for mode in ("train", "eval")
    ]
    assert crowds == [in_training, 1]


def test_a_torchvision_batch_has_pixels_in_zero_to_one_and_the_same_keys_without_boxes(folder):
    images, targets = small(folder, batch_size=6).batch("val")
    assert (images[0].min(), images[0].max(), images[0].is_contiguous()) == (0, 1, True)
    assert [list(image.shape[1:]) for image in images] == [target["orig_size"].tolist() for target in targets]
    assert {name: (tuple(value.shape), value.dtype) for name, value in targets[-1].items()} == {
        "boxes": ((0, 4), torch.float32),
        "labels": ((0,), torch.int64),
        "area": ((0,), torch.float32),
        "iscrowd": ((0,), torch.int64),
        "image_id": ((), torch.int64),
        "orig_size": ((2,), torch.int64),
    }


def test_a_padded_batch_has_one_shape_and_is_zero_wherever_it_is_padded(folder):
    data = small(folder, "padded", max_boxes=5, recipe=ld.recipes.detr(160, input_range=(1, 2)))
    first, last = data.loader("val")
    assert [leaf.shape for leaf in tree_leaves(first)] == [leaf.shape for leaf in tree_leaves(last)]
    assert (first["inputs"].shape, first["label"]["boxes"].shape) == ((4, 3, 160, 160), (4, 5, 4))
    assert data.dims == (3, 160, 160)
    assert last["batch_mask"].tolist() == [1, 1, 0, 0]
    assert last["label"]["image/id"].tolist() == [504, 505, -1, -1]
    for batch in first, last:
        assert torch.equal(batch["inputs"] != 0, batch["padding_mask"][:, None].expand(-1, 3, -1, -1) == 1)
        assert torch.equal(batch["padding_mask"].sum((1, 2)), batch["label"]["size"].prod(1))
        assert torch.equal(batch["label"]["boxes"].any(2), batch["label"]["labels"] > 0)


def test_substeps_stack_padded_batches(folder):
    stacked, plain = small(folder, "padded", substeps=2).batch(), small(folder, "padded")
    for step in range(2):
        assert all(map(torch.equal, (leaf[step] for leaf in tree_leaves(stacked)), tree_leaves(plain.batch(step=step))))


@pytest.mark.parametrize("target_format", FORMATS)
def test_workers_ranks_and_resuming_change_no_batch(folder, target_format):
    def flat(*batches):
        return [[np.asarray(value).tolist() for value in sample] for one in batches for sample in data.samples(one)]

    data = small(folder, target_format, global_batch_size=4, seed=5)
    expected = [flat(data.batch(epoch=1, step=step)) for step in range(4)]
    helped = small(folder, target_format, global_batch_size=4, seed=5, num_workers=2).loader("train", epoch=1)
    assert [flat(batch) for batch in helped] == expected
    ranks = [data.loader("train", epoch=1, rank=rank, world_size=2) for rank in range(2)]
    assert [flat(*parts) for parts in zip(*ranks, strict=True)] == expected
    stopped, resumed = data.loader("train", epoch=1), data.loader("train")
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert [flat(batch) for batch in resumed] == expected[1:]


def test_keeping_the_targets_of_many_batches_holds_no_file_descriptors(folder):
    batches, kept = iter(small(folder, batch_size=2, num_workers=1).loader("train", endless=True)), []
    next(batches)
    before = psutil.Process().num_fds()
    kept += [next(batches)[1] for _ in range(100)]
    assert psutil.Process().num_fds() <= before + 5


def test_half_precision_leaves_the_loaders_boxes_alone_and_warns_of_lightnings_rounding(folder):
    class Look(L.LightningModule):
        def validation_step(self, batch):
            own = next(iter(self.trainer.val_dataloaders))
            self.types = own["pixel_values"].dtype, own["labels"][0]["boxes"].dtype, batch["labels"][0]["boxes"].dtype

    model, trainer = Look(), L.Trainer(accelerator="cpu", precision="bf16-true", barebones=True)
    with pytest.warns(ld.DataWarning, match="moves boxes"):
        trainer.validate(model, small(folder, "huggingface"))
    assert model.types == (torch.bfloat16, torch.float32, torch.bfloat16)


def test_too_many_boxes_are_found_at_set_up_and_can_be_excluded(samples):
    data = small(samples / "coco", "padded", max_boxes=32)
    for _ in range(2):
        with pytest.raises(ld.DataError, match=r"\d+\.jpg \(image \d+\) has \d+ boxes, more than max_boxes=32"):
            data.setup()
    crowded = [
        f"{split}2017/{image_id:012}.jpg"
        for split in ("train", "val")
        for image_id, boxes in COCO(samples / f"coco/annotations/instances_{split}2017.json").imgToAnns.items()
        if len(boxes) > 32
    ]
    assert sum(small(samples / "coco", "padded", max_boxes=32, exclude=crowded).info().sizes.values()) < 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_format": "detr"}, "target_format='detr' is not one of"),
        ({"category_ids": "own"}, "category_ids='own'"),
        ({"max_boxes": 0}, "max_boxes=0"),
        ({"returns": ["image"]}, "chosen with target_format"),
        ({"substeps": 2}, 'needs target_format="padded"'),
        ({"pad_to": 64}, 'needs target_format="padded"'),
        ({"target_format": "padded", "eval_transforms": [T.Resize(64)]}, "Pass pad_to"),
    ],
)
def test_wrong_options_are_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        ld.CocoDataModule("nowhere", **options)


def test_an_image_larger_than_pad_to_is_refused(folder):
    with pytest.raises(ValueError, match=r"png a side of \d+ pixels, but batches are padded to 50"):
        small(folder, "padded", pad_to=50).batch("val")


@pytest.mark.parametrize("ops", [[T.Normalize(0.5, 0.2)], v2.Compose([v2.Normalize([0.5], [0.2])])])
def test_normalising_for_torchvision_draws_a_warning(ops):
    with pytest.warns(ld.DataWarning, match="twice"):
        ld.CocoDataModule("nowhere", recipe=ld.Recipe(ops, ops))
