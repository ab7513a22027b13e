"""ImageNet at 32 x 32 and 64 x 64."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from pathlib import Path
from typing import Literal

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import CORPUS_DEPENDS_ON, datamodule, derived
from lightning_data.datamodules.options import PathLike
from lightning_data.errors import DataError, check_choice
from lightning_data.explore.info import Info
from lightning_data.files.storage import cache_folder
from lightning_data.formats.downsampled import NUM_CLASSES, Batches, Part, Pngs, read_class_map
from lightning_data.formats.mapped import decoded_once
from lightning_data.loading.workers import usable_cores
from lightning_data.sampling.keyed import digest
from lightning_data.sources.source import Source

_VERSIONS: dict[str, type[Part]] = {"oord": Pngs, "chrabaszcz": Batches}
_STORE = "downsampled-imagenet-v1"


@datamodule
class DownsampledImageNetDataModule(DataModule):
    """Downsampled ImageNet in either of its versions, whose pixels differ. `info` says which one it found.

    The first use decodes the images into the user's cache folder, as one array that all processes map.

    Args:
        data_dir: Holds van den Oord's ``train_32x32.tar`` and ``valid_32x32.tar``, which have no labels, or
            Chrabaszcz's ``Imagenet32_train.zip`` and ``Imagenet32_val.zip`` (or ``_npz.zip``); unpacked or not.
        resolution: 32 or 64.
        version: ``"oord"`` or ``"chrabaszcz"``. By default the one that `data_dir` holds.
    """

    data_dir: PathLike = "data"
    _: KW_ONLY
    resolution: int = 32
    version: Literal["oord", "chrabaszcz"] | None = None

    _fields = "image", "augmented"

    def info(self) -> Info:
        """Which version was found, also before `returns` suits it; and sizes, the input's shape and type, and ops."""
        if self.returns is None and not self.classes:
            return replace(self, returns=("image",)).info()
        return super().info()

    def _check(self) -> None:
        super()._check()
        if not isinstance(self.resolution, int) or self.resolution not in (32, 64):
            raise ValueError(f"resolution={self.resolution!r} must be 32 or 64.")
        if self.version is not None:
            check_choice("version", self.version, list(_VERSIONS))

    @property
    def _image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        return self.resolution, self.resolution, 3

    @property
    def _root(self) -> Path:
        return Path(self.data_dir).expanduser().absolute()

    def _found(self) -> dict[str, dict[str, Part]]:
        """The splits of each version that is wanted and has any."""
        found: dict[str, dict[str, Part]] = {}
        for version in [self.version] if self.version else _VERSIONS:
            for split in "train", "val":
                if (part := _VERSIONS[version](self._root, split, self.resolution)).places:
                    found.setdefault(version, {})[split] = part
        return found

    def _known_classes(self) -> Sequence[str]:
        if self.version == "oord" or list(self._found()) == ["oord"]:
            return []
        names = self._root / "map_clsloc.txt"
        return read_class_map(names) if names.is_file() else [str(label) for label in range(NUM_CLASSES)]

    def _download(self) -> None:
        """Nothing is fetched, but the decoding belongs in ``prepare_data``."""
        _ = self._decoded

    def _read_sources(self) -> Mapping[str, Source]:
        return self._decoded

    @derived(CORPUS_DEPENDS_ON)
    def _decoded(self) -> dict[str, Source]:
        found, side = self._found(), self.resolution
        if not found:
            wanted = {"oord": f"train_{side}x{side}.tar", "chrabaszcz": f"Imagenet{side}_train*.zip"}
            raise DataError(
                f"{self._root} has no {' or '.join(wanted[name] for name in wanted if self.version in (None, name))}, "
                "packed or unpacked. ImageNet needs an account, so fetch the files by hand from image-net.org."
            )
        if len(found) > 1:
            raise DataError(
                f"{self._root} holds both versions of downsampled ImageNet, whose pixels differ. Choose with "
                'version="oord" or version="chrabaszcz".'
            )
        if "oord" in found and (self._task.needs_labels or self.balance_classes):
            raise DataError(
                f"{self._root} holds van den Oord's downsampled ImageNet, which has no labels. Load it without them, "
                'with returns=("image",), or use the version of Chrabaszcz et al.'
            )
        ((version, parts),) = found.items()
        sources: dict[str, Source] = {}
        for split, part in parts.items():
            folder = cache_folder() / _STORE / f"{version}-{side}-{split}-{digest(os.fsencode(self._root)):016x}"
            decode = partial(part.chunks, usable_cores())
            sources[split] = decoded_once(folder / f"{part.stamp():016x}.npy", decode, self._known_classes() or None)
            sources[split].notes = {"version": part.title}
        return sources
