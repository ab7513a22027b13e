"""One list of classes for all splits."""

import posixpath
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lightning_data.errors import DataError, did_you_mean, listed, warn
from lightning_data.files.trees import Tree
from lightning_data.formats.folders.images import FolderImages, FolderRule, natural_key
from lightning_data.sources.files import FileSource
from lightning_data.spelling import composed
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.target import UNLABELLED


class UntrainedClass(DataError):
    """An evaluation split has a class that the training split lacks. `classes` has those of all splits."""

    classes: Sequence[str] = ()


def without_loose_images(tree: Tree, images: FolderImages) -> FolderImages:
    """Leave out the images that lie beside class folders. Such an image is a cover picture or a mistake."""
    loose = images.codes == UNLABELLED
    if loose.all() or not loose.any():
        return images
    example = tree.describe(images.paths[int(loose.argmax())])
    warn(f"Leaving out {loose.sum():,} images that lie beside the class folders, such as {example}.")
    return images.where(~loose, "images in no class folder")


def usual_classes(tree: Tree, splits: Mapping[str, FolderImages], rule: FolderRule) -> list[str]:
    """The classes of the first split that has labels, in the rule's order. timm's has no class without images."""
    first = next((images for images in splits.values() if (images.codes != UNLABELLED).any()), None)
    if first is None:
        return []
    counts = first.counts()
    if empty := [name for name, count in counts.items() if not count]:
        fate = "They are not classes." if rule == "timm" else "They keep their labels; remove them if they should not."
        warn(f"{tree.describe(first.top)} has class folders without images: {listed(empty)}. {fate}")
    key: Callable[[str], str] = natural_key if rule == "timm" else str
    classes = sorted((name for name, count in counts.items() if count or rule != "timm"), key=key)
    if len(classes) == 1 and len({posixpath.dirname(path) for path in first.paths}) > 1:
        warn(
            f'{tree.describe(first.top)} has only one class, "{classes[0]}", whose images are in several folders. If '
            'those are the classes, pass the folder above them as data_dir, or folder_rule="timm".'
        )
    known = set(classes)
    for images in splits.values():
        if extra := {name: count for name, count in images.counts().items() if count and name not in known}:
            name, count = next(iter(extra.items()))
            more = f", and {len(extra) - 1:,} more" if len(extra) > 1 else ""
            error = UntrainedClass(
                f'{tree.describe(images.top)} has a class that {tree.describe(first.top)} lacks: "{name}" '
                f"({count:,} images){more}.{did_you_mean(name, classes)} Rename or remove it, or pass classes=. "
                "Images without a class belong directly in their split's folder; labels_file= can give them one."
            )
            error.classes = sorted(known.union(*(images.names for images in splits.values())), key=key)
            raise error
    return classes


def file_sources(tree: Tree, splits: Mapping[str, FolderImages], classes: Sequence[str]) -> dict[str, FileSource]:
    """The splits with their labels. Images of other classes are left out."""
    known = set(map(composed, classes))
    if len(known) < len(classes):
        raise ValueError(f'classes names "{Counter(map(composed, classes)).most_common(1)[0][0]}" more than once.')
    sources = {}
    for split, found in splits.items():
        images = found.only(known, "images of other classes")
        if others := [name for name, count in found.counts().items() if count and name not in known]:
            what = f"{tree.describe(found.top)} whose classes are not in classes=: {listed(others)}."
            what += did_you_mean(others[0], classes)
            if not len(images.paths) and split == "train":
                raise DataError(f"Nothing is left without the images of {what}")
            warn(f"Leaving out {len(found.paths) - len(images.paths):,} images of {what}")
        numbers = class_numbers(images.names, classes, tree.describe(found.top))
        column = np.append(numbers, UNLABELLED)[images.codes]  # the code -1 takes the last
        source = FileSource(tree, images.paths, {"label": column, **images.columns}, classes or None)
        sources[split] = source
        empty = [name for name, count in found.counts().items() if not count]
        if empty:
            images = images.noting("class folders without images", listed(empty, 100))
        source.notes, source.doubts = images.notes, images.doubts
    if "val" in sources and classes and not (sources["val"].columns["label"] != UNLABELLED).any():
        warn(f"{tree.describe(splits['val'].top)} has no labels, so it cannot be validated on. Give it class folders.")
    return sources
