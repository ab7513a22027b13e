"""What the outputs of a trained model stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lightning_data.datamodules.base import DataModule
from lightning_data.errors import DataError
from lightning_data.targets.labels import Values
from lightning_data.targets.scores import usual_value_names
from lightning_data.trainer.run import Run


@dataclass(frozen=True)
class Learnt:
    """The labels that a model has learnt.

    Attributes:
        kind: ``"multiclass"``, ``"multilabel"``, ``"regression"``, ``"detection"`` or ``"segmentation"``.
        names: Of the classes, or of the values, in the order of the model's outputs. Values may have none.
        category_ids: In detection, the training data's own id of each class.
    """

    kind: str
    names: Sequence[str]
    category_ids: Sequence[int | str] = ()

    @classmethod
    def of(cls, data: DataModule) -> "Learnt":
        """The labels of a DataModule's last fit or checkpoint. Only if it has neither is the data read."""
        trained = cls.of_run(data._run)
        if trained is not None:
            return trained
        if data._categories:
            return cls._of_categories(data._categories)
        kind, names = data._label_kind, data._run.classes or data.classes
        if kind is None and any(isinstance(source.row_targets, Values) for source in data._corpus.sources.values()):
            kind = "regression"
        if not names and kind != "regression":
            raise DataError(
                "The names of the model's classes are not known, since this data has no labels. Predict on "
                "NewImages(folder, like=the_training_data), or give the DataModule the trained classes=."
            )
        return cls(kind or "multiclass", names)

    @classmethod
    def of_run(cls, run: Run) -> "Learnt | None":
        """The labels of a fit or a checkpoint, if it has told them."""
        if run.categories:
            return cls._of_categories(run.categories)
        if run.label_kind is not None:
            return cls(run.label_kind, run.classes or ())
        return None

    @classmethod
    def _of_categories(cls, categories: Sequence[Mapping[str, Any]]) -> "Learnt":
        return cls("detection", [one["name"] for one in categories], [one["id"] for one in categories])

    def give_to(self, data: DataModule) -> None:
        """Make these the labels of a DataModule's run, as a checkpoint would."""
        if self.kind == "detection":
            pairs = zip(self.category_ids, self.names, strict=True)
            data._run.categories = [{"id": own, "name": name} for own, name in pairs]
        else:
            data._run.label_kind, data._run.classes = self.kind, self.names

    def value_names(self, count: int) -> Sequence[str]:
        """A name for each of the `count` values of a regression."""
        return self.names or usual_value_names(count)
