"""Several DataModules side by side."""

import copy
import csv
import pickle
import signal
import warnings
from collections import Counter

import lightning as L
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.nn.functional import cross_entropy

import lightning_data as ld
from lightning_data.loading import side_by_side
from lightning_data.loading.workers import DefaultWorkers
from lightning_data.sampling.paced import Pace, PacedSchedule
from lightning_data.sampling.schedule import BatchSize, Position, Schedule
from tests.layouts.webdataset import write_shards
from tests.trainers import Model, fitted, in_ranks, rows, strict, summary, tiny, trainer


@pytest.fixture(autouse=True)
def warnings_are_errors():
    with warnings.catch_warnings():
        strict()
        warnings.filterwarnings("ignore", ".*callbacks")
        yield


class Both(Model):
    """Learns from every member, and records the rows of each validation set by its name."""

    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch_idx, {name: summary(part) for name, part in batch.items()}))
        return sum(cross_entropy(self(images), labels) for images, labels, _ in batch.values())

    def on_validation_start(self):
        self.validated.append({})

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.validated[-1].setdefault(self.trainer.datamodule.name_of(dataloader_idx), []).extend(batch[2].tolist())

    def predict_step(self, batch, batch_idx, dataloader_idx=0):
        return self.trainer.datamodule.name_of(dataloader_idx), batch[2].tolist()


def pair(few=None, many=None, **options):
    """By default, 2 batches of 4 rows beside 5 batches of 8."""
    few = tiny(**{"train": 8, "global_batch_size": 4, "num_workers": 0} | (few or {}))
    many = tiny(**{"val": 5, "num_workers": 0} | (many or {}))
    return ld.CombinedDataModule({"few": few, "many": many}, {"seven": few, "five": many}, **options)


def indices(seen, name):
    return [row[0] for _, _, batch in seen for row in batch[name]]


def every_step(folder):
    keep = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1, auto_insert_metric_name=False)
    return {"callbacks": [keep], "enable_checkpointing": True}


def resumed(data, path, **options):
    return fitted(data, Both(), path, **options)


def test_a_shorter_member_starts_again_with_a_new_order_and_new_draws():
    data = pair()
    seen = fitted(data, Both(), max_epochs=2).seen
    assert [(epoch, step) for epoch, step, _ in seen] == [(epoch, step) for epoch in (0, 1) for step in range(5)]
    assert sorted(indices(seen[:5], "many")) == list(range(40))
    passes = [indices(seen[start : start + 2], "few") for start in (0, 2, 5, 7)]
    assert all(sorted(order) == list(range(8)) for order in passes)
    assert len(set(map(tuple, passes))) == 4
    assert len({digest for _, _, batch in seen for index, digest in batch["few"] if index == 0}) > 2
    for epoch, step, batch in seen:
        assert {name: summary(part) for name, part in data.batch(epoch=epoch, step=step).items()} == batch


def test_a_longer_member_goes_on_in_the_next_epoch_even_unshuffled():
    seen = fitted(pair(many={"shuffle": False}, epoch_of="few"), Both(), max_epochs=5).seen
    assert len(seen) == 10
    assert indices(seen, "many") == list(range(40)) * 2


