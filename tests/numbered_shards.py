"""A source in shards of any length, which stores nothing: each image spells the number of its row."""

import os

import numpy as np

import lightning_data as ld


class NumberedShards(ld.Source):
    """It appends a line to `log` for each hint and each read: the process, which of the two, and the shards."""

    def __init__(self, lengths, unreadable=(), log=None, **layout):
        self.shard_layout = ld.ShardLayout(lengths, **layout)
        self.unreadable, self.log = list(unreadable), log

    def __len__(self):
        return self.shard_layout.row_count

    def read(self, rows):
        self._note("read", np.unique(self.shard_layout.locate(rows)[0]))
        if np.isin(rows, self.unreadable).any():
            raise ld.DataError("The row is unreadable.")
        return rows.astype("<i8").view(np.uint8).reshape(-1, 1, 8, 1)

    def expect_shards(self, shards):
        self._note("expect", shards)

    def _note(self, what, shards):
        if self.log is not None:
            with self.log.open("a") as file:
                file.write(f"{os.getpid()} {what} {' '.join(map(str, shards))}\n")


def numbered(train=None, val=None, **options):
    """A DataModule whose batches are `rows_in` the shards."""
    usual = {"returns": ("image",), "recipe": ld.Recipe([], []), "num_workers": 0, "seed": 3}
    if val is None and "num_folds" not in options:
        usual["val_split"] = 0
    return ld.DataModule(train, val, **usual | options)


def rows_in(batch):
    """The source rows of a batch."""
    return np.ascontiguousarray(batch[0].numpy().reshape(-1, 8)).view("<i8").ravel().tolist()
