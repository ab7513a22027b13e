"""A position in a run as plain data, with what is needed to tell whether it still means the same batches."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lightning_data.errors import DataError, warn
from lightning_data.sampling.schedule import Position, Schedule

VERSION = 1

_AT_FIRST_RELEASE = {"repeats": 1, "jpeg_decoder": "builtin"}  # what it did, before these were options

_CONSEQUENCES = {
    "splits": "other rows are trained on, and rows of the old validation split may now be among them",
    "order": "the rest of this epoch may repeat some rows and miss others",
    "contents": "the same rows come in the same order, but their contents differ",
}


class Setting(NamedTuple):
    """Something that decides the training batches: an option, or a checksum.

    Attributes:
        value: Plain data, which the state stores.
        affects: ``"splits"``, ``"order"`` or ``"contents"``.
        change: For a checksum, what a warning says when it differs.
        is_symptom: It also moves with the data, and with options that affect the same. These explain a change better.
    """

    value: Any
    affects: str
    change: str | None = None
    is_symptom: bool = False


Settings = Mapping[str, Setting]


def save(
    position: Position, seed: int | None, global_batch_size: int, world_size: int, settings: Settings
) -> dict[str, Any]:
    """The state at `position`."""
    return {
        "version": VERSION,
        "epoch": position.epoch,
        "step": position.step,
        "seed": seed,
        "global_batch_size": global_batch_size,
        "world_size": world_size,
        "settings": {name: setting.value for name, setting in settings.items()},
    }


def checked(state: Mapping[str, Any]) -> dict[str, Any]:
    """A state in today's format."""
    if state.get("version") != VERSION:
        raise DataError(
            f"The data's state has format version {state.get('version')!r}, but this release of lightning_data reads "
            f"version {VERSION}. If a later release wrote it, upgrade."
        )
    return dict(state)


def restore(state: Mapping[str, Any], schedule: Schedule, settings: Settings) -> Position:
    """Where to go on. Warns of each thing that has changed since `state` was saved, and says what follows."""
    before = {**_AT_FIRST_RELEASE, **state["settings"], "seed": state["seed"]}
    _warn_of_changes(before, {**settings, "seed": Setting(schedule.seed, "order")})
    step = state["step"] * state["global_batch_size"] // schedule.global_batch_size
    if state["global_batch_size"] != schedule.global_batch_size:
        warn(
            f"Since the checkpoint, the global batch size was {state['global_batch_size']} and is now "
            f"{schedule.global_batch_size}: rows go on in the same order, but in other batches, and a few may "
            "come twice in this epoch. Set global_batch_size to resume on any number of devices."
        )
    if step < len(schedule):
        return Position(state["epoch"], step)
    return Position(state["epoch"] + 1)


def _warn_of_changes(before: Mapping[str, Any], now: Settings) -> None:
    """Warn of the settings that differ. One that the state lacks, as an older state may, counts as unchanged."""
    changed = {name: setting for name, setting in now.items() if before.get(name, setting.value) != setting.value}
    explained = {setting.affects for setting in changed.values() if setting.change is None}
    if "rows" in changed:
        explained |= {"order"}  # the weights are those of the rows
    for name, setting in changed.items():
        if setting.is_symptom and ("data" in changed or setting.affects in explained):
            continue
        change = setting.change or f"{name} was {before[name]!r} and is now {setting.value!r}"
        warn(f"Since the checkpoint, {change}: {_CONSEQUENCES[setting.affects]}.")
