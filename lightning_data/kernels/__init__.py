"""Compiled loops over pixels. Each is compiled when it is first called, or read from numba's cache."""

import importlib
from collections.abc import Iterable


def load(modules: Iterable[str]) -> None:
    """Make kernels ready, so that workers inherit them or find them cached instead of each compiling them."""
    for module in modules:
        from lightning_data.kernels.compiler import Kernel  # numba is slow to import, and text needs none of it

        for value in vars(importlib.import_module(f"{__name__}.{module}")).values():
            if isinstance(value, Kernel):
                value.prepare()
