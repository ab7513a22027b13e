"""A Trainer's counters as a position in the data, and back."""

import math
from typing import Any

from lightning.pytorch import Trainer

from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.trainer import internals
from lightning_data.trainer.internals import BATCHES, EPOCH_LOOP, EPOCHS, LOGGER_STEP, STAGES, VALIDATION_BATCHES


def upcoming(trainer: Trainer) -> Position:
    """The batch that the Trainer is asking for."""
    counters = internals.counters(trainer)
    return Position(counters[EPOCHS]["current"]["processed"], counters[BATCHES]["current"]["ready"])


def settled(trainer: Trainer) -> Position:
    """The first batch that has not moved the weights. Gradients that are pending do not reach a checkpoint."""
    counters = internals.counters(trainer)
    epochs, batches = counters[EPOCHS]["current"], counters[BATCHES]["current"]
    if epochs["ready"] > epochs["started"] or not epochs["started"]:  # the count of batches is still the last epoch's
        return Position(epochs["processed"])
    all_processed = batches["processed"] >= trainer.num_training_batches
    ended = epochs["processed"] == epochs["started"] and (counters[BATCHES]["is_last_batch"] or not batches["ready"])
    if all_processed or ended:
        return Position(epochs["started"])
    pending = batches["processed"] % trainer.accumulate_grad_batches
    return Position(epochs["started"] - 1, batches["processed"] - pending)


def is_cycled(trainer: Trainer, schedule: Schedule) -> bool:
    """Whether the Trainer's epochs outlast a loader, so that it starts the loader again beside a longer one."""
    return len(schedule) < trainer.num_training_batches < math.inf


def cycled_start(first_epoch: int, schedule: Schedule) -> tuple[Position, int | None] | None:
    """Where a pass begins, if a Trainer is cycling through a loader that is not its DataModule's own."""
    trainer = internals.fetching_trainer()
    if trainer is None or not is_cycled(trainer, schedule):
        return None
    epoch, step = upcoming(trainer)
    return Position(first_epoch + epoch, step), schedule.seed


def realign(trainer: Trainer, position: Position) -> None:
    """Set the counters of a Trainer that is resuming so that it goes on at `position`. No file is changed.

    Left alone, they are right only between two batches of an epoch, with no gradients pending. From anywhere else
    Lightning would lose or gain a batch or an epoch, at this resume or the next.
    """
    epoch, step = position
    with internals.editing_counters(trainer) as counters:
        _restart_validation(counters[VALIDATION_BATCHES])
        epochs, batches = counters[EPOCHS], counters[BATCHES]
        now = batches["current"]
        within_epoch = epochs["current"]["started"] > epochs["current"]["processed"]
        between_batches = step > 0 and now["ready"] == now["processed"] == step
        # From here Lightning goes on to the hooks that end the epoch.
        closing_epoch = step == 0 and batches["is_last_batch"] and now["completed"] == now["ready"]
        if within_epoch and (between_batches or closing_epoch):
            return
        if now["completed"] < now["processed"] and step in (0, now["processed"]):
            counters[EPOCH_LOOP][LOGGER_STEP] += 1  # which trails a batch's hooks
        repeated = now["processed"] - step if epochs["current"]["started"] > epoch else 0
        batches["total"] = dict.fromkeys(STAGES, batches["total"]["processed"] - repeated)
        batches["current"] = dict.fromkeys(STAGES, step)
        batches["is_last_batch"] = False
        begun = epoch + 1 if step > 0 else epoch
        epochs["total"] = epochs["current"] = dict(zip(STAGES, (begun, begun, epoch, epoch), strict=True))


def _restart_validation(batches: dict[str, Any]) -> None:
    """An interrupted validation runs again, whole. Lightning would run only as many batches as were left."""
    if batches["current"]["ready"] > batches["current"]["completed"]:
        batches["total"] = dict(zip(STAGES, (1, 1, 0, 0), strict=True))
        batches.update(current=dict.fromkeys(STAGES, 0), is_last_batch=False)
