"""The first release of this package, on the workloads that it has."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers import serve


class _SixEpochs:
    """The images of six epochs of a detection loader, as in `workloads`."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.batches = batches

    def __iter__(self) -> Any:
        return ((batch["pixel_values"],) for _ in range(6) for batch in self.batches)


def loader(workload: str, data: Path) -> Iterable[Any]:
    import lightning_data as ld

    if Path(ld.__file__).parents[1] == Path.cwd():
        raise RuntimeError("The environment `release` does not have a lightning_data of its own.")
    if workload == "small":
        with np.load(data) as arrays:
            rows = arrays["images"], arrays["labels"]
        return ld.ArrayDataModule(rows, recipe="cifar10", batch_size=256, val_split=0, num_workers=0).loader("train")
    if workload == "detr":
        module = ld.CocoDataModule(data, target_format="huggingface", batch_size=2, num_workers=0)
        return _SixEpochs(module.loader("train"))
    extras: dict[str, dict[str, Any]] = {"cached": {"cache": data.parent / "release"}, "vit": {"recipe": "vit"}}
    options = extras.get(workload, {})
    return ld.ImageFolderDataModule(data, batch_size=64, val_split=0, num_workers=0, **options).loader("train")


if __name__ == "__main__":
    sys.path.append(sys.path.pop(0))  # the installed package comes before the checkout's
    torch.set_num_threads(1)
    serve(loader)
