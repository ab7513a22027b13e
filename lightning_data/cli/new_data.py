"""``predict -o`` on new images, tables or shards: from the training data's options to a DataModule of the new rows."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lightning_data.cli.checkpoints import Checkpoint
from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.options import DecodeOptions
from lightning_data.datamodules.webdataset import WebDatasetDataModule
from lightning_data.errors import DataError, warn
from lightning_data.files.trees import open_tree
from lightning_data.formats.coco.layouts import holds_coco
from lightning_data.results.learnt import Learnt
from lightning_data.results.new_images import CARRIED_OPTIONS, NewImages, image_paths
from lightning_data.trainer.trained_classes import check_classes

_FOR_TRAINING_ROWS = (
    *("val_split", "test_split", "num_folds", "fold", "groups", "split_column", "fold_column", "splits"),
    *("train_subset", "eval_subset", "exclude", "sample_weights", "balance_classes", "repeats"),
    *("config_name", "revision"),
)
_FOR_TRAINING_SHARDS = "data_dir", "train", "val", "test", "lengths", "index"


@dataclass(frozen=True)
class NewTable:
    """Builds the DataModule with all rows of a table as its predict split. The attributes are as for `NewData`."""

    location: str
    checkpoint: Checkpoint
    typed: Collection[str]

    def __call__(self, cls: type[DataModule], **options: Any) -> DataModule:
        if idle := set(self.typed).intersection(_FOR_TRAINING_ROWS):
            raise ValueError(f"--data.{min(idle)} has no effect with -o and a table, whose every row is predicted on.")
        options = {name: value for name, value in options.items() if name not in _FOR_TRAINING_ROWS}
        options["dataset"] = {"predict": self.location}
        if options.get("classes") is None:
            options["classes"] = self.checkpoint.data_state.get("classes") or None
        return cls(**options)


@dataclass(frozen=True)
class NewShards:
    """Builds the DataModule with the shards of ``--data.predict`` alone. The attributes are as for `NewData`."""

    checkpoint: Checkpoint
    typed: Collection[str]

    def __call__(self, cls: type[DataModule], **options: Any) -> DataModule:
        if not issubclass(cls, WebDatasetDataModule):
            return cls(**options)
        dropped = {*_FOR_TRAINING_ROWS, *_FOR_TRAINING_SHARDS}.difference(self.typed)
        options = {name: value for name, value in options.items() if name not in dropped}
        if options.get("classes") is None and options.get("task") in (None, "multiclass"):
            saved = self.checkpoint.data_state.get("classes")
            options["classes"] = saved or self.checkpoint.model_options.get("num_classes")
        return cls(**options)


@dataclass(frozen=True)
class NewData:
    """Builds the DataModule in place of the config's own class.

    Attributes:
        location: Of the new images.
        checkpoint: Has the trained classes, unless the first release wrote it.
        typed: The names of the data's options that are on the command line.
    """

    location: str
    checkpoint: Checkpoint
    typed: Collection[str]

    def __call__(self, cls: type[DataModule], **options: Any) -> DataModule:
        if self._is_own_format(cls, options):
            options["data_dir"] = self.location
            if "download" in options and "download" not in self.typed:
                options["download"] = False  # the folder may have been meant to hold images
            return cls(**options)
        if idle := set(self.typed) - CARRIED_OPTIONS - {"classes"}:
            raise ValueError(
                f"--data.{min(idle)} has no effect with -o and --data.data_dir, which predict on every image of the "
                "folder. Leave out one of them."
            )
        like = self._without_data(cls, options)
        like.load_state_dict(self.checkpoint.data_state)
        learnt = self._learnt(like, cls, options)
        if learnt.kind == "detection" and holds_coco(open_tree(self.location, options.get("storage_options"))):
            warn(
                "The new images are numbered from 1, and the annotation file among them is not read. For its image "
                "ids, pass --data.test_annotations and --data.test_images in place of --data.data_dir."
            )
        learnt.give_to(like)
        return NewImages(self.location, like)

    def _is_own_format(self, cls: type[DataModule], options: Mapping[str, Any]) -> bool:
        """Whether the folder is another copy of a data set that has no image files, such as CIFAR or IMDB."""
        if "data_dir" not in options or issubclass(cls, DecodeOptions):
            return False
        return not len(image_paths(open_tree(self.location)))

    def _without_data(self, cls: type[DataModule], options: Mapping[str, Any]) -> DataModule:
        """The trained DataModule without the options that name its files, columns and rows."""
        parameters = inspect.signature(cls).parameters
        carried = {name: value for name, value in options.items() if name in CARRIED_OPTIONS}
        if options.get("task") == "segmentation":  # which decides the fields and ops that are allowed
            carried["task"] = "segmentation"
        if "train" in parameters and "data_dir" not in parameters:
            # Its rows were in memory, and had the channels that the model takes.
            if tuple(self.checkpoint.model_options.get("dims", ()))[:1] == (1,):
                carried["channels"] = 1
            return DataModule(**carried)
        required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
        own = {name: options[name] for name in [*required, "box_format"] if name in options}
        if "data_dir" in parameters:
            own["data_dir"] = self.location
        return cls(**carried, **own)

    def _learnt(self, like: DataModule, cls: type[DataModule], options: Mapping[str, Any]) -> Learnt:
        """The labels that the command line names, else those of the checkpoint, else those of the training data."""
        run = like._run
        if "classes" in self.typed:
            names = building.listed_classes(options["classes"]) or ()
            if run.categories:
                raise ValueError("The checkpoint has the categories of its boxes. Leave out --data.classes.")
            check_classes(run.classes, names, scoring=True)
            return Learnt(run.label_kind or "multiclass", names)
        saved = Learnt.of_run(run)
        if saved is not None and saved.kind == "multiclass" and not saved.names:  # shards whose classes are uncounted
            count = self.checkpoint.model_options.get("num_classes", 0)
            return Learnt(saved.kind, [str(label) for label in range(count)])
        if saved is not None:
            return saved
        try:
            trained = cls(**options)
            known = trained._known_classes()
            if known is not None and not trained._batch_task.renumbers_classes:
                return Learnt("multiclass", known)
            return Learnt.of(trained)
        except (DataError, ValueError) as error:
            fix = "Put the training data back"
            if not like._batch_task.renumbers_classes:
                fix += ", or pass the names in the order of their labels, as in --data.classes=[cat,dog]"
            raise DataError(
                f"{self.checkpoint.path} does not hold the names of its classes, and the training data cannot give "
                f"them. {fix}. {error}"
            ) from None
