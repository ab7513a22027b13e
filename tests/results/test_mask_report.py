import re

import numpy as np
import pytest
from PIL import ExifTags, Image
from sklearn import metrics

import lightning_data as ld
from tests.results.fixed import AS_THEY_ARE
from tests.results.pages import headline, tables
from tests.results.painted import Painter, blocks, flawed, served
from tests.trainers import trainer


def report(folder, count, classes):
    images, masks = flawed(count, classes)
    data = served(images, masks, classes, [f"<i>{row}" for row in range(count)])
    trainer(callbacks=[ld.EvaluationReport(folder / "r.html")]).validate(Painter(classes), data, verbose=False)
    truth, predicted = (np.concatenate([plane[:, 1:].ravel() for plane in planes]) for planes in (masks, images))
    return (folder / "r.html").read_text("utf-8"), truth, predicted


def test_a_report_on_masks_has_scikit_learns_figures_and_the_worst_images_first(tmp_path):
    page, truth, predicted = report(tmp_path, 4, 4)
    expected = {
        "mIoU": metrics.jaccard_score(truth, predicted, average="macro"),
        "pixel accuracy": metrics.accuracy_score(truth, predicted),
    }
    assert headline(page) == pytest.approx(expected, abs=1e-4)
    by_class, matrix = tables(page)
    assert by_class[0] == ["class", "IoU", "precision", "recall", "pixels"]
    scores = metrics.jaccard_score, metrics.precision_score, metrics.recall_score
    columns = [*(score(truth, predicted, average=None) for score in scores), np.bincount(truth)]
    np.testing.assert_allclose(np.array([line[1:] for line in by_class[1:4]], float).T, columns, atol=1e-4)
    assert by_class[4] == ["kind 3", "n/a", "n/a", "n/a", "0"]
    counts = [[int(cell or 0) for cell in line[1:]] for line in matrix[1:]]
    assert counts == metrics.confusion_matrix(truth, predicted, labels=range(4)).tolist()
    assert re.findall(r"&lt;i&gt;(\d)", page) == ["3", "2", "1"]
    assert re.findall(r"([\d.]+)% wrong", page) == ["75.0", "50.0", "25.0"]


def test_with_many_classes_the_commonest_confusions_are_counted_in_pixels(tmp_path):
    page, truth, predicted = report(tmp_path, 16, 30)
    matrix = metrics.confusion_matrix(truth, predicted)
    np.fill_diagonal(matrix, 0)
    true, taken_for = np.unravel_index(matrix.argmax(), matrix.shape)
    expected = [["true", "predicted", "pixels"], [f"kind {true}", f"kind {taken_for}", str(matrix.max())]]
    assert tables(page)[1][:2] == expected
    assert page.count("% wrong") == 12


def test_a_mask_is_turned_with_its_photograph(tmp_path):
    stored, exif = Image.fromarray(blocks((8, 16), 4, 0)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for folder, options in {"images": {"exif": exif}, "masks": {}}.items():
        (tmp_path / folder / "val").mkdir(parents=True)
        stored.save(tmp_path / folder / "val/a.png", **options)
    data = ld.SegmentationDataModule(tmp_path, recipe=AS_THEY_ARE, num_workers=0)
    with pytest.warns(ld.DataWarning, match="turned to fit"):
        trainer(callbacks=[ld.EvaluationReport(tmp_path / "r.html")]).validate(Painter(), data, verbose=False)
    assert headline((tmp_path / "r.html").read_text("utf-8"))["mIoU"] == 1
