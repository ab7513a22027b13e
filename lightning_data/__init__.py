"""Exact, reproducible and fast Lightning DataModules for images and text.

The public names are listed in ``__init__.pyi`` and load on first use, so that ``lightning-data --help`` does not
wait for torch.
"""

import sys

import lazy_loader

from lightning_data import datamodules

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "lightning.pytorch" in sys.modules:  # the wait is over, and a LightningCLI may be about to look for our classes
    datamodules.define_all()
