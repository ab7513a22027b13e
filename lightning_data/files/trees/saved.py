"""What a long scan has found, kept in the user's cache for the node's other processes and for the next run."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import msgspec
from filelock import FileLock
from tqdm import tqdm

from lightning_data.errors import printable, warn
from lightning_data.files.storage import atomic, cache_folder
from lightning_data.files.trees.tree import encoded
from lightning_data.sampling.keyed import digest

LARGE = 10_000
"""The number of files from which an index is worth saving."""

_VERSION = 1


class SavedIndex:
    """One file: a CRC-32, then MessagePack. Without a usable one, everything works and only takes longer."""

    def __init__(self, kind: str, location: str) -> None:
        self.location = location
        self.path = cache_folder() / f"index-v{_VERSION}" / f"{digest(encoded(location)):016x}.{kind}"

    @contextmanager
    def locked(self) -> Iterator["SavedIndex"]:
        """Wait for any other process that is scanning the same place."""
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # a read-only home, or one without locks
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # Places share 256 locks, so that small folders leave no file each behind.
                stack.enter_context(FileLock(self.path.with_name(f"{self.path.name[:2]}.lock")))
            yield self

    def load(self, kind: Any) -> Any:
        """What was saved, as the type `kind`; `None` if it is absent or damaged."""
        with suppress(OSError, msgspec.DecodeError):
            content = memoryview(self.path.read_bytes())
            if content[:4] == _checksum(content[4:]):
                return msgspec.msgpack.decode(content[4:], type=kind)
        return None

    def save(self, index: object) -> None:
        """Replace the file."""
        content = msgspec.msgpack.encode(index)
        try:
            with atomic(self.path) as draft, draft.open("wb") as file:
                file.writelines([_checksum(content), content])
        except OSError as error:
            warn(
                f"The index of {self.location} cannot be saved in {self.path.parent} ({error.strerror}), so every "
                "process scans it again. Set LIGHTNING_DATA_CACHE to a folder that can be written."
            )


def progress(location: str) -> tqdm:
    """A count of files, which appears only if the scan takes a while."""
    return tqdm(desc=f"Scanning {printable(location)}", unit=" files", delay=1)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
