"""The argument that tells a command what to look at: a config, a folder, an archive or a table."""

import argparse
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
_FILES_TRIED = 3  # in a folder: some tools write a JSON file for every image


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    """A parser that takes a target."""
    parser = argparse.ArgumentParser(
        f"lightning-data {command}",
        description=description,
        epilog="Any option of the DataModule may follow, as in --data.val_split=0.2 or --data.on_error=skip. "
        "Of data that has both boxes and masks, as VOC has, --data.task=segmentation chooses the masks.",
        allow_abbrev=False,
    )
    about = (
        "a folder, archive or URL of images, of images with masks, or of COCO, YOLO or VOC data; shards; a COCO "
        "file; a data.yaml; a YAML config; a table of texts; or a shipped config's name"
    )
    parser.add_argument("target", nargs="?", help=about)
    parser.add_argument("-c", "--config", help="a config, as fit takes it, in place of the target")
    return parser


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, "DataModule"]:
    """As `parse_any`, for a command that works on one data set."""
    arguments, data = parse_any(parser, argv)

    from lightning_data.datamodules.base import DataModule

    if not isinstance(data, DataModule):
        raise ValueError(f"{parser.prog} takes one data set, not a CombinedDataModule. Give it a config of one member.")
    return arguments, data


def parse_any(
    parser: argparse.ArgumentParser, argv: Sequence[str]
) -> tuple[argparse.Namespace, "DataModule | CombinedDataModule"]:
    """The command's own arguments, and the data. Nothing heavy is imported unless the arguments are sound."""
    overrides, own = [], []
    words = iter(argv)
    for word in words:
        if not word.startswith("--data."):
            own.append(word)
        elif "=" in word:
            overrides.append(word)
        elif (value := next(words, None)) is not None:
            overrides.append(f"{word}={value}")
        else:
            parser.error(f"{word} needs a value")
    arguments = parser.parse_args(own)
    if (arguments.target is None) == (arguments.config is None):
        parser.error("name one folder, archive or config")
    target = arguments.target = arguments.target or arguments.config
    path = Path(target).expanduser()
    if not arguments.config and path.suffix.lower() == ".json" and _is_coco_file(path):
        section = {"class_path": _COCO, "init_args": {"train_annotations": target}}
        return arguments, build_data(section, overrides)
    if not arguments.config and path.suffix.lower() in (".yaml", ".yml") and _is_yolo_file(target):
        return arguments, build_data({"class_path": _YOLO, "init_args": {"data_dir": target}}, overrides)
    if arguments.config or path.suffix.lower() in (".yaml", ".yml", ".json"):
        return arguments, build_data(find_config(target), overrides)
    if names_table(target) and (path.is_file() or "://" in target):
        return arguments, build_data({"class_path": _HUGGING_FACE, "init_args": {"dataset": target}}, overrides)
    if _names_shards(target, overrides) or (parser.prog.endswith(" index") and target not in shipped()):
        return arguments, build_data({"class_path": _SHARDS, "init_args": {"data_dir": target}}, overrides)
    if path.exists() or "://" in target:
        section = {"class_path": _class_for(target, overrides), "init_args": {"data_dir": target}}
        if _given_options(overrides).get("task") == "segmentation":  # it has chosen a class that has no other task
            overrides = [word for word in overrides if "task" not in _given_options([word])]
        return arguments, build_data(section, overrides)
    if target not in shipped():
        raise ValueError(f'There is no folder, file or shipped config "{target}".{did_you_mean(target, shipped())}')
    return arguments, build_data(target, overrides)


def names_table(location: str) -> bool:
    """Whether a path or a URL has the extension of a table."""
    return location.lower().endswith(_TABLE_EXTENSIONS)


def usual_split(data: "DataModule") -> str:
    """The training split, else the first that there is."""
    return data._corpus.first_split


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
    if has_coco_file(tree):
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


def has_coco_file(tree: "Tree") -> bool:
    """Every layout has its annotations at the top, or one folder down."""
    from lightning_data.files.trees import join
    from lightning_data.formats.coco.layouts import lists_images

    for folder in "", *tree.listing().folders:
        names = [name for name in tree.listing(folder).files if name.lower().endswith(".json")]
        if any(lists_images(tree, join(folder, name)) for name in names[:_FILES_TRIED]):
            return True
    return False
