"""Loaders that need a virtual environment of their own. Each runs in a process that loads an epoch when told to."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.timing import Pass, passes

CHECKOUT = Path(__file__).resolve().parents[2]
_ENVIRONMENTS = Path(os.environ.get("LIGHTNING_DATA_PEERS", CHECKOUT / ".peers"))


def folder_of(peer: str) -> Path:
    """Where the peer's environment is, if it is installed."""
    return _ENVIRONMENTS / peer


def python_of(peer: str) -> Path:
    """The interpreter of the peer's environment."""
    return folder_of(peer) / "bin" / "python"


def is_installed(peer: str) -> bool:
    """Whether the peer's environment exists."""
    return python_of(peer).exists()


def output_of(peer: str, module: str, *arguments: str) -> str:
    """What a module of this package prints when it is run once in the peer's environment."""
    command = [python_of(peer), "-m", f"{__name__}.{module}", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def started(peer: str, workload: str, data: Path) -> Iterator[Pass]:
    """Passes over a workload in the peer's process."""
    command = [python_of(peer), "-m", f"{__name__}.with_{peer}", workload, data]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def one() -> float:
            assert process.stdin is not None
            assert process.stdout is not None
            print(file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("rate "):
                    return float(line.split()[1])
            raise RuntimeError(f"{peer} failed on the workload {workload}; its error is above.")

        yield one


def serve(loader: Callable[[str, Path], Iterable[Any]]) -> None:
    """The peer's side of `started`."""
    one = passes(loader(sys.argv[1], Path(sys.argv[2])))
    for _ in sys.stdin:
        print("\nrate", one(), flush=True)
