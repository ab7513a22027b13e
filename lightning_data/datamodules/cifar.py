"""CIFAR-10 and CIFAR-100."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import ClassVar, Literal

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike
from lightning_data.errors import DataError, check_choice
from lightning_data.files.download import RemoteFile
from lightning_data.formats.cifar import CifarFiles
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source

_TEN = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_FINE = (
    "apple", "aquarium_fish", "baby", "bear", "beaver", "bed", "bee", "beetle", "bicycle", "bottle", "bowl", "boy",
    "bridge", "bus", "butterfly", "camel", "can", "castle", "caterpillar", "cattle", "chair", "chimpanzee", "clock",
    "cloud", "cockroach", "couch", "crab", "crocodile", "cup", "dinosaur", "dolphin", "elephant", "flatfish",
    "forest", "fox", "girl", "hamster", "house", "kangaroo", "keyboard", "lamp", "lawn_mower", "leopard", "lion",
    "lizard", "lobster", "man", "maple_tree", "motorcycle", "mountain", "mouse", "mushroom", "oak_tree", "orange",
    "orchid", "otter", "palm_tree", "pear", "pickup_truck", "pine_tree", "plain", "plate", "poppy", "porcupine",
    "possum", "rabbit", "raccoon", "ray", "road", "rocket", "rose", "sea", "seal", "shark", "shrew", "skunk",
    "skyscraper", "snail", "snake", "spider", "squirrel", "streetcar", "sunflower", "sweet_pepper", "table", "tank",
    "telephone", "television", "tiger", "tractor", "train", "trout", "tulip", "turtle", "wardrobe", "whale",
    "willow_tree", "wolf", "woman", "worm",
)  # fmt: skip
_COARSE = (
    "aquatic_mammals", "fish", "flowers", "food_containers", "fruit_and_vegetables", "household_electrical_devices",
    "household_furniture", "insects", "large_carnivores", "large_man-made_outdoor_things",
    "large_natural_outdoor_scenes", "large_omnivores_and_herbivores", "medium_mammals", "non-insect_invertebrates",
    "people", "reptiles", "small_mammals", "trees", "vehicles_1", "vehicles_2",
)  # fmt: skip


@datamodule
class _CIFAR(DataModule, DownloadOptions):
    """What the two have in common."""

    data_dir: PathLike = field(
        default="data",
        metadata={
            "help": "Holds the archive (the Python or the binary version), packed or unpacked; or is the archive."
        },
    )

    _fields = "image", "augmented"
    _image_shape = (32, 32, 3)
    _files: ClassVar[CifarFiles]
    _in_torchvision: ClassVar[str]

    def _label_key(self) -> str:
        return "labels"

    def _download(self) -> None:
        self._place()

    def _read_sources(self) -> Mapping[str, Source]:
        return self._files.read(self._place(), self._label_key(), self.classes)

    def _place(self) -> Path:
        """The folder or archive that has the data, after a download if need be."""
        folder = Path(self.data_dir).expanduser()
        if place := self._files.find(folder):
            return place
        import torchvision

        theirs = getattr(torchvision.datasets, self._in_torchvision)
        try:
            archive = RemoteFile(theirs.filename, [theirs.url], theirs.tgz_md5).fetch(
                folder, self.download, self.mirror
            )
        except DataError as error:
            lacking = [f"{path} is missing." for path in self._files.missing(folder)]
            raise DataError("\n".join([*lacking, str(error)])) from None
        self._files.unpack(archive)
        return self._place()


@datamodule
class CIFAR10DataModule(_CIFAR):
    """CIFAR-10: 50,000 training and 10,000 test photographs of 32 x 32 pixels, in 10 classes."""

    _in_torchvision = "CIFAR10"
    _files = CifarFiles(
        "cifar-10",
        folders=("cifar-10-batches-py", "cifar-10-batches-bin"),
        splits={"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
        label_keys=("labels",),
    )

    def _known_classes(self) -> Sequence[str]:
        return _TEN

    def _usual_recipe(self) -> Recipe:
        return recipes.cifar10()


@datamodule
class CIFAR100DataModule(_CIFAR):
    """CIFAR-100: 50,000 training and 10,000 test photographs of 32 x 32 pixels, in 100 classes.

    Args:
        labels: ``"fine"`` for the 100 classes, or ``"coarse"`` for their 20 superclasses.
    """

    _: KW_ONLY
    labels: Literal["fine", "coarse"] = "fine"

    _in_torchvision = "CIFAR100"
    _files = CifarFiles(
        "cifar-100",
        folders=("cifar-100-python", "cifar-100-binary"),
        splits={"train": ["train"], "test": ["test"]},
        label_keys=("coarse_labels", "fine_labels"),
    )

    def _check(self) -> None:
        super()._check()
        check_choice("labels", self.labels, ("fine", "coarse"))

    def _label_key(self) -> str:
        return f"{self.labels}_labels"

    def _known_classes(self) -> Sequence[str]:
        return _FINE if self.labels == "fine" else _COARSE

    def _usual_recipe(self) -> Recipe:
        return recipes.cifar100()
