"""The base class, and one small class for each data set."""

from lightning_data.datamodules.arrays import ArrayDataModule
from lightning_data.datamodules.base import DataModule

__all__ = ["ArrayDataModule", "DataModule"]
