"""Each run is a process of its own, since numba reads its cache when a module is imported."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lightning_data

MODULE = """
from numba import types
from lightning_data.kernels.compiler import kernel

@kernel((types.int64,))
def double(number):
    return 2 * number

@kernel((types.int64,))
def triple(number):
    return 3 * number
"""


@pytest.fixture
def run(tmp_path):
    """Call two small kernels, and return what was said. Their cache is `tmp_path / "cache"`."""
    (tmp_path / "tiny.py").write_text(MODULE, "utf-8")
    package_folder = Path(lightning_data.__file__).parents[1]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(package_folder)}

    def run():
        command = [sys.executable, "-c", "import tiny; print(tiny.double(4), tiny.triple(4))"]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
        assert result.stdout == "8 12\n", result.stderr
        return result.stderr

    return run


def test_compiling_is_announced_once_and_loading_is_silent(run):
    assert run().count("compiling") == 1
    assert run() == ""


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
