"""One stream from several DataModules."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.datamodules import building
from lightning_data.datamodules.base import USUAL_BATCH_SIZE, DataModule
from lightning_data.datamodules.declaring import (
    COMPARED_BY_RANKS,
    COMPARED_ON_RESUME,
    CORPUS_DEPENDS_ON,
    FEED_DEPENDS_ON,
    TASK_DEPENDS_ON,
    datamodule,
    defaults,
    derived,
    is_default,
)
from lightning_data.datamodules.nested import as_datamodule
from lightning_data.datamodules.options import CommonOptions, Options
from lightning_data.errors import warn
from lightning_data.explore.info import Info
from lightning_data.explore.mixtures import mixed_info, mixed_loss_weights
from lightning_data.loading.feed import BatchRules
from lightning_data.loading.mixed_feed import MixedFeed
from lightning_data.loading.state import Setting
from lightning_data.recipes import Recipe
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.mixed import MixedCorpus, mixed_corpus
from lightning_data.tasks.detection.scoring import Scorer
from lightning_data.tasks.detection.task import Detection
from lightning_data.tasks.mixture.agreement import require_equal
from lightning_data.tasks.mixture.task import MixedScorer, MixedTask
from lightning_data.tasks.task import Task
from lightning_data.tasks.text import TextClassification
from lightning_data.trainer import hyperparameters, joining

_BY_ROW = "balance_classes", "sample_weights"
_OF_THE_STREAM = [
    *(option.name for option in fields(BatchRules) if option.name not in _BY_ROW),
    "hold_signals",
    "returns",
]
"""The options that the mixture has for all members."""

_UNCALLED_HOOKS = (
    "train_dataloader",
    "val_dataloader",
    "test_dataloader",
    "predict_dataloader",
    "on_before_batch_transfer",
    "transfer_batch_to_device",
    "on_after_batch_transfer",
    "state_dict",
    "load_state_dict",
    "on_exception",
)
"""The hooks that Lightning calls on the mixture alone."""


@datamodule
class MixtureDataModule(DataModule):
    """One stream that is drawn from several DataModules of one task. Their classes are merged by name.

    Each member has its own splits, subsets, decoding and transforms. The size, order and fields of batches are the
    mixture's, and the field ``"member"`` is the number of the member that a sample came from.

    Args:
        members: The DataModules: a list, or a mapping from their names.
        weights: Each member's share of a training epoch: a list, or a mapping from their names. By default their sizes.
    """

    members: Sequence[DataModule] | Mapping[str, DataModule]
    weights: Sequence[float] | Mapping[str, float] | None = None

    # Options.

    def _check(self) -> None:
        vars(self)["members"] = _checked_members(self.members)
        vars(self)["weights"] = _checked_weights(self.weights, list(self._members))
        hyperparameters.update(self, "weights", self.weights)
        for name, default in defaults(CommonOptions).items():
            if name not in (*_OF_THE_STREAM, "exclude") and not is_default(getattr(self, name), default):
                remedy = "A mixture draws by weights alone." if name in _BY_ROW else "Pass it to each member."
                raise ValueError(f"{name} is not an option of a mixture. {remedy}")
        for name, member in self._members.items():
            _check_member(name, member, self)
        decoders = {name: own for name, own in self._members.items() if "on_error" in own._offered.affects}
        require_equal({name: own._shared_options.on_error for name, own in decoders.items()}, "on_error={!r}")
        super()._check()
        vars(self)["_members_derived"] = [member._derived for member in self._members.values()]

    @property
    def _members(self) -> dict[str, DataModule]:
        if isinstance(self.members, Mapping):
            return dict(self.members)
        return {str(number): member for number, member in enumerate(self.members)}

    @property
    def _first(self) -> DataModule:
        """The member whose preprocessing new images get."""
        return next(iter(self._members.values()))

    @property
    def _shared_options(self) -> Options:
        own = {name: getattr(self, name) for name in _OF_THE_STREAM}
        own["returns"] = self.returns or self._first._shared_options.returns
        if any(member._shared_options.on_error == "skip" for member in self._members.values()):
            own["on_error"] = "skip"
        return replace(self._first._shared_options, **own)

    @property
    def _derived(self) -> dict[str, Any]:
        """The values of the `derived` properties. They are dropped as soon as an option of a member has been set."""
        if "_offered" in vars(self) and self._a_member_has_changed():
            vars(self)["_derived"] = {}
            vars(self).pop("val_dataloader", None)
            hyperparameters.update(self, "members", self.members)
            self._check()
        return vars(self)["_derived"]

    @_derived.setter
    def _derived(self, values: dict[str, Any]) -> None:
        vars(self)["_derived"] = values

    def _a_member_has_changed(self) -> bool:
        """Whether the members differ from those that last passed `_check`."""
        now = [id(member._derived) for member in self._members.values()]
        return now != [id(derived) for derived in vars(self).get("_members_derived", ())]

    def _set_option(self, name: str, value: Any) -> None:
        if name == "members":
            value = _checked_members(value)
        super()._set_option(name, value)

    def __getstate__(self) -> dict[str, Any]:
        attributes = super().__getstate__()
        attributes.pop("_members_derived", None)
        attributes["members"] = copy.deepcopy(self.members)
        return attributes

    # The task, the corpus and the feed.

    def _known_classes(self) -> None:
        """Merging the members' classes needs their data."""

    def _assumed_task(self) -> Task:
        return self._first._assumed_task()

    @derived(TASK_DEPENDS_ON)
    def _batch_task(self) -> MixedTask:
        tasks = {name: member._batch_task for name, member in self._members.items()}
        return MixedTask(tasks, self.returns, self.substeps)

    @derived(CORPUS_DEPENDS_ON)
    def _corpus(self) -> MixedCorpus:
        needs_labels = self._batch_task.needs_labels
        return mixed_corpus({name: _corpus_of(own, needs_labels) for name, own in self._members.items()}, self.exclude)

    @derived(FEED_DEPENDS_ON)
    def _feed(self) -> MixedFeed:
        self._batch_task.check(self._corpus)
        options = {}
        for prefix, data in self._owners().items():
            for name, value in data._offered.affecting(COMPARED_ON_RESUME, vars(data)).items():
                if data is self or name not in _OF_THE_STREAM:
                    options[prefix + name] = Setting(value, data._offered.affects[name])
        options["members"] = Setting(list(self._members), "order")
        rules = building.from_options(BatchRules, self._shared_options)
        return MixedFeed(self._corpus, self._batch_task, rules, options, self._failures, self._weight_list)

    @property
    def _weight_list(self) -> Sequence[float] | None:
        return [self.weights[name] for name in self._members] if isinstance(self.weights, Mapping) else self.weights

    def _owners(self) -> dict[str, DataModule]:
        """The mixture and each member, by the prefix that messages give to the names of its options."""
        return {"": self} | {f"member {name}'s ": member for name, member in self._members.items()}

    def _description(self, trainer: Any) -> dict[str, Any]:
        description = super()._description(trainer) | {"weights": self._weight_list}
        for prefix, data in self._owners().items():
            options = data._offered.affecting(COMPARED_BY_RANKS, vars(data))
            description |= {prefix + name: value for name, value in options.items()}
        return description

    # What the members do.

    def prepare_data(self) -> None:
        """Have each member download what it lacks."""
        for member in self._members.values():
            member.prepare_data()

    def setup(self, stage: str | None = None) -> None:
        """Find the members' data and split it. Loaders do so by themselves when it has not been done."""
        # DataModule.setup runs after this, as it does after the setup of any subclass.
        for member in self._members.values():
            if type(member).setup is not DataModule.setup:  # a user's subclass may make its sources there
                member.setup(stage=stage)

    def teardown(self, stage: str) -> None:
        """Have each member release what its ``setup`` took."""
        for member in self._members.values():
            member.teardown(stage=stage)

    def _before_serving(self, split: str) -> None:
        for name, member in self._members.items():
            if split in self._corpus.members[name].splits:
                member._before_serving(split)

    def _audited(self) -> DataModule:
        audited = copy.copy(self)
        vars(audited)["members"] = {name: member._audited() for name, member in self._members.items()}
        return audited

    def info(self) -> Info:
        """Sizes, each member's rows and share, the input's shape and type, classes, ops, and what was left out."""
        return mixed_info(super().info(), self._feed, self._batch_task.members)

    def class_weights(self) -> Tensor:
        """(classes,) float32 weights for a loss. Each member's rows count as often as its weight has them served."""
        skip = self._shared_options.on_error == "skip"
        return torch.tensor(mixed_loss_weights(self._feed, self._batch_task, self._threads, skip), dtype=torch.float32)

    def preprocess(self, images: Any) -> Any:
        """The pixels that an evaluation batch of the first member would have of some images."""
        return self._first.preprocess(images)

    def _usual_recipe(self) -> Recipe:
        return self._first._usual_recipe()

    _image_shape = property(lambda self: self._first._image_shape)
    _mask_recipe = property(lambda self: self._first._mask_recipe)

    @property
    def _scorer(self) -> Scorer:
        task = self._batch_task
        if not isinstance(task.leading, Detection):
            return super()._scorer
        return MixedScorer(task.leading, self._corpus, joining.running_split(self.trainer), task.members)

    @property
    def _text_task(self) -> TextClassification | None:
        return self._first._text_task

    @property
    def _counted_words(self) -> str | None:
        return self._first._counted_words

    def _take_words(self, saved: Mapping[str, Any]) -> None:
        for member in self._members.values():
            member._take_words(saved)

    def decode(self, tokens: Any) -> str | list[Any]:
        """For text: the words of one row of ids, or a list of them for a batch. Padding is left out."""
        return self._first.decode(tokens)