@settings(max_examples=40, deadline=None, derandomize=True)
@given(count=st.integers(8, 40), steps=st.integers(1, 12), seed=st.integers(0, 9))
def test_rows_come_equally_often_at_any_pace_and_ranks_share_each_batch(count, steps, seed):
    def at(world_size):
        alone = Schedule(np.arange(count // 4 * 4), BatchSize(4, False), world_size, seed, shuffle=True)
        return PacedSchedule.of(alone, Pace("name", steps))

    epochs = range(1 if steps >= count // 4 else 7)
    positions = [Position(epoch, step) for epoch in epochs for step in range(steps)]
    served = [at(1).step(position) for position in positions]
    counts = np.bincount(np.concatenate([step.indices for step in served]), minlength=count // 4 * 4)
    assert counts.max() - counts.min() <= 1
    assert len(np.unique([step.keys for step in served])) == 4 * len(served)
    for position, step in zip(positions, served, strict=True):
        assert step.epoch == position.epoch
        assert [*at(2).step(position, 0).keys, *at(2).step(position, 1).keys] == [*step.keys]


def test_one_datamodule_under_two_names_is_served_independently_and_by_name():
    data = tiny(seed=3, num_workers=0)
    seen = fitted(ld.CombinedDataModule({"a": data, "b": data}), Both(), max_epochs=1).seen
    assert sorted(indices(seen, "a")) == sorted(indices(seen, "b")) == list(range(40))
    assert sum(a == b for a, b in zip(indices(seen, "a"), indices(seen, "b"), strict=True)) < 6
    assert summary(ld.CombinedDataModule({"c": data, "b": data}).batch()["b"]) == seen[0][2]["b"]


def test_the_order_of_members_is_that_of_stored_runs():
    data = pair({"seed": 0}, {"seed": 0}, epoch_of="few")
    assert {name: part[2].tolist() for name, part in data.batch(epoch=3, step=1).items()} == {
        "few": [0, 7, 3, 2],
        "many": [25, 35, 15, 14, 38, 22, 27, 34],
    }


def test_a_datamodule_by_itself_gives_its_own_batches():
    alone = fitted(tiny(num_workers=0), max_epochs=2)
    data = tiny(num_workers=0)
    combined = fitted(ld.CombinedDataModule(data, data), max_epochs=2)
    assert (combined.seen, combined.validated) == (alone.seen, alone.validated)


@pytest.mark.parametrize(
    ("options", "epoch_of"),
    [
        ({}, None),
        ({}, "few"),
        ({"limit_train_batches": 0.7, "val_check_interval": 2}, None),
        ({"accumulate_grad_batches": 2}, None),
        ({"reload_dataloaders_every_n_epochs": 1}, None),
    ],
)
def test_a_resumed_run_reaches_the_uninterrupted_weights(tmp_path, options, epoch_of):
    whole = fitted(pair(epoch_of=epoch_of), Both(), max_epochs=2, **every_step(tmp_path), **options)
    if "limit_train_batches" in options:
        assert (len(whole.seen), len(whole.validated)) == (6, 2)
    for path in sorted(tmp_path.iterdir(), key=lambda path: int(path.stem))[:-1]:
        rest = resumed(pair(epoch_of=epoch_of), path, max_epochs=2, **options)
        assert rest.seen == whole.seen[-len(rest.seen) :]
        assert rest.weights() == whole.weights()


def test_a_mixture_and_shards_are_members_that_resume_exactly(tmp_path):
    write_shards(tmp_path / "shards", [5, 7, 4])
    write_shards(tmp_path / "shards", [5], "val-{:03d}.tar", 16)

    def combined():
        options = {"returns": ("image", "label", "index"), "batch_size": 4, "num_workers": 0}
        parts = [ld.ArrayDataModule(rows(12, seed), val=rows(3)) for seed in range(2)]
        small = ld.Recipe(*[[ld.transforms.CenterCrop(4), ld.transforms.ToRange(0, 1)]] * 2)
        members = {
            "mixture": ld.MixtureDataModule(parts, **options),
            "shards": ld.WebDatasetDataModule(tmp_path / "shards", recipe=small, **options),
        }
        return ld.CombinedDataModule(members, members)

    class TwoClasses(Both):
        def training_step(self, batch, batch_idx):
            return super().training_step({name: (x, y % 2, at) for name, (x, y, at) in batch.items()}, batch_idx)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*different labels")
        whole = fitted(combined(), TwoClasses(), max_epochs=2, **every_step(tmp_path / "saved"))
        rest = fitted(combined(), TwoClasses(), tmp_path / "saved/5.ckpt", max_epochs=2)
    assert len(indices(whole.seen[:6], "mixture")) == len(set(indices(whole.seen[:6], "mixture"))) == 24
    assert sorted(indices(whole.seen[:4], "shards")) == list(range(16))
    assert whole.validated[0] == {"mixture": [*range(6)], "shards": [*range(5)]}
    assert (rest.seen, rest.weights()) == (whole.seen[5:], whole.weights())


def test_labelled_and_unlabelled_batches_are_each_finished_in_their_own_way():
    class Recording(Model):
        def training_step(self, batch, batch_idx):
            self.seen.append(batch)
            return self(batch["labelled"][0]).sum()

    images, labels = rows(8)
    options = {"val_split": 0, "shuffle": False, "num_workers": 0}
    labelled = ld.ArrayDataModule((images, labels), batch_size=2, **options)
    signed = [ld.transforms.ToRange(-1, 1)]
    unlabelled = ld.ArrayDataModule(images, batch_size=8, returns=("image",), train_transforms=signed, **options)
    data = ld.CombinedDataModule({"labelled": labelled, "unlabelled": unlabelled})
    seen = fitted(data, Recording(), max_epochs=1).seen
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(torch.cat([batch["labelled"][0] for batch in seen]), pixels)
    assert torch.cat([batch["labelled"][1] for batch in seen]).tolist() == labels.tolist()
    for batch in seen:
        torch.testing.assert_close(batch["unlabelled"][0], pixels * 2 - 1)


def test_a_prediction_file_has_the_trained_names_and_covers_one_set(tmp_path):
    model, run = classifier(), trainer(max_steps=1, callbacks=[ld.PredictionFile(tmp_path / "found.csv")])
    run.fit(model, ld.CombinedDataModule({"pets": named("cat", "dog")}, named("cat", "dog")))
    new = ld.ArrayDataModule(predict=rows(3)[0], returns=("image",), num_workers=0)
    run.predict(model, ld.CombinedDataModule(predict={"new": new}))
    header, *lines = csv.reader((tmp_path / "found.csv").read_text("utf-8-sig").splitlines())
    assert (header[-2:], len(lines)) == (["p_cat", "p_dog"], 3)
    with pytest.raises(ValueError, match='covers one data set, but there are 2: "seven", "five"'):
        run.predict(model, pair())


def test_workers_change_no_batch():
    workers = {"num_workers": 1}
    assert fitted(pair(workers, workers), Both(), max_epochs=2).seen == fitted(pair(), Both(), max_epochs=2).seen


def on_two_devices(folder):
    model = fitted(pair(), Both(), max_epochs=2, **every_step(folder))
    swapped = pair().members()
    if torch.distributed.get_rank():
        swapped = dict(reversed(swapped.items()))
    with pytest.raises(ld.DataError, match="the train members"):
        fitted(ld.CombinedDataModule(swapped), Both())
    scores = trainer().validate(classifier(), pair(), verbose=False)
    return model.weights(), model.validated[-1], scores


def classifier():
    from lightning_data.models import Classifier

    torch.manual_seed(0)
    return Classifier(2, (3, 4, 4), width=2)


def test_two_processes_evaluate_exactly_and_resume_on_one(tmp_path):
    (weights, first, scores), (_, second, _) = in_ranks(2, on_two_devices, tmp_path)
    assert {name: sorted(first[name] + second[name]) for name in first} == {"seven": [*range(7)], "five": [*range(5)]}
    assert resumed(pair(), tmp_path / "3.ckpt", max_epochs=2).weights() == pytest.approx(weights, abs=1e-6)
    model = classifier().eval()
    for logged, (name, member) in zip(scores, pair().members("val").items(), strict=True):
        images, labels, _ = member.batch("val") if name == "five" else tiny().batch("val")
        expected = {
            f"val_loss/{name}": cross_entropy(model(images), labels).item(),
            f"val_accuracy/{name}": (model(images).argmax(1) == labels).float().mean().item(),
        }
        assert {key: logged[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combined")
    fitted(pair(), Both(), max_steps=3, **every_step(folder))
    return folder / "3.ckpt"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: pair({"train": 12}), r'train\["few"\]: Since the checkpoint, the training data has changed'),
        (lambda: pair(many={"shuffle": False}), r'train\["many"\]: Since the checkpoint, shuffle was True'),
        (lambda: pair(epoch_of="few"), r'an epoch is that of train\["few"\]'),
        (lambda: ld.CombinedDataModule({"many": tiny()}), r'train\["few"\] is gone'),
        (lambda: ld.CombinedDataModule(pair().members() | {"more": tiny()}), r'train\["more"\] is new'),
    ],
)
def test_a_member_that_has_changed_since_the_checkpoint_is_named(checkpoint, change, message):
    with pytest.raises(ld.DataWarning, match=message):
        resumed(change(), checkpoint)


def test_another_batch_size_of_a_shorter_member_does_not_move_the_run(checkpoint):
    with pytest.warns(ld.DataWarning, match=r'train\["few"\]: .* was 4 and is now 2'):
        seen = resumed(pair({"global_batch_size": 2}), checkpoint, max_epochs=1).seen
    assert [step for _, step, _ in seen] == [3, 4]


def test_the_state_is_plain_data_with_a_version(checkpoint):
    state = torch.load(checkpoint, weights_only=True)["CombinedDataModule"]
    assert (state["version"], state["epoch_of"], state["members"]["train"]["few"]["step"]) == (1, "many", 3)
    data = pair()
    data.load_state_dict(state)
    assert (
        data.state_dict() == pickle.loads(pickle.dumps(data)).state_dict() == copy.deepcopy(data).state_dict() == state
    )
    with pytest.raises(ld.DataError, match="It has version 2"):
        data.load_state_dict(state | {"version": 2})


class Hooked(ld.ArrayDataModule):
    def __init__(self):
        super().__init__(rows(8), val=rows(3), batch_size=4, returns=("image", "label", "index"), num_workers=0)
        self.calls = Counter()

    def prepare_data(self):
        self.calls["prepare_data"] += 1

    def setup(self, stage):
        self.calls["setup", stage] += 1

    def teardown(self, stage):
        self.calls["teardown", stage] += 1

    def on_before_batch_transfer(self, batch, dataloader_idx):
        return batch[0], batch[1], batch[2] + 100

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return batch[0].to(device), batch[1], batch[2] + 1000

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0], batch[1], batch[2] + 10000

    def state_dict(self):
        return super().state_dict() | {"own": 5}

    def load_state_dict(self, state_dict):
        self.calls["loaded"] += state_dict["own"]
        super().load_state_dict(state_dict)


def test_each_hook_reaches_each_member_once_and_with_its_own_batches(tmp_path):
    def combined():
        trained, scored, plain = Hooked(), Hooked(), tiny(num_workers=0)
        train = {"plain": plain, "hooked": trained, "again": trained}
        return ld.CombinedDataModule(train, {"plain": plain, "hooked": scored}), trained, scored

    data, *hooked = combined()
    model = fitted(data, Both(), max_epochs=1, **every_step(tmp_path))
    assert set(indices(model.seen, "hooked")) == set(range(11100, 11108))
    assert max(indices(model.seen, "plain")) == 39
    assert model.validated == [{"plain": [*range(7)], "hooked": [11100, 11101, 11102]}]
    assert [member.calls for member in hooked] == [{"prepare_data": 1, ("setup", "fit"): 1, ("teardown", "fit"): 1}] * 2
    data, *hooked = combined()
    assert resumed(data, tmp_path / "3.ckpt", max_epochs=1).weights() == model.weights()
    assert [member.calls["loaded"] for member in hooked] == [5, 5]


def test_the_transfer_hooks_of_a_model_run_unless_a_member_has_its_own():
    class Dropping(Both):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return {"few": batch["few"]}

    assert list(fitted(pair(), Dropping(), max_steps=1, limit_val_batches=0).seen[0][2]) == ["few"]


def test_predictions_come_by_set_and_fall_back_to_the_validation_sets():
    found = trainer().predict(Both(), pair())
    assert found == [[("seven", [0, 1, 2, 3]), ("seven", [4, 5, 6])], [("five", [0, 1, 2, 3, 4])]]


def named(*classes, **options):
    return tiny(classes=classes, num_workers=0, **options)


def test_a_validation_set_with_shifted_labels_is_refused(tmp_path):
    def combined(*classes):
        return ld.CombinedDataModule({"a": named("cat", "dog")}, {"good": named("cat", "dog"), "bad": named(*classes)})

    with pytest.raises(ld.DataError, match=r'val\["bad"\]: .*other labels than in training: "dog", "cat"'):
        fitted(combined("dog", "cat"), Both())
    fitted(combined("cat", "dog"), Both(), max_steps=1, **every_step(tmp_path))
    with pytest.raises(ld.DataError, match=r'val\["other"\]: .*Scores would be wrong'):
        trainer().validate(Both(), ld.CombinedDataModule(val={"other": named("dog", "cat")}), tmp_path / "1.ckpt")


def test_members_that_number_a_class_differently_are_noticed_but_separate_tasks_are_not():
    clashing = {"a": named("cat", "dog"), "b": named("ant", "cat")}
    with pytest.raises(ld.DataWarning, match=r'train\["a"\] and train\["b"\] have different labels for "cat"'):
        fitted(ld.CombinedDataModule(clashing), Both())
    with pytest.raises(ld.DataWarning, match=r'val\["a"\] and val\["b"\] have different labels'):
        trainer().validate(Both(), ld.CombinedDataModule(val=clashing))
    tasks = ld.CombinedDataModule(*({"pets": named("cat", "dog"), "time": named("day", "night")} for _ in range(2)))
    assert list(fitted(tasks, Both(), max_epochs=1).validated[0]) == ["pets", "time"]
    with pytest.raises(ValueError, match=r'train\["pets"\] and train\["time"\] have different classes'):
        _ = tasks.num_classes


def test_unlabelled_and_evaluation_only_members_fit_in():
    unlabelled = ld.ArrayDataModule(rows(16)[0], val_split=0, batch_size=8, returns=("image",))
    data = ld.CombinedDataModule({"unlabelled": unlabelled, "labelled": named("cat", "dog")})
    assert (data.classes, data.num_classes, data.dims) == (["cat", "dog"], 2, (3, 4, 4))
    only_val = ld.ArrayDataModule(val=rows(3), returns=("image", "label", "index"), num_workers=0)
    run = trainer(max_epochs=1)
    run.fit(model := Both(), data := ld.CombinedDataModule(pair().members(), {"extra": only_val}))
    assert model.validated == [{"extra": [0, 1, 2]}]
    assert data.state_dict()["members"]["val"] == {"extra": {}}


def test_members_that_count_words_share_the_ids_of_the_first():
    class Texts(ld.Source):
        holds_text = True

        def __init__(self, text):
            self.text = text

        def __len__(self):
            return 4

        def read(self, rows):
            return [self.text] * len(rows)

        @property
        def columns(self):
            return {"text": [self.text] * 4, "label": np.arange(4) % 2}

    def texts(text):
        return ld.DataModule(Texts(text), Texts("bad good"), batch_size=4)

    first, second = texts("good good bad"), texts("bad bad good")
    assert not torch.equal(first.batch("val")[0], second.batch("val")[0])
    batches = ld.CombinedDataModule(first, {"a": first, "b": second}).batch("val")
    assert torch.equal(batches["a"][0], batches["b"][0])


def test_default_workers_are_divided_by_rows_and_evaluation_sets_keep_none_waiting(monkeypatch, tmp_path):
    from PIL import Image

    for number in range(64):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number % 2}/{number}.png")

    def folder(size, **options):
        return ld.ImageFolderDataModule(tmp_path, batch_size=size, image_size=8, **options)

    for module in side_by_side, ld.loading.placement:  # as on a machine with more cores
        monkeypatch.setattr(module, "suitable_workers", lambda *_: DefaultWorkers(10))
    members = {"few": folder(2), "many": folder(14), "chosen": folder(2, num_workers=2), "arrays": tiny()}
    data = ld.CombinedDataModule(members, members)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        workers = {name: loader.num_workers for name, loader in data.train_dataloader().items()}
        kept = [name for name, loader in data.val_dataloader().items() if loader.persistent_workers]
    assert [workers[name] for name in ("few", "many", "chosen")] == [1, 7, 2]
    assert kept == ["chosen"]


@pytest.mark.parametrize("option", ["batch_size", "num_workers", "seed", "image_size", "train"])
def test_an_option_cannot_be_set_on_the_whole(option):
    with pytest.raises(AttributeError, match="Set the options of a member"):
        setattr(pair(), option, 3)


def test_a_default_holdout_that_training_does_not_share_is_warned_of():
    def unsplit(count, **options):
        return ld.ArrayDataModule(rows(count), batch_size=4, num_workers=0, **options)

    for trained in unsplit(30), unsplit(40, val_split=0), unsplit(40, split_seed=1):
        with pytest.warns(ld.DataWarning, match=r'val\["other"\] .* only 4 of its 40 rows'):
            fitted(ld.CombinedDataModule(trained, {"other": unsplit(40)}), classifier(), max_steps=1)
    sets = {"same": unsplit(40), "fewer": unsplit(40, eval_subset=2), "whole": unsplit(9, val_split="all")}
    for trained in (
        unsplit(40),
        ld.MixtureDataModule([ld.ArrayDataModule(rows(count)) for count in (20, 40)], num_workers=0),
    ):
        data = ld.CombinedDataModule(trained, sets)
        fitted(data, classifier(), max_steps=1)
        loaders = data.val_dataloader()
        assert [sum(len(labels) for _, labels in loader) for loader in loaders.values()] == [4, 2, 9]


def test_info_and_show_name_each_member():
    data = pair()
    assert (data.info().steps, data.info().members["val"]["five"].sizes["val"]) == (5, 5)
    assert "few: ArrayDataModule, 8 rows of 3 x 4 x 4, 2 classes, 2.50 passes in an epoch" in str(data)
    assert [text.get_text() for text in data.show(count=2).texts] == ["few", "many"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ld.CombinedDataModule(), "needs members"),
        (lambda: ld.CombinedDataModule([tiny()]), "needs a name for each"),
        (lambda: ld.CombinedDataModule({}), "train= is empty"),
        (lambda: ld.CombinedDataModule({0: tiny()}), "has the name 0"),
        (lambda: ld.CombinedDataModule({"a": L.LightningDataModule()}), r'train\["a"\] must be a DataModule of'),
        (lambda: ld.CombinedDataModule({"a": pair()}), "cannot be a member"),
        (lambda: pair(epoch_of="fev"), 'Did you mean "few"'),
        (lambda: ld.CombinedDataModule(tiny(), epoch_of="a"), "Leave it out"),
        (lambda: pair().name_of(0), "name the split"),
        (lambda: pair().name_of(2, "val"), "from 0 to 1"),
        (lambda: trainer().test(classifier(), pair()), "has no test members"),
        (lambda: pair({"global_batch_size": 16}).batch(), r'train\["few"\]: The training split has 8 rows'),
        (lambda: ld.CombinedDataModule(val={"a": tiny(val=0)}).val_dataloader(), r'val\["a"\]: .*val'),
    ],
)
def test_wrong_calls_say_what_to_change(call, message):
    with pytest.raises((ValueError, ld.DataError), match=message):
        call()


class Requeuing(LightningEnvironment):
    auto_requeue, requeue_signal = True, signal.SIGINT


@pytest.mark.parametrize(("few", "many"), [(True, True), (False, True), (True, False)])
def test_any_member_can_turn_off_the_held_signals(few, many):
    fit = trainer(max_steps=0, plugins=[Requeuing()])
    fit.fit(Both(), pair({"hold_signals": few}, {"hold_signals": many}))
    assert ("HeldSignals" in [type(callback).__name__ for callback in fit.callbacks]) == (few and many)
