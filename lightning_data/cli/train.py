"""``fit``, ``validate``, ``test`` and ``predict``: a LightningCLI that knows our data sets, models and configs."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback

from lightning_data import datamodules, models
from lightning_data.cli.configs import find_config
from lightning_data.datamodules.hyperparameters import _USER_IN_URL


class _SaveConfigWithoutSecrets(SaveConfigCallback):
    def __init__(self, parser: LightningArgumentParser, config: Namespace, **options: Any) -> None:
        config = config.clone()
        config.pop("data.init_args.storage_options", None)
        for key, value in list(config.items()):
            if isinstance(value, str):
                config[key] = _USER_IN_URL.sub("", value)
        super().__init__(parser, config, **options)


class _CLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name in "num_classes", "dims", "vocab_size":
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)  # without Lightning's warning that sys.argv is ignored: these are from it


def main(command: str, argv: Sequence[str]) -> int:
    """Run one of the Trainer's methods."""
    datamodules.define_all()
    for module in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):  # likewise, for their short names
        importlib.import_module(module.name)
    _CLI(
        args=[command, *_with_config_files(argv)],
        save_config_callback=_SaveConfigWithoutSecrets,
        seed_everything_default=0,
        parser_kwargs={"prog": "lightning-data"},
    )
    return 0


def _with_config_files(argv: Sequence[str]) -> list[str]:
    """The arguments in their order, with each config's name replaced by its path. No config means the digits."""
    words = [
        part for word in argv for part in (word.split("=", 1) if word.startswith(("--config=", "-c=")) else [word])
    ]
    if not {"--config", "-c"} & set(words):
        words = ["--config", "digits", *words]
    return [
        str(find_config(word)) if before in ("--config", "-c") else word
        for before, word in zip(["", *words], words, strict=False)
    ]
