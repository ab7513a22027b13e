"""The time that a table of a million lines takes to set up."""

import time
from collections.abc import Iterator

import numpy as np

import lightning_data as ld
from lightning_data.files.trees import Listing
from lightning_data.files.trees.local import LocalTree
from lightning_data.formats.folders.labels_file import sources_from_tables
from lightning_data.formats.folders.splits import find_images
from lightning_data.formats.folders.table_files import TableFile
from lightning_data.formats.tables.rules import TableRules

LINES = 1_000_000


def measure() -> list[tuple[str, str]]:
    return list(_figures())


def _figures() -> Iterator[tuple[str, str]]:
    """Names without files stand in for the folder, whose scan `folder_index` measures."""
    ids = np.random.default_rng(0).permutation(LINES).tolist()
    lines = (f"scan_{n:07d},class {n % 101},t{n % 17} t{n % 29},{n / 7:.3f},p{n // 5},{n % 5}\n" for n in ids)
    files = [TableFile(("id,diagnosis,tags,score,patient,kfold\n" + "".join(lines)).encode(), "train.csv")]
    tree = LocalTree("generated")
    listings = {"": Listing.of([], [f"scan_{number:07d}.jpg" for number in range(LINES)])}
    splits = find_images(tree, listings, "torchvision", (), has_table=True)
    for what, rules in {
        "classes": TableRules(label_columns=["diagnosis"]),
        "tags": TableRules(label_columns=["tags"], label_separator=" "),
        "scores": TableRules(label_columns=["score"], task="regression"),
    }.items():
        start = time.process_time()
        sources = sources_from_tables(tree, splits, files, rules)
        read = time.process_time()
        ld.DataModule(**sources, fold_column="kfold", fold=0).setup()
        end = time.process_time()
        yield (
            f"A shuffled CSV file of {LINES:,} lines and 6 columns, as {what}; the folder's scan is not counted",
            f"{read - start:.1f} CPU-seconds to read and match, {end - read:.1f} more to split by a column of folds",
        )


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=": ")
