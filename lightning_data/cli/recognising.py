"""Which DataModule reads what a command is pointed at: a config, a folder, an archive, shards or a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_data.cli.configs import build_data, find_config, shipped
from lightning_data.errors import did_you_mean

if TYPE_CHECKING:
    from lightning_data.datamodules.base import DataModule
    from lightning_data.datamodules.combined.datamodule import CombinedDataModule
    from lightning_data.files.trees import Tree

_COCO, _IMAGE_FOLDER = "lightning_data.CocoDataModule", "lightning_data.ImageFolderDataModule"
_YOLO, _VOC = "lightning_data.YoloDataModule", "lightning_data.VOCDataModule"
_MASK_FOLDER, _VOC_MASKS = "lightning_data.SegmentationDataModule", "lightning_data.VOCSegmentationDataModule"
_CITYSCAPES, _ADE20K = "lightning_data.CityscapesDataModule", "lightning_data.ADE20KDataModule"
_MASK_OPTIONS = {"label_map", "ignore_index", "augmented"}
_HUGGING_FACE = "lightning_data.HuggingFaceDataModule"
_SHARDS = "lightning_data.WebDatasetDataModule"
_SHARD_OPTIONS = {"lengths", "index", "lanes", "mixed_shards", "eval_lanes", "shard_cache", "shard_cache_bytes"}
_TABLE_EXTENSIONS = ".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"


def data_named(target: str, overrides: Sequence[str], expects_shards: bool) -> "DataModule | CombinedDataModule":
    """The DataModule for a command's target.

    Args:
        target: A path, a URL, a pattern of shards, or the name of a shipped config.
        overrides: Arguments such as ``--data.batch_size=8``.
        expects_shards: Take the target for shards unless it is a config, a file of annotations or a table.
    """

    def build(class_path: str, argument: str) -> "DataModule | CombinedDataModule":
        return build_data({"class_path": class_path, "init_args": {argument: target}}, overrides)

    path = Path(target).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".json" and _is_coco_file(path):
        return build(_COCO, "train_annotations")
    if suffix in (".yaml", ".yml") and _is_yolo_file(target):
        return build(_YOLO, "data_dir")
    if suffix in (".yaml", ".yml", ".json"):
        return build_data(find_config(target), overrides)
    if names_table(target) and (path.is_file() or "://" in target):
        return build(_HUGGING_FACE, "dataset")
    if _names_shards(target, overrides) or (expects_shards and target not in shipped()):
        return build(_SHARDS, "data_dir")
    if path.exists() or "://" in target:
        class_path = _class_for(target, overrides)
        if _given_options(overrides).get("task") == "segmentation":  # it has chosen a class that has no other task
            overrides = [word for word in overrides if "task" not in _given_options([word])]
        return build(class_path, "data_dir")
    if target not in shipped():
        raise ValueError(f'There is no folder, file or shipped config "{target}".{did_you_mean(target, shipped())}')
    return build_data(target, overrides)


def names_table(location: str) -> bool:
    """Whether a path or a URL has the extension of a table."""
    return location.lower().endswith(_TABLE_EXTENSIONS)


def _names_shards(target: str, overrides: Sequence[str]) -> bool:
    """Whether the target is a pattern of shards or one local shard, or an option is one that only shards have."""
    path = Path(target).expanduser()
    if not _SHARD_OPTIONS.isdisjoint(_given_options(overrides)) and target not in shipped():
        return True
    if path.is_file():
        from lightning_data.formats.shards.recognising import is_webdataset_file

        return is_webdataset_file(str(path))
    return not path.exists() and any(mark in target.partition("?")[0] for mark in ("{", "*", ".tar::", "pipe:"))


def _class_for(location: str, overrides: Sequence[str]) -> str:
    """The DataModule for a folder, archive or URL: that of its annotations, unless the options ask for another."""
    from lightning_data.files.trees import open_tree
    from lightning_data.formats.coco.layouts import holds_coco
    from lightning_data.formats.shards.recognising import holds_shards
    from lightning_data.formats.voc.layouts import holds_voc
    from lightning_data.formats.yolo.reading import holds_yolo

    options = _given_options(overrides)
    if "labels_file" in options:
        return _IMAGE_FOLDER
    storage_options = None
    if access := [word for word in overrides if "storage_options" in word.partition("=")[0]]:
        probe = build_data({"class_path": _IMAGE_FOLDER, "init_args": {"data_dir": location}}, access)
        storage_options = getattr(probe, "storage_options", None)
    tree = open_tree(location, storage_options)
    if holds_shards(tree):
        return _SHARDS
    if "label_column" in options:
        return _IMAGE_FOLDER
    if _asks_for_masks(options):
        if options.keys() & {"images", "masks"}:
            return _MASK_FOLDER
        return _class_for_masks(tree) or _MASK_FOLDER
    if holds_coco(tree):
        return _COCO
    if holds_yolo(tree):
        return _YOLO
    if holds_voc(tree):
        return _VOC
    if "task" in options:  # one of labels for whole images
        return _IMAGE_FOLDER
    return _class_for_masks(tree) or _IMAGE_FOLDER


def _given_options(overrides: Sequence[str]) -> dict[str, str]:
    """The text of each option by its name. ``--data.init_args.label_map.255=1`` counts as ``label_map``."""
    parts = [word.removeprefix("--data.").removeprefix("init_args.").partition("=") for word in overrides]
    return {key.partition(".")[0]: value for key, _, value in parts}


def _asks_for_masks(options: Mapping[str, str]) -> bool:
    """Whether some option is one of semantic segmentation. ``masks=true`` is detection's, and ``masks=FOLDER`` not."""
    names_folder = "images" in options or options.get("masks", "true").lower() not in ("true", "false")
    return options.get("task") == "segmentation" or names_folder or not _MASK_OPTIONS.isdisjoint(options)


def _class_for_masks(tree: "Tree") -> str | None:
    """The DataModule for the label masks that a tree has, if it seems to have any."""
    from lightning_data.formats.masks.ade20k import holds_ade20k
    from lightning_data.formats.masks.cityscapes import holds_cityscapes
    from lightning_data.formats.masks.recognising import holds_masks
    from lightning_data.formats.voc.layouts import holds_voc_masks

    if holds_cityscapes(tree):
        return _CITYSCAPES
    if holds_ade20k(tree):
        return _ADE20K
    if holds_voc_masks(tree):
        return _VOC_MASKS
    return _MASK_FOLDER if holds_masks(tree) else None


def _is_yolo_file(target: str) -> bool:
    """Whether a YAML file describes YOLO data. A config is never at a URL."""
    from lightning_data.formats.yolo.description import is_description

    if "://" in target:
        return True
    path = Path(target).expanduser()
    return path.is_file() and is_description(path.read_bytes(), target)


def _is_coco_file(path: Path) -> bool:
    from lightning_data.files.trees import open_tree
    from lightning_data.formats.coco.layouts import lists_images

    return path.is_file() and lists_images(open_tree(path.parent, None), path.name)
