"""The DataModule. It holds options, has Lightning's hooks, and delegates to a corpus, a task, a feed and a run."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial, wraps
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from lightning_data import recipes
from lightning_data.columns import Strings
from lightning_data.datamodules import building
from lightning_data.datamodules.declaring import (
    COMPARED_BY_RANKS,
    COMPARED_ON_RESUME,
    CORPUS_DEPENDS_ON,
    FEED_DEPENDS_ON,
    TASK_DEPENDS_ON,
    defaults,
    derived,
    documented,
    still_valid,
    takes,
)
from lightning_data.datamodules.offered import OfferedOptions, added_options, assigning_method
from lightning_data.datamodules.options import CommonOptions, Options
from lightning_data.datamodules.subclassing import free_field_names, is_own_field, is_taken, stand_in
from lightning_data.errors import DataError, as_count, check_choice, warn
from lightning_data.explore.info import Info, summarise
from lightning_data.explore.parts import Part, parts_of
from lightning_data.explore.report import Report
from lightning_data.explore.statistics import Statistics, loss_weights, measure
from lightning_data.loading import state
from lightning_data.loading.failures import Failures
from lightning_data.loading.feed import BatchRules, Feed
from lightning_data.loading.loader import Loader
from lightning_data.loading.placement import Placement
from lightning_data.loading.samples import SampleDataset
from lightning_data.loading.workers import usable_cores
from lightning_data.recipes import Recipe
from lightning_data.sampling.schedule import Position
from lightning_data.sources.relabelling import with_kept_classes
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.exclusions import as_exclusions
from lightning_data.splits.split import SplitRules
from lightning_data.targets.label_map import plain_map
from lightning_data.targets.masks import Masks
from lightning_data.targets.target import LabelKind
from lightning_data.tasks.captions import Captioning
from lightning_data.tasks.detection.layouts.base import Sample
from lightning_data.tasks.detection.scoring import Scorer
from lightning_data.tasks.detection.task import Detection
from lightning_data.tasks.fields import COMMON_FIELDS, field_names
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.preprocessing import preprocess
from lightning_data.tasks.segmentation.placement import original_scores
from lightning_data.tasks.task import ModelInput, Task
from lightning_data.tasks.text import TextClassification
from lightning_data.trainer import hyperparameters, joining
from lightning_data.trainer.devices import placement_of, warn_of_rounding
from lightning_data.trainer.mixed_imports import OTHER_TRAINER, refuse_other_trainer
from lightning_data.trainer.position import cycled_start
from lightning_data.trainer.run import Run, is_running
from lightning_data.trainer.trained_classes import check_classes, learnt_classes, remember_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USUAL_BATCH_SIZE = 32


class DataModule(CommonOptions, LightningDataModule):
    """Lightning's DataModule over your own `Source`, and the base of all the others.

    Args:
        train: The training rows.
        val: The validation rows. Without them, some training rows are held out.
        test: The test rows.
        predict: The rows to predict on. Without them, the test rows, else the validation rows.
    """

    trainer: Trainer | None = None
    _image_shape: ClassVar[tuple[int, int, int] | None] = None
    """A typical (H, W, C), if it is known without touching the disk."""
    _fields: ClassVar[Sequence[str] | None] = None
    """The fields beside the label and the indices, if they are known without touching the disk."""
    _mask_recipe = "segmentation"
    """The name of what ``recipe=None`` stands for, if the data has masks."""
    _gained_groups: ClassVar[tuple[type, ...]] = ()
    """The groups of options that the class has gained since its first release."""
    _trained_words: str | None = None
    """The vocabulary of a checkpoint that was loaded outside a fit."""
    _is_only_evaluated = False
    """True while a `CombinedDataModule` that does not train on it sets it up or loads its state."""

    @takes(Options)
    def __init__(
        self,
        train: Source | None = None,
        val: Source | None = None,
        test: Source | None = None,
        *,
        predict: Source | None = None,
        **options: Any,
    ) -> None:
        offered = OfferedOptions.of_own_sources()
        given = dict(options, train=train, val=val, test=test, predict=predict)
        for name, value in (defaults(Options) | given).items():
            if is_taken(self, name, value, offered.added):
                offered = offered.without([name])
            else:
                object.__setattr__(self, name, value)
        self._offered = offered
        self.__post_init__()

    # What a data set overrides.

    def _download(self) -> None:
        """Fetch what is missing. It must do nothing if the data is there, and be safe to call from many processes."""

    def _read_sources(self) -> Mapping[str, Source]:
        """The data set's own splits, by the names "train", "val", "test" and "predict"."""
        for split, source in self._given_splits.items():
            if not isinstance(source, Source):
                raise ValueError(
                    f"{split}= must be a lightning_data.Source, not {type(source).__name__}. For a torch data set use "
                    "TorchDatasetDataModule, and for arrays ArrayDataModule."
                )
        return self._given_splits

    def _known_classes(self) -> Sequence[str] | None:
        """The class names, if they are known without reading the data."""
        return building.listed_classes(vars(self).get("classes"))

    def _told_classes(self) -> Sequence[str]:
        """What `classes` gives. A data set that can serve batches without counting its classes counts them here."""
        return self._classes

    def _kept_classes(self) -> Sequence[str] | None:
        """The classes whose objects are kept, if the option ``classes`` chooses among those of the data."""
        if "classes" in self._offered.affects and isinstance(self._batch_task, Detection):
            return building.listed_classes(vars(self)["classes"])
        return None

    def _data_root(self) -> str:
        """The folder or URL that the paths of rows start from, or "" if there is none."""
        return str(getattr(self, "data_dir", ""))

    def _usual_recipe(self) -> Recipe:
        """What ``recipe=None`` stands for."""
        return recipes.plain()

    def _make_task(self) -> Task:
        """The task. By default images with a label each, unless the user's sources have masks, boxes or text."""
        own = [source for source in self._given_splits.values() if isinstance(source, Source)]
        has_masks = any(isinstance(source.mask_annotations, Masks) for source in own)
        if has_masks or self._shared_options.task == "segmentation":
            return building.segmentation(self._shared_options, self._mask_recipe)
        if any(source.box_annotations is not None for source in own):
            return building.detection(self._shared_options)
        if any(source.holds_text for source in own):
            return building.text_classification(self._shared_options)
        return building.classification(self._shared_options, self._usual_recipe(), self._image_shape)

    def _check(self) -> None:
        """Raise `ValueError` for a wrong option. It runs at construction, and leaves the disk alone."""
        taken = self._offered.taken
        checked: DataModule = stand_in(self, taken) if taken else self
        super(DataModule, checked)._check()
        vars(self).update({name: value for name, value in vars(checked).items() if name not in taken})  # as normalised
        self._shared_options._check()
        self._shared_options._check_cache(self._data_root())
        if self._fields is not None and self.returns is not None and self._shared_options.task != "segmentation":
            for name in field_names(self.returns):
                check_choice("returns: field", name, [*self._fields, *COMMON_FIELDS])

    def _assumed_task(self) -> Task:
        """The task, as far as it can be told without the data. Making it checks the options that it takes."""
        return self._batch_task

    def _before_serving(self, split: str) -> None:
        """Warn of anything that concerns only the batches of one split."""

    # Options.

    def __init_subclass__(cls) -> None:
        if cls.setup is not DataModule.setup:
            cls.setup = _followed_by_our_setup(cls.setup)  # type: ignore[method-assign]
        free_field_names(cls, added_options(cls._gained_groups))
        if not cls.__module__.startswith("lightning_data."):  # whose own classes get their help from `datamodule`
            cls.__doc__ = documented(cls.__doc__ or "", [option for option in fields(cls) if "help" in option.metadata])

    def __post_init__(self) -> None:
        offered = vars(self).pop("_offered", None) or OfferedOptions.of_class(type(self), self._gained_groups)
        taken = offered.added.keys() & vars(self).pop("_taken_names", ())
        LightningDataModule.__init__(self)
        offered = offered.without(taken)
        hyperparameters.record(self, without=[name for name in offered.taken if not is_own_field(type(self), name)])
        self._derived: dict[str, Any] = {}
        self._run = Run()
        self._offered = offered  # from here on, assignments are looked at
        self._accept_options()

    def _accept_options(self) -> None:
        if self.exclude is not None:
            vars(self)["exclude"] = as_exclusions(self.exclude)
            hyperparameters.update(self, "exclude", self.exclude)
        if "label_map" in self._offered.affects and (label_map := vars(self)["label_map"]) is not None:
            vars(self)["label_map"] = plain_map(label_map)
            hyperparameters.update(self, "label_map", vars(self)["label_map"])
        self._check()
        self._assumed_task()
        if self.global_batch_size is None and self.batch_size is None:
            vars(self)["batch_size"] = USUAL_BATCH_SIZE  # the Tuner reads and sets it
        if self.val_split == 0:
            self._disable_validation()
        self._run.chosen_seed = self.seed

    def __setattr__(self, name: str, value: Any) -> None:
        """An option that is set later, as in a notebook, counts as if the constructor had been given it."""
        if name == "trainer":
            refuse_other_trainer(value)
        if "_offered" not in vars(self):
            return self._set_in_constructor(name, value, assigning_method(self))
        if name in self._offered.added and (method := assigning_method(self)) is not None:
            if name in self._offered.unused(vars(self)):  # one that was passed to us stays an option
                vars(self)["_offered"] = self._offered.without([name])
            if name not in self._offered.affects and method not in ("__init__", "__post_init__"):
                warn(
                    f"self.{name} in {method}() is taken for the subclass's own attribute, and changes no batch. If "
                    f"the option {name} is meant, also pass it to the constructor."
                )
        if name in self._offered.affects:
            return self._set_option(name, value)
        self._offered.warn_if_meant(self, name)
        return super().__setattr__(name, value)

    def _set_in_constructor(self, name: str, value: Any, method: str | None) -> None:
        """Set an attribute. A subclass's own ``image_size`` or ``task`` may be older than the options, and stays."""
        added = added_options(self._gained_groups)
        is_option = name in added and name in self.__dataclass_fields__
        kept = is_option and is_taken(self, name, value, added)
        if kept or (is_option and method == "__post_init__" and vars(self).get(name) is added[name]):
            vars(self).setdefault("_taken_names", set()).add(name)
        if not kept:
            super().__setattr__(name, value)

    def _set_option(self, name: str, value: Any) -> None:
        if self._run.keeps_its_loaders:
            warn(
                f"{name} is set during a fit, but the Trainer keeps the loaders that it has, so only batch() and new "
                "loaders follow it. Pass the Trainer reload_dataloaders_every_n_epochs=1."
            )
        changes = {name: value}
        if name == "global_batch_size" and value is not None:
            changes["batch_size"] = None
        before = dict(vars(self))
        try:
            vars(self).update(changes, _derived=still_valid(self._derived, self._offered.affects[name]))
            for changed, new in changes.items():
                hyperparameters.update(self, changed, new)
            if self._offered.affects[name] in CORPUS_DEPENDS_ON:
                vars(self).pop("val_dataloader", None)
            self._accept_options()
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    @property
    def _shared_options(self) -> Options:
        return self._offered.values(vars(self))

    @property
    def _given_splits(self) -> dict[str, Any]:
        """The arguments ``train``, ``val``, ``test`` and ``predict``, of a class that has them."""
        return {split: vars(self)[split] for split in SPLITS if vars(self).get(split) is not None}

    def save_hyperparameters(self, *args: Any, ignore: Any = None, **options: Any) -> None:
        """A DataModule has saved its arguments already, a subclass's too. This only removes those in `ignore`."""
        self.remove_ignored_hparams([ignore] if isinstance(ignore, str) else list(ignore or ()))

    # What follows from the options and the data.

    @derived(TASK_DEPENDS_ON)
    def _batch_task(self) -> Task:
        return building.with_words(self._make_task(), self._trained_words)

    @derived(CORPUS_DEPENDS_ON)
    def _corpus(self) -> Corpus:
        hyperparameters.require({name: vars(self).get(name) for name in self._offered.affects})
        self._download()
        sources, root = self._read_sources(), self._data_root()
        if (kept := self._kept_classes()) is not None:
            sources = with_kept_classes(sources, kept)
        sources = building.with_targets(sources, self._shared_options, self._known_classes())
        rules = building.from_options(
            SplitRules, self._shared_options, needs_labels=self._batch_task.needs_labels, root=root
        )
        return Corpus(sources, rules, self._known_classes())

    @derived(CORPUS_DEPENDS_ON)
    def _failures(self) -> dict[str, Failures]:
        return {name: Failures(name, len(split.rows)) for name, split in self._corpus.splits.items()}

    @derived(FEED_DEPENDS_ON)
    def _feed(self) -> Feed:
        self._batch_task.check(self._corpus)
        compared = self._offered.affecting(COMPARED_ON_RESUME, vars(self))
        options = {name: state.Setting(value, self._offered.affects[name]) for name, value in compared.items()}
        return Feed(
            self._corpus,
            self._batch_task,
            building.from_options(BatchRules, self._shared_options),
            options,
            self._failures,
        )

    @derived(TASK_DEPENDS_ON)
    def _classes(self) -> Sequence[str]:
        known = self._known_classes()
        if known is not None and not self._batch_task.renumbers_classes:
            return known
        return self._batch_task.classes(self._corpus)

    @property
    def _label_kind(self) -> LabelKind | None:
        return self._shared_options.task or self._corpus.label_kind

    @derived(TASK_DEPENDS_ON)
    def _input(self) -> ModelInput:
        return self._batch_task.known_input() or self._batch_task.measured_input(
            self._feed.corpus, self._corpus.first_split
        )

    @property
    def classes(self) -> list[str]:
        """The name of each label, or where the data has no names its labels as text.

        With boxes, ``"background"`` and ``"N/A"`` name the labels that no class has. For regression these are the
        names of the values. A DataModule from a checkpoint that cannot find its data gives those of the checkpoint.
        """
        try:
            return list(self._told_classes())
        except (DataError, ValueError):
            if not self._run.loaded.get("classes"):
                raise
            return list(self._run.loaded["classes"])

    @classes.setter
    def classes(self, given: Any) -> None:
        vars(self)["classes"] = given

    @property
    def num_classes(self) -> int:
        """The number of classes; 0 for data without labels."""
        return len(self.classes)

    @property
    def dims(self) -> tuple[int | None, ...]:
        """The shape of the model's input for one row, such as (3, 32, 32). `None` stands for a length that varies."""
        return self._input[0]

    def indices(self, split: str = "train") -> np.ndarray:
        """(N,) the source row behind each ``index`` of a split."""
        return np.array(self._corpus.split(split).rows)

    def targets(self, split: str = "train") -> np.ndarray:
        """(N,) the label of each row of a split, without decoding anything."""
        served = self._corpus.split(split)
        kind = served.source.row_targets.kind
        if kind == "segmentation" or (kind is None and "label" not in served.source.checked_columns):
            raise DataError(f"The {split} split has no label for each row.")
        return served.source.row_targets.take(served.rows)

    def paths(self, split: str = "train") -> list[str]:
        """The file behind each ``index`` of a split, as the field ``path`` has it: relative to ``data_dir``."""
        served = self._corpus.split(split)
        column = served.source.checked_columns.get("path")
        if not isinstance(column, Strings):
            raise DataError(f"The rows of the {split} split have no paths. indices() gives their numbers.")
        return column.take(np.asarray(served.rows))

    def class_weights(self) -> Tensor:
        """(classes,) float32 weights of the training split, for a loss.

        For classes they are scikit-learn's "balanced" ones, the ``weight`` of ``cross_entropy``. For multi-label data
        they are each class's negative rows over its positive ones, the ``pos_weight`` of ``BCEWithLogitsLoss``. For
        segmentation they balance the pixels that are not ignored, so every training mask is read.
        """
        train = Part.of(self._corpus, "train", self._corpus.split("train"), self._batch_task)
        weights = loss_weights(train, self.num_classes, self._threads, skip=self._shared_options.on_error == "skip")
        return torch.tensor(weights, dtype=torch.float32)

    def preprocess(self, images: Any) -> Any:
        """The pixels that an evaluation batch would have of some images, on the CPU. It needs no data on disk.

        Args:
            images: A path or URL, a file's bytes, a PIL image or an H x W x C array; or a list of these.

        Returns:
            (C, H, W) for one image, and (N, C, H, W) for a list, or a list if their sizes differ. `Views` give a tuple.
        """
        task = self._assumed_task()
        if not isinstance(task, PictureTask):
            raise DataError("preprocess() takes images, but this data is text.")
        channels = task.decoding.channels if self._image_shape is None else self._image_shape[2]
        if self._given_splits:  # rows in memory are served with the channels that they have
            channels = task.channels(self._corpus)
        return preprocess(task, images, channels, self._shared_options.storage_options)

    # Lightning's hooks.

    def prepare_data(self) -> None:
        """Download what is missing."""
        self._download()

    def setup(self, stage: str | None = None) -> None:
        """Find the data and split it. Loaders do so by themselves when it has not been done."""
        trainer = self._running_trainer
        if trainer is not None and stage is trainer.state.fn:  # the Trainer's own call, which every rank makes
            self._join(trainer)
        if "val" not in self._feed.corpus.splits:
            self._disable_validation()
            if stage is TrainerFn.VALIDATING and self.val_dataloader is None:
                self._corpus.split("val")  # names the cause, which Lightning's error would not

    def train_dataloader(self) -> Loader:
        """The training loader. Looking at it does not move the position that checkpoints store."""
        if not self._is_fitting:
            return self._hook_loader("train")
        self._run.limit_tuning(len(self._corpus.split("train").rows))
        return self._train_loader(self._feed)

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
        return self._run.state_dict(lambda: self._feed)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a run's position, classes and number of devices, and its seed unless `seed` is given."""
        if not state_dict or self._is_only_evaluated:
            return
        saved = state.checked(state_dict)
        if self._is_fitting:
            check_classes(saved.get("classes"), self._classes, scoring=False)
            self._run.resume(saved)
        elif self._run.trainer is not None and self._run.trainer is self._running_trainer:
            self._run.take_labels(saved)  # that Trainer keeps its own counters
            if saved.get("words") != self._counted_words:  # else the texts need not be tokenised again
                self._take_words(saved)
        else:
            self._run = Run.of_state(saved, self.seed)
            self._take_words(saved)

    def _join(self, trainer: Trainer) -> None:
        """Compare the data with the other ranks', and begin a run if the Trainer is about to fit."""
        seed = joining.join(trainer, partial(self._description, trainer), self._run.seed_for(trainer))
        joining.warn_of_unscored_classes(trainer, self._corpus)
        if self._batch_task.exact_floats is not None:
            warn_of_rounding(trainer, self._batch_task.exact_floats)
        if trainer.state.fn == TrainerFn.FITTING and self._is_only_evaluated:
            self._run = Run(self.seed)
        elif trainer.state.fn == TrainerFn.FITTING:
            joining.warn_of_few_lanes(trainer, self._corpus, self.shuffle)
            remember_classes(trainer.lightning_module, self._classes)
            joining.prepare_fit(
                trainer, self._shared_options.hold_signals, has_global_batch_size=self.global_batch_size is not None
            )
            self._run = Run(self.seed, seed, placement_of(trainer).world_size, self._classes, self._label_kind, trainer)
            self._run.categories, self._run.words = self._categories, self._counted_words

    def _description(self, trainer: Trainer) -> dict[str, Any]:
        """What the ranks of a Trainer must have in common."""
        options = self._offered.affecting(COMPARED_BY_RANKS, vars(self))
        return options | joining.describe(trainer, self._feed, self._classes, self._batch_task.described_ops())

    @property
    def _running_trainer(self) -> Trainer | None:
        return self.trainer if is_running(self.trainer) else None

    @property
    def _is_fitting(self) -> bool:
        return self._run.is_fitting and self._run.trainer is self.trainer

    def _disable_validation(self) -> None:
        if type(self).val_dataloader is DataModule.val_dataloader:  # a subclass may have other data to validate on
            vars(self)["val_dataloader"] = None  # a hook that returns None is an error to Lightning

    # Loaders and batches.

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
        place = placement_of(self._running_trainer).given(rank, world_size, device)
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
        self._before_serving(split)
        ranks = self._run.world_size if world_size is None else as_count("world_size", world_size)
        return self._feed.batch(split, Position(epoch, step), self._run.seed, ranks)

    def dataset(self, split: str = "train", *, mode: Literal["train", "eval"] | None = None) -> SampleDataset:
        """A plain map-style `Dataset` of finished samples, for any other `DataLoader` or trainer.

        Training samples are augmented anew each time, from PyTorch's global generator. With boxes, or tokens of
        several lengths, pass the data set's ``collate_fn`` to the DataLoader.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            mode: Whose transforms are applied. By default training's for the training split, else evaluation's.
        """
        if mode is not None:
            check_choice("mode", mode, ("train", "eval"))
        self._before_serving(split)
        return self._feed.samples(split, (mode or split) == "train", self._run.seed)

    def _train_loader(self, feed: Feed) -> Loader:
        """The training loader of a feed: that of the fit in progress, if there is one."""
        self._before_serving("train")
        if self._is_fitting:
            return self._run.train_loader(feed)
        return feed.loader("train", True, placement_of(self._running_trainer), self._run.seed)

    def _hook_loader(self, split: str) -> Loader:
        return self._loader(split, split == "train", placement_of(self._running_trainer))

    def _loader(self, split: str, training: bool, place: Placement, epoch: int = 0, endless: bool = False) -> Loader:
        self._before_serving(split)
        if not training and not self._is_fitting:
            check_classes(self._run.classes, self._classes, scoring=split != "predict")
            if self._run.classes is None and self._running_trainer is not None and split != "predict":
                check_classes(learnt_classes(self._running_trainer.lightning_module), self._classes, scoring=False)
        start = partial(cycled_start, epoch) if training and not endless else None
        return self._feed.loader(split, training, place, self._run.seed, epoch=epoch, endless=endless, start=start)

    # Looking at the data.

    def info(self) -> Info:
        """Sizes before and after subsetting, the input's shape and type, classes, ops, and what was left out."""
        return summarise(type(self).__name__, self._feed, self._batch_task, self.classes, self._input)

    def show(
        self, split: str = "train", *, index: int | None = None, count: int | None = None, epoch: int = 0, step: int = 0
    ) -> "Figure":
        """A matplotlib figure of the front of a batch, as the model gets it but unscaled, with its labels.

        Args:
            split: ``"train"``, ``"val"``, ``"test"`` or ``"predict"``.
            index: Show this row of the split instead: its original, then what the split's transforms make of it.
            count: The most rows, or augmentations of one row. By default, what fills a screen.
            epoch: As in `batch`.
            step: As in `batch`.
        """
        from lightning_data.explore.samples import show

        self._before_serving(split)
        return show(
            self._feed,
            self._batch_task,
            split,
            index,
            count,
            Position(epoch, step),
            self._run.seed,
            self._run.world_size,
        )

    def statistics(self) -> Statistics:
        """Class counts, and the training split's sizes and exact channel means and deviations before any transform."""
        parts = parts_of(self._corpus, self._corpus.splits, self._batch_task)
        return measure(parts, self._corpus.classes, self._threads, skip=self._shared_options.on_error == "skip")

    def audit(self, *, similar: bool = False, threshold: float | None = None) -> Report:
        """Read every row, and report what is wrong: unreadable files, copies, leaks between splits, and more.

        Pass the report as ``exclude=`` to leave the bad rows out. No file is changed.

        Args:
            similar: Also rank the pairs of images across splits of which one may be a cropped, shifted, mirrored or
                recoloured copy of the other. It takes minutes on a CPU at CIFAR's size, and uses a GPU if there is one.
            threshold: Of each pair with at least this score, exclude the row of the earlier split, such as the
                training row. Scores go up to 1. By default no such pair is excluded.
        """
        from lightning_data.explore.audit import audit
        from lightning_data.explore.similar.search import Search

        search = Search.asked(similar, threshold)
        return audit(self._audited()._corpus, self._batch_task, self._threads, search)

    def _audited(self) -> "DataModule":
        """This data, or a copy with options under which set-up does not refuse what an audit should report."""
        return self

    @property
    def _threads(self) -> int:
        return usable_cores() if self.num_workers is None else max(self.num_workers, 1)

    # Detection.

    def samples(self, batch: Any) -> list[Sample]:
        """A batch with boxes, image by image: unpadded pixels, xyxy boxes in them, labels, crowd flags and id."""
        return self._scorer.task.layout.samples(batch)

    def to_coco(
        self,
        image_ids: Any,
        boxes: Any,
        scores: Any,
        labels: Any,
        *,
        masks: Any = None,
        keypoints: Any = None,
        box_format: str | None = None,
        split: str | None = None,
    ) -> list[dict[str, Any]]:
        """COCO result records, in the original pixels and ids, for the predictions on one evaluation batch.

        Labels that belong to no class (the background, padding, unused ids) and rows that only fill up a
        ``"padded"`` batch give no record.

        Args:
            image_ids: The batch's N image ids.
            boxes: (N, M, 4), or an (M, 4) for each image.
            scores: (N, M), or an (M,) for each image.
            labels: Likewise, numbered as the batch's are.
            masks: For each image, (M, H, W) or (M, 1, H, W) bool or probabilities, on the image that the boxes are
                on, with or without the batch's padding. Records get a ``segmentation``, as an RLE.
            keypoints: For each image, (M, K, 2) in the unit of the boxes, or (M, K, 3) with a visibility or a score.
            box_format: By default that of the batch, in its transformed images. Else ``"xyxy"``, ``"xywh"`` or
                ``"cxcywh"`` in the original pixels, or one of these with ``"_normalized"`` for shares of their size;
                or ``"xyxy_transformed"``, in the pixels of the transformed images.
            split: Where the images are, if splits share ids. By default the one that the running Trainer is on,
                else the first of val, test, predict and train that has them.
        """
        return self._scorer.to_coco(image_ids, boxes, scores, labels, masks, keypoints, box_format, split)

    def original_boxes(
        self, image_ids: Any, boxes: Any, *, box_format: str | None = None, split: str | None = None
    ) -> list[Tensor]:
        """Each image's boxes as (M, 4) xyxy in its original pixels, on the CPU. The arguments are `to_coco`'s."""
        return self._scorer.original_boxes(image_ids, boxes, box_format, split)

    def original_masks(self, image_ids: Any, masks: Any, *, split: str | None = None) -> list[Tensor]:
        """Masks on a batch's images as (M, H, W) bool on each original, on the CPU. The arguments are `to_coco`'s."""
        return self._scorer.original_masks(image_ids, masks, split)

    def ground_truth(self, image_ids: Any, *, split: str | None = None) -> list[dict[str, Tensor]]:
        """The targets for torchmetrics' ``MeanAveragePrecision``, on the CPU. The arguments are `to_coco`'s.

        Returns:
            For each image, ``boxes`` (xyxy) and ``area`` in its original pixels, ``labels`` numbered as a batch's
            are, and ``iscrowd``. Where they are served, also (M, H, W) bool ``masks`` and (M, K, 3) ``keypoints``.
        """
        return self._scorer.ground_truth(image_ids, split)

    def coco_ground_truth(self, split: str = "val") -> dict[str, Any]:
        """The images and objects that a split serves, as a COCO dict for pycocotools to score `to_coco` against.

        The data's own file may not do: pycocotools needs ``iscrowd`` and ``area``, and never matches the id 0.
        """
        return self._scorer.coco_ground_truth(split)

    @property
    def _categories(self) -> list[dict[str, Any]]:
        """With boxes, the data's own id and the name of each class."""
        has_boxes = isinstance(self._batch_task.leading, Detection)
        return self._scorer.categories(self._corpus.first_split) if has_boxes else []

    @property
    def _scorer(self) -> Scorer:
        if not isinstance(self._batch_task, Detection):
            raise DataError("The data has no boxes, so this is not data for detection.")
        return Scorer(self._batch_task, self._corpus, joining.running_split(self.trainer))

    # Segmentation.

    def original_scores(self, scores: Tensor | Sequence[Tensor], placement: Tensor) -> list[Tensor]:
        """Each image's scores as (classes, H, W) float32 in its original pixels, interpolated bilinearly.

        Args:
            scores: (N, classes, h, w) for one batch, such as logits, at the size of its images or at any other.
            placement: That field of the batch. Ask for it with ``returns=("image", "mask", "placement")``.
        """
        return original_scores(scores, placement)

    # Text.

    @derived(TASK_DEPENDS_ON)
    def vocab_size(self) -> int:
        """For text: every token id is below this."""
        if self._text_task is None:
            raise AttributeError("Only text has a vocab_size, and this data holds images.")
        return self._text_task.vocab_size

    def decode(self, tokens: Any) -> str | list[Any]:
        """For text: the words of one row of ids, or a list of them for a batch. Padding is left out."""
        if self._text_task is None:
            raise DataError("decode() turns token ids into text, but this data holds images.")
        ids = torch.as_tensor(tokens)
        if ids.ndim > 1:
            return [self.decode(row) for row in ids]
        return self._text_task.vocabulary(self._corpus).decode(ids.reshape(-1).tolist())

    @property
    def _text_task(self) -> TextClassification | None:
        if isinstance(self._batch_task, Captioning):
            return self._batch_task.captions
        return self._batch_task if isinstance(self._batch_task, TextClassification) else None

    @property
    def _counted_words(self) -> str | None:
        return None if self._text_task is None else self._text_task.counted_words(self._corpus)

    def _take_words(self, saved: Mapping[str, Any]) -> None:
        """Give words the ids that a checkpoint's model has learnt, whichever texts are here now."""
        if saved.get("words") not in (None, self._trained_words):
            self._trained_words = saved["words"]
            self._derived = still_valid(self._derived, "transforms")

    # Python's protocols.

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the state of the last run, but not its Trainer, and finds the data for itself."""
        run = Run.of_state(self.state_dict(), self.seed)
        attributes: dict[str, Any] = vars(self) | {"_derived": {}, "_run": run, "trainer": None}
        attributes.pop("__dataclass_fields__", None)
        if get_spawning_popen() is not None:
            # ddp_spawn rebuilds each dataclass among the arguments of fit, field by field. That would read `classes`
            # before the data is prepared, and fail on the frozen ops. Shown no fields, it takes a whole copy instead.
            attributes["__dataclass_fields__"] = {}
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        hyperparameters.detach(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy that shares the arrays and the ops, since nothing changes them."""
        return copy.copy(self)

    def __iter__(self) -> NoReturn:
        """Refuse to iterate. A Trainer from ``pytorch_lightning`` would replace the message of a `TypeError`."""
        raise ValueError(
            f'A DataModule is not a loader: iterate over loader("train"). If a Trainer did this: {OTHER_TRAINER}'
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({hyperparameters.summary(self)})"

    def __str__(self) -> str:
        return str(self.info())

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()


DataModule.__doc__ = documented(DataModule.__doc__ or "", fields(Options))


def _followed_by_our_setup(theirs: Callable[..., None]) -> Callable[..., None]:
    """Wrap a subclass's ``setup`` so that ours runs after it.

    A ``setup`` seldom calls its parent's, since Lightning's does nothing. Without ours, no run would resume.
    """

    @wraps(theirs)
    def setup(self: DataModule, *args: Any, **options: Any) -> None:
        theirs(self, *args, **options)
        DataModule.setup(self, options.get("stage"))  # the Trainer passes it by keyword

    return setup
