"""What a checkpoint stores of several DataModules. It is a stored format."""

from collections.abc import Mapping
from typing import Any

from lightning_data.datamodules.combined.members import Members, place
from lightning_data.errors import DataError, warn

VERSION = 1


def save(members: Mapping[str, Members], leader: str | None) -> dict[str, Any]:
    """The state of each member by its split and name, and the name of the one whose length makes an epoch."""
    distinct = {id(member): member for named in members.values() for member in named.values()}
    states = {key: member.state_dict() for key, member in distinct.items()}
    if not any(states.values()):
        return {}
    by_place = {split: {name: states[id(member)] for name, member in named.items()} for split, named in members.items()}
    return {"version": VERSION, "epoch_of": leader, "members": by_place}


def check(saved: Mapping[str, Any]) -> None:
    """Raise a `DataError` unless a state is in today's format."""
    if saved.get("version") != VERSION or "members" not in saved:
        raise DataError(
            f"This is not the state of a CombinedDataModule in format version {VERSION}, which this release of "
            f"lightning_data reads. It has version {saved.get('version')!r}. If a later release wrote it, upgrade."
        )


def warn_of_changes(saved: Mapping[str, Any], names: list[str], leader: str) -> None:
    """Warn if a fit goes on with other training members, or with the epochs of another."""
    before = saved["members"]["train"]
    for name in before:
        if name not in names:
            warn(f"Since the checkpoint, {place('train', name)} is gone: it is no longer trained on.")
    for name in names:
        if name not in before:
            warn(f"Since the checkpoint, {place('train', name)} is new: it joins where the run is, within an epoch.")
    if saved["epoch_of"] not in (None, leader):
        warn(
            f"Since the checkpoint, an epoch is that of {place('train', leader)}, no longer that of "
            f"{place('train', saved['epoch_of'])}: epochs have another length, so some rows may be repeated or missed."
        )
