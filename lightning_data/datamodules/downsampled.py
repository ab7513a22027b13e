"""ImageNet at 32 x 32 and 64 x 64."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Literal

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import CORPUS_DEPENDS_ON, datamodule, derived
from lightning_data.datamodules.options import PathLike
from lightning_data.errors import check_choice
from lightning_data.explore.info import Info
from lightning_data.files.download import local_folder
from lightning_data.formats.downsampled import VERSIONS, DownsampledImageNet
from lightning_data.loading.workers import usable_cores
from lightning_data.sources.source import Source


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
            check_choice("version", self.version, list(VERSIONS))

    @property
    def _image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        return self.resolution, self.resolution, 3

    @property
    def _files(self) -> DownsampledImageNet:
        return DownsampledImageNet(local_folder(self.data_dir).absolute(), self.resolution, self.version)

    def _known_classes(self) -> Sequence[str]:
        return self._files.classes()

    def _download(self) -> None:
        """Nothing is fetched, but the decoding belongs in ``prepare_data``."""
        _ = self._decoded

    def _read_sources(self) -> Mapping[str, Source]:
        return self._decoded

    @derived(CORPUS_DEPENDS_ON)
    def _decoded(self) -> Mapping[str, Source]:
        return self._files.read(
            usable_cores(), needs_labels=self._batch_task.needs_labels or bool(self.balance_classes)
        )
