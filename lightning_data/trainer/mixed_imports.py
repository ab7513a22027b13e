"""A message for those who use ``pytorch_lightning``'s Trainer, which does not recognise ``lightning``'s classes."""

from typing import NoReturn

from lightning.pytorch import Trainer

_CAUSE = (
    "lightning_data is built on the package lightning, and a Trainer from pytorch_lightning does not accept its "
    "DataModules. Write `import lightning.pytorch as pl` in place of `import pytorch_lightning as pl`."
)


class RefusesOtherTrainer:
    """Such a Trainer attaches itself to a DataModule passed by keyword, and iterates over one passed by position."""

    @property
    def trainer(self) -> Trainer | None:
        """The Trainer that last used this DataModule."""
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        if any(base.__module__.startswith("pytorch_lightning.") for base in type(trainer).__mro__):
            raise ValueError(_CAUSE)
        self._trainer = trainer

    def __iter__(self) -> NoReturn:
        """Not a `TypeError`, whose message the Trainer would replace."""
        raise ValueError(f'A DataModule is not a loader: iterate over loader("train"). If a Trainer did this: {_CAUSE}')
