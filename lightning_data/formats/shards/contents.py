"""The samples of one shard, grouped as the webdataset library groups them."""

import re
import zlib
from array import array
from typing import IO

from lightning_data.errors import DataError
from lightning_data.files.trees.tree import MAX_FILE, TOO_LARGE, encoded
from lightning_data.formats.shards.headers import BLOCK, BrokenTar, regular_files

_METADATA = re.compile(r"__[^/]*__($|/)")


def key_and_field(name: str) -> tuple[str, str] | None:
    """A member's path up to the first dot of its file name, and the rest in lower case; `None` if it is skipped."""
    if name.startswith("__") and _METADATA.match(name):
        return None
    folder, slash, file = name.rpartition("/")
    stem, dot, field = file.partition(".")
    # webdataset gives a hidden file the key of its folder, unless that has a dot itself.
    if not dot or not (stem or (slash and "." not in folder.rpartition("/")[2])):
        return None
    return folder + slash + stem, field.lower()


class ShardContents:
    """Where the fields of each sample lie in a shard.

    Args:
        file: The uncompressed tar.

    Attributes:
        keys: The key of each whole sample.
        fault: Why the rest of the shard cannot be read, to follow its name in a message; "" if nothing is wrong.
        signature: A checksum of the members' names, sizes and times.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.keys: list[str] = []
        self.fault = ""
        self._firsts = array("q")  # each sample's first member, and then the end of the last sample
        self._fields: list[str] = []
        self._places = array("q")  # the start, size and check of each member
        try:
            self._walk(file)
            self._firsts.append(len(self._fields))
        except BrokenTar as error:
            self.fault = str(error)
            del self.keys[-1:]  # it may lack fields
        self.signature = zlib.crc32(encoded("/".join(self.keys)), zlib.crc32(self._places))

    def _walk(self, file: IO[bytes]) -> None:
        spellings: dict[str, str] = {}  # so that samples share one string for a field
        current, seen = None, set[str]()
        for member in regular_files(file):
            if (parts := key_and_field(member.name)) is None:
                continue
            key, field = parts
            if key != current:
                current, seen = key, set()
                self.keys.append(key)
                self._firsts.append(len(self._fields))
            if field in seen:
                raise BrokenTar(f"has {member.name} twice in a row. Give each sample a name of its own.")
            seen.add(field)
            self._fields.append(spellings.setdefault(field, field))
            self._places.extend((member.start, min(member.size, MAX_FILE + 1), member.check))

    def __len__(self) -> int:
        return len(self.keys)

    def fields(self, sample: int) -> list[str]:
        """The names of a sample's fields."""
        return self._fields[self._firsts[sample] : self._firsts[sample + 1]]

    def read(self, file: IO[bytes], sample: int, field: str, name: str) -> bytes:
        """The content of a sample's field. `name` is what a message calls the sample."""
        member = self._fields.index(field, self._firsts[sample])
        start, size, check = self._places[3 * member : 3 * member + 3]
        if size > MAX_FILE:
            raise DataError(f"{name}.{field} cannot be read: {TOO_LARGE}")
        file.seek(start - BLOCK)
        if zlib.adler32(file.read(BLOCK)) != check or len(content := file.read(size)) != size:
            raise DataError(f"{name}.{field} cannot be read: its shard has changed since it was first opened.")
        return content
