"""Where the members of a zip or a tar lie, and how their bytes become their content."""

import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from lightning_data.files.trees.catalogue import Entry
from lightning_data.files.trees.tree import MAX_FILE, TOO_LARGE
from lightning_data.sampling.keyed import digest

_LOCAL_HEADER = struct.Struct("<4s2xHH16xHH")  # signature, flags, method, lengths of the name and the extra field
_ENCRYPTED, _UTF8 = 1, 1 << 11
_LONGEST_PADDING = 1 << 20  # of zeros after a tar's last member; the usual is below 11 kB
_COMPRESSED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # gzip, bzip2, xz, zstd


def is_zip(file: IO[bytes]) -> bool:
    """Whether it is a zip rather than a tar. A `ValueError` says that it is neither."""
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return True
    if start.startswith(_COMPRESSED):
        raise ValueError("a compressed tar cannot be read in place. Unpack it, or decompress it to a plain .tar.")
    if _is_tar_header(start):
        return False
    raise ValueError("it is not a folder, a .zip or an uncompressed .tar.")


def zip_entries(file: IO[bytes]) -> Iterator[Entry]:
    """The members of a zip. Each runs from its header to the next, and its stamp packs its size and its CRC-32."""
    with zipfile.ZipFile(file) as archive:
        starts = np.array([member.header_offset for member in archive.filelist], np.int64)
        bounds = np.sort(np.append(starts, archive.start_dir))
        lengths = bounds.take(bounds.searchsorted(starts, "right"), mode="clip") - starts
        for member, length in zip(archive.filelist, lengths.tolist(), strict=True):
            if not 0 <= member.header_offset < archive.start_dir:
                raise zipfile.BadZipFile(f"{member.filename} lies outside it")
            name = member.filename.replace("\\", "/")  # as PowerShell writes them
            if not member.flag_bits & _UTF8:
                with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
                    name = name.encode("cp437").decode()
            yield Entry(name, min(member.file_size, MAX_FILE + 1) << 32 | member.CRC, member.header_offset, length)


def zip_content(member: bytes, stamp: int) -> bytes:
    """A member's content, checked. A `ValueError` says why there is none."""
    size, crc = divmod(stamp, 1 << 32)
    if size > MAX_FILE:
        raise ValueError(TOO_LARGE)
    signature, flags, method, *lengths = _LOCAL_HEADER.unpack_from(member.ljust(_LOCAL_HEADER.size))
    packed, content = memoryview(member)[_LOCAL_HEADER.size + sum(lengths) :], None
    if signature != b"PK\3\4":
        pass
    elif flags & _ENCRYPTED:
        raise ValueError("it is encrypted. Unpack the archive.")
    elif method == zipfile.ZIP_STORED:
        content = bytes(packed[:size])
    elif method == zipfile.ZIP_DEFLATED:
        with suppress(zlib.error):
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size + 1)
    else:
        raise ValueError(f"it is packed by zip's method {method}, not stored or deflated. Unpack the archive.")
    if content is None or zlib.crc32(content) != crc:
        raise ValueError("the archive is damaged there. Copy or download it again.")
    return content


def tar_entries(file: IO[bytes], version: int) -> Iterator[Entry]:
    """The members of a tar. It has no checksums of content, so every stamp changes with the archive's `version`."""
    links = {}
    for member in _tar_members(file):
        if member.isdir():
            yield Entry(f"{member.name}/")
        elif member.islnk() or member.issym():
            folder = posixpath.dirname(member.name) if member.issym() else ""
            links[member.name] = posixpath.normpath(posixpath.join(folder, member.linkname))
        elif member.isfile():
            yield _tar_entry(member.name, member, version)
    if links:  # they are rare, so their targets are found in a second pass rather than all members kept
        wanted = set(links.values())
        targets = {
            name: member
            for member in _tar_members(file)
            if member.isfile() and (name := posixpath.normpath(member.name)) in wanted
        }
        for name, target in links.items():
            if target in targets:
                yield _tar_entry(name, targets[target], version)
            elif not posixpath.basename(name).startswith("."):
                raise ValueError(
                    f"{name} is a link to {target}, which is not a file in it. Pack it with tar --dereference."
                )


def _tar_entry(name: str, member: tarfile.TarInfo, version: int) -> Entry:
    if member.issparse():
        raise ValueError(f"{name} is a sparse file. Pack it without tar's --sparse.")
    return Entry(name, digest(b"%d %d" % (version, member.offset_data)), member.offset_data, member.size)


class _Header(tarfile.TarInfo):
    """tarfile trusts the sizes in headers: it would read an absurd one into memory, and go round on a negative one."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:  # tarfile's hook for subclasses
        if self.size < 0 or (self.size > 1 << 20 and not self.isfile()):
            raise ValueError(f"it is damaged: the header of {self.name} claims {self.size:,} bytes.")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(file: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    file.seek(0)
    with tarfile.TarFile(fileobj=file, encoding="utf-8", tarinfo=_Header) as archive:
        while (member := archive.next()) is not None and member.size >= 0:
            vars(archive)["members"].clear()  # or it keeps an object for each
            yield member
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
            raise tarfile.ReadError(f"nothing valid at byte {archive.offset:,}")
        rest = file.read(_LONGEST_PADDING)
        zeros = len(rest) - len(rest.lstrip(b"\0"))
        if _is_tar_header(rest[zeros : zeros + tarfile.BLOCKSIZE]):
            raise ValueError(
                "another tar follows its end, as after joining them with cat, and those files would be left out. "
                "Join them with tar --concatenate, or unpack it with tar --ignore-zeros."
            )


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True
