"""Finding ImageNet's splits, and the classes of its validation images, which come in one flat folder."""

import csv
import io
import posixpath
import re
import tarfile
from collections.abc import Mapping, Sequence

from lightning_data.errors import DataError
from lightning_data.files.trees import Tree
from lightning_data.formats.folders.classes import file_sources, usual_classes, without_loose_images
from lightning_data.formats.folders.images import FolderImages, FolderRule
from lightning_data.formats.folders.splits import split_folders
from lightning_data.sources.files import FileSource

_ROOTS = "", "ILSVRC/Data/CLS-LOC"  # the second is Kaggle's
_WNID = re.compile(r"n\d{8}")
_SOLUTION = "LOC_val_solution.csv"
_DEVKIT = "ILSVRC2012_devkit_t12"
_DEVKIT_FILES = [f"{_DEVKIT}/data/{name}" for name in ("meta.mat", "ILSVRC2012_validation_ground_truth.txt")]


def read_imagenet(
    tree: Tree, classes: Sequence[str] | None = None, rule: FolderRule = "torchvision"
) -> dict[str, FileSource]:
    """The source of each split, with the WordNet ids in `classes`, else with those that ``train/`` has."""
    splits = {}
    for split, top in imagenet_folders(tree).items():
        images = without_loose_images(tree, FolderImages.below(top, tree.walk(top), rule))
        if len(images.paths):
            splits[split] = images
    if not splits or ("train" in splits and not splits["train"].names):
        raise DataError(
            f"{tree.location} does not hold ImageNet, which cannot be downloaded without an account. Get it from "
            "image-net.org or Kaggle, and unpack it to train/<wnid>/*.JPEG and val/."
        )
    if "val" in splits and list(splits["val"].names) == ["images"] and classes is None and "train" in splits:
        raise DataError(f"{tree.location} has val/images/, as Tiny ImageNet does. ImageFolderDataModule reads that.")
    if "val" in splits and not splits["val"].names:
        splits["val"] = _labelled_validation(tree, splits["val"])
        if classes is None and "train" in splits:
            splits["val"] = splits["val"].only(set(splits["train"].names), "images of other classes")
    wanted = set(classes or ())
    if any(not wanted.isdisjoint(images.names) for images in splits.values()):
        splits = {split: images.only(wanted, "images of other classes") for split, images in splits.items()}
    return file_sources(tree, splits, classes or usual_classes(tree, splits, rule))


def imagenet_folders(tree: Tree) -> dict[str, str]:
    """The folder of each split. Class folders that are in no split's folder are for training."""
    for root in _ROOTS:
        if tops := split_folders(tree, root, tree.listing(root).folders):
            return tops
    folders = tree.listing().folders
    return {"train": ""} if folders and all(map(_WNID.fullmatch, folders)) else {}


def _labelled_validation(tree: Tree, images: FolderImages) -> FolderImages:
    """The images with the WordNet ids that Kaggle's solution file, or the devkit, gives them."""
    path, wnids = _find(tree, images)
    ids = [posixpath.splitext(posixpath.basename(image))[0] for image in images.paths]
    if unknown := [image for image, name in zip(images.paths, ids, strict=True) if name not in wnids]:
        raise DataError(
            f"{tree.describe(path)} has no class for {len(unknown):,} validation images, such as "
            f"{tree.describe(unknown[0])}. They must keep their original names, and that file must be whole."
        )
    return images.labelled(wnids[name] for name in ids)


def _find(tree: Tree, images: FolderImages) -> tuple[str, Mapping[str, str]]:
    readers = {_SOLUTION: _solution, _DEVKIT_FILES[0]: _unpacked_devkit, f"{_DEVKIT}.tar.gz": _packed_devkit}
    for path, read in readers.items():
        if tree.is_file(path):
            try:
                return path, read(tree, path)
            except DataError:
                raise
            except Exception as error:  # SciPy raises almost any kind for a damaged file
                raise DataError(f"{tree.describe(path)} is damaged ({error!r}). Download it again.") from None
    raise DataError(
        f"{tree.describe(images.top)} has no class folders. Put {_SOLUTION} (from Kaggle), {_DEVKIT}.tar.gz or "
        f"{_DEVKIT}/ in {tree.location} to label it."
    )


def _solution(tree: Tree, path: str) -> dict[str, str]:
    """The WordNet id of each image in Kaggle's file. That names a class for each object, the same within an image."""
    rows = csv.DictReader(io.StringIO(tree.read([path])[0].decode("utf-8-sig"), newline=""))
    return {row["ImageId"]: row["PredictionString"].split()[0] for row in rows}


def _unpacked_devkit(tree: Tree, path: str) -> dict[str, str]:
    return _devkit(*tree.read(_DEVKIT_FILES))


def _packed_devkit(tree: Tree, path: str) -> dict[str, str]:
    with tarfile.open(fileobj=io.BytesIO(tree.read([path])[0])) as archive:
        return _devkit(*((archive.extractfile(name) or io.BytesIO()).read() for name in _DEVKIT_FILES))


def _devkit(meta: bytes, truth: bytes) -> dict[str, str]:
    """The WordNet id of each image. Line n of `truth` has the number of image n's class, and `meta` has its id."""
    from scipy.io import loadmat

    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnids = {int(number): str(wnid) for number, wnid in zip(synsets["ILSVRC2012_ID"], synsets["WNID"], strict=True)}
    return {f"ILSVRC2012_val_{line:08d}": wnids[int(number)] for line, number in enumerate(truth.split(), 1)}
