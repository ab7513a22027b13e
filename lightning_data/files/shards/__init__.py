"""Tar shards as seekable files, wherever they are kept and however they are compressed."""

from lightning_data.files.shards.store import ShardStore

__all__ = ["ShardStore"]
