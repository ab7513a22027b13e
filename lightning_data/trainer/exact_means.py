"""Exact means from ``self.log(..., sync_dist=True)`` when ranks see different numbers of rows."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from lightning_data.trainer import internals


def keep_means_exact(trainer: Trainer) -> None:
    """Give a Trainer the callback, if it has several ranks."""
    callbacks = internals.callbacks(trainer)
    if trainer.world_size > 1 and not any(isinstance(callback, ExactMeans) for callback in callbacks):
        callbacks.insert(0, ExactMeans())


class ExactMeans(Callback):
    """Lightning averages each rank's count of rows as a whole number: 3 and 2 rows would count as 2 each.

    This turns the counts into floats after each batch, since a mean may be asked for at any time.
    """

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        internals.count_logged_rows_in_floats(trainer)

    def on_validation_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        internals.count_logged_rows_in_floats(trainer)

    def on_test_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        internals.count_logged_rows_in_floats(trainer)