def _checked_members(given: Any) -> list[DataModule] | dict[str, DataModule]:
    if isinstance(given, Mapping) and given:
        for name in given:
            if not (isinstance(name, str) and re.fullmatch(r"\w[\w .-]*", name)):
                raise ValueError(f"A member's name begins its paths, so {name!r} must be a word such as 'real'.")
        return {name: as_datamodule(member, f"members[{name!r}]") for name, member in given.items()}
    if isinstance(given, list | tuple) and given:
        return [as_datamodule(member, f"members[{number}]") for number, member in enumerate(given)]
    raise ValueError("members must be a list of DataModules, or a mapping from names to DataModules, and not empty.")


def _checked_weights(given: Any, names: Sequence[str]) -> list[float] | dict[str, float] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        return _checked_numbers(given, len(names))
    if set(given) != set(names):
        raise ValueError(f"weights names {list(given)}, but the members are {list(names)}.")
    numbers = _checked_numbers([given[name] for name in names], len(names))
    return dict(zip(names, numbers, strict=True))


def _checked_numbers(given: Any, count: int) -> list[float]:
    weights = given.tolist() if hasattr(given, "tolist") else given
    is_list = isinstance(weights, list | tuple) and len(weights) == count
    if not (is_list and all(isinstance(one, Real) and 0 <= float(one) < np.inf for one in weights) and any(weights)):
        raise ValueError(
            f"weights={given!r} must have a number for each of the {count} members. None may be negative, and "
            "not all 0."
        )
    return [float(weight) for weight in weights]


