"""Objects as COCO's records, and pycocotools' scores for them."""

import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.objects import id_number

Record = dict[str, Any]
IouType = Literal["bbox", "segm", "keypoints"]

RECORD_KEYS: Mapping[IouType, str] = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}
"""What a record must have for each kind of score."""


def rle_of_bitmap(bitmap: np.ndarray) -> Record:
    """An (H, W) bool mask as an RLE whose counts are a string."""
    from pycocotools import mask

    return _for_json(mask.encode(np.asfortranarray(bitmap).view(np.uint8)))


def segmentation(masks: InstanceMasks, number: int) -> list[list[float]] | Record:
    """The ``segmentation`` of one object: its polygons, or an RLE whose counts are a string."""
    from pycocotools import mask

    start, stop = masks.runs.offsets[number : number + 2]
    if stop > start:
        size = masks.run_sizes[number].tolist()
        return _for_json(mask.frPyObjects({"counts": masks.runs.values[start:stop], "size": size}, *size))
    first, last = masks.polygons.offsets[number : number + 2]
    rings = masks.polygons.values
    return [rings.values[start:stop].ravel().tolist() for start, stop in pairwise(rings.offsets[first : last + 1])]


def _for_json(rle: Any) -> Record:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


class Precisions(NamedTuple):
    """What pycocotools has found.

    Attributes:
        by_area: For ``"all"``, ``"small"`` (not with keypoints), ``"medium"`` and ``"large"``, the precisions by
            overlap, recall and class: (10, 101, classes). They are NaN for a class that has no such object.
    """

    by_area: Mapping[str, np.ndarray]

    def by_class(self) -> dict[str, np.ndarray]:
        """(classes,) each of AP, AP50 and AP75."""
        every = self.by_area["all"]
        return {"AP": every.mean((0, 1)), "AP50": every[0].mean(0), "AP75": every[5].mean(0)}

    def means(self) -> dict[str, float]:
        """``map``, ``map_50``, ``map_75``, ``map_large`` and its kin. As in pycocotools, -1 stands for no object."""
        every = self.by_area["all"]
        chosen = {"map": every, "map_50": every[0], "map_75": every[5]}
        chosen |= {f"map_{area}": values for area, values in self.by_area.items() if area != "all"}
        return {name: -1.0 if np.isnan(values).all() else float(np.nanmean(values)) for name, values in chosen.items()}


def evaluate(truth: Record, records: Sequence[Record], iou_type: IouType) -> Precisions:
    """Score result records against the content of a COCO file, as ``COCOeval`` does after ``loadRes``.

    Keypoints have COCO's sigmas if there are 17 of them, and else the sigma 1 / K.
    """
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    # pycocotools sorts ids, and needs them all to be of one type.
    image_numbers = {image["id"]: id_number(image["id"]) for image in truth["images"]}
    labels = {category["id"]: label for label, category in enumerate(truth["categories"])}

    def as_coco(given: Iterable[Record]) -> COCO:
        annotations = []
        for number, record in enumerate(given, 1):
            ids = {"id": number, "image_id": image_numbers[record["image_id"]]}
            usual = {"area": record["bbox"][2] * record["bbox"][3], "iscrowd": 0}
            annotations.append(usual | record | ids | {"category_id": labels[record["category_id"]]})
        coco = COCO()
        coco.dataset = {
            "images": [image | {"id": image_numbers[image["id"]]} for image in truth["images"]],
            "categories": [{"id": label} for label in labels.values()],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(as_coco(truth["annotations"]), as_coco(records), iou_type)
        scorer.params.maxDets = scorer.params.maxDets[-1:]  # the others are only for recalls
        if iou_type == "keypoints" and truth["annotations"]:
            count = len(truth["annotations"][0]["keypoints"]) // 3
            if count != len(scorer.params.kpt_oks_sigmas):
                scorer.params.kpt_oks_sigmas = np.full(count, 1 / count)
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0]
    precision = np.where(precision < 0, np.nan, precision)
    return Precisions({area: precision[..., place] for place, area in enumerate(scorer.params.areaRngLbl)})
