"""Which options one DataModule has, and what an assignment to it means."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self

import numpy as np

from lightning_data.datamodules.declaring import Affects, affected_by, defaults, hint_for
from lightning_data.datamodules.options import CaptionOptions, DecodeOptions, DetectionOptions, Options, TextOptions
from lightning_data.errors import warn
from lightning_data.split_names import SPLITS

_GROUPS = (*Options.__bases__, TextOptions)


@dataclass(frozen=True)
class OfferedOptions:
    """The names of a DataModule's options. Their values are its attributes.

    Attributes:
        affects: What each option changes.
        shared: Those that are fields of `Options`, rather than the class's own.
        added: The default of each that came after the first release. A user's subclass may have older attributes by
            these names.
        taken: The default of each added option whose name a subclass has taken.
    """

    affects: Mapping[str, Affects]
    shared: frozenset[str]
    added: Mapping[str, Any]
    taken: Mapping[str, Any]

    @classmethod
    def of_class(cls, datamodule: Any, gained_groups: tuple[type, ...]) -> Self:
        """The options of a dataclass, which has inherited some groups only since the first release."""
        inherited = {field.name for group in _GROUPS if issubclass(datamodule, group) for field in fields(group)}
        redeclared = {field.name for field in fields(datamodule) if not field.metadata}
        own = {field.name: affected_by(field) for field in fields(datamodule)}
        if _serves_own_sources(datamodule):
            own |= dict.fromkeys(SPLITS, "data")
            inherited |= redeclared & defaults(DecodeOptions).keys()
        shared = frozenset(inherited)
        added = {name: default for name, default in added_options(gained_groups).items() if name in own}
        return cls(own | _effects(shared), shared, added, {}).without(redeclared & added.keys())

    @classmethod
    def of_own_sources(cls) -> Self:
        """The options of `DataModule` itself: the sources, and those of every task."""
        shared = frozenset(defaults(Options))
        sources: dict[str, Affects] = dict.fromkeys(SPLITS, "data")
        return cls(sources | _effects(shared), shared, added_options((CaptionOptions, DetectionOptions)), {})

    def values(self, attributes: Mapping[str, Any]) -> Options:
        """The shared options, with the defaults for those that are not offered."""
        return Options(**{name: attributes[name] for name in self.shared})

    def affecting(self, effects: Collection[Affects], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the options that have one of some effects, as plain data."""
        names = [name for name, affects in self.affects.items() if affects in effects]
        return {name: np.asarray(attributes[name]).tolist() for name in names}

    def unused(self, attributes: Mapping[str, Any]) -> set[str]:
        """The added options that still have their defaults, and whose names a subclass may therefore take."""
        return {name for name, default in self.added.items() if attributes.get(name) is default}

    def without(self, names: Collection[str]) -> Self:
        """The options, less those whose names a subclass has taken."""
        affects = {name: effect for name, effect in self.affects.items() if name not in names}
        added = {name: default for name, default in self.added.items() if name not in names}
        taken = {**self.taken, **{name: self.added[name] for name in names}}
        return type(self)(affects, self.shared.difference(names), added, taken)

    def warn_if_meant(self, data: object, name: str) -> None:
        """Warn of a new attribute that looks like an option. A user's own subclass may well have a use for it."""
        is_new = name == "classes" or not (name in vars(data) or hasattr(type(data), name))
        if not is_new or name.startswith("_") or not type(data).__module__.startswith("lightning_data."):
            return
        hint = "" if name in defaults(Options) else hint_for(name, self.affects)
        if hint or name in defaults(Options):
            warn(f"{type(data).__name__} has no option {name}, so setting it changes no batch.{hint}")


def assigning_method(data: object) -> str | None:
    """From within ``__setattr__``: the name of the object's own method in which the assignment stands, if any."""
    frame = sys._getframe(2)
    while frame.f_code.co_name == "__setattr__" and frame.f_back is not None:  # a subclass passes the assignment on
        frame = frame.f_back
    if frame.f_code.co_argcount and frame.f_locals.get(frame.f_code.co_varnames[0]) is data:
        return frame.f_code.co_name
    return None


def _effects(names: Collection[str]) -> dict[str, Affects]:
    return {field.name: affected_by(field) for field in fields(Options) if field.name in names}


def _serves_own_sources(datamodule: type) -> bool:
    """Whether a class derives from the base class alone, and from none of the package's data sets."""
    readers = [base for base in datamodule.__mro__ if "_read_sources" in vars(base)]
    return sum(base.__module__.startswith("lightning_data.") for base in readers) == 1


@cache
def added_options(gained_groups: tuple[type, ...]) -> Mapping[str, Any]:
    """The default of each option that came after the first release, for a class that has gained some groups."""
    added = {field.name: field.default for field in fields(Options) if field.metadata["added"]}
    for group in gained_groups:
        added |= defaults(group)
    return added
