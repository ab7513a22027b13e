"""The splits."""

from lightning_data.split_names import SPLITS

__all__ = ["SPLITS"]
