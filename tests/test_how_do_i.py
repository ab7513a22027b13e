"""Each answer of docs/how-do-i.md runs alone on drawn data, and does what its words say."""

import os
import re
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score
from sklearn.utils.class_weight import compute_class_weight
from torch.nn.modules.module import register_module_forward_pre_hook

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.models import Classifier
from tests.layouts import imagefolder, kaggle, segmentation, webdataset, yolo
from tests.trainers import in_ranks, trainer

PAGE = Path(__file__).resolve().parents[1] / "docs" / "how-do-i.md"
INTRODUCTION, *_SECTIONS = re.split(r"^## ", PAGE.read_text("utf-8"), flags=re.MULTILINE)
ANSWERS = dict(section.split("\n", 1) for section in _SECTIONS)


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run(question):
    """The variables that the Python code of an answer leaves."""
    torch.manual_seed(0)
    names = {"__name__": "__main__"}
    for code in blocks(INTRODUCTION + ANSWERS[question], "python"):
        exec(compile(code, question, "exec"), names)
    return names


@contextmanager
def training_inputs(kind=Classifier, stop_after=None):
    """The batches of images that networks of this kind are trained on, in order."""
    seen = []

    def record(module, inputs):
        # DDP calls the module with the whole batch first, to reach its training_step.
        if isinstance(module, kind) and module.training and torch.is_tensor(inputs[0]):
            if len(seen) == stop_after:
                raise InterruptedError
            seen.append(inputs[0].cpu().clone())

    with register_module_forward_pre_hook(record):
        yield seen


def batches(data, count):
    """The images of the first training batches, across epochs."""
    places = [divmod(step, len(data.loader("train"))) for step in range(count)]
    return [data.batch("train", epoch=epoch, step=step)[0] for epoch, step in places]


def photos(**options):
    return ld.ImageFolderDataModule("photos", image_size=32, **options)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawn")
    layouts = {"photos": imagefolder, "kaggle": kaggle, "export": yolo, "roads": segmentation, "shards": webdataset}
    for name, layout in layouts.items():
        layout.write(root / name, None)
    shutil.copytree(root / "kaggle/train", root / "unlabelled")
    return root


@pytest.fixture(autouse=True)
def _among_the_data(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path / "work"))


@pytest.fixture
def saved():
    """A small model and its data, which are also in model.ckpt."""
    data = photos(batch_size=8)
    model, fitting = Classifier(data.num_classes, data.dims), trainer(max_epochs=1)
    fitting.fit(model, data)
    fitting.save_checkpoint("model.ckpt")
    return model.eval().requires_grad_(False), data


@pytest.fixture
def _accelerate():
    """Accelerate keeps one state for the whole process."""
    from accelerate.state import AcceleratorState, GradientState

    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def test_every_answer_is_in_the_contents_and_has_a_test():
    assert len(re.findall(r"\]\(#", INTRODUCTION)) == len(ANSWERS)
    tests = Path(__file__).read_text("utf-8")
    assert [question for question in ANSWERS if f'"{question}"' not in tests] == []


def test_fine_tuning_learns_the_shapes_and_its_checkpoint_predicts():
    assert run("Fine-tune on my own images")["trainer"].callback_metrics["val_accuracy"] > 0.8
    assert Image.open("batch.png").width > 500

    run("Predict to a CSV file")
    predicted = pd.read_csv("predictions.csv")["prediction"]
    assert (predicted == [imagefolder.CLASSES[number % 3] for number in range(45, 50)]).mean() > 0.5


def test_the_command_and_the_script_write_one_csv_without_the_training_images(saved):
    shutil.rmtree("photos")
    (command,) = blocks(ANSWERS["Predict to a CSV file"], "sh")
    assert main(shlex.split(command)[1:]) == 0
    by_command = Path("predictions.csv").rename("by_command.csv")

    run("Predict to a CSV file")
    assert Path("predictions.csv").read_bytes() == by_command.read_bytes()
    table = pd.read_csv(by_command)
    assert list(table.columns) == ["path", "prediction", "p_circle", "p_square", "p_triangle"]
    assert list(table["path"]) == sorted(os.listdir("kaggle/test"))


