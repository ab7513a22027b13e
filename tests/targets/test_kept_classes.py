import json

import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data.sources.arrays import ArraySource
from tests.layouts import coco


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    coco.write(root := tmp_path_factory.mktemp("kept"), None)
    return root


@pytest.mark.parametrize(("category_ids", "labels"), [("contiguous", {7: 1, 1: 2}), ("original", {7: 7, 1: 1})])
def test_kept_classes_are_labelled_in_the_given_order_and_keep_their_ids(folder, category_ids, labels):
    records = json.loads((folder / "annotations/instances_val2017.json").read_text())["annotations"]
    kept = [(own["image_id"], own["category_id"], own["bbox"]) for own in records if own["category_id"] != 3]
    data = ld.CocoDataModule(folder, classes=["blue", "red"], category_ids=category_ids, batch_size=6)
    _, targets = data.batch("val")
    ids, boxes, served = ([target[key] for target in targets] for key in ("image_id", "boxes", "labels"))
    assert torch.cat(served).tolist() == [labels[category] for _, category, _ in kept]
    assert (data.classes[labels[7]], data.classes[labels[1]]) == ("blue", "red")
    predicted = data.to_coco(ids, boxes, [torch.ones(len(own)) for own in served], served)
    for found in predicted, data.coco_ground_truth("val")["annotations"]:
        assert [(own["image_id"], own["category_id"], own["bbox"]) for own in found] == kept
    assert data.info().notes["val"]["objects dropped for being of other classes"] == len(records) - len(kept)


def test_predictions_of_a_model_that_knows_the_other_classes_give_no_record(folder):
    data = ld.CocoDataModule(folder, classes=["red"], category_ids="original")
    records = data.to_coco([500], [torch.tensor([[1.0, 1, 9, 9]] * 2)], [torch.ones(2)], [torch.tensor([7, 1])])
    assert [record["category_id"] for record in records] == [1]


@pytest.mark.parametrize(
    ("classes", "cause"), [(["Red"], 'mean "red"'), ([7], 'id 7 is "blue"'), (["red", "red"], "twice"), ([], "empty")]
)
def test_a_class_that_cannot_be_kept_is_explained(folder, classes, cause):
    with pytest.raises(ld.DataError, match=cause):
        ld.CocoDataModule(folder, classes=classes).setup()


def test_a_source_of_ones_own_is_not_changed():
    source = ArraySource(np.zeros((1, 20, 20, 3), np.uint8), {})
    source.box_annotations = ld.Objects.of([[[1, 1, 5, 5], [6, 6, 9, 9]]], [["a", "b"]], [(20, 20)], ["a", "b"])
    data = ld.DataModule(val=source, classes=["b"])
    assert (data.classes, data.batch("val")[1][0]["boxes"].tolist()) == (["background", "b"], [[6, 6, 9, 9]])
    data.classes = None
    assert data.batch("val")[1][0]["labels"].tolist() == [1, 2]


def test_a_subclass_that_sets_classes_itself_still_renames_them(folder):
    class Renamed(ld.CocoDataModule):
        def __init__(self):
            super().__init__(folder)
            self.classes = ["rot", "grün", "blau"]

    assert Renamed().classes == ["background", "rot", "grün", "blau"]
