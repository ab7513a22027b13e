"""The one object that answers: which seed, how many ranks, and which position?"""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.trainer.states import TrainerFn, TrainerStatus
from lightning.pytorch.utilities.parsing import lightning_getattr, lightning_setattr

from lightning_data.loading import state
from lightning_data.loading.feed import Feed
from lightning_data.loading.loader import Loader
from lightning_data.loading.state import Settings
from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.sampling.seed import winning_seed
from lightning_data.trainer import internals, position
from lightning_data.trainer.devices import placement_of


def is_running(trainer: Trainer | None) -> bool:
    """Whether a Trainer is in the middle of a fit, a validation, a test or a prediction."""
    return trainer is not None and trainer.state.status == TrainerStatus.RUNNING


@dataclass(eq=False)
class Run:
    """What a DataModule knows of its last fit, or else of the last state that it has loaded.

    It has no position of its own for a look at the data to move: that is read off the Trainer's counters.

    Attributes:
        chosen_seed: The ``seed`` option.
        inherited_seed: The seed that the fit began with, or that of the checkpoint.
        world_size: The number of data-parallel ranks.
        classes: The names of the labels that the model has learnt, if they are known.
        label_kind: The kind of those labels, as the option ``task`` names it.
        trainer: The Trainer that runs the fit, or has run it.
        loaded: The state that was loaded outside a fit.
        categories: With boxes, the COCO id and name of each class that the model has learnt.
        words: With word ids, the vocabulary that the fit has counted.
    """

    chosen_seed: int | None = None
    inherited_seed: int | None = None
    world_size: int = 1
    classes: Sequence[str] | None = None
    label_kind: str | None = None
    trainer: Trainer | None = None
    loaded: Mapping[str, Any] = field(default_factory=dict)
    categories: Sequence[Mapping[str, Any]] = ()
    words: str | None = field(default=None, repr=False)
    _thread: int = field(default_factory=threading.get_ident, init=False)
    _served: tuple[Schedule, Settings] | None = field(default=None, init=False)  # of the Trainer's own loader
    _resuming: Mapping[str, Any] | None = field(default=None, init=False)  # a state that no loader has met yet
    _has_fetched: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        # The Tuner takes the callbacks away during its trials.
        self._tuned = None if self.trainer is None else internals.tuned_option(self.trainer)

    @classmethod
    def of_state(cls, saved: Mapping[str, Any], chosen_seed: int | None) -> "Run":
        """The run that has saved a state. An empty state is that of no run."""
        return cls(
            chosen_seed,
            saved.get("seed"),
            saved.get("world_size", 1),
            saved.get("classes"),
            saved.get("task"),
            loaded=saved,
            categories=saved.get("categories", ()),
        )

    @property
    def seed(self) -> int:
        """The seed of order and augmentation."""
        return winning_seed(self.chosen_seed, self.inherited_seed)

    def seed_for(self, trainer: Trainer) -> int:
        """The seed of a fit that is starting. A Trainer that goes on from its last fit keeps that one's."""
        goes_on = self.trainer is trainer and trainer.global_step > 0
        return winning_seed(self.chosen_seed, self.inherited_seed if goes_on else None)

    @property
    def is_fitting(self) -> bool:
        """Whether the fit is in progress."""
        return is_running(self.trainer) and self._trainer.state.fn == TrainerFn.FITTING

    @property
    def keeps_its_loaders(self) -> bool:
        """Whether a fit is in progress that has its loaders, and will ask for no others."""
        if not self.is_fitting or self._served is None:
            return False
        return not internals.reloads_loaders(self._trainer) and self._tuned is None

    def limit_tuning(self, rows: int) -> None:
        """Keep the Tuner's batch size within the data. It stops only after doubling past it, where no batch is full."""
        option = self._tuned
        if option in ("batch_size", "global_batch_size"):
            model = self._trainer.lightning_module
            lightning_setattr(model, option, min(lightning_getattr(model, option) or rows, rows))

    def train_loader(self, feed: Feed) -> Loader:
        """The training loader of the fit in progress."""
        loader = feed.loader(
            "train",
            True,
            placement_of(self._trainer),
            self.seed,
            epoch=self._trainer.current_epoch,
            frozen=internals.overfits(self._trainer),
            start=partial(self._start, feed.settings),
            trainer_resumes=True,
        )
        if self._served is None or self._resuming is not None:
            self._served = loader.sampler.schedule, feed.settings
            self._finish_resuming()
        return loader

    def state_dict(self, feed: Callable[[], Feed]) -> dict[str, Any]:
        """What a checkpoint stores. The feed is needed only if the Trainer has no loader yet."""
        if self.trainer is None:
            return dict(self.loaded)
        if self._served is None:
            batch_size = feed().rules.size(True).over(self.world_size)
            settings, cycled = feed().settings, False
        else:
            schedule, settings = self._served
            batch_size, cycled = schedule.global_batch_size, position.is_cycled(self.trainer, schedule)
        saved = state.save(position.settled(self.trainer), self.seed, batch_size, self.world_size, settings)
        if self.words:
            saved["words"] = self.words
        if self.categories:
            saved["categories"] = list(self.categories)
        return saved | {"classes": list(self.classes or ()), "task": self.label_kind, "cycled": cycled}

    def take_labels(self, saved: Mapping[str, Any]) -> None:
        """Take over only what a checkpoint's model has learnt."""
        self.classes, self.label_kind = saved.get("classes"), saved.get("task")
        self.categories = saved.get("categories", ())

    def resume(self, saved: Mapping[str, Any]) -> None:
        """Make the Trainer go on from the state in the checkpoint that it is loading."""
        self.inherited_seed = saved["seed"]
        if self._has_fetched:  # the Tuner is undoing its trials, and puts the counters back itself
            return
        if internals.is_loading(self._trainer):
            position.realign(self._trainer, Position(saved["epoch"], saved["step"]))
            self._resuming = saved
            self._finish_resuming()

    @property
    def _trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    def _finish_resuming(self) -> None:
        """Compare the checkpoint with the loader that the Trainer gets, whose options may be set for each epoch."""
        trainer, saved = self._trainer, self._resuming
        if saved is None or self._served is None:
            return
        reloads = internals.reloads_loaders(trainer)
        if reloads and internals.is_loading(trainer) and saved["epoch"] > 0:
            return  # this loader is the first epoch's, and the Trainer will ask for another
        self._resuming = None
        schedule, settings = self._served
        if reloads and saved["step"] == 0:  # the saved batch size was that of the epoch before
            saved = {**saved, "global_batch_size": schedule.global_batch_size}
        restored = state.restore(saved, replace(schedule, seed=self.seed), settings)
        if saved.get("cycled"):
            return  # the steps of an epoch are those of a longer loader
        if restored.step >= internals.limited_steps(trainer, len(schedule)):
            restored = Position(restored.epoch + 1)
        if restored != (saved["epoch"], saved["step"]):
            position.realign(trainer, restored)

    def _start(self, settings: Settings, schedule: Schedule) -> tuple[Position, int] | None:
        """The position and the seed of a pass, if it is the Trainer's own. A look at the same loader is not."""
        in_other_thread = threading.get_ident() != self._thread  # where wrappers such as XLA's read ahead
        if not self.is_fitting or not (in_other_thread or internals.fetching_trainer() is self.trainer):
            return None
        self._served = schedule, settings
        self._has_fetched = self._has_fetched or not internals.is_loading(self._trainer)
        return position.upcoming(self._trainer), self.seed
