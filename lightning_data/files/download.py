"""Fetching one file of a data set, so that neither a second process nor a kill leaves anything broken."""

import glob
import hashlib
import urllib.parse
import urllib.request
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from lightning_data.errors import DataError
from lightning_data.files.storage import atomic

_CHUNK = 1 << 16
_PATIENCE = 30  # seconds of silence, after which the next address is tried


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
        urls = [f"{mirror.rstrip('/')}/{self.name}", *self.urls] if mirror else self.urls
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
        """Nothing once an address has served the file, else a line on what went wrong at each."""
        for draft in path.parent.glob(f".{'[0-9a-f]' * 32}.{glob.escape(self.name)}"):  # of a process that was killed
            draft.unlink()
        failures = []
        for url in urls:
            request = _request(url)
            try:
                with atomic(path) as draft:
                    self._save(request, draft)
                return []
            except (OSError, HTTPException, ValueError) as error:
                failures.append(f"  {request.full_url}: {error}")
        return failures

    def _save(self, request: urllib.request.Request, path: Path) -> None:
        digest = hashlib.md5(usedforsecurity=False)
        with urllib.request.urlopen(request, timeout=_PATIENCE) as response, path.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0)) or None
            with tqdm(desc=self.name, total=size, unit="B", unit_scale=True) as progress:
                while chunk := response.read(_CHUNK):
                    digest.update(chunk)
                    progress.update(file.write(chunk))
        if digest.hexdigest() != self.md5:
            raise ValueError(
                f"what came has the MD5 {digest.hexdigest()}, not {self.md5}: it is cut off or another file"
            )


def _request(url: str) -> urllib.request.Request:
    """A user and password move from the address to a header, so that no message shows them."""
    parts = urllib.parse.urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "lightning-data"})
    if login:
        token = b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request
