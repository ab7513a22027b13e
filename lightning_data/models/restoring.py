"""Building a model whose weights are about to come from a checkpoint, without fetching published ones first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from lightning.pytorch import LightningModule

_IS_RESTORING = ContextVar("is_restoring", default=False)


@contextmanager
def restoring() -> Iterator[None]:
    """A reference model that is built in here gets its weights from a checkpoint, so it fetches no published ones."""
    token = _IS_RESTORING.set(True)
    try:
        yield
    finally:
        _IS_RESTORING.reset(token)


def is_restoring() -> bool:
    """Whether the caller is within `restoring`."""
    return _IS_RESTORING.get()


class Restorable(LightningModule):
    """A model that ``load_from_checkpoint`` builds within `restoring`."""

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **options: Any) -> Self:
        """Load the model as Lightning does. Published weights are fetched only with ``strict=False``."""
        if options.get("strict") is False:
            return super().load_from_checkpoint(*args, **options)
        with restoring():
            return super().load_from_checkpoint(*args, **options)
