"""What a report says for each kind of label. The figures are scikit-learn's and pycocotools'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from sklearn import metrics

from lightning_data.errors import listed
from lightning_data.explore.page import figure_tag
from lightning_data.explore.parts import Part
from lightning_data.explore.tiles import original
from lightning_data.results import markup
from lightning_data.results.mask_sections import MaskTally
from lightning_data.results.outputs import Collector, Outputs
from lightning_data.results.plots import regression_plots
from lightning_data.results.writers import THRESHOLD
from lightning_data.tasks.detection.batcher import objects_of
from lightning_data.tasks.detection.coco_records import RECORD_KEYS, evaluate
from lightning_data.tasks.segmentation.scoring import PixelScores

_MOST_MISTAKES = 24
_MOST_IN_MATRIX = 25  # classes
_MOST_PAIRS = 25
_MOST_IN_CAPTION = 4  # classes or values
_SCORED_PARTS = {"bbox": ("", "Classes"), "segm": ("mask ", "Masks"), "keypoints": ("keypoint ", "Keypoints")}

_PageContent = tuple[dict[str, float], list[str]]  # the main figures, and the markup of each section


@dataclass(frozen=True)
class _Evaluation:
    """The N labelled rows that a model has been run on, and what `needed_of` has kept of its outputs."""

    collector: Collector
    part: Part
    rows: np.ndarray
    values: np.ndarray

    @property
    def names(self) -> Sequence[str]:
        return self.collector.learnt.names

    def truth(self) -> np.ndarray:
        """(N, ...) the labels."""
        return np.asarray(self.part.source.row_targets.take(self.rows))

    def worst(self, heading: str, remark: str, badness: np.ndarray, caption: Callable[[int], list[str]]) -> str:
        """A section with the rows whose (N,) `badness` is greatest. A row with 0 is no mistake."""
        places = np.argsort(-badness, kind="stable")[:_MOST_MISTAKES]
        tiles = []
        for place in places[badness[places] > 0].tolist():
            row = int(self.rows[place])
            tiles.append(original(self.part, row, self.names, [*caption(place), self.part.name_of(row)]))
        return markup.section(heading, remark if tiles else "There are none.", markup.gallery(tiles))


def needed_of(outputs: Outputs, kind: str) -> Outputs:
    """What a report must keep of a step's outputs. With one class to a row, that is the class and its probability.

    Of masks it is nothing, since a `MaskTally` adds them up.
    """
    if kind == "segmentation":
        return Outputs(outputs.places, np.zeros((len(outputs.places), 0)))
    if kind != "multiclass":
        return outputs
    return Outputs(outputs.places, np.column_stack([outputs.values.argmax(1), outputs.values.max(1)]))


def report_page(
    collector: Collector, split: str, outputs: Sequence[Outputs], masks: MaskTally | None, model: str
) -> str:
    """The whole page, from what `needed_of` has kept of each step, or from the tally of its `masks`."""
    data = collector.data
    rows = collector.rows[np.concatenate([step.places for step in outputs])]
    values = np.concatenate([step.values for step in outputs])
    labelled = collector.source.row_targets.labelled()[rows]
    part = Part.of(data._corpus, split, data._corpus.split(split), data._batch_task)
    evaluation = _Evaluation(collector, part, rows[labelled], values[labelled])
    if masks is None:
        figures, sections = _CONTENT_BY_KIND[collector.learnt.kind](evaluation)
    else:
        figures, sections = _segmentation(evaluation, masks)

    summary = f"Scored on {labelled.sum():,} of the split's {len(collector.rows):,} {data._batch_task.unit}."
    unreadable = collector.rows[np.isin(collector.rows, list(collector.skipped))].tolist()
    if unreadable:
        summary += f" Skipped as unreadable: {listed([part.name_of(row) for row in unreadable])}."
    return markup.whole_page(f"{model} on the {split} split", summary, figures, sections)


def _multiclass(evaluation: _Evaluation) -> _PageContent:
    names, truth = evaluation.names, evaluation.truth()
    predicted, confidence = evaluation.values[:, 0].astype(np.int64), evaluation.values[:, 1]
    scores = _class_scores(truth, predicted, len(names))
    figures = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "balanced accuracy": scores["recall"][scores["rows"] > 0].mean(),
        "macro F1": metrics.f1_score(truth, predicted, average="macro", zero_division=0),
    }

    def caption(place: int) -> list[str]:
        return [f"true: {names[truth[place]]}", f"predicted: {names[predicted[place]]} ({confidence[place]:.0%})"]

    wrong = predicted != truth
    remark = f"Of {wrong.sum():,} mistakes. Wrong labels often show up here."
    mistakes = evaluation.worst("Most confident mistakes", remark, wrong * confidence, caption)
    matrix = coo_array((np.ones(len(truth), np.int64), (truth, predicted)), (len(names),) * 2)
    return figures, [_by_class(names, scores, "F1"), *_confusions(names, matrix, "rows"), mistakes]


def _confusions(names: Sequence[str], matrix: coo_array, unit: str) -> list[str]:
    """The confusion matrix. With many classes, the commonest confusions and the part of the matrix that has them."""
    matrix.sum_duplicates()
    remark = "A line for each true class, and a column for each predicted one."
    shown, sections = np.arange(len(names)), []
    if len(names) > _MOST_IN_MATRIX:
        wrong = matrix.row != matrix.col
        if not wrong.any():
            return [markup.section("Confusion matrix", "No class was taken for another.", "")]
        pairs, counts = np.column_stack([matrix.row, matrix.col])[wrong], matrix.data[wrong]
        commonest = np.argsort(-counts, kind="stable")[:_MOST_PAIRS]
        pairs, counts = pairs[commonest], counts[commonest]
        taken, taken_for = ([names[label] for label in column] for column in pairs.T.tolist())
        pair_table = markup.table({"true": taken, "predicted": taken_for, unit: counts}, np.arange(len(pairs)))
        sections.append(markup.section("Commonest confusions", "Which class was taken for which.", pair_table))
        shown = np.array(list(dict.fromkeys(pairs.ravel().tolist()))[:_MOST_IN_MATRIX])
        remark += f" These are the {len(shown)} of {len(names):,} classes with the commonest confusions."
    lines = matrix.tocsr()[shown].toarray()
    body = markup.confusion_table([names[label] for label in shown.tolist()], lines[:, shown], lines.sum(1))
    return [*sections, markup.section("Confusion matrix", remark, body)]


def _multilabel(evaluation: _Evaluation) -> _PageContent:
    names, probabilities = evaluation.names, evaluation.values
    truth, predicted = evaluation.truth() > THRESHOLD, probabilities > THRESHOLD
    if len(names) == 1:  # scikit-learn takes one column for the two classes 0 and 1
        scores = {name: column[1:] for name, column in _class_scores(truth[:, 0], predicted[:, 0], 2).items()}
    else:
        scores = _class_scores(truth, predicted, len(names))
    present = np.flatnonzero(scores["rows"])
    precisions = np.full(len(names), np.nan)
    precisions[present] = [metrics.average_precision_score(truth[:, n], probabilities[:, n]) for n in present]
    scores |= {"AP": precisions, "missed": (truth & ~predicted).sum(0), "added": (predicted & ~truth).sum(0)}
    wrong = truth != predicted
    figures = {
        "micro F1": metrics.f1_score(truth.ravel(), predicted.ravel(), zero_division=0),
        "macro F1": scores["F1"].mean(),
        "mean AP": precisions[present].mean() if len(present) else np.nan,
        "rows wholly right": 1 - wrong.any(1).mean(),
    }

    def caption(place: int) -> list[str]:
        lines = []
        for word, among in ("missed", truth[place]), ("added", predicted[place]):
            labels = np.flatnonzero(wrong[place] & among).tolist()
            if labels:
                lines.append(f"{word}: {_some([f'{names[n]} ({probabilities[place, n]:.0%})' for n in labels])}")
        return lines

    badness = (np.abs(probabilities - truth) * wrong).sum(1)
    remark = f"A class is predicted if its probability is above {THRESHOLD}. {wrong.any(1).sum():,} rows have mistakes."
    return figures, [_by_class(names, scores, "F1"), evaluation.worst("Worst rows", remark, badness, caption)]


def _regression(evaluation: _Evaluation) -> _PageContent:
    predicted = evaluation.values.astype(np.float64)
    truth = evaluation.truth().astype(np.float64).reshape(len(predicted), -1)
    if truth.shape != predicted.shape:
        raise ValueError(f"Each row has {truth.shape[1]} true values, but predict_step returned {predicted.shape[1]}.")
    names = evaluation.collector.learnt.value_names(truth.shape[1])
    known = np.isfinite(truth)
    per_value = [_value_scores(truth[known[:, n], n], predicted[known[:, n], n]) for n in range(len(names))]
    scores = dict(zip(["MAE", "RMSE", "R²", "mean error"], np.array(per_value).T, strict=True))
    figures = {name: scores[name].mean() for name in ("MAE", "RMSE", "R²")}
    by_value = markup.table({"value": list(names), **scores, "rows": known.sum(0)}, np.arange(len(names)))

    # Values may have different units, so a row's errors are added up as multiples of each value's usual error.
    errors = np.where(known, np.abs(predicted - truth), 0) / np.where(scores["MAE"] > 0, scores["MAE"], 1)

    def caption(place: int) -> list[str]:
        largest = np.argsort(-errors[place], kind="stable")[:_MOST_IN_CAPTION]
        return [f"{names[n]}: {truth[place, n]:.4g}, predicted {predicted[place, n]:.4g}" for n in sorted(largest)]

    plots = figure_tag(regression_plots(names, truth, predicted))
    return figures, [
        markup.section("Values", "An error is the predicted value less the true one.", by_value),
        markup.section("Predicted against true", "A perfect model would lie on the line.", plots),
        evaluation.worst("Largest errors", "Wrong labels often show up here.", errors.sum(1), caption),
    ]


def _value_scores(truth: np.ndarray, predicted: np.ndarray) -> list[float]:
    if not len(truth):
        return [np.nan] * 4
    return [
        metrics.mean_absolute_error(truth, predicted),
        metrics.root_mean_squared_error(truth, predicted),
        metrics.r2_score(truth, predicted) if len(truth) > 1 else np.nan,
        (predicted - truth).mean(),
    ]


def _detection(evaluation: _Evaluation) -> _PageContent:
    """The scores of the boxes, and of masks and keypoints where both the data and the records have them."""
    objects, scorer = objects_of(evaluation.part.source), evaluation.collector.data._scorer
    truth = scorer.coco_ground_truth_of(objects.image_ids[evaluation.rows], evaluation.part.name)
    names, records = [category["name"] for category in truth["categories"]], list(chain(*evaluation.values))
    boxes = np.bincount(objects.outlines(evaluation.rows)[1], minlength=len(names))
    served = {"bbox": True, "segm": scorer.task.masks, "keypoints": scorer.task.keypoints}
    figures, sections = {}, []
    for iou_type, key in RECORD_KEYS.items():
        prefix, heading = _SCORED_PARTS[iou_type]
        if not served[iou_type]:
            continue
        if not all(key in record for record in records):
            sections.append(markup.section(heading, f'Not scored: the records of predict_step have no "{key}".', ""))
            continue
        scores = evaluate(truth, records, iou_type).by_class()
        scored = ~np.isnan(scores["AP"])
        for name, column in scores.items():
            figures[f"{prefix}m{name}"] = column[scored].mean() if scored.any() else np.nan
        sections.append(_by_class(names, scores | {"boxes": boxes}, "AP", heading))
    return figures, sections


def _segmentation(evaluation: _Evaluation, masks: MaskTally) -> _PageContent:
    scores = PixelScores(masks.matrix)
    figures = {"mIoU": scores.mean_iou, "pixel accuracy": scores.accuracy}
    by_class = {"IoU": scores.iou, "precision": scores.precision, "recall": scores.recall, "pixels": scores.pixels}
    confusions = _confusions(evaluation.names, coo_array(masks.matrix), "pixels")
    return figures, [_by_class(evaluation.names, by_class, "IoU"), *confusions, masks.worst_images(evaluation.part)]


def _class_scores(truth: np.ndarray, predicted: np.ndarray, count: int) -> dict[str, np.ndarray]:
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(
        truth, predicted, labels=np.arange(count), zero_division=0
    )
    return {"precision": precision, "recall": recall, "F1": f1, "rows": rows.astype(np.int64)}


def _by_class(names: Sequence[str], scores: dict[str, np.ndarray], ranked_by: str, heading: str = "Classes") -> str:
    """The table of all classes. If they are many, the worst come first, and those that the split lacks come last."""
    order, remark = np.arange(len(names)), "In the order of their labels."
    if len(names) > _MOST_IN_MATRIX:
        counts = next(scores[unit] for unit in ("rows", "boxes", "pixels") if unit in scores)
        order, remark = np.lexsort([scores[ranked_by], counts == 0]), f"All {len(names):,}, lowest {ranked_by} first."
    return markup.section(heading, remark, markup.table({"class": list(names), **scores}, order))


def _some(items: Sequence[str]) -> str:
    shown = ", ".join(items[:_MOST_IN_CAPTION])
    if len(items) <= _MOST_IN_CAPTION:
        return shown
    return f"{shown} and {len(items) - _MOST_IN_CAPTION} more"


_CONTENT_BY_KIND = {
    "multiclass": _multiclass,
    "multilabel": _multilabel,
    "regression": _regression,
    "detection": _detection,
}
