"""Signals that preempt a run, held until all ranks are between the same two batches.

Lightning acts on them at once, wherever a rank happens to be. SLURM's signal then saves weights that an optimizer
has half updated, and on several ranks either signal starts a collective in the middle of another.
"""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from lightning.pytorch import Callback, Trainer

from lightning_data.loading.loader import Loader
from lightning_data.trainer import internals
from lightning_data.trainer.ranks import has_peers


def hold_signals(trainer: Trainer, wanted: bool) -> None:
    """Give a Trainer that is about to fit the callback, if it is wanted and the Trainer needs it."""
    environment = internals.cluster_environment(trainer)
    requeue = environment.requeue_signal if getattr(environment, "auto_requeue", False) else None
    callbacks = internals.callbacks(trainer)
    callbacks[:] = [callback for callback in callbacks if not isinstance(callback, HeldSignals)]
    if wanted and os.name == "posix" and (requeue or has_peers(trainer)):
        callbacks.insert(0, HeldSignals(requeue))


class HeldSignals(Callback):
    """Runs Lightning's own handlers on all ranks together, as soon as any rank has had the signal.

    Args:
        requeue: The signal by which SLURM asks for a checkpoint, if it does.
    """

    def __init__(self, requeue: signal.Signals | None) -> None:
        self.requeue = requeue
        self._signals = [number for number in (requeue, signal.SIGTERM) if number is not None]
        self._handlers: dict[int, Callable[..., Any]] = {}
        self._received: set[int] = set()

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        for number in self._signals:  # Lightning puts the original handlers back when it stops
            if callable(handler := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
                self._handlers[number] = handler
                signal.signal(number, lambda number, _: self._received.add(number))

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._release(trainer)

    def on_validation_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Act on signals during a validation too, since it may outlast SLURM's notice.

        That is only safe with our loaders, which give all ranks equally many batches.
        """
        loaders = trainer.val_dataloaders
        each = loaders.values() if isinstance(loaders, dict) else [loaders]
        if self.requeue and self._handlers and all(isinstance(loader, Loader) for loader in each):
            self._release(trainer)

    def on_train_end(self, trainer: Trainer, *_: Any) -> None:
        self._release(trainer)
        self._handlers.clear()

    def on_exception(self, *_: Any) -> None:
        self._handlers.clear()

    def _release(self, trainer: Trainer) -> None:
        received = [number in self._received for number in self._signals]
        if has_peers(trainer):  # Lightning waits for the device before each batch anyway
            votes = torch.tensor(received, dtype=torch.int32, device=trainer.strategy.root_device)
            dist.all_reduce(votes)
            received = votes.tolist()
        for number, due in zip(self._signals, received, strict=True):
            if due and number in self._handlers:
                self._received.discard(number)
                self._handlers[number](number, None)
