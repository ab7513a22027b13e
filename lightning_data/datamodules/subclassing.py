"""Letting a user's subclass keep the names that later became options or methods of a DataModule."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import field, make_dataclass
from typing import Any, ClassVar

_ADDED_MEMBERS = (
    *("class_weights", "dataset", "paths", "preprocess", "decode", "vocab_size", "samples", "to_coco"),
    *("ground_truth", "coco_ground_truth", "original_boxes", "original_masks", "original_scores"),
)
"""The methods and properties that the base class has gained since the first release."""


def free_field_names(cls: Any, added_options: Collection[str]) -> None:
    """Prepare a class that may become a dataclass, so that fields with these names behave as new fields do."""
    declared: list[str] = []
    with suppress(NameError):  # from Python 3.14 on, asking for annotations evaluates them
        declared = list(inspect.get_annotations(cls))
    options = [name for name in declared if name in added_options and _is_our_option(cls, name)]
    members = [name for name in declared if name in _ADDED_MEMBERS and _is_ours(cls.__mro__[1:], name)]
    for name in options + members:
        if name not in vars(cls):
            setattr(cls, name, field())  # or a dataclass takes the inherited attribute for a default
    if options:
        inherited = [name for name in cls.__dataclass_fields__ if name not in options]
        cls.__bases__ += (_field_order(inherited + declared),)


def is_taken(data: Any, name: str, value: Any, added_options: Mapping[str, Any]) -> bool:
    """Whether a constructor is about to put an option that nobody has passed over the subclass's own attribute."""
    if name not in added_options:
        return False
    default, cls = added_options[name], type(data)
    if is_own_field(cls, name):
        return False  # which the subclass's constructor must set
    if vars(data).get(name, default) is not default:
        return value is default
    in_class = getattr(cls, name, default)
    if in_class is default or _is_ours(cls.__mro__, name):
        return False
    return value is default or value is in_class  # dataclasses.replace passes the latter


def is_own_field(cls: Any, name: str) -> bool:
    """Whether a dataclass has a field of this name that is not declared as an option."""
    return name in cls.__dataclass_fields__ and not _is_our_option(cls, name)


def stand_in(data: Any, taken: Mapping[str, Any]) -> Any:
    """An object of the package's class with a subclass's attributes, but with the defaults of the `taken` options."""
    ours: Any = next(base for base in type(data).__mro__ if base.__module__.startswith("lightning_data."))
    plain = object.__new__(ours)
    vars(plain).update(vars(data), **taken)
    return plain


def _is_our_option(cls: Any, name: str) -> bool:
    declared = cls.__dataclass_fields__.get(name)
    return declared is not None and "affects" in declared.metadata


def _is_ours(classes: Iterable[type], name: str) -> bool:
    """Whether the first of some classes that defines a name is the package's."""
    owner = next((base for base in classes if name in vars(base)), object)
    return owner.__module__.startswith("lightning_data.")


def _field_order(names: list[str]) -> type:
    """A last base class that adds no field, but fixes their order.

    A dataclass leaves a field where its last base has it, so one named like an option would come before ``data_dir``.
    """
    placeholders = [(name, ClassVar) for name in dict.fromkeys(names)]
    return make_dataclass("FieldOrder", placeholders, init=False, repr=False, eq=False, match_args=False)
