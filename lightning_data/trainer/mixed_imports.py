"""A message for those who use ``pytorch_lightning``'s Trainer, which does not recognise ``lightning``'s classes."""

import sys

OTHER_TRAINER = (
    "lightning_data is built on the package lightning, and a Trainer from pytorch_lightning does not accept its "
    "DataModules. Write `import lightning.pytorch as pl` in place of `import pytorch_lightning as pl`."
)


def refuse_other_trainer(trainer: object) -> None:
    """Raise a `ValueError` if a Trainer is one from ``pytorch_lightning``."""
    other = sys.modules.get("pytorch_lightning")
    if other is not None and isinstance(trainer, other.Trainer):
        raise ValueError(OTHER_TRAINER)
