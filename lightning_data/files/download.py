"""Downloading one file of a data set. A second process waits for it, and a broken download goes on where it ended."""

import hashlib
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from lightning_data.errors import DataError
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import is_url

_CHUNK = 1 << 16
_PATIENCE = 30  # seconds of silence, after which the next address is tried
_MOST_ATTEMPTS = 20  # at one address, of which each must get further than the one before
_SLOW_AFTER, _SLOW_REST = 20, 600  # seconds spent and seconds left, from which a download is called slow


def local_folder(data_dir: str | os.PathLike) -> Path:
    """The `data_dir` of a data set that is read from a disk only. A URL would otherwise become a folder's name."""
    if is_url(data_dir):
        raise DataError(
            f"data_dir={without_credentials(os.fspath(data_dir))!r} is a URL, but this data set is read from a disk. "
            "Copy the files into a folder, and pass that."
        )
    return Path(os.fspath(data_dir).removeprefix("file://")).expanduser()


@dataclass(frozen=True)
class RemoteFile:
    """A published file.

    Args:
        name: What it is called on disk, and on a user's mirror.
        urls: Its full addresses, in the order to try them.
        md5: The checksum that a download must have. A file that is there already is not checked.
    """

    name: str
    urls: Sequence[str]
    md5: str

    def fetch(self, folder: Path, download: bool = True, mirror: str | None = None) -> Path:
        """The file's path in `folder`. If it is there, nothing is written and no connection is made.

        Args:
            folder: Where the file belongs. It is created if need be.
            download: If False, a missing file is a `DataError` that says where to get it.
            mirror: The address of a folder that holds the file, to try first.
        """
        path = folder / self.name
        if path.is_file():
            return path
        by_hand = f"fetch {self.urls[0]} by hand, and save it as {path}."
        if not download:
            raise DataError(f"{path} is missing. Pass download=True, or {by_hand}")
        urls = list(self.urls)
        if mirror:
            urls.insert(0, f"{mirror.rstrip('/')}/{self.name}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / f".{self.name}.lock"):
                failures = [] if path.is_file() else self._try_each(urls, path)  # another process may have been first
        except OSError as error:
            raise DataError(f"{path} is missing, and cannot be written: {error}. Choose another data_dir.") from None
        if failures:
            raise DataError(
                "\n".join([f"{self.name} could not be downloaded:", *failures, f"Pass mirror=, or {by_hand}"])
            )
        return path

    def _try_each(self, urls: Sequence[str], path: Path) -> list[str]:
        """Download from the first address that works. If none does, return a line on what went wrong at each."""
        part = path.with_name(f".{self.name}.part")
        failures: list[str] = []
        for url in urls:
            if failures:
                tqdm.write(f"{failures[-1].strip()}. Trying the next address.", sys.stderr)
            try:
                self._complete(url, part)
            except (OSError, HTTPException, ValueError) as error:
                failures.append(f"  {_request(url).full_url}: {error}")
            else:
                part.replace(path)
                return []
        return failures

    def _complete(self, url: str, part: Path) -> None:
        """Make `part` the whole file. What an earlier attempt has left is kept, unless the checksum then fails."""
        had_a_start = _size(part) > 0
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            before = _size(part)
            try:
                self._append(url, part)
                break
            except (OSError, HTTPException):
                if _size(part) <= before or attempt == _MOST_ATTEMPTS:
                    raise
        with part.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if md5 != self.md5:
            part.unlink()
            if not had_a_start:
                raise ValueError(f"what came has the MD5 {md5}, not {self.md5}: it is cut off or another file")
            self._complete(url, part)

    def _append(self, url: str, part: Path) -> None:
        """Ask for what `part` lacks. A server that has no ranges sends all, which then replaces it."""
        request, start = _request(url), _size(part)
        if start:
            request.add_header("Range", f"bytes={start}-")
        try:
            response = urllib.request.urlopen(request, timeout=_PATIENCE)
        except urllib.error.HTTPError as error:
            if start and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is lacking
                return
            raise
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        length = int(response.headers.get("Content-Length", 0))
        total = start + length if length else None
        progress = tqdm(desc=self.name, initial=start, total=total, unit="B", unit_scale=True)
        began, has_advised = time.monotonic(), False
        with response, progress, part.open("ab" if start else "wb") as file:
            while chunk := response.read(_CHUNK):
                progress.update(file.write(chunk))
                if not has_advised and _is_slow(time.monotonic() - began, file.tell() - start, length):
                    has_advised = True
                    tqdm.write(
                        f"{request.host} is slow. You can stop and pass mirror= with another address of {self.name}: "
                        "the download goes on from where it is.",
                        sys.stderr,
                    )
        if _size(part) < start + length:
            raise OSError(f"the connection ended after {_size(part):,} of {total:,} bytes")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _is_slow(seconds: float, received: int, length: int) -> bool:
    return seconds >= _SLOW_AFTER and seconds * (length - received) / received > _SLOW_REST


def _request(url: str) -> urllib.request.Request:
    """The request for a URL. Its user and password move to a header, so that no message shows them."""
    parts = urllib.parse.urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "lightning-data"})
    if login:
        token = b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request
