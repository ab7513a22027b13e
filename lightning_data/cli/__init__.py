"""The command ``lightning-data``. Nothing heavy is imported before the command is known."""

import argparse
import importlib
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning_data import __version__
from lightning_data.cli.configs import shipped
from lightning_data.errors import DataError, DataWarning, printable_lines

_COMMANDS = {
    "fit": ("train", "Train a model. With no --config, a classifier on scikit-learn's digits."),
    "validate": ("train", "Evaluate a model on the validation split."),
    "test": ("train", "Evaluate a model on the test split."),
    "predict": ("train", "Run a model on the prediction split."),
    "info": ("explore", "Print the splits, classes and shapes of a config's data, or a folder's."),
    "show": ("explore", "Write a picture of a batch."),
    "audit": ("explore", "Look for unreadable files, duplicates, leaks and other faults."),
    "index": ("index", "Count the samples of WebDataset shards once, and store their keys and labels."),
    "bench": ("bench", "Measure how fast the data loads, and suggest a number of workers."),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 if the data or an option is at fault."""
    argv = list(sys.argv[1:] if argv is None else argv)
    command, arguments = _parser().parse_args(argv[:1] or ["--help"]).command, argv[1:]
    try:
        module = importlib.import_module(f"{__name__}.{_COMMANDS[command][0]}")
        with _plain_data_warnings():
            return module.main(command, arguments)
    except (DataError, ValueError) as error:
        if os.environ.get("LIGHTNING_DATA_TRACEBACK"):
            raise
        print(printable_lines(f"{type(error).__name__}: {error}"), file=sys.stderr)
        return 2


@contextmanager
def _plain_data_warnings() -> Iterator[None]:
    """A warning about the data is shown without the line of our source that issued it."""
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, DataWarning):
            print(f"DataWarning: {message}", file=sys.stderr)
        else:
            usual(message, category, *place)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _parser() -> argparse.ArgumentParser:
    configs = textwrap.fill(", ".join(shipped()), 100, initial_indent="  ", subsequent_indent="  ")
    parser = argparse.ArgumentParser(
        "lightning-data",
        description="Train on a data set, or look at it. Each command has its own --help.",
        epilog=f"configs that can be named, as in `lightning-data fit --config cifar10`:\n{configs}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
