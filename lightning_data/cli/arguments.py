"""The arguments that the commands without a model share: what to look at, and options for its DataModule."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lightning_data.cli.configs import build_data, find_config
from lightning_data.cli.recognising import data_named

if TYPE_CHECKING:
    from lightning_data.datamodules.base import DataModule
    from lightning_data.datamodules.combined.datamodule import CombinedDataModule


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


def parse(
    parser: argparse.ArgumentParser, argv: Sequence[str], *, expects_shards: bool = False
) -> tuple[argparse.Namespace, "DataModule"]:
    """As `parse_any`, for a command that works on one data set."""
    arguments, data = parse_any(parser, argv, expects_shards=expects_shards)

    from lightning_data.datamodules.base import DataModule

    if not isinstance(data, DataModule):
        raise ValueError(f"{parser.prog} takes one data set, not a CombinedDataModule. Give it a config of one member.")
    return arguments, data


def parse_any(
    parser: argparse.ArgumentParser, argv: Sequence[str], *, expects_shards: bool = False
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
    if arguments.config:
        arguments.target = arguments.config
        return arguments, build_data(find_config(arguments.config), overrides)
    return arguments, data_named(arguments.target, overrides, expects_shards)


def usual_split(data: "DataModule") -> str:
    """The training split, else the first that there is."""
    return data._corpus.first_split
