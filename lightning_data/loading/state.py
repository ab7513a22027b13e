"""A position in a run as plain data, with what is needed to tell whether it still means the same batches."""

from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError, warn
from lightning_data.sampling.schedule import Position, Schedule

VERSION = 1
CONTENT_OPTIONS = (
    *("channels", "pixel_range", "apply_exif", "reduced_decode", "cache_max_side"),
    *("num_words", "sequence_length", "category_ids", "max_boxes"),
)
"""Options of some data sets that change what a row holds, but not which rows come."""

_OTHER_ROWS = "other rows are trained on, and rows of the old validation split may now be among them"
_OTHER_ORDER = "the rest of this epoch may repeat some rows and miss others"
_CHANGES = {
    "data": "the training data has changed",
    "rows": "groups or exclude has changed",
    "tokens": "the tokenizer or the vocabulary has changed",
    "transforms": "the training transforms have changed",
}
_CONSEQUENCES = {
    **dict.fromkeys(
        ["transforms", "tokens", *CONTENT_OPTIONS], "the same rows come in the same order, but their contents differ"
    ),
    **dict.fromkeys(["seed", "shuffle", "drop_last", "balance_classes", "substeps"], _OTHER_ORDER),
}
_CAUSES = {
    "rows": ("data", "val_split", "num_folds", "fold", "split_seed", "train_subset", "subset_method", "subset_seed"),
    "tokens": ("data", "num_words", "sequence_length"),
}
"""Checksums that also move with other settings, which then explain the change better."""


def save(
    position: Position, seed: int | None, global_batch_size: int, world_size: int, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The state at `position`. `settings` are the data's fingerprint and the options that decide the batches."""
    return {
        "version": VERSION,
        "epoch": position.epoch,
        "step": position.step,
        "seed": seed,
        "global_batch_size": global_batch_size,
        "world_size": world_size,
        "settings": dict(settings),
    }


def checked(state: Mapping[str, Any]) -> dict[str, Any]:
    """A state in today's format."""
    if state.get("version") != VERSION:
        raise DataError(
            f"The data's state has format version {state.get('version')!r}, but this release of lightning_data reads "
            f"version {VERSION}. If a later release wrote it, upgrade."
        )
    return dict(state)


def restore(state: Mapping[str, Any], schedule: Schedule, settings: Mapping[str, Any]) -> Position:
    """Where to go on. Warns of each thing that has changed since `state` was saved, and says what follows."""
    before, now = {**state["settings"], "seed": state["seed"]}, {**settings, "seed": schedule.seed}
    changed = [name for name, value in now.items() if before.get(name, value) != value]
    for name in changed:
        if set(_CAUSES.get(name, ())).isdisjoint(changed):
            change = _CHANGES.get(name) or f"{name} was {before[name]!r} and is now {now[name]!r}"
            warn(f"Since the checkpoint, {change}: {_CONSEQUENCES.get(name, _OTHER_ROWS)}.")
    step = state["step"] * state["global_batch_size"] // schedule.global_batch_size
    if state["global_batch_size"] != schedule.global_batch_size:
        warn(
            f"Since the checkpoint, the global batch size was {state['global_batch_size']} and is now "
            f"{schedule.global_batch_size}: rows go on in the same order, but in other batches, and a few may "
            "come twice in this epoch. Set global_batch_size to resume on any number of devices."
        )
    return Position(state["epoch"], step) if step < len(schedule) else Position(state["epoch"] + 1)
