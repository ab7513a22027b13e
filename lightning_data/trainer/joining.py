"""What happens when a Trainer sets a DataModule up."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.trainer.states import TrainerFn

from lightning_data.errors import warn
from lightning_data.loading.feed import Feed
from lightning_data.sampling.keyed import digest
from lightning_data.split_names import SPLITS
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.partition import NOT_VALIDATED
from lightning_data.trainer import internals, ranks, saved_config, signals
from lightning_data.trainer.exact_means import keep_means_exact

_SPLITS_USED: dict[TrainerFn | None, tuple[str, ...]] = {
    TrainerFn.FITTING: ("train", "val"),
    TrainerFn.VALIDATING: ("val",),
    TrainerFn.TESTING: ("test",),
    TrainerFn.PREDICTING: ("predict",),
}
_AMPLE_LANES = 8  # with so many for each node, it matters little that neighbours share one
_SPLIT_OF_STAGE = {"train": "train", "sanity_check": "val", "validate": "val", "test": "test", "predict": "predict"}


def splits_used(stage: str | None) -> tuple[str, ...]:
    """The splits that a stage loads, the main one first. Without a stage, all."""
    return SPLITS if stage is None else _SPLITS_USED[TrainerFn(stage)]


def join(trainer: Trainer, description: Callable[[], Mapping[str, Any]], seed: int) -> int:
    """Make sure that all ranks see the same data, and return the seed of rank 0. Every rank must call it."""
    saved_config.censor_data_section(trainer)
    keep_means_exact(trainer)
    return ranks.agree(trainer, description, seed)


def prepare_fit(trainer: Trainer, hold_signals: bool, has_global_batch_size: bool) -> None:
    """Refuse a Tuner that varies the wrong option, and hold the signals that preempt a fit."""
    if has_global_batch_size and internals.tuned_option(trainer) == "batch_size":
        raise ValueError(
            "The Tuner varies batch_size, but this DataModule has global_batch_size. "
            'Pass it batch_arg_name="global_batch_size".'
        )
    signals.hold_signals(trainer, hold_signals)


def warn_of_unscored_classes(trainer: Trainer, corpus: Corpus) -> None:
    """Warn if a Trainer is about to validate on held-out rows that lack some classes."""
    validates = "val" in _SPLITS_USED[trainer.state.fn] and trainer.limit_val_batches != 0
    has_targets = corpus.rules.needs_labels or corpus.label_kind is None  # boxes have no kind
    if not (validates and has_targets and "val" in corpus.splits):
        return
    if lacking := corpus.splits["val"].notes.get(NOT_VALIDATED):
        warn(
            f"No validation row is of the classes {lacking}, so validation says nothing about them. Hold out more "
            "rows, or add images of those classes."
        )


def warn_of_few_lanes(trainer: Trainer, corpus: Corpus, shuffle: bool) -> None:
    """Warn if the lanes of the training shards do not divide well among a Trainer's nodes."""
    layout = corpus.splits["train"].source.shard_layout if "train" in corpus.splits else None
    if layout is None:
        return
    lanes, nodes = layout.training_lanes(shuffle), trainer.num_nodes
    if lanes % nodes and lanes < _AMPLE_LANES * nodes:
        warn(
            f"lanes={lanes} does not divide among {nodes} nodes, so several nodes read the same shards. At the start "
            f"of a run, pass lanes={nodes}, or a multiple of it that divides the global batch size."
        )


def describe(trainer: Trainer, feed: Feed, classes: Sequence[str], ops: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The classes, and the splits that a Trainer is about to load, in words for a message."""
    splits = [split for split in _SPLITS_USED[trainer.state.fn] if split in feed.corpus.splits]
    description = feed.description(splits, quietly=not trainer.is_global_zero)
    description["classes"] = f"{len(classes)} with checksum {digest(ascii(list(classes)).encode()) >> 32:08x}"
    for split in splits:
        description[f"the {split} transforms"] = ops.get("train" if split == "train" else "eval")
    return description


def running_split(trainer: Trainer | None) -> str | None:
    """The split that a Trainer is on, if it is on one."""
    return None if trainer is None else _SPLIT_OF_STAGE.get(trainer.state.stage or "")
