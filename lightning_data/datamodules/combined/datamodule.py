"""The DataModule that serves several others side by side."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.combined import state
from lightning_data.datamodules.combined.members import (
    UNNAMED,
    Labels,
    Members,
    as_members,
    in_role,
    most_alike,
    naming,
    place,
    warn_of_other_labels,
    warn_of_stray_holdouts,
)
from lightning_data.datamodules.combined.transfer import TransferHook
from lightning_data.datamodules.options import Options
from lightning_data.errors import as_count, check_choice
from lightning_data.explore.combined import CombinedInfo, stacked
from lightning_data.loading.feed import Feed
from lightning_data.loading.loader import Loader
from lightning_data.loading.side_by_side import epoch_steps, paced, sharing_workers
from lightning_data.sampling.schedule import Position
from lightning_data.split_names import SPLITS
from lightning_data.trainer import hyperparameters, joining
from lightning_data.trainer.devices import placement_of
from lightning_data.trainer.mixed_imports import refuse_other_trainer
from lightning_data.trainer.run import is_running
from lightning_data.trainer.signals import hold_signals
from lightning_data.trainer.trained_classes import remember_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Value = TypeVar("_Value")
_READ_ONLY = frozenset([*SPLITS, "epoch_of", *(option.name for option in fields(Options))])
"""The arguments of this class and the options of members. Setting one would change no batch."""


class CombinedDataModule(LightningDataModule):
    """Several DataModules side by side, each with its own batch size and transforms.

    Each argument is a dict of DataModules by name, or one by itself. A member serves its own split of that kind, and
    may appear under several names and splits.

    Args:
        train: A training batch is a dict with a batch of each of these. Each name has an order and draws of its own.
        val: The validation sets, which come one after the other. `name_of` tells which a batch is from.
        test: The test sets.
        predict: The sets to predict on. Without them, the test sets, else the validation sets.
        epoch_of: The training member whose length makes an epoch. By default the one with the most batches. Shorter
            ones start again in a new order, and longer ones go on in the next epoch.
    """

    trainer: Trainer | None = None
    on_before_batch_transfer = TransferHook()
    transfer_batch_to_device = TransferHook()
    on_after_batch_transfer = TransferHook()

    def __init__(
        self,
        train: DataModule | dict[str, DataModule] | None = None,
        val: DataModule | dict[str, DataModule] | None = None,
        test: DataModule | dict[str, DataModule] | None = None,
        *,
        predict: DataModule | dict[str, DataModule] | None = None,
        epoch_of: str | None = None,
    ) -> None:
        super().__init__()
        hyperparameters.record(self, without=())
        given = {"train": train, "val": val, "test": test, "predict": predict}
        self._members = {split: as_members(value, split) for split, value in given.items()}
        self._epoch_of = epoch_of
        self._leader: str | None = None  # the member whose length made the epochs of the last fit or checkpoint
        self._trained: list[Labels] = []  # of each of its training members that has classes
        self._words: str | None = None  # the vocabulary of a checkpoint that was loaded outside a fit
        self._check()
        self.prepare_data_per_node = any(member.prepare_data_per_node for _, _, member in self._distinct())
        if val is None and type(self).val_dataloader is CombinedDataModule.val_dataloader:
            vars(self)["val_dataloader"] = None  # a hook that returns None is an error to Lightning

    def _check(self) -> None:
        if not any(self._members.values()):
            raise ValueError('CombinedDataModule needs members, as in train={"labelled": a, "unlabelled": b}.')
        named = {name: member for name, member in self._members["train"].items() if name != UNNAMED}
        if self._epoch_of is not None:
            if not named:
                raise ValueError("epoch_of chooses among named training members, and there are none. Leave it out.")
            check_choice("epoch_of", self._epoch_of, list(named))
        for name, member in named.items():
            if type(member).train_dataloader is not DataModule.train_dataloader:
                raise ValueError(
                    f"{place('train', name)} overrides train_dataloader, so its batches cannot be kept in step with "
                    "the others'. Override that method of CombinedDataModule instead."
                )

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "trainer":
            refuse_other_trainer(value)
            if "_members" in vars(self):  # Lightning's constructor sets the trainer before there are any
                for _, _, member in self._distinct():
                    member.trainer = value
        elif name in _READ_ONLY and type(self) is CombinedDataModule:
            raise AttributeError(
                f"{name} cannot be set. Set the options of a member, or make a new CombinedDataModule."
            )
        super().__setattr__(name, value)

    # The members.

    def members(self, split: str = "train") -> Members:
        """The DataModules of a split by name, in the order of ``dataloader_idx``. One given by itself is named ""."""
        check_choice("split", split, SPLITS)
        if split == "predict":
            return dict(self._members["predict"] or self._members["test"] or self._members["val"])
        return dict(self._members[split])

    def name_of(self, dataloader_idx: int = 0, split: str | None = None) -> str:
        """The name of the set that a step's ``dataloader_idx`` stands for.

        Args:
            dataloader_idx: As Lightning passes it.
            split: ``"val"``, ``"test"`` or ``"predict"``. By default the one that the Trainer is on.
        """
        split = split or joining.running_split(self.trainer)
        if split is None:
            raise ValueError('No Trainer is running, so name the split, as in name_of(0, "val").')
        names = list(self._served(split))
        if as_count("dataloader_idx", dataloader_idx, 0) >= len(names):
            raise ValueError(f"dataloader_idx={dataloader_idx} must be from 0 to {len(names) - 1} for {split}.")
        return names[dataloader_idx]

    @property
    def classes(self) -> list[str]:
        """The name of each label, if the members agree. Those without labels have no say."""
        return self._agreed("classes", lambda member: member.classes) or []

    @property
    def num_classes(self) -> int:
        """The number of classes, if the members agree on the classes."""
        return len(self.classes)

    @property
    def dims(self) -> tuple[int | None, ...]:
        """The shape of the model's input for one row, if the members agree."""
        return self._agreed("dims", lambda member: member.dims) or ()

    @property
    def vocab_size(self) -> int:
        """For text: every token id is below this. Members that count words all use those of the first."""
        texts = [member for _, _, member in self._distinct() if member._text_task is not None]
        if not texts:
            raise AttributeError("Only text has a vocab_size, and this data holds images.")
        for member in texts:
            self._share_words(member)
        return max(member.vocab_size for member in texts)

    @property
    def _first_split(self) -> str:
        return next(split for split in SPLITS if self._members[split])

    def _agreed(self, what: str, value_of: Callable[[DataModule], _Value]) -> _Value | None:
        """What the training members have in common, or without any those of the first split that has members."""
        split = self._first_split
        values = {name: value for name, value in self._each(split, value_of).items() if value}
        first = next(iter(values), UNNAMED)
        for name, value in values.items():
            if value != values[first]:
                raise ValueError(
                    f"{place(split, first)} and {place(split, name)} have different {what}. Give both the same, or "
                    f'ask one of them: members("{split}")["{name}"].{what}.'
                )
        return values.get(first)

    def _served(self, split: str) -> Members:
        members = self.members(split)
        if not members:
            raise ValueError(f"This CombinedDataModule has no {split} members. Give it {split}=.")
        return members

    def _each(self, split: str, call: Callable[[DataModule], _Value]) -> dict[str, _Value]:
        """What a call gives for each member of a split."""
        results = {}
        for name, member in self._served(split).items():
            with naming(split, name):
                results[name] = call(member)
        return results

    def _distinct(self, splits: Collection[str] = SPLITS) -> list[tuple[str, str, DataModule]]:
        """Each DataModule of some splits once, with the first split and name that it has."""
        found: dict[int, tuple[str, str, DataModule]] = {}
        for split in splits:
            for name, member in self.members(split).items():
                found.setdefault(id(member), (split, name, member))
        return list(found.values())

    def _share_words(self, member: DataModule) -> None:
        """Give a member that counts words the ids that the model is trained with."""
        if member._text_task is None:
            return
        first = next(other for _, _, other in self._distinct() if other._text_task is not None)
        if self._words or member is not first:
            member._take_words({"words": self._words or first._counted_words})

    # Lightning's hooks.

    def prepare_data(self) -> None:
        """Prepare the data of the members that the Trainer is about to use."""
        trainer = self._running_trainer
        stage = None if trainer is None else trainer.state.fn
        for split, name, member in self._distinct(joining.splits_used(stage)):
            if member.prepare_data_per_node or trainer is None or trainer.is_global_zero:
                with naming(split, name):
                    member.prepare_data()

    def setup(self, stage: str | None = None) -> None:
        """Set up each member that the stage uses, once."""
        trainer, splits = self._running_trainer, joining.splits_used(stage)
        if trainer is not None and stage is trainer.state.fn:  # the Trainer's own call, which every rank makes
            joining.join(trainer, lambda: self._description(splits), 0)
            self._served(splits[0])
        if stage == TrainerFn.FITTING:
            self._words = None
        for split, name, member in self._distinct(splits):
            with in_role(split, name, member):
                self._share_words(member)
                member.setup(stage=stage)
        if trainer is not None and stage == TrainerFn.FITTING:
            self._begin_fit(trainer)

    def teardown(self, stage: str) -> None:
        """Tear down each member that the stage has used, once."""
        for _, _, member in self._distinct(joining.splits_used(stage)):
            member.teardown(stage=stage)

    def on_exception(self, exception: BaseException) -> None:
        """Tell each member that the Trainer has failed."""
        for _, _, member in self._distinct():
            member.on_exception(exception)

    def train_dataloader(self) -> Loader | dict[str, Loader]:
        """A loader for each training member. All have the length of an epoch."""
        members, where = self._served("train"), placement_of(self._running_trainer)
        if UNNAMED in members:
            return members[UNNAMED].train_dataloader()
        self._leader, steps = self._epoch(where.world_size)
        feeds = sharing_workers(self._feeds(steps), steps, where.world_size, where.ranks_on_node)
        if any(feed.rules.num_workers for feed in feeds.values()):  # Lightning would judge each member's share alone
            warnings.filterwarnings("ignore", "The 'train_dataloader' does not have many workers")
        loaders = {}
        for name, member in members.items():
            with naming("train", name):
                loaders[name] = member._train_loader(feeds[name])
        return loaders

    def val_dataloader(self) -> Any:
        """A loader for each validation set. Without any, this attribute is `None`, as Lightning expects."""
        return self._evaluation_loaders("val")

    def test_dataloader(self) -> Any:
        """A loader for each test set."""
        return self._evaluation_loaders("test")

    def predict_dataloader(self) -> Any:
        """A loader for each set to predict on."""
        return self._evaluation_loaders("predict")

    def state_dict(self) -> dict[str, Any]:
        """The state of each member by its split and name, as plain data."""
        return state.save(self._members, self._leader)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Give each member the state that was saved under its split and name."""
        if not state_dict:
            return
        state.check(state_dict)
        saved, trainer = state_dict["members"], self._running_trainer
        if trainer is not None and trainer.state.fn == TrainerFn.FITTING:
            self._resume(state_dict, placement_of(trainer).world_size)
            return
        self._leader = state_dict["epoch_of"]
        self._trained = [own for own in saved["train"].values() if own.get("classes")]
        self._words = next((own["words"] for own in saved["train"].values() if own.get("words")), None)
        self._load_members(saved)

    @property
    def _running_trainer(self) -> Trainer | None:
        return self.trainer if is_running(self.trainer) else None

    def _description(self, splits: Sequence[str]) -> dict[str, Any]:
        """What the ranks must have in common before their members compare theirs, one by one."""
        names = {f"the {split} members": list(self.members(split)) for split in splits}
        distinct = [place(split, name) for split, name, _ in self._distinct(splits)]
        return names | {"the distinct members": distinct, "epoch_of": self._epoch_of}

    def _begin_fit(self, trainer: Trainer) -> None:
        hold_signals(trainer, all(member._shared_options.hold_signals for _, _, member in self._distinct()))
        warn_of_other_labels("train", self._each("train", lambda member: member.classes))
        warn_of_stray_holdouts(self._members["val"], self._members["train"])
        runs = [member._run for member in self._members["train"].values()]
        self._trained = [
            {"classes": list(run.classes), "task": run.label_kind, "categories": run.categories}
            for run in runs
            if run.classes
        ]
        remember_classes(trainer.lightning_module, self._trained[0]["classes"] if self._trained else [])

    def _resume(self, saved: Mapping[str, Any], world_size: int) -> None:
        """Load each member's state, and let only one of them move the Trainer's counters.

        The batch sizes of several may have changed differently, so they would not agree on the position.
        """
        members, before = self._members["train"], saved["members"]["train"]
        leader, _ = self._epoch(world_size)
        state.warn_of_changes(saved, list(members), leader)
        guide = next((members[name] for name in (leader, *members) if name in before), None)
        training = dict(before)
        for name, own in before.items():
            if members.get(name) is not guide and "cycled" in own:
                training[name] = own | {"cycled": True}  # its steps are then taken for those of another loader
        self._load_members(saved["members"] | {"train": training})

    def _load_members(self, saved: Mapping[str, Mapping[str, Any]]) -> None:
        """Load one state for each member, from a name that it has in its first split."""
        for split, _, member in self._distinct():
            names = [name for name, own in self._members[split].items() if own is member and saved[split].get(name)]
            if names:
                with in_role(split, names[0], member):
                    member.load_state_dict(saved[split][names[0]])

    def _own_steps(self, world_size: int) -> dict[str, int]:
        return self._each("train", lambda member: epoch_steps(member._feed, world_size))

    def _epoch(self, world_size: int) -> tuple[str, int]:
        """The member whose length makes an epoch, and that length."""
        steps = self._own_steps(world_size)
        leader = self._epoch_of or max(steps, key=steps.__getitem__)
        return leader, steps[leader]

    def _feeds(self, steps: int) -> dict[str, Feed]:
        members = self._members["train"]
        if UNNAMED in members:
            return {UNNAMED: members[UNNAMED]._feed}
        return {name: paced(member._feed, name, steps) for name, member in members.items()}

    def _evaluation_loaders(self, split: str) -> Any:
        def loader_of(member: DataModule) -> Any:
            is_trained = member in self._members["train"].values() and member._run.classes is not None
            if self._trained and not is_trained:  # its loader compares these with its own
                member._run.take_labels(most_alike(member.classes, self._trained))
            hook = getattr(member, f"{split}_dataloader")
            if hook is None:
                return member.loader(split)  # whose error says why there is no validation split
            return hook()

        self._each(split, self._share_words)
        if not self._trained and split != "predict":
            warn_of_other_labels(split, self._each(split, lambda member: member.classes))
        loaders = self._each(split, loader_of)
        if UNNAMED in loaders:
            return loaders[UNNAMED]
        for name, loader in loaders.items():
            if isinstance(loader, list | tuple | Mapping):
                raise ValueError(f"{place(split, name)} gives several loaders. Make each a member with its own name.")
            if len(loaders) > 1 and isinstance(loader, Loader):
                loader._release_default_workers()
        return loaders

    # Looking at the data.

    def batch(self, split: str = "train", *, epoch: int = 0, step: int = 0, world_size: int | None = None) -> Any:
        """A dict with one global batch of each member of a split, as `DataModule.batch` gives it."""
        self._each(split, self._share_words)
        if split != "train":
            batches = self._each(
                split, lambda member: member.batch(split, epoch=epoch, step=step, world_size=world_size)
            )
            return batches.get(UNNAMED, batches)
        ranks = self._world_size if world_size is None else as_count("world_size", world_size)
        batches = {}
        for name, feed in self._feeds(self._epoch(ranks)[1]).items():
            member = self._members["train"][name]
            with naming(split, name):
                member._before_serving(split)
                batches[name] = feed.batch(split, Position(epoch, step), member._run.seed, ranks)
        return batches.get(UNNAMED, batches)

    def show(self, split: str = "train", *, count: int | None = 8, epoch: int = 0, step: int = 0) -> "Figure":
        """A matplotlib figure of the front of each member's `batch`, under its name. See `DataModule.show`."""
        from lightning_data.explore.samples import show

        self._each(split, self._share_words)
        if split != "train":
            figures = self._each(split, lambda member: member.show(split, count=count, epoch=epoch, step=step))
        else:
            figures, ranks = {}, self._world_size
            for name, feed in self._feeds(self._epoch(ranks)[1]).items():
                member, at = self._members["train"][name], Position(epoch, step)
                with naming(split, name):
                    figures[name] = show(feed, member._batch_task, split, None, count, at, member._run.seed, ranks)
        return figures[UNNAMED] if UNNAMED in figures else stacked(figures)

    def info(self) -> CombinedInfo:
        """The length of an epoch, and each member's rows, input, classes and what it has left out."""
        infos = {split: self._each(split, lambda member: member.info()) for split in SPLITS if self._members[split]}
        if "train" not in infos:
            return CombinedInfo(infos, None, {})
        return CombinedInfo(infos, self._epoch(self._world_size)[1], self._own_steps(self._world_size))

    @property
    def _world_size(self) -> int:
        """The number of devices of the last run or checkpoint, else 1."""
        return max(member._run.world_size for member in self._served("train").values())

    # Python's protocols.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trainer": None}

    def __repr__(self) -> str:
        given = {split: members.get(UNNAMED, members) for split, members in self._members.items() if members}
        return f"{type(self).__name__}({', '.join(f'{split}={value!r}' for split, value in given.items())})"

    def __str__(self) -> str:
        return str(self.info())

    def _repr_html_(self) -> str:
        return self.info()._repr_html_()
