"""A DataModule's arguments as plain data, so that checkpoints load weights-only and hold no credentials."""

import copy
import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lightning.pytorch import LightningDataModule
from lightning.pytorch.utilities.parsing import collect_init_args

from lightning_data.files.credentials import without_credentials
from lightning_data.recipes import Recipe
from lightning_data.split_names import SPLITS
from lightning_data.trainer import internals
from lightning_data.transforms import Transform
from lightning_data.transforms.specs import to_spec

_MARK = "<not saved>"
_NEEDED_WITH_THE_DATA = "labels_file", "groups", "sample_weights"  # so that `preprocess` works without them


def record(data: LightningDataModule, without: Collection[str]) -> None:
    """Set ``hparams``, from within ``__post_init__``. What is not plain data, such as an array, leaves a mark.

    The attributes in `without` are named like arguments, but are a subclass's own.
    """
    arguments = _own_config(data) or _arguments(data, without)
    require({name: value for name, value in arguments.items() if name not in _NEEDED_WITH_THE_DATA})
    saved = {name: _saved(name, value) for name, value in arguments.items() if name != "storage_options"}
    internals.set_hyperparameters(data, saved, initial=True)


def require(arguments: Mapping[str, Any]) -> None:
    """Raise a `ValueError` if any of these arguments comes from a checkpoint that could not keep it."""
    if missing := [f"{name}=..." for name, value in arguments.items() if is_mark(value)]:
        raise ValueError(
            "A checkpoint holds plain options, not data or foreign callables. Pass them again: "
            f"load_from_checkpoint(path, {', '.join(missing)})."
        )


def update(data: LightningDataModule, name: str, value: Any) -> None:
    """Keep ``hparams`` true to an argument that has changed. They are replaced, so that the change can be undone."""
    if name in data.hparams:
        internals.set_hyperparameters(data, {**data.hparams, name: _saved(name, value)})


def detach(data: LightningDataModule) -> None:
    """Give a shallow copy of a DataModule ``hparams`` of its own."""
    internals.set_hyperparameters(data, copy.deepcopy(dict(data.hparams)))


def is_mark(value: object) -> bool:
    """Whether a value stands for an argument that a checkpoint could not keep."""
    return isinstance(value, str) and value == _MARK


def summary(data: LightningDataModule) -> str:
    """The short arguments that differ from their defaults, as in a call."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(type(data)).parameters.items()}
    given = {
        name: repr(value) for name, value in data.hparams.items() if value != defaults.get(name) and name[0] != "_"
    }
    return ", ".join(f"{name}={'...' if len(text) > 60 or _MARK in text else text}" for name, text in given.items())


def _own_config(data: LightningDataModule) -> Mapping[str, Any] | None:
    """The section of a config that describes a DataModule. LightningCLI shows it to those among its arguments too."""
    config = internals.config_of_cli()
    if config is None or config.get("_class_path", type(data).__name__).rpartition(".")[2] != type(data).__name__:
        return None
    return config


def _arguments(data: LightningDataModule, without: Collection[str]) -> dict[str, Any]:
    """The arguments of a subclass's hand-written constructor, else the values of the dataclass's fields."""
    frame, own = inspect.currentframe(), None
    while frame is not None:
        hand_written = frame.f_code.co_name == "__init__" and "__class__" in frame.f_locals
        if hand_written and frame.f_locals.get(frame.f_code.co_varnames[0]) is data:
            own = frame
        frame = frame.f_back
    if own is not None:
        return collect_init_args(own, [], classes=(LightningDataModule,))[0]
    attributes = {name: value for name, value in vars(data).items() if name not in without}
    return {name: attributes[name] for name in inspect.signature(type(data)).parameters if name in attributes}


def _saved(name: str, value: Any) -> Any:
    if name in SPLITS and not (isinstance(value, Mapping | LightningDataModule | None) or _names_files(value)):
        return _MARK  # rows do not belong in a checkpoint, even as lists
    try:
        return _plain(value)
    except TypeError:
        return _MARK


def _names_files(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str | os.PathLike) for item in items)


def _plain(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return without_credentials(str(os.fspath(value)))
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Transform):
        return to_spec(value)
    if isinstance(value, Recipe):
        return {"train": _plain(value.train), "eval": _plain(value.eval)}
    if isinstance(value, LightningDataModule):
        return _spec(value)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items() if key != "storage_options"}
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    raise TypeError(type(value))


def _spec(data: LightningDataModule) -> dict[str, Any]:
    """A DataModule that is an argument of another, as a config writes it."""
    if any(map(is_mark, data.hparams.values())):
        raise TypeError(type(data))
    arguments = {name: value for name, value in data.hparams.items() if not name.startswith("_")}
    return {"class_path": class_path(type(data)), "init_args": _plain(arguments)}


def class_path(cls: type) -> str:
    """What a config calls a class. Our own go by their public names, which outlive any move between modules."""
    module = "lightning_data" if cls.__module__.startswith("lightning_data.") else cls.__module__
    return f"{module}.{cls.__qualname__}"
