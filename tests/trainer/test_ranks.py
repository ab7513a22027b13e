"""Several processes over gloo, against one."""

import os
import shutil
import warnings

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import BasePredictionWriter
from lightning.pytorch.strategies import ModelParallelStrategy
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Classifier
from tests.trainer.test_resume import Saver
from tests.trainers import AUGMENTING, Model, fitted, free_port, in_ranks, rows, summary, tiny, trainer

TRAININGS = {
    "plain": {},
    "subset": {"train_subset": 24},
    "balanced": {"balance_classes": True},
    "substeps": {"substeps": 2},
    "mixup": {"train_transforms": [*AUGMENTING, T.MixUp()], "eval_transforms": [T.ToRange()]},
    "workers": {"num_workers": 1},
}
EVALUATIONS = [(5, 1), (7, 1), (7, 2), (9, 4), (4, 8)]


class Soft(Model):
    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch_idx, summary(batch)))
        labels = batch[1] if batch[1].is_floating_point() else batch[1].flatten()
        return torch.nn.functional.cross_entropy(self(batch[0]), labels)


class Writer(BasePredictionWriter):
    def write_on_epoch_end(self, trainer, model, predictions, batch_indices):
        self.written = [index for batch in batch_indices[0] for index in batch], torch.cat(predictions).numpy()


def outcome(model):
    return model.seen, model.weights()


def classifier_metrics(count, batch_size):
    torch.manual_seed(0)
    data = ld.ArrayDataModule(test=rows(count), batch_size=batch_size)
    return trainer().test(Classifier(2, data.dims), data, verbose=False)[0]


def scenarios(checkpoint):
    rank, found = int(os.environ.get("LOCAL_RANK", 0)), {}
    for name, options in TRAININGS.items():
        found[name] = outcome(fitted(tiny(val=0, **options), Soft(), max_epochs=2))
    found["straight"] = outcome(fitted(tiny().loader("train"), max_epochs=2))
    found["accumulated"] = outcome(fitted(tiny(), max_epochs=2, accumulate_grad_batches=2))
    found["overfitted"] = outcome(fitted(tiny(), max_epochs=2, overfit_batches=2))
    found["resumed"] = outcome(fitted(tiny(), ckpt_path=checkpoint))
    for count, batch_size in EVALUATIONS:
        trainer().validate(model := Model(), tiny(val=count, batch_size=batch_size), verbose=False)
        found[count, batch_size] = model.validated[0], classifier_metrics(count, batch_size)
    writer = Writer("epoch")
    trainer(callbacks=writer).predict(Model(), tiny(batch_size=1), return_predictions=False)
    found["predicted"] = writer.written
    os.environ["PL_GLOBAL_SEED"] = str(3 + rank)
    found["own seeds"] = outcome(fitted(tiny(), max_epochs=2))
    return found


def everything(checkpoint):
    warnings.filterwarnings("ignore", ".*does not have many workers")  # one scenario asks for a single worker
    found = scenarios(checkpoint)
    with pytest.warns(ld.DataWarning, match="fewer rows than there are devices"):
        found["one row"] = classifier_metrics(1, 2)
    return found


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What each rank found, for 1, 2 and 4 processes. They all resume a checkpoint of one process."""
    saver = Saver(tmp_path_factory.mktemp("run"), ["on_train_batch_end"])
    fitted(tiny(), callbacks=saver)
    checkpoint = saver.saved[6][0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PL_GLOBAL_SEED", "0")
        runs = {count: in_ranks(count, everything, checkpoint) for count in (2, 4)}
        return runs | {1: [scenarios(checkpoint)]}


def joined(ranks):
    """The global batches, from each rank's `seen`."""
    steps = list(zip(*ranks, strict=True))
    assert all(len({part[:2] for part in step}) == 1 for step in steps)
    return [(*step[0][:2], np.concatenate([part[2] for part in step], -2).tolist()) for step in steps]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("name", [*TRAININGS, "straight", "accumulated", "overfitted", "resumed", "own seeds"])
def test_ranks_train_on_the_batches_of_one_process_and_reach_its_weights(runs, count, name):
    seen, weights = runs[1][0][name]
    assert joined([rank[name][0] for rank in runs[count]]) == seen
    for rank in runs[count]:
        np.testing.assert_allclose(rank[name][1], weights, atol=1e-5)
    assert np.abs(weights).max() > 0.01


def test_balanced_ranks_see_the_classes_equally_often(runs):
    indices = [row[0] for *_, batch in joined([rank["balanced"][0] for rank in runs[4]]) for row in batch]
    assert np.bincount(rows(40)[1][indices]).tolist() == [40, 40]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("case", EVALUATIONS, ids=str)
def test_evaluation_counts_each_row_once_in_as_many_steps_on_each_rank(runs, count, case):
    steps = list(zip(*(rank[case][0] for rank in runs[count]), strict=True))
    assert all(all(step) for step in steps)
    assert [index for step in steps for batch in step for index in batch] == list(range(case[0]))
    for rank in runs[count]:
        assert rank[case][1] == pytest.approx(runs[1][0][case][1], abs=1e-6)


@pytest.mark.parametrize("count", [2, 4])
def test_with_fewer_rows_than_ranks_means_are_exact(runs, count):
    assert runs[count][-1]["one row"] == pytest.approx(classifier_metrics(1, 2), abs=1e-6)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_prediction_writers_indices_put_predictions_back_in_order(runs, count):
    indices, values = (np.concatenate(parts) for parts in zip(*(r["predicted"] for r in runs[count]), strict=True))
    assert sorted(indices) == list(range(7))
    np.testing.assert_allclose(
        values[indices.argsort()], rows(7, 1)[0].transpose(0, 3, 1, 2).reshape(7, 48) / 255, 1e-6
    )