def _check_member(name: str, member: DataModule, mixture: MixtureDataModule) -> None:
    """Refuse a member that cannot be drawn from, and warn of its options that the mixture overrules."""
    if isinstance(member, MixtureDataModule):
        raise ValueError(f"Member {name} is a mixture itself. A mixture draws from plain data sets: list those.")
    for hook in _UNCALLED_HOOKS:
        if getattr(type(member), hook) is not getattr(DataModule, hook):
            raise ValueError(
                f"Member {name}, a {type(member).__name__}, has its own {hook}(), which a mixture never calls. "
                "Override it in a subclass of MixtureDataModule instead."
            )
    options, usual = member._shared_options, defaults(CommonOptions)
    for option in _BY_ROW:
        if not is_default(getattr(options, option), usual[option]):
            raise ValueError(
                f"Member {name} has {option}, but a mixture serves each member's rows in turn. Leave it out."
            )
    for option in _OF_THE_STREAM:
        value, own = getattr(options, option), getattr(mixture, option)
        if option == "batch_size":
            value = member.hparams.get(option)  # the attribute has been filled in if it was not given
            if own is None and mixture.global_batch_size is None:
                own = USUAL_BATCH_SIZE
        is_taken_over = option == "returns" and own is None
        if not (is_taken_over or is_default(value, usual[option]) or value == own):
            warn(f"{option}={value!r} of member {name} has no effect in a mixture. Pass it to the mixture.")


def _corpus_of(member: DataModule, needs_labels: bool) -> Corpus:
    """A member's corpus. Whether rows without a label are served depends on the mixture's fields."""
    corpus = member._corpus
    if corpus.rules.needs_labels == needs_labels:
        return corpus
    return replace(corpus, rules=replace(corpus.rules, needs_labels=needs_labels))
