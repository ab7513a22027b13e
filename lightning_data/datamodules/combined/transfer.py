"""Lightning's hooks around the transfer of a batch, handed on to the member that made it."""

from functools import partial
from typing import Any

from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from lightning_data.datamodules.combined.members import UNNAMED
from lightning_data.trainer.joining import running_split


class TransferHook:
    """A hook that counts as overridden only if a member overrides it. Otherwise Lightning would skip the model's."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, data: Any, owner: type | None = None) -> Any:
        if data is None:
            return self
        if any(is_overridden(self.name, member) for _, _, member in data._distinct()):
            return partial(_through_members, data, self.name)
        return partial(getattr(LightningDataModule, self.name), data)


def _through_members(data: Any, hook: str, batch: Any, *arguments: Any, **named: Any) -> Any:
    """Call a hook of each member with its own part of a batch, as if it were the only DataModule."""
    split = running_split(data.trainer) or "train"
    members = data.members(split)
    *others, index = *arguments, *(named[key] for key in ("device", "dataloader_idx") if key in named)
    if split == "train" and UNNAMED not in members:
        return {name: getattr(members[name], hook)(part, *others, 0) for name, part in batch.items()}
    return getattr(members[data.name_of(index, split)], hook)(batch, *others, 0)
