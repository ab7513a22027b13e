"""Every private name of Lightning that this package uses, each with the reason for it.

``tests/trainer/test_internals.py`` has a test for each, which fails if a version of Lightning changes it.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lightning.fabric.utilities.data import AttributeDict
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.core.mixins.hparams_mixin import _given_hyperparameters
from lightning.pytorch.loops import _EvaluationLoop, _FitLoop, _PredictionLoop, _TrainingEpochLoop
from lightning.pytorch.trainer.connectors.data_connector import _parse_num_batches
from lightning.pytorch.trainer.states import RunningStage
from lightning.pytorch.utilities import combined_loader

EPOCHS = "epoch_progress"
BATCHES = "epoch_loop.batch_progress"
VALIDATION_BATCHES = "epoch_loop.val_loop.batch_progress"
EPOCH_LOOP = "epoch_loop.state_dict"
"""Keys of the fit loop's state. Each counter has a ``"total"`` and a ``"current"`` count of every stage."""

STAGES = ("ready", "started", "processed", "completed")
LOGGER_STEP = "_batches_that_stepped"


def counters(trainer: Trainer) -> dict[str, Any]:
    """The fit loop's counters. No public name tells how many batches of an epoch have moved the weights.

    While a checkpoint is being loaded they are its own, which the loop is about to take over.
    """
    loaded = _loaded_counters(trainer)
    if loaded is not None:
        return loaded
    loop = trainer.fit_loop
    return {
        EPOCHS: loop.epoch_progress.state_dict(),
        BATCHES: loop.epoch_loop.batch_progress.state_dict(),
        VALIDATION_BATCHES: loop.epoch_loop.val_loop.batch_progress.state_dict(),
        EPOCH_LOOP: loop.epoch_loop.on_save_checkpoint(),
    }


@contextmanager
def editing_counters(trainer: Trainer) -> Iterator[dict[str, Any]]:
    """Yield `counters`, and put changes to them into effect. Lightning resumes exactly only between two batches."""
    edited = counters(trainer)
    yield edited
    if not is_loading(trainer):
        loop = trainer.fit_loop
        loop.epoch_progress.load_state_dict(edited[EPOCHS])
        loop.epoch_loop.batch_progress.load_state_dict(edited[BATCHES])
        loop.epoch_loop.val_loop.batch_progress.load_state_dict(edited[VALIDATION_BATCHES])
        loop.epoch_loop.on_load_checkpoint(edited[EPOCH_LOOP])


def is_loading(trainer: Trainer) -> bool:
    """Whether a checkpoint is being loaded whose counters the fit loop has yet to take over."""
    return _loaded_counters(trainer) is not None


def _loaded_counters(trainer: Trainer) -> dict[str, Any] | None:
    """The fit loop's state in the checkpoint that is being loaded. A DataModule's hooks get only its own part."""
    return trainer._checkpoint_connector._loaded_checkpoint.get("loops", {}).get("fit_loop")


def limited_steps(trainer: Trainer, steps: int) -> int:
    """What ``limit_train_batches`` leaves of a loader's length. The Trainer tells this only after it has resumed."""
    return int(_parse_num_batches(RunningStage.TRAINING, steps, trainer.limit_train_batches))


def fetching_trainer() -> Trainer | None:
    """The Trainer whose request for a training batch the caller runs in, if it runs in one.

    Lightning does not tell a loader who iterates over it, so this reads the call stack. A callback that looks at the
    same loader is not within such a request.
    """
    frame, fetching = inspect.currentframe(), False
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module == combined_loader.__name__:
            fetching = True
        elif module.startswith("lightning.pytorch.loops."):
            loop = frame.f_locals.get("self")
            if isinstance(loop, _FitLoop | _TrainingEpochLoop):
                return loop.trainer if fetching else None
            if isinstance(loop, _EvaluationLoop | _PredictionLoop):
                return None
        frame = frame.f_back
    return None


def count_logged_rows_in_floats(trainer: Trainer) -> None:
    """Make each mean that ``self.log`` keeps count its rows in a float, which a mean over ranks does not truncate."""
    for metric in (trainer._results or {}).values():
        if metric.is_tensor and metric.meta.is_mean_reduction:
            metric.cumulated_batch_size = metric.cumulated_batch_size.to(metric.value.dtype)


def cluster_environment(trainer: Trainer) -> Any:
    """The environment that knows SLURM's signal. A strategy has it only if it runs several processes."""
    return trainer._accelerator_connector.cluster_environment


def tuned_option(trainer: Trainer) -> str | None:
    """The option that a batch size finder varies, if the Trainer has one. The finder keeps that name to itself."""
    names = (getattr(callback, "_batch_arg_name", None) for callback in callbacks(trainer))
    return next(filter(None, names), None)


def callbacks(trainer: Trainer) -> list[Callback]:
    """The Trainer's own list. Like the next two attributes it is documented, but not declared on the class."""
    return vars(trainer)["callbacks"]


def reloads_loaders(trainer: Trainer) -> bool:
    """Whether the Trainer asks for new loaders as it goes."""
    return bool(vars(trainer)["reload_dataloaders_every_n_epochs"])


def overfits(trainer: Trainer) -> bool:
    """Whether the Trainer is to see the same batches in every epoch."""
    return bool(vars(trainer)["overfit_batches"])


def config_of_cli() -> Mapping[str, Any] | None:
    """The section from which a LightningCLI is building an object. Only its ``save_hyperparameters`` is told of it."""
    return _given_hyperparameters.get()


def set_hyperparameters(data: LightningDataModule, values: Mapping[str, Any], initial: bool = False) -> None:
    """Replace ``hparams``, which has no setter. ``save_hyperparameters`` would deep-copy whole data sets."""
    vars(data)["_hparams"] = AttributeDict(values)
    if initial:
        vars(data)["_hparams_initial"] = AttributeDict(values)


class SavesOnlyTakenLinks:
    """For a LightningCLI: a model's hyperparameters get only the linked arguments that it takes.

    Lightning would save the others too, and then fail to load them. It has no public way to change how models are made.
    """

    parser: Any

    def _add_instantiators(self) -> None:
        super()._add_instantiators()  # type: ignore[misc]
        self.parser.add_instantiator(self._model, LightningModule)

    def _model(self, cls: type, *args: Any, applied_instantiation_links: dict[str, Any], **options: Any) -> Any:
        from lightning.pytorch.cli import _InstantiatorFn  # slow to import, and only a command line needs it

        taken = {key: value for key, value in applied_instantiation_links.items() if key.split(".")[-1] in options}
        return _InstantiatorFn(self, "model")(cls, *args, applied_instantiation_links=taken, **options)  # type: ignore[arg-type]
