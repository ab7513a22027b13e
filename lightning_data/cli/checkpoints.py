"""What a checkpoint says of the run that saved it."""

import inspect
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_data import models
from lightning_data.datamodules.base import DataModule
from lightning_data.files.credentials import without_credentials
from lightning_data.trainer.hyperparameters import is_mark

_MODEL, _DATA = "hyper_parameters", "datamodule_hyper_parameters"


@dataclass(frozen=True)
class Checkpoint:
    """The plain data of a checkpoint file, which is read when it is first needed."""

    path: str

    @property
    def data_state(self) -> dict[str, Any]:
        """The state of its DataModule, or an empty one."""
        name = self._data_name
        return {} if name is None else dict(self._content[name])

    @property
    def model_options(self) -> Mapping[str, Any]:
        """The hyperparameters of its model."""
        return self._content.get(_MODEL, {})

    def config(self) -> dict[str, Any] | None:
        """A config for evaluating the run's model on its data, if the classes of both can be told."""
        model_options, data_options = self.model_options, self._content.get(_DATA, {})
        model_class = model_options.get("_class_path") or _reference_model(model_options)
        data_class = data_options.get("_class_path") or self._data_name
        if model_class is None or data_class is None:
            return None
        if "_class_path" not in data_options and data_class not in _short_names(DataModule):
            return None
        saved = {name: value for name, value in _arguments(data_options).items() if not is_mark(value)}
        return {
            "model": {"class_path": model_class, "dict_kwargs": _arguments(model_options)},
            "data": {"class_path": data_class, "init_args": saved},
            "trainer": {"enable_checkpointing": False},  # or Lightning warns that the checkpoints' folder has changed
        }

    def unsaved_options(self) -> set[str]:
        """The data's options that `config` lacks, because they were arrays or other libraries' objects."""
        return {name for name, value in self._content.get(_DATA, {}).items() if is_mark(value)}

    @cached_property
    def _content(self) -> Mapping[str, Any]:
        try:
            content = TorchCheckpointIO().load_checkpoint(self.path, map_location="meta", weights_only=True)  # type: ignore[arg-type]
        except FileNotFoundError:
            raise ValueError(f"--ckpt_path {without_credentials(self.path)} is not a file.") from None
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
            raise ValueError(
                f"--ckpt_path {without_credentials(self.path)} cannot be read as a checkpoint "
                f"({type(error).__name__}). It is damaged, or holds more than weights and plain data."
            ) from error
        if not (isinstance(content, dict) and "state_dict" in content):
            raise ValueError(f"--ckpt_path {without_credentials(self.path)} was not saved by a Lightning Trainer.")
        return content

    @property
    def _data_name(self) -> str | None:
        """Lightning keeps a DataModule's state under the name of its class."""
        for key, value in self._content.items():
            if isinstance(value, Mapping) and {"version", "global_batch_size", "settings"} <= value.keys():
                return key
        return None


def _arguments(hyperparameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in hyperparameters.items() if not name.startswith("_")}


def _short_names(base: type) -> set[str]:
    """The names by which LightningCLI knows the classes below `base` that have been defined."""
    return {base.__name__}.union(*map(_short_names, base.__subclasses__()))


def _reference_model(hyperparameters: Mapping[str, Any]) -> str | None:
    """The import path of the one reference model that takes these arguments, of which there must be several."""
    names = _arguments(hyperparameters).keys()
    signatures = {name: inspect.signature(getattr(models, name)) for name in vars(models)["__all__"]}
    fitting = [name for name, signature in signatures.items() if names <= signature.parameters.keys()]
    if len(fitting) != 1 or len(names) < 3:
        return None
    return f"{models.__name__}.{fitting[0]}"
