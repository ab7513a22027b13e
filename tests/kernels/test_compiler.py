"""Each run is a process of its own, since a process compiles or loads a kernel only once."""

import multiprocessing
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lightning_data

MODULE = """
from numba import types
from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads

@kernel((types.int64,))
def double(number):
    return 2 * number

@kernel((types.int64,))
def triple(number):
    return 3 * number

@kernel(*((reads(pixel, 1),) for pixel in PIXEL_TYPES))
def first(pixels):
    return pixels[0]
"""

WORKERS = """
import multiprocessing, sys, numpy as np, tiny
from numba.core import event

class Reporter(event.Listener):
    def on_start(self, started):
        print("begins", started.data["args"][0].dtype, file=sys.stderr, flush=True)

    def on_end(self, _):
        pass

event.register("numba:compile", Reporter())

def work(together):
    together.wait()
    assert tiny.first(np.full(1, 7, np.uint8)) == tiny.first(np.full(1, 7, np.float32)) == 7

if __name__ == "__main__":
    tiny.first.prepare()
    print("prepared", file=sys.stderr, flush=True)
    context = multiprocessing.get_context(sys.argv[1])
    together = context.Barrier(2)
    workers = [context.Process(target=work, args=(together,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    print(8, 12)
"""


@pytest.fixture
def run(tmp_path):
    """Run a program, or else two small kernels, and return what was said. The cache is `tmp_path / "cache"`."""
    (tmp_path / "tiny.py").write_text(MODULE, "utf-8")
    package_folder = Path(lightning_data.__file__).parents[1]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(package_folder)}

    def run(*program):
        command = [sys.executable, *(program or ["-c", "import tiny; print(tiny.double(4), tiny.triple(4))"])]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
        assert result.stdout == "8 12\n", result.stderr
        return result.stderr

    return run


def test_compiling_is_announced_once_and_loading_is_silent(run):
    assert run().count("compiling") == 1
    assert run() == ""


@pytest.mark.parametrize("start_method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_type_is_compiled_only_when_it_is_needed_and_by_one_worker(run, tmp_path, start_method):
    (tmp_path / "workers.py").write_text(WORKERS, "utf-8")
    before, after = run("workers.py", start_method).split("prepared")
    assert re.findall(r"begins (\w+)", before) == ["uint8"]
    assert re.findall(r"begins (\w+)", after) == ["float32"]


def test_damaged_files_in_the_cache_are_replaced(run, tmp_path):
    run()
    (index,) = (tmp_path / "cache").rglob("*double*.nbi")
    (code,) = (tmp_path / "cache").rglob("*triple*.nbc")
    index.write_bytes(b"")
    code.write_bytes(code.read_bytes()[:100])
    assert "compiling" in run()
    assert run() == ""


def test_a_file_that_cannot_be_replaced_is_named_and_the_kernel_still_runs(run, tmp_path):
    run()
    (index,) = (tmp_path / "cache").rglob("*double*.nbi")
    index.unlink()
    index.mkdir()
    message = run()
    assert index.name in message
    assert "NUMBA_CACHE_DIR" in message
