"""Object detection from files in COCO's format."""

from collections.abc import Mapping
from dataclasses import KW_ONLY

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, DetectionOptions, KeptClassOptions, PathLike
from lightning_data.formats.coco.reading import read_coco
from lightning_data.sources.source import Source
from lightning_data.split_names import LABELLED_SPLITS
from lightning_data.tasks.task import Task


@datamodule
class CocoDataModule(DataModule, KeptClassOptions, DetectionOptions, DecodeOptions):  # type: ignore[misc]
    """COCO itself, or an export in its format from Roboflow, CVAT or Label Studio.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
        train_annotations: The training split's JSON file: within `data_dir`, or else any path or URL. Once one split's
            is given, no other is searched for.
        train_images: The folder of its images, likewise. By default the usual places near the JSON file are tried.
        val_annotations: The same for validation. Without it, some training images are held out.
        val_images: The folder of its images.
        test_annotations: The same for testing. It may list images only.
        test_images: The folder of its images.
    """

    data_dir: PathLike | None = None
    _: KW_ONLY
    train_annotations: PathLike | None = None
    train_images: PathLike | None = None
    val_annotations: PathLike | None = None
    val_images: PathLike | None = None
    test_annotations: PathLike | None = None
    test_images: PathLike | None = None

    _gained_groups = (KeptClassOptions,)

    def _check(self) -> None:
        super()._check()
        if self.data_dir is None and not self._given("annotations"):
            raise ValueError("CocoDataModule needs data_dir, or train_annotations and train_images.")

    def _make_task(self) -> Task:
        return building.detection(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        holds_out = bool(self.num_folds) or self.val_split not in (None, 0, "test")
        return read_coco(
            self.data_dir,
            self._given("annotations"),
            self._given("images"),
            decoding=self._decoding(),
            storage_options=self.storage_options,
            spot_check=self.on_error != "skip",
            lone_file_is_train=holds_out,  # whatever its name, there is no other file to split
            masks=self._shared_options.masks,
            keypoints=self._shared_options.keypoints,
        )

    def _given(self, kind: str) -> dict[str, PathLike]:
        """The splits' options that end in `kind`, where they are set."""
        paths = {split: getattr(self, f"{split}_{kind}") for split in LABELLED_SPLITS}
        return {split: path for split, path in paths.items() if path}
