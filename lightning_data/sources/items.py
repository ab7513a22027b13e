"""Sources whose labels are only certain together with their images."""

from abc import abstractmethod
from typing import Any

from lightning_data.sources.source import Source


class ItemSource(Source):
    """A source that makes an image and its label in one go, perhaps at random.

    The column ``"label"`` decides the splits, and a batch gets the labels that came with its images.
    """

    draws_randomly = True

    @abstractmethod
    def read_item(self, row: int) -> tuple[Any, Any]:
        """A row's image, as `read` gives it, and its label, as a class number or else as the column holds it."""
