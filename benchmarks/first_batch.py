"""The wait for the first batch of the workload ``vit`` after an install, when no kernel is compiled yet."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import inputs, peers

_PROGRAM = """
import sys, time
import lightning_data as ld
data = ld.ImageFolderDataModule(sys.argv[1], recipe="vit", batch_size=64, val_split=0, num_workers=0)
start = time.process_time()
next(iter(data.loader("train")))
print(time.process_time() - start)
"""


def first_batch(python: Path, folder: Path, root: Path) -> float:
    """The CPU-seconds from asking for a loader to having a batch, in a new process that is started in `folder`."""
    with tempfile.TemporaryDirectory() as kernels:
        command, env = [python, "-E", "-c", _PROGRAM, root], os.environ | {"NUMBA_CACHE_DIR": kernels}
        return float(subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout)


def measure() -> list[tuple[str, str]]:
    """What was measured, and the figure."""
    with tempfile.TemporaryDirectory() as name:
        root = inputs.imagenet(Path(name), 64)
        ours = first_batch(Path(sys.executable), peers.CHECKOUT, root)
        rows = [("The first `vit` batch, with no kernel compiled (CPU time)", f"{ours:.1f} s")]
        if peers.is_installed("release"):
            before = first_batch(peers.python_of("release"), Path(name), root)
            rows.append(("The same in the first release", f"{before:.1f} s, {before / ours:.1f} times as long"))
    return rows


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
