"""A folder of plain tars, of bounded size, that the processes of a node share.

The files are all the state there is, so a process can be killed at any moment:

- ``KEY.tar`` is a whole shard. Its modification time is its last use or, if it is expected soon, lies in the future.
- ``KEY.draft`` is being fetched. Its size is the room that it has reserved.
- A process holds a shared lock on each file that it reads or writes. A draft that nobody holds is a killed process's.
"""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

if sys.platform != "win32":  # Windows needs no locks: it does not remove a file that is open
    import fcntl

_VERSION = 1
_OWN_NAME = re.compile(r"[0-9a-f]{32}\.(tar|draft)")
_LEASE = 60.0  # seconds for which a shard counts as expected
_STALL = 300.0  # seconds without progress after which another process's fetch is given up
_POLL = 0.02
_SPARE = 1 << 30  # bytes of the disk that are left to others, such as checkpoints; at most a twentieth of it


class NoRoomError(Exception):
    """The cache cannot take a shard. The message says why."""


class ShardCache:
    """The shards in `folder`, which together take at most `limit` bytes. Each is known by its origin's identity."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder / f"shards-v{_VERSION}", limit

    def path(self, identity: str) -> Path:
        """Where a shard is kept."""
        return self.folder / f"{hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()}.tar"

    @contextmanager
    def reading(self, path: Path) -> Iterator[IO[bytes] | None]:
        """A shard, which is not evicted while it is open; `None` if it is not here."""
        with ExitStack() as stack:
            file = None
            with suppress(OSError):
                file = stack.enter_context(_held(path, "rb"))
                if os.fstat(file.fileno()).st_mtime < time.time():
                    self.release(path)
            yield file

    def expect(self, path: Path, place: int) -> bool:
        """Keep a shard from being evicted for a prefetch, and say whether it is here. `place` 0 is needed first."""
        return _set_time(path, time.time() + _LEASE - place / 1000)

    def release(self, path: Path) -> None:
        """Mark a shard as just used, and no longer expected."""
        _set_time(path, time.time())

    def wait_for(self, path: Path) -> None:
        """Return once no living process is writing a shard."""
        draft = path.with_suffix(".draft")
        with suppress(FileNotFoundError):
            while time.time() - draft.stat().st_mtime < _STALL:
                with self._locked():
                    if _remove_unless_held(draft):
                        return
                time.sleep(_POLL)
            with self._locked():
                if not _remove_unless_held(draft):
                    raise NoRoomError(f"a process that fetches into it has written nothing for {_STALL:.0f} seconds")

    def wait_for_all(self) -> bool:
        """Wait for the shards that are being written now, and say whether there were any."""
        drafts = [path for path in self.folder.glob("*.draft") if _OWN_NAME.fullmatch(path.name)]
        for draft in drafts:
            self.wait_for(draft)
        return bool(drafts)

    def add(self, path: Path, pieces: Iterable[bytes], size: int, *, urgent: bool) -> None:
        """Write a shard, unless it is here or another process is writing it.

        Args:
            path: Where it is kept.
            pieces: Its content.
            size: The room to reserve at first. More is reserved if the pieces need it.
            urgent: Whether a reader waits for it. Only then are shards that are expected soon evicted for it.

        Raises:
            NoRoomError: If the cache or its disk cannot take it.
        """
        draft = path.with_suffix(".draft")
        with ExitStack() as stack:
            with self._locked(), _as_no_room():
                if path.exists() or not _remove_unless_held(draft):
                    return
                self._make_room(size, urgent)
                file = stack.enter_context(_held(draft, "xb"))
                with suppress(OSError):  # the write reports it
                    file.truncate(size)
            try:
                self._write(file, pieces, size, urgent)
                with self._locked(), _as_no_room():
                    stack.close()
                    _set_time(draft, time.time() + (0 if urgent else _LEASE))
                    draft.replace(path)
            except BaseException:
                with suppress(OSError, NoRoomError), self._locked():
                    with suppress(OSError):  # closing writes what a full disk has just refused
                        stack.close()
                    _remove_unless_held(draft)
                raise

    def _write(self, file: IO[bytes], pieces: Iterable[bytes], reserved: int, urgent: bool) -> None:
        for piece in pieces:
            with _as_no_room():
                if (lacking := file.tell() + len(piece) - reserved) > 0:
                    with self._locked():
                        self._make_room(lacking, urgent)
                        reserved = file.truncate(reserved + lacking)
                file.write(piece)
        with _as_no_room():
            file.truncate()
            os.fsync(file.fileno())  # or a power cut could leave a shard of the right name and size, full of zeros

    def _make_room(self, size: int, urgent: bool) -> None:
        """Evict the least recently used shards until `size` more bytes fit. The caller holds the lock."""
        files = {}
        for name in filter(_OWN_NAME.fullmatch, os.listdir(self.folder)):
            path = self.folder / name
            if path.suffix == ".tar" or not _remove_unless_held(path):
                files[path] = path.stat()
        disk = shutil.disk_usage(self.folder)
        used = sum(status.st_size for status in files.values())
        allowed = min(self.limit, used + disk.free - min(_SPARE, disk.total // 20))
        now = time.time()
        for path in sorted(files, key=lambda path: files[path].st_mtime):
            if used + size <= allowed or size > allowed:
                break
            is_expected = files[path].st_mtime > now
            if path.suffix == ".tar" and (urgent or not is_expected) and _remove_unless_held(path):
                used -= files[path].st_size
        if used + size > allowed:
            if allowed < self.limit:
                raise NoRoomError("its disk is full")
            raise NoRoomError(f"its {self.limit:,} bytes do not hold the shards that are being read")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other processes and threads from adding and removing files. It is never held during a transfer."""
        with ExitStack() as stack:
            with _as_no_room():
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / "lock", timeout=_STALL, poll_interval=0.002))
            yield


@contextmanager
def _as_no_room() -> Iterator[None]:
    """Tell a fault of the cache's disk from one of the shard."""
    try:
        yield
    except OSError as error:
        raise NoRoomError(f"it cannot be written: {error.strerror or error}") from None


@contextmanager
def _held(path: Path, mode: str) -> Iterator[IO[bytes]]:
    """An open file that no process removes."""
    with open(path, mode) as file:
        if sys.platform == "win32":
            yield file
            return
        holder = os.getpid()
        fcntl.flock(file, fcntl.LOCK_SH)
        try:
            yield file
        finally:
            # A forked process shares the lock. It must neither keep it alive nor give it up.
            if os.getpid() == holder and not file.closed:
                fcntl.flock(file, fcntl.LOCK_UN)


def _remove_unless_held(path: Path) -> bool:
    """Remove a file unless a process holds it, and say whether it is gone."""
    try:
        if sys.platform == "win32":
            path.unlink()
        else:
            with open(path, "r+b") as file:  # NFS gives an exclusive lock only to a writer
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
    except FileNotFoundError:
        return True
    except (BlockingIOError, PermissionError):
        return False
    return True


def _set_time(path: Path, moment: float) -> bool:
    try:
        os.utime(path, (moment, moment))
    except OSError:  # it is absent, or another user's
        return path.exists()
    return True