def test_a_deployed_model_answers_as_it_did_in_validation(saved):
    model, data = saved
    upload = Path("photos", data.paths("val")[0]).read_bytes()
    expected = model(data.batch("val")[0]).softmax(1)[0].tolist()
    shutil.rmtree("photos")

    classify = run("Deploy a model")["classify"]
    assert classify(upload) == pytest.approx(dict(zip(imagefolder.CLASSES, expected, strict=True)), abs=1e-5)
    with pytest.raises(ld.DataError):
        classify(b"not an image")


def test_each_patient_is_validated_in_one_fold():
    names = run("Keep each patient in one fold")
    assert len(names["scores"]) == 3
    table, data, patients = pd.read_csv("kaggle/train.csv", index_col="id"), names["data"], []
    for fold in range(3):
        data.fold = fold
        patients += {table["patient_id"][int(Path(path).stem)] for path in data.paths("val")}
    assert sorted(patients) == sorted(table["patient_id"].unique())


def test_a_leak_is_left_out_and_a_changed_copy_is_the_first_suspect():
    shutil.rmtree("photos")
    rng = np.random.default_rng(0)
    for number in range(12):
        path = Path("photos", "train" if number < 8 else "val", "ab"[number % 2], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((128, 128)).save(path)
    Image.open("photos/val/a/8.png").resize((96, 96)).save("photos/train/a/resized.jpg", quality=90)
    cropped = Image.open("photos/val/b/9.png").crop((10, 6, 122, 118))
    cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("photos/train/b/changed.png")

    names = run("Find leaks between training and validation")
    assert "resized.jpg" in Path("audit.html").read_text("utf-8")
    trained_on = sorted(Path(path).stem for path in names["data"].paths("train"))
    assert trained_on == [*"01234567", "changed"]
    assert "val/a/8.png" in names["data"].paths("val")
    assert [item.name for item in names["deeper"].similar[0].items] == ["val/b/9.png", "train/b/changed.png"]


def test_rare_classes_are_served_equally_often_or_weighted():
    for path in [*Path("photos/train/circle").iterdir()][4:] + [*Path("photos/train/square").iterdir()][20:]:
        path.unlink()
    names = run("Handle imbalanced classes")
    served = torch.cat([labels for _, labels in names["balanced"].loader("train")])
    assert served.bincount().tolist() == [16, 16, 16]
    expected = compute_class_weight("balanced", classes=np.arange(3), y=np.repeat(range(3), [4, 20, 24]))
    assert names["loss_function"].weight.numpy() == pytest.approx(expected)


def test_test_time_augmentation_averages_an_image_and_its_mirror():
    names = run("Use test-time augmentation")
    model, images = names["model"].cpu().eval(), photos().batch("val")[0]
    expected = (model(images).softmax(1) + model(images.flip(-1)).softmax(1)) / 2
    torch.testing.assert_close(names["probabilities"], expected)


def test_semi_supervised_training_sees_labelled_images_and_two_views_of_the_others():
    with training_inputs() as seen:
        names = run("Learn from unlabelled images too")
    weak, strong, labelled = seen[:3]
    assert (len(weak), len(strong), len(labelled)) == (16, 16, 8)
    assert not weak.equal(strong)
    assert len(names["unlabelled"].paths("train")) == len(os.listdir("unlabelled"))
    assert names["trainer"].callback_metrics["val_accuracy"] > 0.7


def test_self_supervised_training_pairs_each_view_with_its_partner():
    from torchvision.models import ResNet

    with training_inputs(ResNet) as seen:
        names = run("Pretrain without labels")
    first, second = names["data"].batch()["views"]
    assert seen[0].equal(torch.cat([first, second]))
    assert not first.equal(second)

    model, codes = names["model"], torch.eye(4)
    assert all(weights.isfinite().all() for weights in model.parameters())
    model.encoder = torch.nn.Identity()
    by_hand = np.log(np.exp(5) + 6) - 5  # one partner with a similarity of 1 / 0.2, and six others with 0
    assert model.training_step({"views": (codes, codes)}).item() == pytest.approx(by_hand, rel=1e-4)


def test_tags_are_those_of_the_table():
    names = run("Give an image several tags")
    data, table = names["data"], pd.read_csv("kaggle/train.csv", index_col="id")
    expected = table["tags"].str.get_dummies(" ").loc[[int(Path(path).stem) for path in data.paths("val")]]
    assert f"# {list(expected.columns)}" in ANSWERS["Give an image several tags"]
    assert data.batch("val")[1].tolist() == expected.to_numpy().tolist()
    assert names["trainer"].callback_metrics["val_f1"] > 0


def test_a_detector_trains_on_a_yolo_export_and_is_scored():
    names = run("Train a detector on a YOLO export")
    (image, *_), (target, *_) = names["data"].batch("val")
    x, y = target["boxes"].reshape(-1, 2, 2).mean(1).long().T
    painted = [("red", "green", "blue")[channel] for channel in image[:, y, x].argmax(0)]
    assert len(painted) >= 2
    assert [names["data"].classes[label] for label in target["labels"]] == painted
    assert names["trainer"].global_step == 2
    assert 0 <= names["trainer"].callback_metrics["val_map"] <= 1
    assert Image.open("boxes.png").width > 500


def test_predicted_masks_resemble_the_true_ones():
    run("Segment images")
    predicted = [np.array(Image.open(f"predicted/{number}.png")) for number in range(16, 22)]
    true = [segmentation.labels_of(number) for number in range(16, 22)]
    assert jaccard_score(np.ravel(true), np.ravel(predicted), average="macro") > 0.45  # all background scores below 0.2


def test_a_stopped_script_goes_on_from_its_last_checkpoint():
    with training_inputs(stop_after=7), pytest.raises(InterruptedError):
        run("Resume a run")
    with training_inputs() as seen:
        run("Resume a run")
    torch.testing.assert_close(seen, batches(photos(batch_size=8), 18)[5:], rtol=0, atol=0)


def as_a_node(folder):
    os.chdir(folder)
    with training_inputs() as seen:
        run("Train on many nodes")
    return torch.stack(seen).numpy()


def test_two_nodes_share_the_batches_of_one_device(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # two nodes cannot share one GPU
    shares = in_ranks(2, as_a_node, Path.cwd(), nodes=2)
    assert np.array_equal(np.concatenate(shares, axis=1), torch.stack(batches(photos(batch_size=16), 4)))


def test_an_epoch_of_shards_has_every_sample():
    labels = torch.cat([labels for _, labels in run("Stream shards")["data"].loader("train")])
    assert labels.bincount().tolist() == [16, 16, 16]


@pytest.mark.usefixtures("_accelerate")
def test_accelerate_gets_a_new_epoch_in_each_pass():
    with training_inputs() as seen:
        run("Train with Accelerate")
    torch.testing.assert_close(seen, batches(photos(batch_size=8), 27), rtol=0, atol=0)


@pytest.mark.usefixtures("_accelerate")
def test_the_trainer_of_transformers_trains_and_evaluates():
    names = run("Train with the Trainer of transformers")
    assert list(names["model"].config.id2label.values()) == imagefolder.CLASSES
    assert names["trainer"].state.global_step == 1
    output = names["trainer"].predict(names["data"].dataset("val"))
    assert output.predictions.shape == (18, 3)
    assert output.label_ids.tolist() == np.repeat(range(3), 6).tolist()
