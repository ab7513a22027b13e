"""The task of a mixture, which has each member's own task make that member's samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import concerning
from lightning_data.loading.batcher import Batcher
from lightning_data.loading.state import Setting, Settings
from lightning_data.sampling.keyed import digest
from lightning_data.sampling.schedule import Step
from lightning_data.sources.mixed import MixedSource
from lightning_data.tasks.detection.scoring import Scorer
from lightning_data.tasks.detection.task import Detection
from lightning_data.tasks.fields import Returns, field_names
from lightning_data.tasks.mixture import agreement
from lightning_data.tasks.mixture.batcher import OWN_FIELDS, MixedDetectionBatcher, MixedFieldsBatcher, shares_of
from lightning_data.tasks.mixture.mixing import BatchMixer, without_mixing
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.task import ModelInput, Preview, Task
from lightning_data.transforms.specs import described
from lightning_data.transforms.stack import Stack


class MixedTask(Task):
    """The task of a mixture, which hands each row to its member's task. Its methods take a `MixedCorpus`.

    Args:
        tasks: The members' own, by name. It works on copies, since tasks keep readers of their sources.
        returns: The fields of a batch. By default the members'.
        substeps: The mixture's option.
    """

    def __init__(self, tasks: Mapping[str, Any], returns: Returns | None, substeps: int | None) -> None:
        agreement.check_tasks(tasks)
        first = next(iter(tasks.values()))
        self.returns: Returns = ()
        self.member_fields: Sequence[str] = ()
        changes: dict[str, Any] = {"substeps": substeps}
        if not isinstance(first, Detection):
            if returns is None:
                own = {name: _plain(task.returns) for name, task in tasks.items()}
                agreement.require_equal(own, "returns={}", "Pass returns to the mixture instead.")
            self.returns = returns or first.returns
            names = ["image" if isinstance(first, PictureTask) else "tokens", *field_names(self.returns)]
            self.member_fields = [name for name in dict.fromkeys(names) if name not in OWN_FIELDS]
            changes = {"returns": self.member_fields}
        elif returns is not None:
            raise ValueError("Batches with boxes are chosen with target_format, not returns. Leave out returns.")
        copies = {name: replace(task, **changes) for name, task in tasks.items()}
        copies, train_mixing = without_mixing(copies, training=True)
        self.members, eval_mixing = without_mixing(copies, training=False)
        self.mixing = {True: train_mixing, False: eval_mixing}
        for name in "unit", "screenful", "augmentations", "renumbers_classes", "exact_floats":
            setattr(self, name, getattr(first, name))

    @property
    def leading(self) -> Task:
        return next(iter(self.members.values()))

    @property
    def needs_labels(self) -> bool:
        return self.leading.needs_labels

    def check(self, corpus: Any) -> None:
        for name, task in self.members.items():
            with concerning(f"Member {name}"):
                task.check(corpus.members[name])
        agreement.check_data(self.members, corpus)
        if corpus.label_kind == "regression" and any("label_smoothing" in op for op in described(self.mixing[True])):
            raise ValueError('label_smoothing is for classes, and task="regression" has none. Leave it out.')

    def batcher(self, corpus: Any, split: str, training: bool) -> Batcher:
        corpus.split(split)
        batchers = {}
        for name, task, own in self._having(corpus, split):
            with concerning(f"Member {name}"):
                batchers[corpus.source.section_of(own.split(split).source)] = task.batcher(own, split, training)
        if isinstance(self.leading, Detection):
            return MixedDetectionBatcher(corpus.source, batchers, fills_up=self.leading.layout.side is not None)
        mixer = self._mixer(corpus, training)
        return MixedFieldsBatcher(corpus.source, batchers, self.returns, self.member_fields, mixer)

    def settings(self, corpus: Any, split: str) -> Settings:
        mixing = described(self.mixing[split == "train"])
        settings = {"mixing": Setting(_number(mixing), "contents", "MixUp or CutMix has changed")}
        for name, task, own in self._having(corpus, split):
            rows = Setting(own.split(split).source.fingerprint(), "splits", "the data has changed", is_symptom=True)
            for what, setting in {"data": rows, **task.settings(own, split)}.items():
                settings[f"{what} of member {name}"] = setting._replace(change=f"{setting.change} in member {name}")
        return settings

    def previews(self, corpus: Any, split: str, step: Step) -> list[list[Preview]]:
        rows = corpus.split(split).rows[step.indices]
        samples: dict[int, list[Preview]] = {}
        starts = np.cumsum([0, *corpus.sizes(split)])
        for share in shares_of(corpus.source, rows, step):
            part = corpus.source.parts[share.section]
            own_step = replace(share.step, indices=share.step.indices - starts[part.member])
            previews = self.members[part.name].previews(corpus.members[part.name], split, own_step)
            samples.update(zip(share.places.tolist(), previews, strict=True))
        ordered = [samples[place] for place in range(len(rows))]
        mixer = self._mixer(corpus, split == "train")
        if mixer is not None:
            return mixer.previews(ordered, rows, step)
        names = [list(self.members)[member] for member in corpus.source.members_of(rows)]
        return [[_named(view, name) for view in views] for views, name in zip(ordered, names, strict=True)]

    def classes(self, corpus: Any) -> Sequence[str]:
        return self.leading.classes(corpus)

    def described_ops(self) -> Mapping[str, Sequence[str]]:
        lines = {}
        for side in self.leading.described_ops():
            own = [f"{name}: {op}" for name, task in self.members.items() for op in task.described_ops()[side]]
            lines[side] = own + described(self.mixing[side == "train"])
        return lines

    def raw_reader(self, source: Any) -> PictureReader | None:
        readers = [self.members[part.name].raw_reader(part.source) for part in source.parts]
        return None if readers[0] is None else _MixedReader(source, readers)

    def measured_input(self, corpus: Any, split: str) -> ModelInput:
        inputs = [task.measured_input(own, split) for _, task, own in self._having(corpus, split)]
        sides = zip(*(shape for shape, _ in inputs), strict=True)
        return tuple(own[0] if len(set(own)) == 1 else None for own in sides), inputs[0][1]

    def _having(self, corpus: Any, split: str) -> list[tuple[str, Task, Any]]:
        """The name, the task and the corpus of each member that has a split."""
        return [(name, self.members[name], own) for name, own in corpus.members.items() if split in own.splits]

    def _mixer(self, corpus: Any, training: bool) -> BatchMixer | None:
        if not self.mixing[training]:
            return None
        return BatchMixer(Stack(self.mixing[training]), corpus.source.row_targets, corpus.classes)


@dataclass(frozen=True)
class MixedScorer(Scorer):
    """Takes each image's predictions back through the transforms of its own member.

    Attributes:
        members: Their tasks, by name.
    """

    members: Mapping[str, Any]

    @cached_property
    def _source(self) -> Any:
        return self.corpus.sources[self.corpus.first_split]

    def _task_of(self, row: int) -> Detection:
        section, _ = self._source.sections.locate(row)
        return self.members[self._source.parts[section].name]


class _MixedReader(PictureReader):
    """Reads each row as its own member decodes it."""

    def __init__(self, source: MixedSource, readers: Sequence[Any]) -> None:
        super().__init__(source, Decoding())
        self._sections, self._readers = source.sections, readers

    def read(self, rows: np.ndarray) -> list[Any]:
        return self._sections.gather(rows, lambda section, own_rows: self._readers[section].read(own_rows))


def _named(preview: Preview, member: str) -> Preview:
    """The preview with its member's name in front of its caption."""
    if not preview.caption:
        return preview._replace(caption=[member])
    first, *rest = preview.caption
    return preview._replace(caption=[f"{member}: {first}", *rest])


def _plain(returns: Returns) -> Returns:
    return dict(returns) if isinstance(returns, Mapping) else tuple(returns)


def _number(value: Any) -> int:
    return digest(ascii(value).encode()) >> 1
