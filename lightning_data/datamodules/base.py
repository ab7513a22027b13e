"""The DataModule: loaders over the data, for a Trainer or for a loop of one's own."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn, TrainerStatus

from lightning_data.datamodules import hyperparameters
from lightning_data.datamodules.exploring import Exploring
from lightning_data.datamodules.options import ClassOptions, CommonOptions, DecodeOptions, with_inherited_arguments
from lightning_data.datamodules.row_names import SPLITS, as_exclusions
from lightning_data.datamodules.run import Placement, Run, global_seed
from lightning_data.errors import check_choice, check_count, warn
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.loader import Loader, Service
from lightning_data.loading.workers import suitable_workers
from lightning_data.sampling.keyed import digest
from lightning_data.sampling.sampler import BatchSampler, Sampler
from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.sources.source import Source, checksum
from lightning_data.transforms.specs import described

_DECISIVE_OPTIONS = (
    *("val_split", "num_folds", "fold", "split_seed", "train_subset", "subset_method", "subset_seed"),
    *("shuffle", "drop_last", "balance_classes", "substeps"),
)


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


class DataModule(Exploring, LightningDataModule):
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

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        if self.exclude is not None and not hyperparameters.is_mark(self.exclude):
            self.exclude = as_exclusions(self.exclude)
        hyperparameters.record(self)
        self._check()
        self._run: Run | None = None
        if self.global_batch_size is None:
            self.batch_size = self._batch_size(training=True).rows  # the Tuner reads and sets it
        if self.val_split == 0:
            self._disable_validation()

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
        if "val" not in self._splits:
            self._disable_validation()
        trainer = self._running_trainer()
        if trainer is not None and stage == TrainerFn.FITTING and not (self._run and self._run.goes_on_in(trainer)):
            self._run = Run(global_seed() if self.seed is None else self.seed, Placement.of(trainer).world_size)

    def train_dataloader(self) -> Loader:
        """The training loader. Only the Trainer's own pass over it moves the position that checkpoints store."""
        trainer = self._running_trainer()
        if trainer is None or self._run is None or trainer.state.fn != TrainerFn.FITTING:
            return self._hook_loader("train")
        loader = self._loader("train", True, Placement.of(trainer), self._run.position.epoch, run=self._run)
        self._run.serve(trainer, loader.sampler.schedule, self._settings)
        return loader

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
        return {} if self._run is None else self._run.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a run's position and number of devices, and its seed unless `seed` is given."""
        if state_dict:
            self._run = Run.load(state_dict)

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
        check_count("epoch", epoch, 0)
        place = Placement.of(self._running_trainer()).given(rank, world_size, device)
        return self._loader(split, (mode or split) == "train", place, epoch, endless)

    def batch(self, split: str = "train", *, epoch: int = 0, step: int = 0, world_size: int | None = None) -> Any:
        """One global batch, on the CPU, without loading the ones before it.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            epoch: From 0.
            step: Counts batches within the epoch, from 0.
            world_size: The number of devices whose batches are joined. By default that of the last run or
                checkpoint, else 1.
        """
        check_count("epoch", epoch, 0)
        check_count("step", step, 0)
        place = Placement().given(
            0, (self._run.world_size if self._run else 1) if world_size is None else world_size, None
        )
        dataset = self._dataset(split, split == "train")
        schedule = self._schedule(split, dataset, split == "train", place.world_size)
        if step >= len(schedule):
            raise ValueError(
                f"step={step} is past the end: an epoch of the {split} split has steps 0 to {len(schedule) - 1}."
            )
        parcel = dataset.assemble(schedule.step(Position(epoch, step)))
        self._failures[split].add(parcel.failures)
        return dataset.finish(parcel, replace(place.to, capacity=schedule.largest_step * place.world_size))

    def _hook_loader(self, split: str) -> Loader:
        return self._loader(split, split == "train", Placement.of(self._running_trainer()))

    def _loader(
        self,
        split: str,
        training: bool,
        place: Placement,
        epoch: int = 0,
        endless: bool = False,
        run: Run | None = None,
    ) -> Loader:
        dataset = self._dataset(split, training)
        schedule = self._schedule(split, dataset, training, place.world_size)
        if run is not None:
            schedule = replace(schedule, frozen=bool(vars(self.trainer)["overfit_batches"]))
        if len(schedule.indices) < place.world_size:
            warn(
                f"The {split} split has fewer rows than there are devices, so each device gets all: "
                "means are exact, sums are not."
            )
        workers = self.num_workers
        if workers is None:
            workers = suitable_workers(len(schedule), place.ranks_on_node) if dataset.batcher.wants_workers else 0
            if workers == 0:
                warnings.filterwarnings("ignore", f"The '{split}_dataloader' does not have many workers")
        settings = self._settings if split == "train" else {}
        return Loader(
            dataset,
            batch_sampler=BatchSampler(
                Sampler(schedule, place.rank, epoch), schedule.global_batch_size // place.world_size, schedule.drop_last
            ),
            service=Service(place.to, self._failures[split], settings, self.seed is not None, endless, run),
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=place.to.device.type == "cuda" if self.pin_memory is None else self.pin_memory,
        )

    def _schedule(self, split: str, dataset: SplitDataset, training: bool, world_size: int) -> Schedule:
        indices, batch = np.arange(len(dataset)), self._batch_size(training)
        if not training:
            readable = self._failures[split].readable(dataset.batcher, dataset.rows) if dataset.skip else indices
            return Schedule(readable, batch, world_size, paired=dataset.batcher.paired)
        return Schedule(
            indices,
            batch,
            world_size,
            seed=self.seed if self.seed is not None else self._run.seed if self._run else global_seed(),
            shuffle=self.shuffle,
            drop_last=self.drop_last,
            balance=dataset.batcher.source.strata[dataset.rows] if self.balance_classes else None,
            substeps=self.substeps,
            paired=dataset.batcher.paired,
        )

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """What decides the training batches, beside the seed and the batch size."""
        train = self._split("train")
        return {
            "data": train.source.fingerprint(),
            **{option: getattr(self, option) for option in _DECISIVE_OPTIONS},
            "rows": checksum([train.rows]),
            "transforms": digest(repr(described(self._recipe.train)).encode()) >> 1,
        }

    def _running_trainer(self) -> Trainer | None:
        running = self.trainer is not None and self.trainer.state.status == TrainerStatus.RUNNING
        return self.trainer if running else None

    def _disable_validation(self) -> None:
        vars(self)["val_dataloader"] = None  # a hook that returns None is an error to Lightning

    def __repr__(self) -> str:
        return f"{type(self).__name__}({hyperparameters.summary(self)})"
