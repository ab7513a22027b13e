"""The callback that writes predictions to a file, or to a folder of masks."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.combined.datamodule import CombinedDataModule
from lightning_data.errors import listed, warn
from lightning_data.results.destination import checked_folder, checked_path, names_folder, new_folder, text_file
from lightning_data.results.learnt import Learnt
from lightning_data.results.mask_files import MaskWriter
from lightning_data.results.outputs import Collector, Outputs
from lightning_data.results.writers import RecordWriter, TableWriter

_Writer = TableWriter | RecordWriter | MaskWriter
_OR_FOLDER = ". For masks it is a new folder, with a / at the end if its name has a dot"


class PredictionFile(Callback):
    """Writes what ``trainer.predict`` gives to one file, in the order of the data, on any number of devices.

    The model's ``predict_step`` returns (N, classes) probabilities, (N, k) values, the records of ``to_coco``, or
    for segmentation (N, classes, h, w) logits.

    Args:
        path: A ``.csv`` file, with a line for each row; for detection, a ``.json`` file of COCO records; for
            segmentation, a new or empty folder, which gets a PNG file for each image. It appears when it is complete,
            on the machine of rank 0.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self._is_folder = names_folder(path)
        if self._is_folder:
            self.path = checked_folder(path)
        else:
            self.path = checked_path(path, [TableWriter.suffix, RecordWriter.suffix], _OR_FOLDER)
        self._draft: _Draft | None = None
        self._fitted: dict[int, Learnt | None] = {}  # by the model's id

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, DataModule):
            self._fitted = {id(pl_module): Learnt.of_run(data._run)}
        elif isinstance(data, CombinedDataModule):
            each = (Learnt.of_run(member._run) for member in data.members().values())
            labelled = [learnt for learnt in each if learnt is not None]
            if labelled and all(learnt == labelled[0] for learnt in labelled):
                self._fitted = {id(pl_module): labelled[0]}

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        collector = Collector(
            trainer, trainer.predict_dataloaders, "A prediction file", self._fitted.get(id(pl_module))
        )
        self._check_path(collector.learnt.kind)
        self._draft = _Draft(self.path, collector)

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        assert self._draft is not None
        joined = self._draft.collector.joined(outputs, batch_idx)
        if trainer.is_global_zero:
            self._draft.add(joined)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        draft, self._draft = self._draft, None
        if draft is not None and trainer.is_global_zero:
            draft.publish()
        trainer.strategy.barrier()  # so that the script can read the file on any rank

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        draft, self._draft = self._draft, None
        if draft is not None:
            draft.discard(exception)

    def _check_path(self, kind: str) -> None:
        if kind == "segmentation":
            if not self._is_folder:
                folder = self.path.with_suffix("")
                raise ValueError(f"Predicted masks are written as PNG files. Name a new folder, such as {folder}/.")
            checked_folder(self.path)  # which an earlier prediction may have filled
            return
        if kind == "detection":
            what, suffix = "boxes are written as COCO records", RecordWriter.suffix
        else:
            what, suffix = "classes and values are written as a table", TableWriter.suffix
        if self._is_folder or self.path.suffix.lower() != suffix:
            file = self.path.parent / f"{self.path.stem or 'out'}{suffix}"
            raise ValueError(f"Predicted {what}. Name the file {file}.")


class _Draft:
    """The file or folder while it is being written. Rows come in the order of their split."""

    def __init__(self, path: Path, collector: Collector) -> None:
        self.path, self.collector = path, collector
        self._open_file = ExitStack()
        self._writer: _Writer | None = None
        self._next_place = 0

    def add(self, outputs: Outputs) -> None:
        """Write some rows, and the unreadable ones before them."""
        if self._writer is None:
            self._writer = self._opened(outputs)
        for place, values in zip(outputs.places.tolist(), outputs.values, strict=True):
            self._write_skipped(self._writer, stop=place)
            self._writer.write(int(self.collector.rows[place]), values)
            self._next_place = place + 1

    def publish(self) -> None:
        """Put the file in its place, and warn of the rows that it lacks."""
        assert self._writer is not None
        total = len(self.collector.rows)
        with self._open_file:
            self._write_skipped(self._writer, stop=total)
            self._writer.finish()
        if self._next_place < total:
            warn(f"{self.path} has only {self._next_place:,} of {total:,} rows. Leave out limit_predict_batches.")
        skipped = sorted(self.collector.skipped)
        if skipped and not isinstance(self._writer, TableWriter):
            names = listed([self.collector.source.describe(row) for row in skipped])
            what = "records" if isinstance(self._writer, RecordWriter) else "masks"
            warn(f"{self.path} has no {what} for {len(skipped):,} unreadable images: {names}.")

    def discard(self, cause: BaseException) -> None:
        """Remove what has been written."""
        self._open_file.__exit__(type(cause), cause, cause.__traceback__)

    def _opened(self, first: Outputs) -> _Writer:
        data, source, learnt = self.collector.data, self.collector.source, self.collector.learnt
        if learnt.kind == "segmentation":
            folder = self._open_file.enter_context(new_folder(self.path))
            return MaskWriter(folder, source, self.collector.rows, learnt.names)
        if learnt.kind == "detection":
            file = self._open_file.enter_context(text_file(self.path, RecordWriter.encoding))
            return RecordWriter(file, source, data._scorer.categories("predict"))
        file = self._open_file.enter_context(text_file(self.path, TableWriter.encoding))
        return TableWriter(
            file, source, learnt, first.values.shape[1], has_errors=data._shared_options.on_error == "skip"
        )

    def _write_skipped(self, writer: _Writer, stop: int) -> None:
        """Write the unreadable rows that come next, up to the place `stop`."""
        if self._next_place == stop:
            return
        reasons = self.collector.skipped
        for row in self.collector.rows[self._next_place : stop].tolist():
            if row not in reasons:
                return
            writer.write_skipped(row, reasons[row])
            self._next_place += 1
