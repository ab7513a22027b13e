"""The files that the package itself writes: where they go, and how they appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import platformdirs


def cache_folder() -> Path:
    """``$LIGHTNING_DATA_CACHE``, else the package's folder in the user's cache. It may not exist yet."""
    return Path(os.environ.get("LIGHTNING_DATA_CACHE") or platformdirs.user_cache_dir("lightning_data"))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write to. The file takes the place of `path` if the block succeeds, and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
