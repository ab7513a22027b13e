"""Which files of a tree are images, and which mask belongs to each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Listing, Tree, join
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.masks.names import (
    ANY_MASK_AFFIX,
    IMAGE_AFFIX,
    MASK_AFFIX,
    FolderMeaning,
    is_array,
    meaning_of,
)
from lightning_data.formats.masks.patterns import FilePattern
from lightning_data.spelling import composed

# Of two files with one stem, the mask is the one whose extension comes later here. Any other extension comes first.
_MASK_EXTENSIONS = ("tif", "tiff", "bmp", "png", "gif")

_Place = tuple[str | None, tuple[str, ...]]  # a split and a context


class Pair(NamedTuple):
    """The paths of an image and of its mask. One is empty if it is missing. `fault` tells of anything else that is."""

    image: str
    mask: str
    fault: str = ""


@dataclass
class Pairing:
    """What a tree holds.

    Attributes:
        splits: The pairs by the split that their folders name; under `None` those whose folders name none.
        left_out: The paths of other pictures, by the reason why they are in no pair.
    """

    splits: dict[str | None, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class _Files(NamedTuple):
    """Some pictures of one folder. `keys` has the name of each, with the text by which it is matched."""

    folder: str
    meaning: FolderMeaning
    keys: dict[str, str]

    @property
    def place(self) -> _Place:
        return self.meaning.split, self.meaning.context

    def paths(self) -> list[str]:
        return [join(self.folder, name) for name in self.keys]

    def without_role(self) -> "_Files":
        return self._replace(meaning=self.meaning._replace(role=None))

    def take(self, names: Sequence[str]) -> "_Files":
        """Remove some of the pictures, and return them."""
        return self._replace(keys={name: self.keys.pop(name) for name in names})

    def take_matches(self, pattern: FilePattern) -> "_Files":
        """Remove the pictures that a pattern chooses, and return them with its keys."""
        names = self.keys if pattern.covers(self.folder) else ()
        keys = {name: key for name in names if (key := pattern.key(name)) is not None}
        return self.take(list(keys))._replace(keys=keys)


def pair_files(
    tree: Tree, listings: Mapping[str, Listing], images: FilePattern | None, masks: FilePattern | None
) -> Pairing:
    """Pair the pictures of a tree. Where a pattern is `None`, the names of folders and files decide."""
    folders = list(_picture_folders(listings, images, masks))
    if all(files.meaning.role == "masks" for files in folders):  # as under segmentation/, which holds the images too
        folders = [files.without_role() if masks or _masks_among(files.keys) else files for files in folders]
    image_files, mask_files = _images_and_masks(tree, folders, images, masks)
    pairing = Pairing()
    for own_images, own_masks in _groups(image_files, mask_files):
        if images and not masks and not own_images:  # the masks of images that were not chosen
            folders += own_masks
            continue
        if masks and masks.names_files:
            folders += _take_second_masks(own_images, own_masks)
        for split, pair in _matched(tree, own_images, own_masks):
            pairing.splits[split].append(pair)
    for files in folders:
        if files.keys:
            reason = "pictures that were not chosen" if images or masks else "instance masks, not served"
            pairing.left_out[reason] += files.paths()
    if images is None:
        _leave_out_strays(tree, pairing, image_files)
    return pairing


def _picture_folders(
    listings: Mapping[str, Listing], images: FilePattern | None, masks: FilePattern | None
) -> Iterator[_Files]:
    for folder in sorted(listings, key=composed):
        parts = folder.split("/")
        meaning = meaning_of(parts)
        may_have_masks = masks.covers(folder) if masks else meaning.role == "masks"
        names = [name for name in listings[folder].files if is_image(name) or (may_have_masks and is_array(name))]
        for pattern in filter(None, (images, masks)):
            parts = [pattern.free_text(part) for part in parts]
            meaning = meaning_of(parts)._replace(role=meaning.role, split=meaning.split)
        if names:
            yield _Files(folder, meaning, {name: composed(name.rpartition(".")[0]) for name in names})


def _images_and_masks(
    tree: Tree, folders: list[_Files], images: FilePattern | None, masks: FilePattern | None
) -> tuple[list[_Files], list[_Files]]:
    """Take the images and the masks out of `folders`. What is neither stays in it."""
    mask_files = _chosen(tree, folders, masks) if masks else []
    if images:
        image_files = _chosen(tree, folders, images)
    else:
        wanted = [files for files in folders if files.meaning.role in ("images", None)]
        image_files = [files.take([name for name in files.keys if is_image(name)]) for files in wanted]
    if masks and not images:
        with_masks = {files.folder for files in mask_files if files.keys}
        folders += [files.take(_masks_among(files.keys)) for files in image_files if files.folder in with_masks]
    if masks is None:
        mask_files = [files.take(list(files.keys)) for files in folders if files.meaning.role == "masks"]
        with_folder = {files.place for files in mask_files if files.keys}
        others = {files.folder: files for files in folders}
        for files in image_files:
            if files.place not in with_folder:
                beside = _masks_among({**files.keys, **others[files.folder].keys})
                for own in files, others[files.folder]:
                    mask_files.append(own.take([name for name in beside if name in own.keys]))
    return [files for files in image_files if files.keys], [files for files in mask_files if files.keys]


def _chosen(tree: Tree, folders: Sequence[_Files], pattern: FilePattern) -> list[_Files]:
    chosen = [files.take_matches(pattern) for files in folders]
    if not any(files.keys for files in chosen):
        names = [files.folder or "." for files in folders]
        raise DataError(f"{pattern.name} matches no picture in {tree.location}. Pictures are in {listed(names)}.")
    return chosen


def _masks_among(stems: Mapping[str, str]) -> list[str]:
    """The masks among the pictures of one folder: those named as such, and those that share a stem with another."""
    named = {name for name, stem in stems.items() if MASK_AFFIX.search(stem)}
    if len(named) == len(stems):
        named = set()
    lowest: dict[str, int] = {}
    ranks = {name: _rank(name) for name in stems if name not in named}
    for name, rank in ranks.items():
        lowest[stems[name]] = min(rank, lowest.get(stems[name], rank))
    mask_ranks = {rank for name, rank in ranks.items() if rank > lowest[stems[name]]}
    return [name for name in stems if name in named or ranks[name] in mask_ranks]


def _take_second_masks(images: Sequence[_Files], masks: Sequence[_Files]) -> Iterator[_Files]:
    """Remove and give what ``*.png`` matches only in passing, as it does ``a_mask.png`` where there is ``a.png``."""
    image_keys = {key for files in images for key in files.keys.values()}
    for files in masks:
        exact = image_keys.intersection(files.keys.values())
        others = {name: key for name, key in files.keys.items() if key not in exact}
        yield files.take([name for name, key in others.items() if ANY_MASK_AFFIX.sub("", key, count=1) in exact])


def _rank(name: str) -> int:
    extension = name.rpartition(".")[2].lower()
    return _MASK_EXTENSIONS.index(extension) if extension in _MASK_EXTENSIONS else -1


def _groups(images: Sequence[_Files], masks: Sequence[_Files]) -> Iterator[tuple[list[_Files], list[_Files]]]:
    """The folders of images and of masks that belong together."""
    places: dict[_Place, tuple[list[_Files], list[_Files]]] = defaultdict(lambda: ([], []))
    for files in masks:
        places[files.place][1].append(files)
    with_masks = set(places)
    pools = with_masks - {files.place for files in images}  # as masks/ is for images/train/ and images/val/
    for files in images:
        place = files.place
        if place not in with_masks:
            place = next((wider for wider in _wider_places(place) if wider in pools), place)
        places[place][0].append(files)
    # Masks in a folder whose name says nothing, such as 1st_manual/, belong to the images beside that folder.
    for split, context in list(places):
        above = split, context[:-1]
        if not places[split, context][0] and above in places and above not in with_masks:
            places[above][1].extend(places.pop((split, context))[1])
    for own_images, own_masks in places.values():
        by_words: dict[tuple[str, ...], tuple[list[_Files], list[_Files]]] = defaultdict(lambda: ([], []))
        for side, folders in enumerate((own_images, own_masks)):
            for files in folders:
                by_words[files.meaning.qualifiers][side].append(files)
        if sum(all(sides) for sides in by_words.values()) > 1:  # as with left_images, left_masks, right_images, ...
            yield from by_words.values()
        else:
            yield own_images, own_masks


def _wider_places(place: _Place) -> Iterator[_Place]:
    split, context = place
    for length in range(len(context), -1, -1):
        yield split, context[:length]
        yield None, context[:length]


def _matched(tree: Tree, images: Sequence[_Files], masks: Sequence[_Files]) -> Iterator[tuple[str | None, Pair]]:
    """The pairs of one group, each with its split."""
    by_key, by_bare_key = defaultdict(list), defaultdict(list)
    for files in images if masks else ():
        for path, key in zip(files.paths(), files.keys.values(), strict=True):
            by_key[key].append(path)
            by_bare_key[IMAGE_AFFIX.sub("", key, count=1)].append(path)
    mask_of: dict[str, str] = {}
    for files in masks:
        for path, key in zip(files.paths(), files.keys.values(), strict=True):
            owners = by_key.get(key)
            if not owners:
                bare = ANY_MASK_AFFIX.sub("", key, count=1)
                bare = bare.rpartition(".")[0] if is_image(bare) else bare  # as in a.jpg.png
                owners = by_key.get(bare) or by_bare_key.get(bare)
            if not owners:
                yield files.meaning.split, Pair("", path)
            elif len(owners) > 1:
                raise _question(tree, path, "image", *owners[:2])
            elif mask_of.setdefault(owners[0], path) != path:
                raise _question(tree, owners[0], "mask", mask_of[owners[0]], path)
    for files in images:
        for path in files.paths():
            yield files.meaning.split, Pair(path, mask_of.get(path, ""))


def _question(tree: Tree, path: str, what: str, one: str, other: str) -> DataError:
    choices = " or ".join(f'{what}s="{choice}"' for choice in _telling_apart(one, other))
    return DataError(f'Both "{one}" and "{other}" could be the {what} of {tree.describe(path)}. Pass {choices}.')


def _telling_apart(one: str, other: str) -> list[str]:
    """For each of two paths a pattern: the first folder in which they differ, else the ends of their names."""
    (*folders, name), (*other_folders, other_name) = one.split("/"), other.split("/")
    if folders != other_folders:
        return [
            next((part for part in own if part not in others), "/".join([*own, "*.*"]))
            for own, others in ((folders, other_folders), (other_folders, folders))
        ]
    shared = next(place for place in range(len(name) + 1) if name[: place + 1] != other_name[: place + 1])
    start = max(0, *(name.rfind(mark, 0, shared + 1) for mark in "._-"))
    return [f"*{own[start:]}" for own in (name, other_name)]


def _leave_out_strays(tree: Tree, pairing: Pairing, images: Sequence[_Files]) -> None:
    """Where a split has pairs in a folder named for images, leave out pictures elsewhere, such as previews."""
    for split, pairs in pairing.splits.items():
        own = [files for files in images if files.meaning.split == split]
        used = {pair.image.rpartition("/")[0] for pair in pairs if pair.image and pair.mask}
        if not any(files.meaning.role and files.folder in used for files in own):
            continue
        unused = [files for files in own if not files.meaning.role and files.folder not in used]
        if strays := {path for files in unused for path in files.paths()}:
            pairs[:] = [pair for pair in pairs if pair.image not in strays]
            pairing.left_out["pictures outside the folders of images"] += sorted(strays)
            warn(
                f"Leaving out {len(strays):,} pictures of {tree.location} that have no masks and are outside its "
                f"folders of images, such as {min(strays)}. To choose the images yourself, pass images=."
            )
