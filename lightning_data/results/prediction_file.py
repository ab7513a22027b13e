"""The callback that writes predictions to a file."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from lightning_data.datamodules.base import DataModule
from lightning_data.errors import listed, warn
from lightning_data.results.destination import checked_path, text_file
from lightning_data.results.learnt import Learnt
from lightning_data.results.outputs import Collector, Outputs
from lightning_data.results.writers import RecordWriter, TableWriter


class PredictionFile(Callback):
    """Writes what ``trainer.predict`` gives to one file, in the order of the data, on any number of devices.

    The model's ``predict_step`` returns (N, classes) probabilities, (N, k) values, or the records of ``to_coco``.

    Args:
        path: A ``.csv`` file, with a line for each row; for detection, a ``.json`` file of COCO records. It appears
            when it is complete, on the machine of rank 0.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = checked_path(path, [TableWriter.suffix, RecordWriter.suffix])
        self._draft: _Draft | None = None
        self._fitted: dict[int, Learnt | None] = {}  # by the model's id

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, DataModule):
            self._fitted = {id(pl_module): Learnt.of_run(data._run)}

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        collector = Collector(
            trainer, trainer.predict_dataloaders, "A prediction file", self._fitted.get(id(pl_module))
        )
        if collector.learnt.kind == "detection":
            what, suffix = "boxes are written as COCO records", RecordWriter.suffix
        else:
            what, suffix = "classes and values are written as a table", TableWriter.suffix
        if self.path.suffix.lower() != suffix:
            raise ValueError(f"Predicted {what}. Name the file {self.path.with_suffix(suffix)}.")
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


class _Draft:
    """The file while it is being written. Rows come in the order of their split."""

    def __init__(self, path: Path, collector: Collector) -> None:
        self.path, self.collector = path, collector
        self._open_file = ExitStack()
        self._writer: TableWriter | RecordWriter | None = None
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
        if skipped and isinstance(self._writer, RecordWriter):
            names = listed([self.collector.source.describe(row) for row in skipped])
            warn(f"{self.path} has no records for {len(skipped):,} unreadable images: {names}.")

    def discard(self, cause: BaseException) -> None:
        """Remove what has been written."""
        self._open_file.__exit__(type(cause), cause, cause.__traceback__)

    def _opened(self, first: Outputs) -> TableWriter | RecordWriter:
        data, source, learnt = self.collector.data, self.collector.source, self.collector.learnt
        if learnt.kind == "detection":
            file = self._open_file.enter_context(text_file(self.path, RecordWriter.encoding))
            return RecordWriter(file, source, data._scorer.categories("predict"))
        file = self._open_file.enter_context(text_file(self.path, TableWriter.encoding))
        return TableWriter(
            file, source, learnt, first.values.shape[1], has_errors=data._shared_options.on_error == "skip"
        )

    def _write_skipped(self, writer: TableWriter | RecordWriter, stop: int) -> None:
        """Write the unreadable rows that come next, up to the place `stop`."""
        if self._next_place == stop:
            return
        reasons = self.collector.skipped
        for row in self.collector.rows[self._next_place : stop].tolist():
            if row not in reasons:
                return
            writer.write_skipped(row, reasons[row])
            self._next_place += 1
