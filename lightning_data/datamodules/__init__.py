"""The base class, and one small class for each data set."""

import importlib
import pkgutil


def define_all() -> None:
    """Import every DataModule: LightningCLI knows a class by its short name only once it is defined."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
