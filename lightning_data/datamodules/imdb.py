"""The IMDB movie reviews."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from pathlib import Path

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike, TextOptions
from lightning_data.files.download import RemoteFile
from lightning_data.formats.imdb import CLASSES, keras_orders, read_hub_reviews, read_reviews
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.sources.text import TextSource
from lightning_data.tasks.task import Task

_HUB = "hf://datasets/"
_ARCHIVE = RemoteFile(
    "aclImdb_v1.tar.gz",
    ["https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"],
    "7c2ac02c03563afcf9b574c7e56c153a",
)


@datamodule
class IMDBDataModule(DataModule, TextOptions, DownloadOptions):
    """25,000 training and 25,000 test reviews, negative (0) or positive (1), as ``keras.datasets.imdb`` serves them.

    A batch is ``(tokens, label)``. The last 20% of the training rows are for validation, unless `val_split`,
    `num_folds` or `groups` draws them.

    Args:
        data_dir: The folder that holds ``aclImdb/`` or ``aclImdb_v1.tar.gz``, or either of these itself. For the
            Hugging Face hub's copy, ``"hf://datasets/stanfordnlp/imdb"`` or a folder with its ``plain_text/``.
        subset_method: ``"first"`` (the first rows), ``"stratified"`` (scikit-learn's rows), ``"nested"`` (stratified,
            and a smaller subset lies inside a larger) or ``"per_class"`` (that many of each class).
    """

    data_dir: PathLike = "data"
    _: KW_ONLY
    subset_method: SubsetMethod = "first"

    _fields = "tokens", "attention_mask", "text", "path"

    def _make_task(self) -> Task:
        return building.text_classification(
            self._options, counted=("train", "val")
        )  # both are the official training set

    def _known_classes(self) -> Sequence[str]:
        return CLASSES

    def _download(self) -> None:
        if self._hub_copy() is None:
            self._reviews()

    def _hub_copy(self) -> str | dict[str, list[Path]] | None:
        if str(self.data_dir).startswith(_HUB):
            return str(self.data_dir).removeprefix(_HUB)
        folder = Path(self.data_dir, "plain_text").expanduser()
        files = {split: sorted(folder.glob(f"{split}*.parquet")) for split in ("train", "test")}
        return files if all(files.values()) else None

    def _reviews(self) -> Path:
        root = Path(self.data_dir).expanduser()
        for path in root / "aclImdb", root:
            if path.is_file() or (path / "train" / "pos").is_dir():
                return path
        archives = [root / _ARCHIVE.name, *sorted(root.glob("aclImdb*.tar")), *sorted(root.glob("aclImdb*.tar.gz"))]
        return next(filter(Path.is_file, archives), None) or _ARCHIVE.fetch(root, self.download, self.mirror)

    def _read_sources(self) -> Mapping[str, TextSource]:
        hub = self._hub_copy()
        reviews = read_reviews(self._reviews()) if hub is None else read_hub_reviews(hub)
        orders = keras_orders(reviews)
        if self.val_split is None and self.num_folds is None and self.groups is None:
            cut = len(orders["train"]) * 4 // 5
            orders |= {"train": orders["train"][:cut], "val": orders["train"][cut:]}
        return {split: reviews.get(split, reviews["train"]).select(rows) for split, rows in orders.items()}
