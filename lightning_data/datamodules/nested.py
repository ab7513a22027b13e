"""DataModules as the arguments of another."""

from collections.abc import Iterator, Mapping
from typing import Any

from lightning_data import datamodules
from lightning_data.datamodules.base import DataModule
from lightning_data.errors import did_you_mean
from lightning_data.trainer.hyperparameters import class_path


def as_datamodule(value: Any, option: str) -> DataModule:
    """A DataModule as it is, or from the ``{"class_path": ..., "init_args": {...}}`` that a checkpoint has of it.

    It imports nothing but this package, so a checkpoint runs no code.
    """
    if isinstance(value, DataModule):
        return value
    if class_path(type(value)) == "lightning_data.CombinedDataModule":
        raise ValueError(f"{option} is a CombinedDataModule, which cannot be a member. List its members instead.")
    if not (isinstance(value, Mapping) and "class_path" in value):
        raise ValueError(
            f"{option} must be a DataModule of lightning_data, not {type(value).__name__}. For a torch data set use "
            "TorchDatasetDataModule, and for arrays ArrayDataModule."
        )
    datamodules.define_all()
    known = {
        name: cls for cls in _classes(DataModule) for name in (class_path(cls), f"{cls.__module__}.{cls.__name__}")
    }
    path = str(value["class_path"])
    cls = known.get(path) or known.get(f"lightning_data.{path}")
    if cls is None:
        raise ValueError(f"{option}: {path!r} names no DataModule that has been imported.{did_you_mean(path, known)}")
    if unknown := value.keys() - {"class_path", "init_args", "dict_kwargs"}:
        raise ValueError(f'{option} has {min(unknown)!r} beside its class_path. Arguments go in "init_args".')
    return cls(**value.get("init_args", {}), **value.get("dict_kwargs", {}))


def _classes(base: type[DataModule]) -> Iterator[type[DataModule]]:
    yield base
    for subclass in base.__subclasses__():
        yield from _classes(subclass)
