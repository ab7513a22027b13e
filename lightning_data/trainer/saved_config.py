"""Keeping credentials out of the ``config.yaml`` that a LightningCLI saves."""

import sys
from typing import Any

from lightning.pytorch import Trainer

from lightning_data.files.credentials import without_credentials
from lightning_data.trainer import internals


def censor_data_section(trainer: Trainer) -> None:
    """Take the data's credentials out of the config that any LightningCLI saves just after the data's set-up."""
    cli = sys.modules.get("lightning.pytorch.cli")  # slow to import, and no Trainer has its callback otherwise
    for callback in internals.callbacks(trainer):
        if cli is not None and isinstance(callback, cli.SaveConfigCallback):
            callback.config = censored_config(callback.config, "data.")


def censored_config(config: Any, prefix: str = "") -> Any:
    """A copy of jsonargparse's namespace, with no storage options or logins in the keys that begin with `prefix`."""
    config = config.clone()
    for key, value in list(config.items()):
        if key.startswith(prefix) and key.endswith(".storage_options"):
            del config[key]
        elif key.startswith(prefix):
            config[key] = _censored(value)
    return config


def _censored(value: Any) -> Any:
    """One value of a config. It may be a list or a dict of further DataModules."""
    if isinstance(value, str):
        return without_credentials(value)
    if isinstance(value, list):
        return [_censored(item) for item in value]
    if isinstance(value, dict):
        return {key: _censored(item) for key, item in value.items() if key != "storage_options"}
    return censored_config(value) if type(value).__name__ == "Namespace" and hasattr(value, "clone") else value
