import html
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import lightning_data as ld
from lightning_data.models import TextClassifier
from tests.released.data import write_reviews
from tests.results.fixed import AS_THEY_ARE, Reader, logits_of, noise
from tests.results.pages import headline, tables
from tests.trainers import Model, fitted, tiny, trainer


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(model, images, labels, **options):
    data = ld.ArrayDataModule(val=(images, labels), recipe=AS_THEY_ARE, batch_size=256, **options)
    trainer(callbacks=[ld.EvaluationReport("report.html")]).validate(model, data, verbose=False)
    return Path("report.html").read_text("utf-8")


def shown_rows(page):
    return [int(row) for row in re.findall(r'"facts">row (\d+)', page)]


def numbers(table):
    return np.array([[float(cell.replace(",", "") or 0) for cell in line[1:]] for line in table[1:]])


@pytest.mark.parametrize("names", [["no", "yes"], ["<script>alert(1)</script>", 'a"&b', "猫", "$x$"]])
def test_figures_confusions_and_mistakes_are_scikit_learns(names):
    images, truth = noise(300), np.arange(300) % len(names)
    probabilities = logits_of(images, len(names)).float().softmax(1).numpy()
    predicted = probabilities.argmax(1)
    page = report(Reader(len(names)), images, truth, classes=names)
    classes, matrix = tables(page)
    assert [line[0] for line in classes[1:]] == matrix[0][1:] == names
    np.testing.assert_allclose(numbers(classes).T, metrics.precision_recall_fscore_support(truth, predicted), atol=6e-5)
    np.testing.assert_array_equal(numbers(matrix), metrics.confusion_matrix(truth, predicted))
    assert headline(page)["balanced accuracy"] == round(metrics.balanced_accuracy_score(truth, predicted), 4)
    confidences = probabilities.max(1) * (predicted != truth)
    assert confidences[shown_rows(page)].tolist() == sorted(confidences, reverse=True)[:24]
    assert page.count("data:image/") == 24
    assert "<script" not in page
    assert "http" not in re.sub(r"base64,[^\"]*", "", page)


def test_a_thousand_classes_give_a_small_page_with_the_worst_first():
    images, truth = noise(2000, 32), np.arange(2000) % 1000
    images.reshape(2000, -1)[:] //= 2
    predicted = np.where(truth == 700, 3, truth)
    images.reshape(2000, -1)[np.arange(2000), predicted] = 255
    page = report(Reader(1000), images, truth)
    classes, pairs, matrix = tables(page)
    assert [line[0] for line in classes[1:3]] == ["700", "3"]
    assert len(classes) == 1001
    assert pairs[1:] == [["700", "3", "2"]]
    assert matrix == [["", "700", "3"], ["700", "", "2"], ["3", "", "2"]]
    assert len(page) < 300_000


def test_several_classes_to_a_row_are_scored_one_by_one():
    images, truth = noise(200), noise(200, seed=1)[:, 0, :3] > 128
    probabilities = logits_of(images, 3).sigmoid().numpy()
    page = report(Reader(3, "sigmoid"), images, truth.astype(np.float32), task="multilabel")
    expected = [
        *metrics.precision_recall_fscore_support(truth, probabilities > 0.5),
        metrics.average_precision_score(truth, probabilities, average=None),
    ]
    np.testing.assert_allclose(numbers(tables(page)[0]).T[:5], expected, atol=6e-5)
    assert headline(page)["micro F1"] == round(metrics.f1_score(truth, probabilities > 0.5, average="micro"), 4)
    assert ((probabilities > 0.5) != truth)[shown_rows(page)[0]].all()


@pytest.mark.parametrize("spread", [0, 1])
def test_values_are_scored_by_their_errors(spread):
    images = noise(50)
    predicted = logits_of(images, 1).numpy()[:, 0]
    truth = (predicted + spread * np.random.default_rng(0).normal(size=50)).astype(np.float32)
    page = report(Reader(1, "values"), images, truth, task="regression")
    scores = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    np.testing.assert_allclose(
        numbers(tables(page)[0])[0, :3], [score(truth, predicted) for score in scores], atol=6e-5
    )
    assert shown_rows(page) == np.argsort(-np.abs(truth - predicted))[: 24 * spread].tolist()
    assert 'alt="plots"' in page


def test_mistaken_texts_are_shown_as_text():
    data = ld.IMDBDataModule(write_reviews(), download=False, num_words=12, sequence_length=8)
    trainer(callbacks=[ld.EvaluationReport("report.html")]).test(TextClassifier(2, 12), data, verbose=False)
    texts = re.findall(r'<div class="picture">([^<]*)</div>', Path("report.html").read_text("utf-8"))
    reviews = {path.read_text("utf-8") for path in Path("reviews/aclImdb/test").glob("*/*.txt")}
    assert texts
    assert set(map(html.unescape, texts)) <= reviews


def test_the_validations_of_a_fit_write_nothing():
    fitted(tiny(), Model(), max_epochs=1, callbacks=[ld.EvaluationReport("report.html")])
    assert not Path("report.html").exists()
