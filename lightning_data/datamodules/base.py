"""The DataModule: loaders over the data, for a Trainer or for a loop of one's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn, TrainerStatus

from lightning_data.datamodules.copying import Copying
from lightning_data.datamodules.exploring import Exploring
from lightning_data.datamodules.options import ClassOptions, CommonOptions, DecodeOptions, with_inherited_arguments
from lightning_data.datamodules.row_names import as_exclusions
from lightning_data.errors import as_count, check_choice
from lightning_data.formats.split_names import SPLITS
from lightning_data.loading import state
from lightning_data.loading.batcher import Destination
from lightning_data.loading.loader import Loader
from lightning_data.sources.source import Source
from lightning_data.trainer import hyperparameters, ranks, saved_config, signals
from lightning_data.trainer.mixed_imports import RefusesOtherTrainer
from lightning_data.trainer.placement import Placement
from lightning_data.trainer.run import Run, global_seed

_LOADER_OPTIONS = ("batch_size", "global_batch_size", "eval_batch_size", "num_workers", "pin_memory", "seed")
_SPLITS_USED: dict[TrainerFn | None, tuple[str, ...]] = {
    TrainerFn.FITTING: ("train", "val"),
    TrainerFn.VALIDATING: ("val",),
    TrainerFn.TESTING: ("test",),
    TrainerFn.PREDICTING: ("predict",),
}


@dataclass(eq=False, repr=False)
class _OwnSources(ClassOptions, DecodeOptions, CommonOptions):
    """Lightning's DataModule over your own `Source`, and the base of all the others.

    Args:
        train: The training rows.
        val: The validation rows. Without them, some training rows are held out.
        test: The test rows.
        predict: The rows to predict on. Without them, the test rows, else the validation rows.
    """

    train: Source | None = None
    val: Source | None = None
    test: Source | None = None
    predict: Source | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        """Stands for `DataModule`'s, so that the generated ``__init__`` calls it."""


