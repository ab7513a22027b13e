"""Comparing the data's classes with those that a checkpoint's model has learnt."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from lightning.pytorch import LightningModule

from lightning_data.errors import DataError, listed, warn

_LEARNT: WeakKeyDictionary[LightningModule, Sequence[str]] = WeakKeyDictionary()


def remember_classes(model: LightningModule, classes: Sequence[str]) -> None:
    """Note the classes that a model is being fitted on, for any other DataModule that scores it later."""
    _LEARNT[model] = classes


def learnt_classes(model: LightningModule) -> Sequence[str] | None:
    """The classes of the model's last fit in this process, if it has had one."""
    return _LEARNT.get(model)


def check_classes(trained: Sequence[str] | None, found: Sequence[str], scoring: bool) -> None:
    """Warn if the classes differ. If labels have shifted and the model is about to be scored, raise an error.

    Args:
        trained: The name of each of the model's labels, if they are known.
        found: The name of each of the data's.
        scoring: The data is for a validation or a test.
    """
    if not trained or not found or list(trained) == list(found):
        return
    if all(name == str(number) for number, name in enumerate(found)) and len(found) <= len(trained):
        return  # the data has numbers and no names, so nothing is known to differ
    labels = {name: label for label, name in enumerate(trained)}
    present = set(found)
    moved = [name for label, name in enumerate(found) if name in labels and name not in trained[label : label + 1]]
    lists = {
        "Only the checkpoint has": [name for name in trained if name not in present],
        "Only the data has": [name for name in found if name not in labels],
        "These have other labels than in training:": moved,
    }
    details = " ".join(f"{heading} {listed(names)}." for heading, names in lists.items() if names)
    message = f"The data's classes are not those that the model was trained on. {details}"
    if moved and scoring:
        raise DataError(f"{message} Scores would be wrong. Restore the names, or pass the trained ones as classes=.")
    warn(message)
