"""Where the VOC challenges, and the exports of labelling tools, keep annotations, images and lists of splits."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.files.trees import Tree, join
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.label_files import split_of_folder, stem
from lightning_data.spelling import composed
from lightning_data.split_names import LABELLED_SPLITS, split_named

_YEAR = re.compile(r"VOC(\d{4})", re.IGNORECASE)
_XML_FOLDER = re.compile(r"ann(ot(ation)?)?s?|labels?|xmls?|images", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"(^|/)(segmentation(class|object)\w*|masks?)(/|$)", re.IGNORECASE)


def find_root(tree: Tree, year: int | None = None) -> tuple[str, list[str]]:
    """The folder of the data, such as ``VOCdevkit/VOC2012`` or the tree's own, and those of the other years."""
    years = {}
    for above in "", "VOCdevkit":
        for name in tree.listing(above).folders:
            if match := _YEAR.fullmatch(name):
                years[int(match[1])] = join(above, name)
    if year is None and not years:
        return "", []
    if year is not None and year not in years:
        if not years and tree.describe("").upper().endswith(f"VOC{year}"):
            return "", []
        raise DataError(f"year={year}, but {tree.location} has no folder VOC{year}. Correct it, or leave it out.")
    root = years.pop(year or max(years))
    return root, sorted(years.values())


def holds_voc(tree: Tree) -> bool:
    """Whether VOC's XML files are at the top, or in folders named for annotations or splits.

    Those in other folders do not count, since ImageNet's class folders may have such files beside their images.
    """
    folders = [find_root(tree)[0]]
    for _ in range(3):
        below = []
        for folder in folders:
            listing = tree.listing(folder)
            paths = [join(folder, name) for name in listing.files if name.lower().endswith(".xml")]
            if any(b"<annotation" in content and b"<annotations" not in content for content in tree.read(paths[:3])):
                return True
            names = [name for name in listing.folders if _XML_FOLDER.fullmatch(name) or split_of_folder(name)]
            below += [join(folder, name) for name in names]
        folders = below
    return False


def holds_voc_masks(tree: Tree) -> bool:
    """Whether a year's folder has VOC's class masks. Exports in VOC's layout have other names, and other classes."""
    root = find_root(tree)[0]
    name = tree.describe(root).replace("\\", "/").rstrip("/").rpartition("/")[2]
    return bool(_YEAR.fullmatch(name)) and tree.is_folder(join(root, "SegmentationClass"))


class VocFiles:
    """The files below the folder of one data set.

    Attributes:
        annotations: The paths of all XML files, sorted.
        images: The paths of all images but masks, by their names without the extension.
        masks: The path of each file in ``SegmentationObject``, likewise.
    """

    def __init__(self, tree: Tree, root: str) -> None:
        self.tree, self.root = tree, root
        self.annotations: list[str] = []
        self.images: dict[str, list[str]] = defaultdict(list)
        self.masks: dict[str, str] = {}
        self._lists: dict[str, dict[str, str]] = defaultdict(dict)
        for folder, listing in sorted(tree.walk(root).items()):
            inner = folder.removeprefix(root).lower().strip("/")
            holds_masks = _MASK_FOLDER.search(inner)
            for name in listing.files:
                path, key = join(folder, name), composed(stem(name))
                if name.lower().endswith(".xml"):
                    self.annotations.append(path)
                elif name.lower().endswith(".txt") and "imagesets" in inner.split("/"):
                    self._lists[posixpath.basename(inner)][key] = path
                elif is_image(name) and inner.endswith("segmentationobject"):
                    self.masks[key] = path
                elif is_image(name) and not holds_masks:
                    self.images[key].append(path)

    def image_of(self, annotation: str, file_name: str) -> str:
        """The path of the image that has an XML file's name, else its ``filename``; or "". The nearest is taken."""
        name = composed(file_name.replace("\\", "/").rpartition("/")[2])
        own = composed(stem(annotation))
        for key in own, _without_image_extension(own), _without_image_extension(name):
            if paths := self.images.get(key):
                return max(paths, key=lambda path: _nearness(annotation, name, path))
        return ""

    def listed_splits(self, chosen: Mapping[str, str] | None, masks: bool) -> dict[str, str]:
        """The path of each split's list of images in ``ImageSets``. Empty if no list is named for a split."""
        kinds = ("segmentation", "main", "imagesets") if masks else ("main", "imagesets", "segmentation")
        lists = next((self._lists[kind] for kind in kinds if self._lists[kind]), {})
        if chosen:
            for name in chosen.values():
                if name not in lists:
                    raise DataError(
                        f"image_sets names {name!r}, but ImageSets in {self.tree.describe(self.root)} has no "
                        f"{name}.txt.{did_you_mean(name, lists)}"
                    )
            return {split: lists[chosen[split]] for split in LABELLED_SPLITS if split in chosen}
        found = {split_named(name): path for name, path in lists.items()}
        if "trainval" in lists:
            found.setdefault("train", lists["trainval"])
        return {split: found[split] for split in LABELLED_SPLITS if split in found}

    def names_in(self, path: str) -> list[str]:
        """The images that a list has, without folders and extensions, each once."""
        lines = self.tree.read_text(path).splitlines()
        names = [composed(line.strip()).replace("\\", "/").rpartition("/")[2] for line in lines if line.strip()]
        return list(dict.fromkeys(stem(name) if name not in self.images and is_image(name) else name for name in names))

    def annotations_by_name(self) -> dict[str, str]:
        """The path of each XML file by the name that a list calls it."""
        found: dict[str, str] = {}
        for path in self.annotations:
            other = found.setdefault(composed(stem(path)), path)
            if other != path:
                raise DataError(
                    f"{self.tree.describe(self.root)} has both {listed([other, path])}, so ImageSets is ambiguous. "
                    "Move one of them away, or pass the folder of one data set."
                )
        return found

    def annotations_by_folder(self) -> dict[str, list[str]]:
        """The XML files by the split that their folder is named for. All others are for training."""
        found = defaultdict(list)
        for path in self.annotations:
            found[split_of_folder(posixpath.dirname(path).removeprefix(self.root)) or "train"].append(path)
        return {split: found[split] for split in LABELLED_SPLITS if split in found}


def _without_image_extension(name: str) -> str:
    return stem(name) if is_image(name) else name


def _nearness(annotation: str, file_name: str, image: str) -> tuple[int, int, bool]:
    """Orders the images of one name: by the folders that they share with the XML file, then by its ``filename``."""
    own, other = annotation.split("/")[:-1], image.split("/")[:-1]
    in_place = sum(one == another for one, another in zip(own, other, strict=False))
    return in_place, len({*own} & {*other}), composed(image).endswith(file_name)
