"""Compiled loops over pixels. Importing a module here compiles its kernels, or reads them from numba's cache."""

import importlib
import pkgutil


def load() -> None:
    """Make every kernel ready, so that workers inherit it or find it cached instead of each compiling it."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
