"""Exact, reproducible and fast Lightning DataModules for images, detection and text.

The public names are listed in ``__init__.pyi`` and load on first use, so that ``lightning-data --help`` does not
wait for torch.
"""

import importlib
import sys

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "lightning.pytorch" in sys.modules:  # LightningCLI knows a class by its short name only once it is defined
    importlib.import_module("lightning_data.datamodules")
