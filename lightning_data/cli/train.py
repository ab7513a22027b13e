"""``fit``, ``validate``, ``test`` and ``predict``: a LightningCLI that knows our data sets, models and configs."""

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch import __version__
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lightning_data import datamodules, models
from lightning_data.cli.configs import find_config
from lightning_data.cli.parsing import Parser, constructors_errors
from lightning_data.trainer.internals import SavesOnlyTakenLinks
from lightning_data.trainer.saved_config import censored_config

_CONFIG_FLAGS = "--config", "-c"
_EPILOG = "--data.help CLASS and --model.help CLASS list the options of a class, such as CIFAR10DataModule."
_CONFIG_HEADER = [f"lightning.pytorch=={__version__}", "lightning_data config format 1"]


class _SaveConfigWithoutCredentials(SaveConfigCallback):
    def __init__(self, parser: LightningArgumentParser, config: Namespace, **options: Any) -> None:
        super().__init__(parser, censored_config(config), **options)


class _CLI(SavesOnlyTakenLinks, LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name in "num_classes", "dims", "vocab_size":  # a link is ignored where either side lacks the name
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)  # without Lightning's warning that sys.argv is ignored: these are from it

    def instantiate_classes(self) -> None:
        with constructors_errors():
            super().instantiate_classes()

    def predict(self, **arguments: Any) -> None:
        """Save what each device predicts, which LightningCLI would throw away."""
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
    try:
        _CLI(
            args=[command, *_with_config_files(argv)],
            save_config_callback=_SaveConfigWithoutCredentials,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": "lightning-data", command: {"epilog": _EPILOG, "dump_header": _CONFIG_HEADER}},
        )
    except (MisconfigurationException, FileNotFoundError) as error:  # a wrong option of the Trainer, or --ckpt_path
        raise ValueError(str(error)) from error
    return 0


def _with_config_files(argv: Sequence[str]) -> list[str]:
    """The arguments in their order, with each config's name replaced by its path. There is always a config."""
    flags = tuple(f"{flag}=" for flag in (*_CONFIG_FLAGS, "--ckpt_path"))
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith(flags) else [word])]
    pairs = list(zip(["", *words], words, strict=False))
    if set(words).isdisjoint(_CONFIG_FLAGS):
        return ["--config", str(_usual_config(dict(pairs).get("--ckpt_path"))), *words]
    return [str(find_config(word)) if flag in _CONFIG_FLAGS else word for flag, word in pairs]


def _usual_config(checkpoint: str | None) -> Path:
    """The one that was saved with the checkpoint, else the digits."""
    if checkpoint is None:
        return find_config("digits")
    saved = Path(checkpoint).absolute().parent.parent / "config.yaml"
    if not saved.is_file():
        raise ValueError(f"--ckpt_path {checkpoint} needs --config: there is no {saved} from its run.")
    return saved
