"""MixUp and CutMix in a mixture. They are taken from the members, and run on the whole batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.batcher import Destination
from lightning_data.recipes import Recipe
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.schedule import Step
from lightning_data.targets.target import Target
from lightning_data.tasks.classification import Classification
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.task import Preview, Task
from lightning_data.transforms.base import Transform
from lightning_data.transforms.images import Images
from lightning_data.transforms.specs import described
from lightning_data.transforms.stack import Stack


def without_mixing(tasks: Mapping[str, Task], training: bool) -> tuple[dict[str, Task], list[Transform]]:
    """The members' tasks without the ops at the end of one side that pair rows, and those ops, which all must share."""
    stripped, endings = {}, {}
    for name, task in tasks.items():
        stripped[name], endings[name] = _split_off(task, training)
        if isinstance(own := stripped[name], PictureTask) and own.stack(training).mixes:
            raise ValueError(
                f"Member {name} pairs rows with MixUp or CutMix, and a row's partner may be another member's. A "
                "mixture can do that only with a label on each image, and only in the last ops of every member."
            )
    first = next(iter(tasks))
    for name, ops in endings.items():
        if described(ops) != described(endings[first]):
            raise ValueError(
                f"Member {first} mixes rows with {described(endings[first]) or 'nothing'}, but member {name} with "
                f"{described(ops) or 'nothing'}. Rows are paired across members, so end all with the same ops."
            )
    return stripped, endings[first]


def _split_off(task: Task, training: bool) -> tuple[Task, list[Transform]]:
    if not isinstance(task, Classification) or not isinstance(task.ops(training), Sequence):
        return task, []
    ops: list[Any] = list(task.ops(training))
    ending: list[Transform] = []
    while ops and _only_mixes(ops[-1]):
        ending.insert(0, ops.pop())
    recipe = Recipe(ops, task.recipe.eval) if training else Recipe(task.recipe.train, ops)
    return replace(task, recipe=recipe), ending


def _only_mixes(op: Any) -> bool:
    """Whether an op is MixUp or CutMix, or chooses among them by chance or by epoch."""
    parts = Stack([op]).ops
    return bool(parts) and all(part.mixes for part in parts)


@dataclass(frozen=True)
class BatchMixer:
    """Runs the ops that pair rows.

    Attributes:
        stack: Those ops alone.
        target: The labels of all members.
        classes: Their names.
    """

    stack: Stack
    target: Target
    classes: Sequence[str]

    def mix(self, pixels: Tensor, rows: np.ndarray, labels: Tensor | None, step: Step) -> Images:
        """The mixed batch. `labels` are as a batch has them, and come back in the shape of mixed ones."""
        if labels is not None and self.target.mixable(rows) is None:
            raise ValueError('MixUp and CutMix mix class labels, and this data has none. Leave "label" out of returns.')
        is_regression = labels is not None and self.target.kind == "regression"
        table = labels.reshape(len(rows), -1) if is_regression and labels is not None else labels
        draws = replace(step, keys=keyed(step.keys, "mixture")).draws()  # not the numbers of the members' first ops
        (mixed,) = self.stack.finish([Images(pixels, labels=table, num_classes=len(self.classes))], draws)
        if is_regression and labels is not None and mixed.labels is not None:
            return mixed._replace(labels=mixed.labels.reshape(labels.shape))
        return mixed

    def previews(self, samples: Sequence[Sequence[Preview]], rows: np.ndarray, step: Step) -> list[list[Preview]]:
        """The members' previews, mixed as their batch is."""
        contents = [np.asarray(views[0].content) for views in samples]
        pixels = torch.from_numpy(np.stack(contents)).permute(0, 3, 1, 2).contiguous()
        labels = self.target.mixable(rows) if self.target.labelled()[rows].all() else None
        mixed = self.mix(pixels, rows, None if labels is None else Destination().tensor(labels), step)
        previews = []
        for place, views in enumerate(samples):
            caption = views[0].caption
            if mixed.labels is not None and mixed.labels.is_floating_point():
                caption = self.target.mixed_caption(mixed.labels[place].numpy(), self.classes) or caption
            previews.append([Preview(mixed.pixels[place].permute(1, 2, 0).numpy(), caption)])
        return previews
