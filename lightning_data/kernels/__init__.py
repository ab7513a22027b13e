"""Compiled loops over pixels. Importing a module here compiles its kernels, or reads them from numba's cache."""

import importlib
from collections.abc import Iterable


def load(modules: Iterable[str]) -> None:
    """Make kernels ready, so that workers inherit them or find them cached instead of each compiling them."""
    for module in modules:
        importlib.import_module(f"{__name__}.{module}")
