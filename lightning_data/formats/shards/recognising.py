"""Whether a place that a command is given holds shards."""

from itertools import islice, pairwise

from lightning_data.files.trees import Tree
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.shards.addresses import is_shard
from lightning_data.formats.shards.contents import key_and_field
from lightning_data.formats.shards.headers import BrokenTar, regular_files

_MEMBERS_TRIED = 32
_SAMPLE_FIELDS = {"cls", "txt", "json"}


def holds_shards(tree: Tree) -> bool:
    """Whether there are shards at the top or one folder down, and no images or other folders beside them."""
    found = False
    for folder in "", *tree.listing().folders:
        listing = tree.listing(folder)
        has_shards = any(map(is_shard, listing.files))
        if any(map(is_image, listing.files)) or (folder and listing.folders and not has_shards):
            return False
        found |= has_shards
    return found


def is_webdataset_file(path: str) -> bool:
    """Whether a local tar is a shard rather than a packed folder: it is compressed, or begins with samples."""
    if not path.lower().endswith(".tar"):
        return is_shard(path)
    try:
        with open(path, "rb") as file:
            members = [key_and_field(member.name) for member in islice(regular_files(file), _MEMBERS_TRIED)]
    except (OSError, BrokenTar):
        return False
    pairs = [(one[1], other[1]) for one, other in pairwise(filter(None, members)) if one[0] == other[0]]
    return any(not _SAMPLE_FIELDS.isdisjoint(fields) for fields in pairs)
