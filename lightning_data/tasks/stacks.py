"""From the options ``recipe``, ``train_transforms`` and ``eval_transforms`` to the ops of each side."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_data import recipes
from lightning_data.errors import check_choice, warn
from lightning_data.recipes import Recipe
from lightning_data.transforms import (
    CenterCrop,
    Flatten,
    LargeScaleJitter,
    Mosaic,
    RandomRescale,
    RandomResizedCrop,
    RandomScaleShift,
    Resize,
    TenCrop,
    Transform,
    Views,
)
from lightning_data.transforms.by_epoch import first_epochs, in_epoch, substituted
from lightning_data.transforms.foreign import Foreign, members
from lightning_data.transforms.sequence import expanded
from lightning_data.transforms.specs import from_spec
from lightning_data.transforms.stack import Ops

_RESIZING = Foreign, LargeScaleJitter, Mosaic, RandomRescale, RandomScaleShift


def as_recipe(value: str | Mapping[str, Any] | Recipe, image_size: int | None = None) -> Recipe:
    """A recipe from any form that the option takes, at `image_size` if that is given."""
    if isinstance(value, Recipe):
        return at_size(value, image_size)
    if not isinstance(value, str | Mapping):
        hint = f" Call it: recipe={value.__name__}()." if inspect.isfunction(value) else ""
        raise ValueError(
            f"recipe={value!r} must be a Recipe or the name of one; transforms go in train_transforms.{hint}"
        )
    arguments: dict[str, Any] = {"name": value} if isinstance(value, str) else dict(value)
    if arguments.keys() == {"train", "eval"}:
        return at_size(Recipe(**{side: from_spec(ops) for side, ops in arguments.items()}), image_size)
    if "class_path" in arguments:  # as LightningCLI writes any other call
        arguments = {"name": arguments["class_path"].rpartition(".")[2], **arguments.get("init_args", {})}
    name = arguments.pop("name", "")
    check_choice("recipe", name, [name for name in recipes.__all__ if name.islower()])
    function = getattr(recipes, name)
    parameters = inspect.signature(function).parameters
    for argument in arguments:
        check_choice(f"recipe {name}: argument", argument, list(parameters))
    for argument, parameter in parameters.items():
        if parameter.default is parameter.empty and argument not in arguments:
            raise ValueError(f'recipe {name} needs an argument: recipe={{"name": "{name}", "{argument}": ...}}.')
    size_argument = next((argument for argument in ("image_size", "max_size") if argument in parameters), None)
    if image_size is None or size_argument is None:
        return at_size(function(**arguments), image_size)
    if arguments.setdefault(size_argument, image_size) != image_size:
        raise ValueError(f"image_size={image_size}, but the recipe has {size_argument}={arguments[size_argument]}.")
    return function(**arguments)


def at_size(recipe: Recipe, image_size: int | None) -> Recipe:
    """A recipe whose images have another size.

    If training ends in a random resized crop, that and evaluation's resize and crop grow alike. A recipe that resizes
    nothing gets a `Resize` before its scaling.
    """
    if image_size is None:
        return recipe
    if isinstance(recipe.train, Sequence) and isinstance(recipe.eval, Sequence):
        sides = list(recipe.train), list(recipe.eval)
        resizing = [[op for op in _running(side, first_epochs(side)) if _resizes(op)] for side in sides]
        crops = [op for op in sides[0] if isinstance(op, RandomResizedCrop)]
        if not any(resizing):
            return Recipe(*(_with_resize(side, image_size) for side in sides))
        if (
            len(crops) == 1
            and resizing[0] == crops
            and all(op in sides[1] and type(op) is Resize for op in resizing[1])
        ):
            before = int(np.max(crops[0].size))
            return Recipe(*([_grown(op, before, image_size) for op in side] for side in sides))
    raise ValueError(f"image_size={image_size} cannot tell how to resize this recipe. Give its own ops that size.")


def _running(ops: Ops, epochs: Sequence[int]) -> list[Transform]:
    """The ops that run in some epochs, whatever the task. Those of views follow each other."""
    if not isinstance(ops, Sequence):
        ops = [ops if isinstance(ops, Transform) else Foreign(ops, alone=True)]
    return [part for epoch in epochs for part in expanded(substituted(in_epoch(ops, epoch), _within_views))]


def _within_views(op: Any) -> list[Any] | None:
    return [member for stack in op.stacks for member in stack] if isinstance(op, Views) else None


def _resizes(op: Any) -> bool:
    """Whether an op may change the scale of an image. A callable may do anything."""
    return any(hasattr(member, "antialias") or isinstance(member, _RESIZING) for member in members(op))


def _with_resize(ops: list[Any], side: int) -> list[Any]:
    at = next((place for place, op in enumerate(ops) if op.scales or op.mixes or isinstance(op, Flatten)), len(ops))
    return [*ops[:at], Resize((side, side)), *ops[at:]]


def _grown(op: Any, before: int, after: int) -> Any:
    if not isinstance(op, RandomResizedCrop | Resize | CenterCrop | TenCrop):
        return op
    return replace(op, size=(np.asarray(op.size) * after // before).tolist())


def overridden(recipe: Recipe, train: Ops | None, evaluation: Ops | None) -> Recipe:
    """The recipe with the sides that are given replaced, and the model's input in the same units on both."""
    train, evaluation = from_spec(train), from_spec(evaluation)
    if train is None and evaluation is not None:
        train = _scaled_like(recipe.train, evaluation, "eval_transforms", "train_transforms")
    elif evaluation is None and train is not None:
        evaluation = _scaled_like(recipe.eval, train, "train_transforms", "eval_transforms")
    return recipe if train is None or evaluation is None else Recipe(train, evaluation)


def _scaled_like(ops: Ops, model: Ops, given: str, missing: str) -> Ops:
    theirs = _running(model, first_epochs(model if isinstance(model, Sequence) else [model])[-1:])
    scaling = [op for op in theirs if op.scales][-1:]
    if not isinstance(ops, Sequence) or (not scaling and any(isinstance(op, Foreign) for op in theirs)):
        warn(
            f"Only {given} is given, and a callable hides how one side scales pixels. The other side keeps the "
            f"recipe's scaling, which may differ. Pass {missing} too."
        )
        return ops
    if any(type(member).__name__ == "Normalize" for op in theirs if isinstance(op, Foreign) for member in members(op)):
        warn(
            f"Only {given} is given, and it holds another library's Normalize, which the other side does not take "
            f"over. Use lightning_data's Normalize, or pass {missing} too."
        )
    at = next((place for place, op in enumerate(ops) if isinstance(op, Transform) and op.scales), len(ops))
    rest = [op for op in ops[at:] if not (isinstance(op, Flatten) or (isinstance(op, Transform) and op.scales))]
    return [*ops[:at], *scaling, *rest, *[op for op in theirs if isinstance(op, Flatten)][:1]]
