"""The Large Movie Review Dataset of Maas et al., from its folder, its archive or the hub, in Keras's order."""

import os
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lightning_data.columns import Strings
from lightning_data.errors import DataError
from lightning_data.files.download import RemoteFile, local_folder
from lightning_data.files.trees import open_tree
from lightning_data.sources.text import TextSource

CLASSES = ("neg", "pos")
MAX_REVIEW_BYTES = 2**24
"""A larger member of the archive is refused before it is read."""

_SPLITS = ("train", "test")
_FOLDERS = [f"{split}/{kind}" for split in _SPLITS for kind in CLASSES]
_REVIEW = re.compile(r"(?:^|/)((?:train|test)/(?:neg|pos)/[^./][^/]*\.txt)$")
_KERAS_SEED = 113
_HUB = "hf://datasets/"
_ARCHIVE = RemoteFile(
    "aclImdb_v1.tar.gz",
    ["https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"],
    "7c2ac02c03563afcf9b574c7e56c153a",
)

HubCopy = str | dict[str, list[Path]]
"""The name of a data set on the Hugging Face hub, or the Parquet files of each split."""


def locate_imdb(data_dir: str | os.PathLike, download: bool = False, mirror: str | None = None) -> Path | HubCopy:
    """The folder, the archive or the hub's copy that `data_dir` is or holds, after a download if need be."""
    if os.fspath(data_dir).startswith(_HUB):
        return os.fspath(data_dir).removeprefix(_HUB)
    root = local_folder(data_dir)
    parquet = {split: sorted(root.glob(f"plain_text/{split}*.parquet")) for split in _SPLITS}
    if all(parquet.values()):
        return parquet
    for path in root / "aclImdb", root:
        if path.is_file() or (path / "train" / "pos").is_dir():
            return path
    for path in root / _ARCHIVE.name, *sorted(root.glob("aclImdb*.tar")), *sorted(root.glob("aclImdb*.tar.gz")):
        if path.is_file():
            return path
    return _ARCHIVE.fetch(root, download, mirror)


def read_imdb(place: Path | HubCopy, hold_out: bool = True) -> dict[str, TextSource]:
    """The splits in what `locate_imdb` gave, in Keras's order. With `hold_out`, train's last fifth becomes val."""
    reviews = read_reviews(place) if isinstance(place, Path) else _read_hub_reviews(place)
    orders = keras_orders(reviews)
    if hold_out:
        cut = len(orders["train"]) * 4 // 5
        orders |= {"train": orders["train"][:cut], "val": orders["train"][cut:]}
    return {split: reviews.get(split, reviews["train"]).select(rows) for split, rows in orders.items()}


def read_reviews(path: Path) -> dict[str, TextSource]:
    """The train and test reviews of an ``aclImdb`` folder or archive, each split sorted by path."""
    texts = {}
    read = _by_name if path.is_dir() or path.suffix == ".zip" else _in_one_pass
    for name, content in tqdm(read(path), "Reading reviews", delay=2):
        try:
            texts[name] = content.decode("utf-8-sig")
        except UnicodeError as error:
            raise DataError(f"{name} in {path} is not UTF-8 text: {error}. Save it as UTF-8.") from None
    if missing := sorted(set(_FOLDERS) - {name.rpartition("/")[0] for name in texts}):
        raise DataError(f"{path} has no .txt files in {missing[0]}. Unpack or download aclImdb_v1.tar.gz again.")
    sources = {}
    for split in _SPLITS:
        names = sorted(name for name in texts if name.startswith(split))
        columns = {
            "label": np.array([CLASSES.index(name.split("/")[1]) for name in names]),
            "path": Strings.of(f"aclImdb/{name}" for name in names),
        }
        sources[split] = TextSource(Strings.of(texts[name] for name in names), columns, CLASSES)
    return sources


def _read_hub_reviews(dataset: HubCopy) -> dict[str, TextSource]:
    """The train and test reviews of the hub's copy, in its own order: it has no file names to sort by."""
    from lightning_data.formats.hugging_face.labels import read_split_labels
    from lightning_data.formats.hugging_face.loading import load_tables
    from lightning_data.formats.tables.rules import TableRules

    tables = load_tables(dataset)
    if not all(split in tables and {"text", "label"} <= tables[split].features.keys() for split in _SPLITS):
        raise DataError(f'{dataset} is not IMDB, whose splits train and test have the columns "text" and "label".')
    labels = read_split_labels({split: tables[split] for split in _SPLITS}, ["label"], TableRules(), CLASSES)
    sources = {}
    for split in _SPLITS:
        sources[split] = tables[split].text_source("text", tables[split].columns((), None))
        labels.give_to(sources[split], split)
    return sources


def keras_orders(sources: Mapping[str, TextSource]) -> dict[str, np.ndarray]:
    """The rows of each split: positive before negative, then shuffled by one generator, training rows first."""
    generator = np.random.RandomState(_KERAS_SEED)
    by_label = {split: np.argsort(-sources[split].row_strata, kind="stable") for split in _SPLITS}
    return {split: generator.permutation(rows) for split, rows in by_label.items()}


def _by_name(path: Path) -> Iterator[tuple[str, bytes]]:
    tree = open_tree(path)
    for folder in _FOLDERS:
        names = list(filter(_REVIEW.search, (f"{folder}/{name}" for name in tree.listing(folder).files)))
        yield from zip(names, tree.read(names), strict=True)


def _in_one_pass(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each review in a tar. It is read from front to back, since gzip cannot seek."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isdir() or not (match := _REVIEW.search(member.name)):
                    continue
                if not member.isfile():
                    raise DataError(
                        f"{member.name} in {path} is a link. Unpack the archive, or pack it with tar --dereference "
                        "--hard-dereference."
                    )
                if member.size > MAX_REVIEW_BYTES:
                    raise ValueError(f"{member.name} is above the limit of {MAX_REVIEW_BYTES:,} bytes")
                yield match[1], archive.extractfile(member).read()  # type: ignore[union-attr]
            # tarfile takes a damaged header for the end, and gzip checks its CRC only at the real one.
            if set(archive.fileobj.read(MAX_REVIEW_BYTES)) != {0}:
                raise ValueError("it does not end as a tar file does")
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise DataError(f"{path} is cut off or damaged ({error}). Delete it, and download it again.") from None
