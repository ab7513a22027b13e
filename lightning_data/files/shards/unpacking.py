"""Compressed shards, which are known by their first bytes."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

MAX_RATIO, ALWAYS_ALLOWED = 200, 1 << 28
"""A shard is refused once it has unpacked to more than both: this many times its own size, and this many bytes."""

_PIECE = 1 << 20


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}


def is_compressed(file: IO[bytes]) -> bool:
    """Whether a file is gzip, bzip2, xz or Zstandard. It is left at its start."""
    return _opener(file) is not None


def unpacked(file: IO[bytes], size: int) -> Iterator[bytes]:
    """The plain tar in a file of `size` bytes, piece by piece. An `OSError` says why it cannot be had."""
    opener = _opener(file)
    if opener is None:
        yield from iter(lambda: file.read(_PIECE), b"")
        return
    limit, total = max(MAX_RATIO * size, ALWAYS_ALLOWED), 0
    try:
        with opener(file) as stream:
            while piece := stream.read(_PIECE):
                total += len(piece)
                if total > limit:
                    raise OSError(
                        f"it unpacks to more than {MAX_RATIO} times its size and {ALWAYS_ALLOWED:,} bytes, which is "
                        "the limit. If that is as it should be, unpack it yourself."
                    )
                yield piece
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise OSError(f"it is damaged or cut off ({error}). Copy or download it again.") from None


def _opener(file: IO[bytes]) -> Callable[[IO[bytes]], Any] | None:
    start = file.read(512)
    file.seek(0)
    if start[257:262] == b"ustar":  # a plain tar begins with a member's name, which may be anything
        return None
    return next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
