"""A Trainer's counters as a position in the data, and back. All use of the internals of Lightning's loops is here."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.trainer.connectors.data_connector import _parse_num_batches
from lightning.pytorch.trainer.states import RunningStage

from lightning_data.sampling.schedule import Position

_STAGES = ("ready", "started", "processed", "completed")  # of an epoch or a batch, each with a counter


def is_fetching(trainer: Trainer) -> bool:
    """Whether the caller runs within the Trainer's request for a training batch."""
    loaders = trainer.fit_loop._combined_loader
    passes = loaders._iterator.iterators if loaders is not None and loaders._iterator is not None else []
    return any(getattr(iterator, "gi_running", False) for iterator in passes)


def upcoming(trainer: Trainer) -> Position:
    """The batch that the Trainer is asking for."""
    return Position(trainer.current_epoch, trainer.fit_loop.epoch_loop.batch_progress.current.ready)


def settled(trainer: Trainer) -> Position:
    """The first batch that has not moved the weights. Gradients that are pending do not reach a checkpoint."""
    progress = trainer.fit_loop.epoch_loop.batch_progress
    epochs: Any = trainer.fit_loop.epoch_progress.current
    batches: Any = progress.current
    if epochs.ready > epochs.started or not epochs.started:  # the count of batches is still the last epoch's
        return Position(epochs.processed)
    ended = epochs.processed == epochs.started
    if batches.processed >= trainer.num_training_batches or (ended and (progress.is_last_batch or not batches.ready)):
        return Position(epochs.started)
    return Position(epochs.started - 1, batches.processed - batches.processed % trainer.accumulate_grad_batches)


def realign(trainer: Trainer, position: Position, steps: int) -> None:
    """Set the counters of the checkpoint that is being loaded, in memory, so that the Trainer goes on at `position`.

    Left alone, they are right only between two batches of an epoch, with no gradients pending. From anywhere else
    Lightning would lose or gain a batch or an epoch, at this resume or the next.

    Args:
        trainer: Is loading the checkpoint.
        position: Of the next batch.
        steps: The length of the training loader.
    """
    loop = trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")
    if loop is None:
        return
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    steps = int(_parse_num_batches(RunningStage.TRAINING, steps, trainer.limit_train_batches))
    epoch, step = position if position.step < steps else (position.epoch + 1, 0)
    _restart_validation(loop["epoch_loop.val_loop.batch_progress"])

    now, within = batches["current"], epochs["current"]["started"] > epochs["current"]["processed"]
    between_batches = step > 0 and now["ready"] == now["processed"] == step
    closing_epoch = step == 0 and now["completed"] == steps  # Lightning goes on to the hooks that end it
    if within and (between_batches or closing_epoch):
        return
    if now["completed"] < now["processed"] and step in (0, now["processed"]):
        loop["epoch_loop.state_dict"]["_batches_that_stepped"] += 1  # the loggers' step, which trails a batch's hooks
    repeated = now["processed"] - step if epochs["current"]["started"] > epoch else 0
    batches.update(
        total=dict.fromkeys(_STAGES, batches["total"]["processed"] - repeated),
        current=dict.fromkeys(_STAGES, step),
        is_last_batch=False,
    )
    begun = epoch + (step > 0)
    epochs["total"] = epochs["current"] = dict(zip(_STAGES, (begun, begun, epoch, epoch), strict=True))


def _restart_validation(batches: dict[str, Any]) -> None:
    """An interrupted validation runs again, whole. Lightning would run only as many batches as were left."""
    if batches["current"]["ready"] > batches["current"]["completed"]:
        batches["total"] = dict(zip(_STAGES, (1, 1, 0, 0), strict=True))
        batches.update(current=dict.fromkeys(_STAGES, 0), is_last_batch=False)
