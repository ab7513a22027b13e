"""How options are declared, and what follows from a declaration: signatures, help, hints, and what is recomputed."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import wraps
from textwrap import fill
from typing import Any, Generic, Literal, TypeVar, dataclass_transform

from lightning_data.errors import did_you_mean

Affects = Literal["data", "splits", "evaluation", "contents", "transforms", "order", "batches", "loading"]
"""What an option changes:

- ``"data"``: which rows and labels there are. Checkpoints and ranks compare the result, not the option.
- ``"splits"``: which rows are trained on. ``"evaluation"``: which are evaluated.
- ``"contents"``: what a row holds. ``"transforms"``: what is made of it; the result is compared.
- ``"order"``: when a row comes. ``"batches"``: the size and seed of batches, which a checkpoint stores apart.
- ``"loading"``: nothing in any batch.
"""

COMPARED_ON_RESUME: tuple[Affects, ...] = ("splits", "contents", "order")
COMPARED_BY_RANKS: tuple[Affects, ...] = (*COMPARED_ON_RESUME, "evaluation", "batches")
CORPUS_DEPENDS_ON: tuple[Affects, ...] = ("data", "splits", "evaluation", "contents")
TASK_DEPENDS_ON: tuple[Affects, ...] = (*CORPUS_DEPENDS_ON, "transforms", "order")
FEED_DEPENDS_ON: tuple[Affects, ...] = (*TASK_DEPENDS_ON, "batches", "loading")

_ELSEWHERE = {
    **dict.fromkeys(["transform", "transforms"], "Pass train_transforms and eval_transforms."),
    **dict.fromkeys(["val_transforms", "val_transform", "test_transforms", "test_transform"], "Pass eval_transforms."),
    **dict.fromkeys(["root", "path", "data_path"], "The folder is data_dir."),
    **dict.fromkeys(["img_size", "size", "input_size"], "Pass image_size."),
    **dict.fromkeys(["mean", "std", "normalize"], "Pass a recipe, or Normalize among the transforms."),
    **dict.fromkeys(["persistent_workers", "prefetch_factor", "sampler", "collate_fn"], "The loader sets it itself."),
    "workers": "Pass num_workers.",
}
"""What other libraries call their arguments, and what to write here."""

_Class = TypeVar("_Class", bound=type)
_Function = TypeVar("_Function", bound=Callable[..., None])
_Value = TypeVar("_Value")


def option(default: Any, affects: Affects, help: str, *, added: bool = False) -> Any:
    """Declare a keyword-only field of a DataModule, or of a group of options.

    Args:
        default: Its value unless it is given.
        affects: What it changes.
        help: What it means.
        added: It came after the first release, so a user's subclass may have an attribute of its own by this name.
    """
    return field(default=default, kw_only=True, metadata={"affects": affects, "help": help, "added": added})


def affected_by(declared: Field) -> Affects:
    """What a field changes. One that does not say may change anything."""
    return declared.metadata.get("affects", "data")


def hint_for(name: str, options: Collection[str]) -> str:
    """A sentence on what to write in place of a name that is no option, or nothing."""
    if name in _ELSEWHERE:
        return f" {_ELSEWHERE[name]}"
    return did_you_mean(name, options)


@dataclass_transform(eq_default=False)
def datamodule(cls: _Class) -> _Class:
    """Make a DataModule a dataclass of its options, with help for each, and a hint for an argument that it lacks."""
    dataclass(eq=False, repr=False)(cls)
    cls.__doc__ = documented(cls.__doc__ or "", fields(cls))
    cls.__init__ = _with_hints(cls.__init__)  # type: ignore[misc]
    return cls


def takes(group: type) -> Callable[[_Function], _Function]:
    """Spell out the ``**options`` of a constructor as the fields of a dataclass, for ``help()`` and LightningCLI."""

    def spell_out(constructor: _Function) -> _Function:
        signature = inspect.signature(constructor)
        *named, _ = signature.parameters.values()
        options = inspect.signature(group).parameters.values()
        constructor.__signature__ = signature.replace(parameters=[*named, *options])  # type: ignore[attr-defined]
        return _with_hints(constructor)

    return spell_out


def documented(docstring: str, options: Iterable[Field]) -> str:
    """A docstring whose ``Args:`` go on with the help of each option that it does not describe itself."""
    summary, _, own = inspect.cleandoc(docstring).partition("\nArgs:\n")
    described = re.findall(r"^    (\w+): ", own, re.MULTILINE)
    entries = [own.rstrip()] if own else []
    for declared in options:
        if declared.name not in described:
            entry = f"{declared.name}: {declared.metadata['help']}"
            entries.append(fill(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False))
    return summary.rstrip() + "\n\nArgs:\n" + "\n".join(entries) + "\n"


def defaults(group: Any) -> dict[str, Any]:
    """The default of each option of a group."""
    return {declared.name: declared.default for declared in fields(group) if declared.default is not MISSING}


def is_default(value: Any, default: Any) -> bool:
    """Whether an option has its default. The types are compared first, since the value may be an array."""
    return type(value) is type(default) and value == default


def _with_hints(constructor: _Function) -> _Function:
    known = list(inspect.signature(constructor).parameters)[1:]

    @wraps(constructor)
    def construct(self: Any, *args: Any, **options: Any) -> None:
        for name in options:
            if name not in known:
                raise TypeError(f"{type(self).__name__} has no option {name}=.{hint_for(name, known)}")
        constructor(self, *args, **options)

    return construct  # type: ignore[return-value]


Derived = Mapping[str, tuple[Any, Collection[Affects]]]
"""The values of an object's `derived` properties, each with what it depends on."""


class DerivedProperty(Generic[_Value]):
    """A property that is computed once, and kept in the object's dict ``_derived``."""

    def __init__(self, compute: Callable[[Any], _Value], depends_on: Collection[Affects]) -> None:
        self.compute, self.depends_on, self.__doc__ = compute, depends_on, compute.__doc__

    def __get__(self, owner: Any, cls: type | None = None) -> _Value:
        if owner is None:
            return self  # type: ignore[return-value]
        name = self.compute.__name__
        if name not in owner._derived:
            owner._derived[name] = self.compute(owner), self.depends_on
        return owner._derived[name][0]


def derived(depends_on: Collection[Affects]) -> Callable[[Callable[[Any], _Value]], DerivedProperty[_Value]]:
    """Make a method a property that is computed once, and again after an option with one of these effects is set."""
    return lambda compute: DerivedProperty(compute, depends_on)


def still_valid(values: Derived, affects: Affects) -> dict[str, tuple[Any, Collection[Affects]]]:
    """The derived values that an option leaves as they are."""
    return {name: entry for name, entry in values.items() if affects not in entry[1]}
