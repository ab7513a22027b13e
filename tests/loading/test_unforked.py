"""Workers that are not forked, as on macOS and Windows: scripts without a guard, and data that cannot be pickled."""

import multiprocessing
import os
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest

import lightning_data as ld
from lightning_data.loading import workers
from lightning_data.loading.main_script import check_main_script
from lightning_data.loading.workers import WorkerStartError
from tests.trainers import alone

GUARD = 'if __name__ == "__main__":'


def run_as_main(monkeypatch, code, file="train.py"):
    main = types.ModuleType("__main__")
    main.load = check_main_script
    if file is not None:
        main.__file__ = file
    for name in "__main__", "__mp_main__":
        monkeypatch.setitem(sys.modules, name, main)
    exec(compile(code + "\nfinished = True", "train.py", "exec"), vars(main))
    return main.finished


@pytest.mark.parametrize(
    "code",
    [
        "load()",
        "def main():\n  load()\nmain()",
        "import logging\nlogging.getLogger(__name__)\nload()",
        f"load()\n{GUARD}\n  pass",
        "import concurrent.futures as f\nf.ThreadPoolExecutor().submit(load).result()",
    ],
)
def test_loading_outside_a_guard_is_noticed(monkeypatch, code):
    with pytest.raises(WorkerStartError, match=GUARD):
        run_as_main(monkeypatch, code)


@pytest.mark.parametrize(
    "code",
    [
        f"{GUARD}\n  load()",
        f"def main():\n  load()\n{GUARD}\n  main()",
        "def main():\n  if __name__ != '__main__':\n    return\n  load()\nmain()",
        "import multiprocessing\nif multiprocessing.parent_process() is None:\n  load()",
    ],
)
def test_a_guard_in_any_form_is_accepted(monkeypatch, code):
    assert run_as_main(monkeypatch, code)


def test_a_notebook_needs_no_guard_and_standard_input_cannot_have_workers(monkeypatch):
    assert run_as_main(monkeypatch, "load()", file=None)
    with pytest.raises(WorkerStartError, match="standard input"):
        run_as_main(monkeypatch, f"{GUARD}\n  load()", file="<stdin>")


SCRIPT = """
import multiprocessing
import numpy as np
import lightning_data as ld
from lightning_data.loading import workers

multiprocessing.set_start_method("spawn", force=True)
workers.usable_cores = lambda: 2
workers.usable_memory = lambda: 64 << 30
print("the script runs")
for count in None, 2:
    data = ld.ArrayDataModule(
        np.ones((32, 4, 4, 3), np.uint8), train_transforms=np.array, eval_transforms=[], returns=("image",),
        batch_size=1, val_split=0, num_workers=count,
    )
    print(sum(int(images.sum()) for (images,) in data.loader("train")))
"""


def test_a_script_without_a_guard_runs_once_and_stops_only_if_it_chose_its_workers(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(ld.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, tmp_path / "train.py"], capture_output=True, text=True, timeout=300, env=environment
    )
    assert result.stdout.splitlines() == ["the script runs", str(32 * 48)]
    assert "Loading without workers" in result.stderr
    assert result.returncode == 1
    assert GUARD in result.stderr.splitlines()[-1]


class Numbers(ld.Source):
    def __len__(self):
        return 32

    def read(self, rows):
        return np.broadcast_to(rows.astype(np.uint8)[:, None, None, None], (len(rows), 2, 2, 3)).copy()


def with_data_that_workers_cannot_get(obstacle, message):
    multiprocessing.set_start_method("forkserver", force=True)
    multiprocessing.set_forkserver_preload(["lightning_data.loading.loader"])
    sys.modules["__main__"] = sys.modules["__mp_main__"] = notebook = types.ModuleType("__main__")
    workers.usable_cores, workers.usable_memory = lambda: 2, lambda: 64 << 30
    source, transform = np.arange(32, dtype=np.uint8).repeat(12).reshape(32, 2, 2, 3), np.array
    if obstacle == "lambda":
        transform = lambda picture: np.array(picture)  # noqa: E731
    elif obstacle == "lock":
        source = Numbers()
        source.lock = threading.Lock()
    else:
        exec("import numpy\ndef from_a_cell(picture):\n  return numpy.array(picture)", vars(notebook))
        transform = notebook.from_a_cell
    kind = ld.DataModule if obstacle == "lock" else ld.ArrayDataModule
    options = {"batch_size": 1, "val_split": 0, "shuffle": False, "returns": ("image",), "eval_transforms": []}
    with pytest.raises(WorkerStartError, match=f"{message}.*top level of a file.*num_workers=0"):
        list(kind(source, train_transforms=transform, num_workers=1, **options).loader("train"))
    loader = kind(source, train_transforms=transform, **options).loader("train")
    with pytest.warns(UserWarning, match=f"without workers.*{message}"):
        first = list(loader)
    return [int(images.max()) for (images,) in first + list(loader)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a fork server")
@pytest.mark.parametrize(("obstacle", "message"), [("lambda", "<lambda>"), ("lock", "lock"), ("cell", "from_a_cell")])
def test_data_that_workers_cannot_get_is_loaded_without_them_unless_they_were_chosen(obstacle, message):
    assert alone(with_data_that_workers_cannot_get, obstacle, message) == [*range(32), *range(32)]
