"""Our loaders under Accelerate, and under transformers' Trainer."""

import os

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.state import AcceleratorState, GradientState

from tests.loading.test_samples import arguments, recording_vit
from tests.trainers import alone, in_ranks, summary, tiny


@pytest.fixture(autouse=True)
def _forget_accelerators():
    """Accelerate keeps its state for the whole process."""
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def expected(epoch, first_step=0):
    return [summary(tiny().batch(epoch=epoch, step=step)) for step in range(first_step, 5)]


def steps_and_syncs(accelerator, loader):
    steps, syncs = [], []
    for batch in loader:
        with accelerator.accumulate():
            steps.append(summary(batch))
            syncs.append(accelerator.sync_gradients)
    return steps, syncs


@pytest.mark.parametrize("workers", [0, 2])
def test_a_prepared_loader_goes_through_the_epochs_and_accumulation_sees_its_end(workers):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    loader = accelerator.prepare(accelerator.prepare(tiny(num_workers=workers).loader("train")))
    assert (len(loader), len(loader.dataset), loader.batch_size) == (5, 40, 8)
    for epoch in range(2):
        assert steps_and_syncs(accelerator, loader) == (expected(epoch), [False, True, False, True, True])
    assert not accelerator.gradient_state.in_dataloader


@pytest.mark.parametrize(("placed", "device"), [(None, "meta"), ([False], "cpu")])
def test_batches_go_to_the_accelerators_device_unless_it_is_told_otherwise(placed, device):
    accelerator = Accelerator(cpu=True)
    accelerator.state.device = torch.device("meta")
    loader = accelerator.prepare(tiny().loader("val"), device_placement=placed)
    assert {field.device.type for field in next(iter(loader))} == {device}


@pytest.mark.parametrize("skips", [False, True])
def test_load_state_resumes_exactly_with_or_without_skipping(tmp_path, skips):
    def resumed(step):
        accelerator = Accelerator(cpu=True)
        loader = accelerator.prepare(tiny(num_workers=2).loader("train"))
        accelerator.load_state(tmp_path)
        return accelerator, loader, accelerator.skip_first_batches(loader, step) if skips else loader

    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(tiny().loader("train"))
    list(loader), next(iter(loader))
    accelerator.save_state(tmp_path)
    accelerator, loader, rest = resumed(1)
    for step, batch in enumerate(rest, 1):
        assert summary(batch) == expected(1)[step]
        assert accelerator.gradient_state.end_of_dataloader == (step == 4)
        if step == 2:
            accelerator.save_state(tmp_path)
    accelerator, loader, rest = resumed(3)
    assert list(map(summary, rest)) == expected(1, 3)
    assert list(map(summary, loader)) == expected(2)


def test_an_endless_loader_skips_into_a_later_epoch():
    accelerator = Accelerator(cpu=True)
    batches = iter(accelerator.skip_first_batches(accelerator.prepare(tiny().loader("train", endless=True)), 9))
    assert [summary(next(batches)), summary(next(batches))] == [expected(1)[4], expected(2)[0]]


def pixels_under_trainer(folder, prepares, checkpoint=None):
    from transformers import Trainer

    data = tiny(returns={"pixel_values": "image", "labels": "label"})

    class OwnLoaders(Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(data.loader("train")) if prepares else data.loader("train")

        def get_test_dataloader(self, _):
            return self.accelerator.prepare(data.loader("val"))

    model, seen = recording_vit()
    trainer = OwnLoaders(model, arguments(folder, num_train_epochs=3, save_strategy="steps", save_steps=7))
    trainer.train(checkpoint)
    assert trainer.predict(None).label_ids.tolist() == data.targets("val").tolist()
    return torch.stack(seen).numpy()


def pixels_of_three_epochs():
    return torch.stack([tiny().batch(epoch=epoch, step=step)[0] for epoch in range(3) for step in range(5)]).numpy()


def whole_and_resumed(folder):
    checkpoints = None, str(folder / "checkpoint-7")
    return [[pixels_under_trainer(folder, prepares, path) for path in checkpoints] for prepares in (True, False)]


def test_transformers_trainer_gets_the_batches_of_each_epoch_and_resumes_prepared_or_not(tmp_path):
    pixels = pixels_of_three_epochs()
    for whole, resumed in alone(whole_and_resumed, tmp_path):
        assert (whole == pixels).all()
        assert (resumed == pixels[7:]).all()


def on_each_process(folder):
    os.environ.update(RANK=os.environ["LOCAL_RANK"], WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", OMP_NUM_THREADS="1")
    loader = tiny().loader("train")  # before there is a process group
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    loader = accelerator.prepare(loader)
    results = {"epochs": [steps_and_syncs(accelerator, loader) for _ in range(2)]}
    for size in 1, 9, 11, 16:
        loader, own, gathered, objects = accelerator.prepare(tiny(val=size).loader("val")), [], [], []
        for _, _, index in loader:
            own += index.tolist()
            gathered += accelerator.gather_for_metrics({"index": index})["index"].tolist()
            objects += accelerator.gather_for_metrics(index.tolist())
        results[size] = own, gathered, objects
    for option in "split_batches", "dispatch_batches":
        other = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**{option: True}))
        with pytest.raises(ValueError, match=option):
            other.prepare(tiny(batch_size=4).loader("train"))
    return results | {"trainer": pixels_under_trainer(folder, prepares=True)}


def test_two_processes_share_each_batch_and_see_each_row_once(tmp_path):
    first, second = in_ranks(2, on_each_process, tmp_path)
    for epoch in range(2):
        (left, syncs), (right, _) = first["epochs"][epoch], second["epochs"][epoch]
        assert [one + other for one, other in zip(left, right, strict=True)] == expected(epoch)
        assert syncs == [False, True, False, True, True]
    for size in 1, 9, 11, 16:
        assert first[size][1:] == second[size][1:] == (list(range(size)), list(range(size)))
        if size > 1:
            assert sorted(first[size][0] + second[size][0]) == list(range(size))
    assert (first["trainer"] == pixels_of_three_epochs()[:, :4]).all()
    assert (second["trainer"] == pixels_of_three_epochs()[:, 4:]).all()
