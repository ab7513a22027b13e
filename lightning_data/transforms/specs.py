"""Ops as plain data, in the form that LightningCLI uses: ``{"class_path": ..., "init_args": {...}}``."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.errors import did_you_mean, listed
from lightning_data.transforms.base import Transform
from lightning_data.transforms.torchvision_names import advice

_PACKAGE = "lightning_data.transforms"


def _class_path(cls: type) -> str:
    """Our own ops go by their public names, which outlive any move between modules."""
    return f"{_PACKAGE if cls.__module__.startswith(_PACKAGE) else cls.__module__}.{cls.__qualname__}"


def to_spec(value: Any) -> Any:
    """Plain data for an op or a list of them. Raises `TypeError` for a foreign callable, which has none."""
    if isinstance(value, Transform) and dataclasses.is_dataclass(value):
        arguments = {field.name: to_spec(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class_path": _class_path(type(value)), "init_args": arguments}
    if hasattr(value, "tolist"):
        return np.asarray(value).tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: to_spec(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [to_spec(item) for item in value]
    raise TypeError(f"{type(value).__name__} cannot be written as plain data.")


def from_spec(value: Any) -> Any:
    """The reverse of `to_spec`; ops and callables pass through. It imports nothing, so a checkpoint runs no code."""
    if isinstance(value, list | tuple):
        return [from_spec(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    known = {_class_path(cls): cls for cls in _subclasses(Transform)}
    path = value.get("class_path")
    cls = known.get(str(path)) or known.get(f"{_PACKAGE}.{path}")
    if cls is None:
        hint = advice(str(path).removeprefix(f"{_PACKAGE}."), ()) or did_you_mean(path, known)
        raise ValueError(f"class_path={path!r} names no op that has been imported.{hint}")
    if unknown := [key for key in value if key not in ("class_path", "init_args") and value[key] != {}]:
        raise ValueError(f'{cls.__name__} has {listed(unknown)} beside its class_path. Arguments go in "init_args".')
    return cls(**{name: _argument(argument) for name, argument in value.get("init_args", {}).items()})


def _argument(value: Any) -> Any:
    """An op's argument from plain data. A mapping that names no class, such as `ByEpoch`'s, stays one."""
    if isinstance(value, Mapping) and "class_path" not in value:
        return {key: from_spec(item) for key, item in value.items()}
    return from_spec(value)


def _subclasses(cls: type[Transform]) -> Iterator[type[Transform]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def described(ops: Any) -> list[str]:
    """A line for each op of a stack, with the arguments that are not the defaults. The same in every process."""
    return [_described(op) for op in (ops if isinstance(ops, Sequence) else [ops])]


def _described(value: Any) -> str:
    if isinstance(value, Transform) and dataclasses.is_dataclass(value):
        pairs = ((field, _described(getattr(value, field.name))) for field in dataclasses.fields(value))
        given = [f"{field.name}={text}" for field, text in pairs if text != _described(field.default)]
        return f"{type(value).__name__}({', '.join(given)})"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping) and all(isinstance(key, int) for key in value):
        return "{" + ", ".join(f"{key}: {_described(item)}" for key, item in value.items()) + "}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join(map(_described, value))}]"
    return f"{value:g}" if isinstance(value, float) else repr(value)
