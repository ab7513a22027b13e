"""A user's own `Source` serves every task."""

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lightning_data as ld
from lightning_data import transforms as T

BOXES = [[[2, 4, 12, 10]], [], [[0, 0, 8, 8], [20, 10, 40, 20]], [[5, 5, 9, 15]]]
NAMES = [["dog"], [], ["cat", "dog"], ["cat"]]


class Boxed(ld.Source):
    def __init__(self, **changes):
        given = {"boxes": BOXES, "labels": NAMES, "sizes": [(20, 30)] * 4, "classes": ["cat", "dog"]}
        self.box_annotations = ld.Objects.of(**given | changes)

    def __len__(self):
        return 4

    def read(self, rows):
        return np.zeros((len(rows), 20, 30, 3), np.uint8)


class Reviews(ld.Source):
    holds_text = True
    texts = ("good good film", "bad film", "good", "bad")

    def __init__(self):
        self.columns, self.classes = {"label": ["up", "down"] * 2}, ["down", "up"]

    def __len__(self):
        return 4

    def read(self, rows):
        return [self.texts[row] for row in rows]


def test_boxes_follow_the_transforms_and_what_is_clipped_is_counted():
    mirror = ld.Recipe([T.RandomHorizontalFlip(1), T.ToRange()], [T.ToRange()])
    data = ld.DataModule(Boxed(), val_split=0, batch_size=4, shuffle=False, recipe=mirror)
    _, targets = data.batch()
    assert data.classes == ["background", "cat", "dog"]
    assert [target["labels"].tolist() for target in targets] == [[2], [], [1, 2], [1]]
    assert targets[2]["boxes"].tolist() == [[22, 0, 30, 8], [0, 10, 10, 20]]
    assert data.info().notes["train"]["boxes clipped to their image"] == 1
    assert data.statistics().class_counts["train"].tolist() == [2, 2]
    assert data.show().axes


def test_the_ground_truth_as_predictions_scores_one_against_the_coco_dict():
    source = Boxed(image_ids=[0, 7, 3, 9], crowd=[[0], [], [0, 1], [0]])
    data = ld.DataModule(val=source, target_format="huggingface", recipe=ld.recipes.detr(100), batch_size=4)
    targets = data.batch("val")["labels"]
    ids, boxes, labels = ([target[key] for target in targets] for key in ("image_id", "boxes", "class_labels"))
    records = data.to_coco(ids, boxes, [torch.ones(len(own)) for own in boxes], labels)
    truth = COCO()
    truth.dataset = data.coco_ground_truth("val")
    truth.createIndex()
    scores = COCOeval(truth, truth.loadRes(records), "bbox")
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [["dgo"], [], ["cat", "dog"], ["cat"]]}, 'Did you mean "dog"'),
        ({"labels": [[0], [], [1], [0]]}, r"labels of row 2 has the shape \(1,\), but should have \(2,\)"),
        ({"labels": [[0], [], [1, 2], [0]]}, "A box of row 2 has the label 2, of 2 classes"),
        ({"boxes": [[[1, 2, 3]], *BOXES[1:]]}, "boxes of row 0 has the shape"),
        ({"sizes": [(20, 30)]}, "for each of the 4 images"),
        ({"image_ids": [1, 1, 2, 3]}, "an id of its own"),
    ],
)
def test_faulty_objects_are_named(changes, message):
    with pytest.raises(ld.DataError, match=message):
        Boxed(**changes)


def test_texts_are_tokenised():
    data = ld.DataModule(Reviews(), val_split=0, batch_size=4, shuffle=False, sequence_length=4)
    tokens, labels = data.batch()
    assert tokens.tolist() == [[1, 4, 4, 6], [0, 1, 5, 6], [0, 0, 1, 4], [0, 0, 1, 5]]  # a rank + 3, after the start
    assert labels.tolist() == [1, 0, 1, 0]
    assert data.decode(tokens) == list(Reviews.texts)
    assert data.audit().sizes == {"train": 4}


def test_the_members_of_another_task_say_so(arrays):
    data = ld.ArrayDataModule(arrays)
    assert not hasattr(data, "vocab_size")
    with pytest.raises(ld.DataError, match="no boxes"):
        data.coco_ground_truth()
