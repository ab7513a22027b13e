"""The IMDB movie reviews."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike, TextOptions
from lightning_data.formats.imdb import CLASSES, locate_imdb, read_imdb
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.sources.text import TextSource
from lightning_data.tasks.task import Task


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
        official_training_set = "train", "val"
        return building.text_classification(self._shared_options, counted=official_training_set)

    def _known_classes(self) -> Sequence[str]:
        return CLASSES

    def _download(self) -> None:
        locate_imdb(self.data_dir, self.download, self.mirror)

    def _read_sources(self) -> Mapping[str, TextSource]:
        hold_out = self.val_split is None and self.num_folds is None and self.groups is None
        return read_imdb(locate_imdb(self.data_dir), hold_out)