def photos(folder):
    options = {"train_transforms": AUGMENTING, "eval_transforms": [T.ToRange()], "num_workers": 0}
    return ld.ImageFolderDataModule(
        folder, global_batch_size=4, val_split=4, returns=("image", "label", "index"), **options
    )


def failure(action, *arguments, **options):
    with pytest.raises(ld.DataError) as caught:
        action(*arguments, **options)
    return str(caught.value)


def two_nodes(folder):
    warnings.filterwarnings("ignore", ".*does not have many workers")
    node = int(os.environ["NODE_RANK"])
    images, labels = rows(7)
    return {
        "shared": outcome(fitted(photos(folder / "whole"))),
        "one each": outcome(fitted(photos(folder / ["whole", "copy"][node]))),
        "a file is missing": failure(fitted, photos(folder / ["whole", "partial"][node])),
        "the folder is missing": failure(fitted, photos(folder / ["whole", "absent"][node])),
        "an option differs": failure(fitted, tiny(seed=node)),
        "test pixels differ": failure(trainer().predict, Model(), ld.ArrayDataModule(test=(images + node, labels))),
    }


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    for number, image in enumerate(rows(16)[0]):
        (folder / "whole" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "whole" / "ab"[number % 2] / f"{number}.png")
    for name in "copy", "partial":
        shutil.copytree(folder / "whole", folder / name, copy_function=shutil.copyfile)
    (folder / "partial" / "a" / "0.png").unlink()
    return folder, in_ranks(2, two_nodes, folder, nodes=2)


@pytest.mark.parametrize("name", ["shared", "one each"])
def test_two_nodes_train_as_one_process(nodes, name):
    folder, found = nodes
    whole = fitted(photos(folder / "whole"))
    assert joined([node[name][0] for node in found]) == whole.seen
    np.testing.assert_allclose(found[1][name][1], whole.weights(), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a file is missing", ["the train split: 12 rows", "on rank 0, but 11 rows"]),
        ("the folder is missing", ["absent"]),
        ("an option differs", ["seed: 0 on rank 0, but 1 on rank 1"]),
        ("test pixels differ", ["ranks see different data", "the predict split: 7 rows with checksum"]),
    ],
)
def test_nodes_that_see_different_data_all_fail_and_say_what_differs(nodes, name, words):
    for node in nodes[1]:
        assert all(word in node[name] for word in words), node[name]


class Sharded(Model):
    def configure_model(self):
        if self.device_mesh["data_parallel"].size() > 1:
            torch.distributed.fsdp.fully_shard(self.layer, mesh=self.device_mesh["data_parallel"])


def model_parallel():
    strategy = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=2)
    model = fitted(tiny(), Sharded(), strategy=strategy, max_epochs=2)
    return model.seen, model.layer.weight.full_tensor().flatten().tolist()


def test_ranks_that_share_a_model_get_the_same_rows_and_fsdp_reaches_the_same_weights():
    found, whole = in_ranks(4, model_parallel), fitted(tiny(), max_epochs=2)
    assert (found[0][0], found[2][0]) == (found[1][0], found[3][0])
    assert joined([found[0][0], found[2][0]]) == whole.seen
    np.testing.assert_allclose(found[3][1], whole.weights(), atol=1e-5)


def fabric_loop():
    loader = tiny().loader("train")  # before the process group exists
    fabric = L.Fabric(accelerator="cpu", strategy="ddp", devices=2)
    fabric.launch()
    wrapped, seen = fabric.setup_dataloaders(loader), []
    for epoch in range(2):
        for step, batch in enumerate(wrapped):
            seen.append((epoch, step, summary(batch)))
            if (epoch, step) == (1, 1):
                state = loader.state_dict()
    resumed = tiny().loader("train")
    wrapped = fabric.setup_dataloaders(resumed)
    resumed.load_state_dict(state)
    return seen, [summary(batch) for _ in range(2) for batch in wrapped]


def test_a_fabric_loop_gets_the_trainers_batches_and_resumes():
    found, whole = in_ranks(2, fabric_loop), fitted(tiny())
    assert joined([seen for seen, _ in found]) == whole.seen[:10]
    assert [a + b for a, b in zip(found[0][1], found[1][1], strict=True)] == [batch for *_, batch in whole.seen[7:]]


def launched(strategy):
    os.environ["MASTER_PORT"] = str(free_port())
    data = tiny(num_workers=2 if strategy == "ddp_notebook" else None)
    next(iter(data.train_dataloader()))
    weights = [fitted(data, strategy=strategy, devices=2).weights()]
    if strategy == "ddp_notebook":
        loader = data.loader("train")
        next(iter(loader))  # its workers belong to this process, not to the ranks
        weights.append(fitted(loader, strategy=strategy, devices=2).weights())
        assert len(list(loader)) == 5
    return weights


@pytest.mark.parametrize("strategy", ["ddp_notebook", "ddp_spawn"])
def test_strategies_that_start_their_own_processes_reach_the_weights_of_one(strategy):
    for weights in in_ranks(1, launched, strategy)[0]:
        np.testing.assert_allclose(weights, fitted(tiny()).weights(), atol=1e-5)
