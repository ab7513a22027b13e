"""A folder of pictures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, PathLike
from lightning_data.recipes import Recipe
from lightning_data.sources.files import FileSource
from lightning_data.sources.source import Source
from lightning_data.sources.strings import Strings
from lightning_data.sources.trees import join, open_tree


@dataclass(eq=False, repr=False)
class ImageFolderDataModule(DataModule, ClassOptions, DecodeOptions):  # type: ignore[misc]
    """Images in ``<class>/`` folders, or in ``{train,val,test}/<class>/`` folders.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
    """

    data_dir: PathLike

    def _usual_recipe(self) -> Recipe:
        return recipes.imagenet()

    def _read_sources(self) -> Mapping[str, Source]:
        tree = open_tree(self.data_dir, self.storage_options)
        tops = {name: name for name in ("train", "val", "test") if tree.is_folder(name)} or {"train": ""}
        classes = self._known_classes() or tree.listing(next(iter(tops.values()))).folders
        sources = {}
        for split, top in tops.items():
            rows = [
                (join(folder, name), label)
                for label, kind in enumerate(classes)
                for folder, listing in sorted(tree.walk(join(top, kind)).items())
                for name in listing.files
                if not name.endswith(".txt")
            ]
            labels = np.array([label for _, label in rows], np.int64)
            sources[split] = FileSource(tree, Strings.of(path for path, _ in rows), {"label": labels}, classes)
        return sources
