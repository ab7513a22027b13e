"""The callback that writes a report of a validation or a test."""

import os
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.signature_utils import is_param_in_hook_signature

from lightning_data.errors import DataError
from lightning_data.results.destination import checked_path, text_file
from lightning_data.results.mask_sections import MaskTally
from lightning_data.results.outputs import Collector, Outputs


class EvaluationReport(Callback):
    """Writes a page for each ``trainer.validate`` or ``trainer.test``: scores by class, confusions and worst mistakes.

    It calls the model's ``predict_step`` on each batch, which must return what `PredictionFile` takes. The validations
    within a fit are left alone.

    Args:
        path: An ``.html`` file, which holds its own pictures. It is written on the machine of rank 0.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = checked_path(path, [".html", ".htm"])
        self._collector: Collector | None = None
        self._outputs: list[Outputs] = []
        self._tally: MaskTally | None = None

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == TrainerFn.VALIDATING:
            self._begin(trainer, trainer.val_dataloaders)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._begin(trainer, trainer.test_dataloaders)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if self._collector is None:
            return
        takes_number = is_param_in_hook_signature(pl_module.predict_step, "batch_idx", min_args=2)
        arguments = (batch, batch_idx) if takes_number else (batch,)
        with trainer.precision_plugin.predict_step_context():
            returned = pl_module.predict_step(*arguments)
        joined = self._collector.joined(returned, batch_idx)
        if trainer.is_global_zero:
            from lightning_data.results.sections import needed_of

            if self._tally is not None:
                self._tally.add(joined)
            self._outputs.append(needed_of(joined, self._collector.learnt.kind))

    on_test_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._write(trainer, "val")

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._write(trainer, "test")

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._collector, self._outputs, self._tally = None, [], None

    def _begin(self, trainer: Trainer, loader: Any) -> None:
        collector = Collector(trainer, loader, "A report")
        if not collector.source.row_targets.labelled()[collector.rows].any():
            raise DataError("A report compares predictions with labels, and this split has none. Predict on it.")
        if collector.learnt.kind == "segmentation":
            self._tally = MaskTally(collector)
        self._collector = collector

    def _write(self, trainer: Trainer, split: str) -> None:
        collector, outputs, tally = self._collector, self._outputs, self._tally
        self._collector, self._outputs, self._tally = None, [], None
        if collector is None:
            return
        if trainer.is_global_zero:
            from lightning_data.results.sections import report_page  # which loads scikit-learn and matplotlib

            with text_file(self.path) as file:
                file.write(report_page(collector, split, outputs, tally, type(trainer.lightning_module).__name__))
        trainer.strategy.barrier()
