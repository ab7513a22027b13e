"""The classes of ImageNet's validation images, which come in one flat folder."""

import csv
import io
import posixpath
import tarfile
from collections.abc import Mapping

from lightning_data.errors import DataError
from lightning_data.files.trees import Tree
from lightning_data.formats.folders.images import Images

_SOLUTION = "LOC_val_solution.csv"
_DEVKIT = "ILSVRC2012_devkit_t12"
_DEVKIT_FILES = [f"{_DEVKIT}/data/{name}" for name in ("meta.mat", "ILSVRC2012_validation_ground_truth.txt")]


def labelled_validation(tree: Tree, images: Images) -> Images:
    """The images with the WordNet ids that Kaggle's solution file, or the devkit, gives them."""
    path, wnids = _find(tree, images)
    ids = [posixpath.splitext(posixpath.basename(image))[0] for image in images.paths]
    if unknown := [image for image, name in zip(images.paths, ids, strict=True) if name not in wnids]:
        raise DataError(
            f"{tree.describe(path)} has no class for {len(unknown):,} validation images, such as "
            f"{tree.describe(unknown[0])}. They must keep their original names, and that file must be whole."
        )
    return images.labelled(wnids[name] for name in ids)


def _find(tree: Tree, images: Images) -> tuple[str, Mapping[str, str]]:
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
    """A prediction string has a class and a box for each object, and an image's objects are all of one class."""
    rows = csv.DictReader(io.StringIO(tree.read([path])[0].decode("utf-8-sig"), newline=""))
    return {row["ImageId"]: row["PredictionString"].split()[0] for row in rows}


def _unpacked_devkit(tree: Tree, path: str) -> dict[str, str]:
    return _devkit(*tree.read(_DEVKIT_FILES))


def _packed_devkit(tree: Tree, path: str) -> dict[str, str]:
    with tarfile.open(fileobj=io.BytesIO(tree.read([path])[0])) as archive:
        return _devkit(*((archive.extractfile(name) or io.BytesIO()).read() for name in _DEVKIT_FILES))


def _devkit(meta: bytes, truth: bytes) -> dict[str, str]:
    """Line n of `truth` has the devkit's own number for the class of image n, and `meta` has its WordNet id."""
    from scipy.io import loadmat

    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnids = {int(number): str(wnid) for number, wnid in zip(synsets["ILSVRC2012_ID"], synsets["WNID"], strict=True)}
    return {f"ILSVRC2012_val_{line:08d}": wnids[int(number)] for line, number in enumerate(truth.split(), 1)}
