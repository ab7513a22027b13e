"""``fit``, ``validate``, ``test`` and ``predict``: a LightningCLI that knows our data sets, models and configs."""

import argparse
import importlib
import json
import pkgutil
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch import Callback, __version__
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lightning_data import datamodules, models
from lightning_data.cli.checkpoints import Checkpoint
from lightning_data.cli.configs import find_config, is_combined
from lightning_data.cli.new_data import NewData, NewShards, NewTable
from lightning_data.cli.parsing import Parser, constructors_errors
from lightning_data.cli.recognising import names_table
from lightning_data.datamodules.base import DataModule
from lightning_data.errors import warn
from lightning_data.models.restoring import restoring
from lightning_data.results.new_images import CARRIED_OPTIONS
from lightning_data.results.prediction_file import PredictionFile
from lightning_data.results.report import EvaluationReport
from lightning_data.trainer.internals import SavesOnlyTakenLinks
from lightning_data.trainer.saved_config import censored_config

_CONFIG_FLAGS = "--config", "-c"
_EPILOG = "--data.help CLASS and --model.help CLASS list the options of a class, such as CIFAR10DataModule."
_RESULT_HELP = {
    "validate": "--report FILE.html writes a page of scores and mistakes. ",
    "test": "--report FILE.html writes a page of scores and mistakes. ",
    "predict": (
        "-o FILE.csv (.json for boxes, a folder for masks) writes named predictions; with --data.data_dir, of all its "
        "images. "
    ),
}
_MISFIT = (
    "The checkpoint's weights do not fit a model for this data. It must have as many classes as in training, and "
    "images of the same shape: resize them with --data.eval_transforms if need be."
)
_DATA_FLAG = re.compile(r"--data\.(?:init_args\.)?(\w+)")
_CONFIG_HEADER = [f"lightning.pytorch=={__version__}", "lightning_data config format 1"]


class _SaveConfigWithoutCredentials(SaveConfigCallback):
    def __init__(self, parser: LightningArgumentParser, config: Namespace, **options: Any) -> None:
        super().__init__(parser, censored_config(config), **options)


@dataclass(frozen=True)
class _Job:
    """What a command line asks for.

    Attributes:
        arguments: Those for LightningCLI.
        writer: The callback of ``-o`` or ``--report``.
        new_data: Builds the DataModule, if the model is to predict on new images, a new table or new shards.
        has_model_options: The arguments hold the checkpoint's hyperparameters already.
    """

    arguments: list[str]
    writer: PredictionFile | EvaluationReport | None = None
    new_data: NewData | NewTable | NewShards | None = None
    has_model_options: bool = False


class _CLI(SavesOnlyTakenLinks, LightningCLI):
    def __init__(self, job: _Job, **options: Any) -> None:
        self._job = job
        self._withheld: dict[str, Any] = {}
        super().__init__(**options)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name in "num_classes", "dims", "vocab_size":  # a link is ignored where either side lacks the name
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)  # without Lightning's warning that sys.argv is ignored: these are from it
        key = f"{self.config.subcommand}.ckpt_path"
        if self.config.get(key) is None and _extract_flag(args, "--ckpt_path")[0] not in (None, "null"):
            warn("No checkpoint is loaded: a later --config sets ckpt_path to null. Put --ckpt_path after --config.")
        if self._job.has_model_options:  # Lightning would read them again, and cannot parse those that a script saved
            self._withheld[key] = self.config.pop(key)

    def before_instantiate_classes(self) -> None:
        for key, value in self._withheld.items():
            self.config[key] = value
        if self._job.new_data is not None:
            if is_combined(self.config.get(f"{self.config.subcommand}.data")):
                raise ValueError(
                    "The members of a CombinedDataModule may each prepare new data differently. Name it as the "
                    "predict member in a --config, or in Python use NewImages(folder, like=a_member)."
                )
            self.parser.add_instantiator(self._job.new_data, DataModule, prepend=True)

    def instantiate_classes(self) -> None:
        path = self.config.get(f"{self.config.subcommand}.ckpt_path")
        is_trained = self.config.subcommand != "fit" and path is not None and Path(path).is_file()
        with constructors_errors(), restoring() if is_trained else nullcontext():
            super().instantiate_classes()
        if is_trained and isinstance(self.datamodule, DataModule) and self.datamodule._text_task is not None:
            self.datamodule._take_words(Checkpoint(str(path)).data_state)  # the Trainer loads it only after set-up

    def predict(self, **arguments: Any) -> None:
        """Save what each device predicts, which LightningCLI would throw away."""
        if self._job.writer is not None and arguments.get("return_predictions") is None:
            arguments["return_predictions"] = False
        outputs = self.trainer.predict(**arguments)
        if outputs is not None:
            path = f"{self.trainer.log_dir}/predictions_{self.trainer.global_rank}.pt"
            TorchCheckpointIO().save_checkpoint(outputs, path)  # type: ignore[arg-type]
            print(f"Saved a list of {len(outputs)} batches of predictions as {path}")


