"""Images that a model has never seen, prepared as its validation images were."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import affected_by, defaults
from lightning_data.datamodules.options import Options, PathLike, TextOptions
from lightning_data.errors import DataError, warn
from lightning_data.files.trees import Tree, open_tree
from lightning_data.formats.folders.images import EXTENSIONS, FolderImages
from lightning_data.formats.labelled_images import LabelledImageSource
from lightning_data.formats.masks.recognising import holds_masks
from lightning_data.recipes import Recipe
from lightning_data.results.learnt import Learnt
from lightning_data.sources.files import FileSource
from lightning_data.sources.source import Source
from lightning_data.targets.masks import Masks
from lightning_data.targets.objects import annotate
from lightning_data.tasks.classification import IMAGE_FIELDS
from lightning_data.tasks.fields import COMMON_FIELDS, field_names
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.segmentation.batcher import MASK_FIELDS
from lightning_data.tasks.task import Task


def _carried_options() -> frozenset[str]:
    effects = "contents", "transforms", "batches", "loading"
    names = {option.name for option in fields(Options) if affected_by(option) in effects}
    names -= {"cache_max_side", *defaults(TextOptions)}
    return frozenset(names | {"returns", "on_error", "storage_options", "ignore_index"})


CARRIED_OPTIONS = _carried_options()
"""The options that say how an image becomes a model's input. The others choose the training data's rows and labels."""


class NewImages(DataModule):
    """Every image of a folder, an archive or a URL, at any depth, for a trained model to predict on.

    Args:
        data_dir: Where the images are. The names of its folders mean nothing.
        like: The DataModule of the fit, or one from its checkpoint. It gives the evaluation transforms, the form and
            size of batches, and the classes.
        **options: Any of the options that are taken from `like`, such as ``on_error`` or ``batch_size``.
    """

    def __init__(self, data_dir: PathLike, like: DataModule, **options: Any) -> None:
        if unknown := options.keys() - CARRIED_OPTIONS:
            name = min(unknown)
            raise TypeError(f"NewImages has no option {name}=: it serves every image, with the classes of like=.")
        self.data_dir = data_dir
        self._learnt = Learnt.of(like)
        self._trained_recipe, self._mask_recipe = like._usual_recipe(), like._mask_recipe
        carried = {name: value for name, value in vars(like._shared_options).items() if name in CARRIED_OPTIONS}
        if like._image_shape is not None:
            carried["channels"] = like._image_shape[2]
        elif _has_grey_rows_in_memory(like):
            carried["channels"] = 1
        if "batch_size" in options or "global_batch_size" in options:
            carried.update(batch_size=None, global_batch_size=None, eval_batch_size=None)
        super().__init__(**carried | options)
        self._learnt.give_to(self)

    @property
    def _label_kind(self) -> Any:
        return self._run.label_kind

    def _known_classes(self) -> Sequence[str]:
        return self._learnt.names

    def _usual_recipe(self) -> Recipe:
        return self._trained_recipe

    def _make_task(self) -> Task:
        if self._learnt.kind == "detection":
            return building.detection(self._shared_options)
        if self._learnt.kind == "segmentation":
            return building.segmentation(self._shared_options, self._mask_recipe)
        return super()._make_task()

    def _read_sources(self) -> Mapping[str, Source]:
        tree = open_tree(self.data_dir, self._shared_options.storage_options)
        paths = image_paths(tree)
        if not len(paths):
            raise DataError(f"{tree.location} holds no images. Their names must end in one of {', '.join(EXTENSIONS)}.")
        if self._learnt.kind == "detection":
            return {"predict": self._without_boxes(tree, paths)}
        source = FileSource(tree, paths, self._blank_columns(len(paths)))
        if self._learnt.kind == "segmentation":
            if holds_masks(tree):
                warn(f"{tree.location} seems to hold masks, which are predicted on too. Pass a folder of only images.")
            source.mask_annotations = Masks(source.read, len(paths), labelled=np.zeros(len(paths), bool))
        return {"predict": source}

    def _blank_columns(self, count: int) -> dict[str, Strings]:
        """Empty text for each of the training table's columns, so that the other fields keep their places."""
        blank = Strings(np.zeros(0, np.uint8), np.zeros(count + 1, np.int64))
        known = {"path", *IMAGE_FIELDS, *COMMON_FIELDS}
        if self._learnt.kind == "segmentation":
            known.update(MASK_FIELDS)
        return {name: blank for name in field_names(self.returns or ()) if name not in known}

    def _without_boxes(self, tree: Tree, paths: Strings) -> Source:
        """A source for detection whose images are numbered from 1."""
        source = LabelledImageSource(
            tree,
            [""],
            list(paths),
            np.zeros((len(paths), 2), np.int64),
            decoding=self._shared_options._decoding(),
            spot_check=False,
            describe_record=lambda row: f"Image {row + 1}",
            advice="Repair or remove them.",
        )
        objects = annotate(
            image_ids=range(1, len(paths) + 1),
            sizes=source.image_sizes,
            category_ids=self._learnt.category_ids,
            rows=np.zeros(0, np.int64),
            xyxy=np.zeros((0, 4)),
            labels=np.zeros(0, np.int64),
        )
        source.box_annotations = replace(objects, unusable=source.unusable)
        return source


def _has_grey_rows_in_memory(data: DataModule) -> bool:
    """Whether the data is grey although ``channels`` does not say so: rows in memory keep the channels they have."""
    if not data._given_splits:
        return False
    task = data._batch_task
    return isinstance(task, PictureTask) and task.channels(data._corpus) == 1


def image_paths(tree: Tree) -> Strings:
    """The path of every image in a tree, sorted by folder and then by name."""
    return FolderImages.below("", tree.walk(), "torchvision").paths
