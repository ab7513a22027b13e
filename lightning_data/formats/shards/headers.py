"""A walk over the headers of a tar. Every worker walks each shard that it reads, and `tarfile` is too slow for that."""

import os
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from lightning_data.files.trees.tree import decoded

BLOCK = 512
MAX_NAME = 4096
"""The most bytes in the name of a member."""

_MAX_EXTENSION = 1 << 20  # of a header that describes the next one
_END = bytes(BLOCK)
_REGULAR, _LINKS_AND_FOLDERS, _PAX = b"0\x007", b"123456", b"xX"
_LONG_NAME, _LONG_LINK, _GLOBAL_PAX, _SPARSE = b"LKgS"
_EXTENSIONS = bytes([*_PAX, _LONG_NAME, _LONG_LINK, _GLOBAL_PAX])
_ADLER = 65521


class BrokenTar(ValueError):
    """The walk cannot go on. The message continues a sentence that begins with the name of the file."""


class TarMember(NamedTuple):
    """A regular file in a tar.

    Attributes:
        name: Its path.
        start: Where its content begins, right after its header.
        size: Of its content.
        check: The Adler-32 of its header.
    """

    name: str
    start: int
    size: int
    check: int


def regular_files(file: IO[bytes]) -> Iterator[TarMember]:
    """The regular files of an uncompressed tar in any of the usual dialects: ustar, GNU or pax."""
    end = file.seek(0, os.SEEK_END)
    position, overrides = 0, dict[bytes, bytes]()
    while True:
        file.seek(position)
        header = file.read(BLOCK)
        if header == _END:
            return
        if len(header) < BLOCK:
            raise _cut_off(end)
        check, kind, start = zlib.adler32(header), header[156], position + BLOCK
        try:
            size = _checked_size(header, check)
            if kind in _EXTENSIONS:
                if size > _MAX_EXTENSION:
                    raise ValueError
                if start + size > end:
                    raise _cut_off(end)
                overrides |= _extension(kind, file.read(size))
                position = start + size + -size % BLOCK
                continue
            if b"size" in overrides and (size := int(overrides[b"size"])) < 0:
                raise ValueError
        except BrokenTar:
            raise
        except ValueError:
            what = f"is damaged at byte {position:,}. Copy it again." if position else "is not a tar."
            raise BrokenTar(what) from None
        name = overrides.get(b"path") or _name(header)
        if len(name) > MAX_NAME:
            raise BrokenTar(f"has a name that is longer than the limit of {MAX_NAME:,} bytes.")
        if kind == _SPARSE or b"sparse" in overrides:
            raise BrokenTar("has a sparse file. Pack it without tar's --sparse.")
        if kind in _LINKS_AND_FOLDERS or (kind == 0 and name.endswith(b"/")):
            size = 0
        elif kind in _REGULAR:
            yield TarMember(decoded(name), start, size, check)  # even if it is cut off: its name ends the last sample
        position, overrides = min(start + size + -size % BLOCK, end), {}


def _cut_off(end: int) -> BrokenTar:
    return BrokenTar(f"is cut off after {end:,} bytes. Copy, download or write it again.")


def _checked_size(header: bytes, adler: int) -> int:
    """The size that a header states, or a `ValueError` if its checksum is wrong."""
    stated = header[148:156]
    # An Adler-32 holds 1 + the sum of the bytes, and is much quicker than sum(). The checksum counts itself as spaces.
    if (adler % 65536 - 1 - sum(stated) + 256 - _number(stated)) % _ADLER:
        raise ValueError
    return _number(header[124:136])


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for 8 GiB and more
        return int.from_bytes(field[1:], "big")
    number = int(field.partition(b"\0")[0].strip() or b"0", 8)
    if number < 0:
        raise ValueError
    return number


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _extension(kind: int, content: bytes) -> dict[bytes, bytes]:
    """What a GNU or pax header says of the next member's ``path`` and ``size``, and whether that is ``sparse``."""
    if kind == _LONG_NAME:
        return {b"path": content.partition(b"\0")[0]}
    if kind not in _PAX or not (b" path=" in content or b"size=" in content):  # most hold only times
        return {}
    found, start = {}, 0
    while start < len(content):
        space = content.index(b" ", start, start + 20)
        stop = start + int(content[start:space])
        if stop <= space:
            raise ValueError
        key, _, value = content[space + 1 : stop - 1].partition(b"=")
        if key.startswith(b"GNU.sparse."):
            found[b"sparse"] = value
        elif key in (b"path", b"size"):
            found[key] = value
        start = stop
    return found