class DataModule(Copying, Exploring, RefusesOtherTrainer, LightningDataModule):
    # Its constructor is borrowed, so that dataclasses derived from it do not inherit train=, val= and the rest.
    __doc__ = with_inherited_arguments(_OwnSources)
    if TYPE_CHECKING:

        def __init__(
            self, train: Source | None = None, val: Source | None = None, test: Source | None = None, **options: Any
        ) -> None: ...
    else:
        __init__ = _OwnSources.__init__

    def __init_subclass__(cls) -> None:
        cls.__doc__ = with_inherited_arguments(cls)
        if cls.setup is not DataModule.setup:
            cls.setup = _followed_by_our_setup(cls.setup)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        hyperparameters.record(self)
        self._accept_options()

    def _accept_options(self) -> None:
        if self.exclude is not None:
            vars(self)["exclude"] = as_exclusions(self.exclude)
            hyperparameters.update(self, "exclude", self.exclude)
        self._check()
        if self.global_batch_size is None:
            vars(self)["batch_size"] = self._batch_size(training=True).rows  # the Tuner reads and sets it
        if self.val_split == 0:
            self._disable_validation()

    def __setattr__(self, name: str, value: Any) -> None:
        """An option that is set later, as in a notebook, counts as if the constructor had been given it."""
        constructed = "_hparams" in vars(self)
        if not (constructed and name in type(self).__dataclass_fields__ | _OwnSources.__dataclass_fields__):
            return super().__setattr__(name, value)
        before = dict(vars(self))
        replaced = {"batch_size": None} if name == "global_batch_size" and value is not None else {}
        try:
            for option, new in (replaced | {name: value}).items():
                super().__setattr__(option, new)
                hyperparameters.update(self, option, new)
            if name not in _LOADER_OPTIONS:
                for derived in self._derived() | {"val_dataloader"}:
                    vars(self).pop(derived, None)
            self._accept_options()
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    def _read_sources(self) -> Mapping[str, Source]:
        given = {split: vars(self)[split] for split in SPLITS if vars(self).get(split) is not None}
        for split, source in given.items():
            if not isinstance(source, Source):
                raise ValueError(
                    f"{split}= must be a lightning_data.Source, not {type(source).__name__}. For a torch data set use "
                    "TorchDatasetDataModule, and for arrays ArrayDataModule."
                )
        return given

    def save_hyperparameters(self, *args: Any, ignore: Any = None, **options: Any) -> None:
        """A DataModule has saved its arguments already, a subclass's too. This only removes those in `ignore`."""
        self.remove_ignored_hparams([ignore] if isinstance(ignore, str) else list(ignore or ()))

    def prepare_data(self) -> None:
        """Download what is missing."""
        self._download()

    def setup(self, stage: str | None = None) -> None:
        """Find the data and split it. Loaders do so by themselves when it has not been done."""
        trainer = self._running_trainer()
        if trainer is not None and stage is trainer.state.fn:  # the Trainer's own call, which every rank makes
            self._join(trainer)
        if "val" not in self._splits:
            self._disable_validation()
            if stage is TrainerFn.VALIDATING and self.val_dataloader is None:
                self._split("val")  # names the cause, which Lightning's error would not

    def train_dataloader(self) -> Loader:
        """The training loader. Looking at it does not move the position that checkpoints store."""
        run = self._running_fit()
        if run is None:
            return self._hook_loader("train")
        run.limit_tuning(len(self._split("train").rows))
        return self._loader("train", True, Placement.of(run.trainer), run.trainer.current_epoch, run=run)

    def val_dataloader(self) -> Loader:
        """The validation loader. Where there is no validation split, this attribute is `None`, as Lightning expects."""
        return self._hook_loader("val")

    def test_dataloader(self) -> Loader:
        """The test loader."""
        return self._hook_loader("test")

    def predict_dataloader(self) -> Loader:
        """The loader of the split named predict, else of the test split, else of the validation split."""
        return self._hook_loader("predict")

    def state_dict(self) -> dict[str, Any]:
        """The position of the Trainer's next batch, and what decides the batches, as plain data."""
        return self._state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a run's position and number of devices, and its seed unless `seed` is given."""
        if not state_dict:
            return
        saved, run = state.checked(state_dict), self._running_fit()
        if run is not None:
            run.seed = saved["seed"] if self.seed is None else self.seed
            run.resume(saved, self._global_schedule("train", self._dataset("train", True)), self._settings)
        elif self._run is None or self._run.trainer is not self._running_trainer():  # which keeps its own counters
            self._run, self._loaded = None, saved

    def loader(
        self,
        split: str,
        *,
        mode: Literal["train", "eval"] | None = None,
        epoch: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        device: str | torch.device | None = None,
        endless: bool = False,
    ) -> Loader:
        """A `DataLoader` for a loop of your own, with ``state_dict`` and ``load_state_dict``.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            mode: ``"train"`` shuffles and augments; ``"eval"`` gives every row once, in order. By default the
                first for the training split, and the second for the others.
            epoch: The epoch of the first pass. Each finished pass moves on to the next.
            rank: This process's data-parallel rank. By default the running Trainer's, else ``torch.distributed``'s.
            world_size: The number of ranks. It goes with `rank`.
            device: Where batches are finished. By default the CPU.
            endless: Run on from epoch to epoch.
        """
        if mode is not None:
            check_choice("mode", mode, ("train", "eval"))
        place = Placement.of(self._running_trainer()).given(rank, world_size, device)
        return self._loader(split, (mode or split) == "train", place, as_count("epoch", epoch, 0), endless)

    def batch(self, split: str = "train", *, epoch: int = 0, step: int = 0, world_size: int | None = None) -> Any:
        """One global batch, on the CPU, without loading the ones before it.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            epoch: From 0.
            step: Counts batches within the epoch, from 0.
            world_size: The number of devices whose batches are joined. By default that of the last run or
                checkpoint, else 1.
        """
        dataset = self._dataset(split, split == "train")
        schedule = self._global_schedule(split, dataset, world_size)
        parcel = dataset.assemble(self._global_step(split, schedule, epoch, step))
        self._failures[split].add(parcel.failures)
        return dataset.finish(parcel, Destination(capacity=schedule.largest_step * schedule.world_size))

    def _hook_loader(self, split: str) -> Loader:
        return self._loader(split, split == "train", Placement.of(self._running_trainer()))

    def _join(self, trainer: Trainer) -> None:
        """Compare the data with the other ranks', and begin a run if the Trainer is about to fit."""
        saved_config.censor_data_section(trainer)
        continued = self._run is not None and self._run.trainer is trainer and trainer.global_step > 0
        seed = self._seed if continued or self.seed is not None else global_seed()
        seed = ranks.agree(trainer, lambda: self._description(_SPLITS_USED[trainer.state.fn]), seed)
        if trainer.state.fn == TrainerFn.FITTING:
            self._run = Run(trainer, seed, Placement.of(trainer).world_size)
            if self._run.tuned == "batch_size" and self.global_batch_size is not None:
                raise ValueError(
                    "The Tuner varies batch_size, but this DataModule has global_batch_size. "
                    'Pass it batch_arg_name="global_batch_size".'
                )
            signals.hold_signals(trainer)

    def _running_fit(self) -> Run | None:
        trainer = self._running_trainer()
        fitting = trainer is not None and trainer.state.fn == TrainerFn.FITTING
        return self._run if fitting and self._run is not None and self._run.trainer is trainer else None

    def _running_trainer(self) -> Trainer | None:
        running = self.trainer is not None and self.trainer.state.status == TrainerStatus.RUNNING
        return self.trainer if running else None

    def _disable_validation(self) -> None:
        if type(self).val_dataloader is DataModule.val_dataloader:  # a subclass may have other data to validate on
            vars(self)["val_dataloader"] = None  # a hook that returns None is an error to Lightning

    def __repr__(self) -> str:
        return f"{type(self).__name__}({hyperparameters.summary(self)})"


def _followed_by_our_setup(theirs: Callable[..., None]) -> Callable[..., None]:
    """A ``setup`` seldom calls its parent's, since Lightning's does nothing. Without ours, no run would resume."""

    @wraps(theirs)
    def setup(self: DataModule, *args: Any, **options: Any) -> None:
        theirs(self, *args, **options)
        DataModule.setup(self, options.get("stage"))  # the Trainer passes it by keyword

    return setup