def main(command: str, argv: Sequence[str]) -> int:
    """Run one of the Trainer's methods."""
    datamodules.define_all()
    for module in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):  # likewise, for their short names
        importlib.import_module(module.name)
    job = _job(command, argv)
    if job.has_model_options:  # such a run saves no checkpoints, so it does not miss that callback
        warnings.filterwarnings("ignore", r'.*add the following callbacks: \["ModelCheckpoint[^"]*"\]')
    callbacks: list[Callback] = [] if job.writer is None else [job.writer]
    subcommand = {"epilog": _RESULT_HELP.get(command, "") + _EPILOG, "dump_header": _CONFIG_HEADER}
    try:
        cli = _CLI(
            job,
            args=[command, *job.arguments],
            save_config_callback=None if isinstance(job.writer, PredictionFile) else _SaveConfigWithoutCredentials,
            trainer_defaults={"callbacks": callbacks},
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "lightning-data", command: subcommand},
        )
    except (MisconfigurationException, FileNotFoundError) as error:  # a wrong option of the Trainer, or --ckpt_path
        raise ValueError(str(error)) from error
    except RuntimeError as error:
        if job.writer is None or "size mismatch for" not in str(error):
            raise
        raise ValueError(f"{_MISFIT} {str(error).splitlines()[-1].strip()}") from error
    if job.writer is not None and cli.trainer.is_global_zero:
        print(f"Wrote {job.writer.path}")
    return 0


def _job(command: str, argv: Sequence[str]) -> _Job:
    """Take our own flags out of the arguments, and give them a config."""
    writer, words = _with_writer(command, argv)
    words = _with_config_files(words)
    checkpoint_path, _ = _extract_flag(words, "--ckpt_path")
    has_config = not set(words).isdisjoint(_CONFIG_FLAGS)
    if checkpoint_path is None:
        if isinstance(writer, PredictionFile):
            raise ValueError("-o needs --ckpt_path, or the predictions would be those of an untrained model.")
        if not has_config:
            words = ["--config", str(find_config("digits")), *words]
        return _Job(words, writer)

    checkpoint, location = Checkpoint(checkpoint_path), None
    if isinstance(writer, PredictionFile):
        location, words = _extract_flag(words, "--data.data_dir", "--data.init_args.data_dir")
        if not any(word.startswith("--trainer.logger") for word in words):
            words.append("--trainer.logger=false")  # the file is all that this run leaves
    typed = {flag[1] for flag in map(_DATA_FLAG.match, words) if flag}
    new_data: NewData | NewTable | NewShards | None = None
    table, _ = _extract_flag(words, "--data.dataset", "--data.init_args.dataset")
    if location is not None:
        new_data = NewData(location, checkpoint, typed)
    elif isinstance(writer, PredictionFile) and table is not None and names_table(table):
        new_data = NewTable(table, checkpoint, typed)
    elif isinstance(writer, PredictionFile) and "predict" in typed:
        new_data = NewShards(checkpoint, typed)
    if has_config:
        if writer is not None:  # a saved config says ckpt_path: null, which would undo a flag that stands before it
            words.append(f"--ckpt_path={checkpoint_path}")
        return _Job(words, writer, new_data)

    # Only the saved config has the Trainer's options. -o needs none, and a moved checkpoint may lie near another run's.
    saved = Path(checkpoint_path).absolute().parent.parent / "config.yaml"
    if command != "fit" and (isinstance(writer, PredictionFile) or not saved.is_file()):
        config = checkpoint.config()
        if config is not None:
            lost = checkpoint.unsaved_options() - typed
            if new_data is not None:
                lost &= CARRIED_OPTIONS
            if lost:
                name = min(lost)
                raise ValueError(
                    f"{checkpoint_path} could not save the data's {name}. Pass --data.{name}, or --config."
                )
            arguments = ["--config", json.dumps(config, ensure_ascii=False), *words]
            return _Job(arguments, writer, new_data, has_model_options=True)
    if not saved.is_file():
        raise ValueError(f"--ckpt_path {checkpoint_path} needs --config: there is no {saved} from its run.")
    return _Job(["--config", str(saved), *words], writer, new_data)


def _with_writer(command: str, argv: Sequence[str]) -> tuple[PredictionFile | EvaluationReport | None, list[str]]:
    """The callback that ``-o`` or ``--report`` asks for, and the other arguments."""
    output, words = _extract_flag(argv, "-o", "--output")
    report, words = _extract_flag(words, "--report")
    if output is not None and command != "predict":
        raise ValueError(f"-o is for predict, not for {command}. validate and test take --report FILE.html.")
    if report is not None and command not in ("validate", "test"):
        raise ValueError(f"--report is for validate and test, not for {command}. predict takes -o FILE.csv.")
    if output is not None:
        return PredictionFile(output), words
    if report is not None:
        return EvaluationReport(report), words
    return None, words


def _extract_flag(argv: Sequence[str], *flags: str) -> tuple[str | None, list[str]]:
    """The last value of a flag, and the arguments without it."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*flags, dest="value")
    try:
        found, others = parser.parse_known_args(argv)
    except argparse.ArgumentError as error:
        raise ValueError(str(error)) from None
    return found.value, others


def _with_config_files(argv: Sequence[str]) -> list[str]:
    """The arguments in their order, with each config's name replaced by its path."""
    flags = tuple(f"{flag}=" for flag in _CONFIG_FLAGS)
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith(flags) else [word])]
    pairs = zip(["", *words], words, strict=False)
    return [str(find_config(word)) if flag in _CONFIG_FLAGS else word for flag, word in pairs]
