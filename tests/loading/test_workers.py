"""Workers as processes: what they share, what they cost, and how they end."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import lightning_data as ld
from lightning_data.loading import workers
from lightning_data.loading.handover import SharedMemoryCollate
from tests.trainers import alone, signal_own_group, tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MB = 1 << 20


def noise(count, side):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)


def unchanged(source, **options):
    """Batches of (uint8 image, source row) from two workers."""
    options = {"batch_size": 4, "num_workers": 2, "val_split": 0, "returns": ("image", "source_index")} | options
    kind = ld.DataModule if isinstance(source, ld.Source) else ld.ArrayDataModule
    return kind(source, train_transforms=options.pop("ops", []), eval_transforms=[], **options)


def assert_holds(batches, images):
    for pixels, rows in batches:
        np.testing.assert_array_equal(pixels.permute(0, 2, 3, 1), images[rows.numpy()])


def workers_of(loader):
    return [psutil.Process(worker.pid) for worker in loader._iterator._workers]


def test_kept_batches_are_never_overwritten_and_hold_no_descriptors():
    loader = unchanged(images := noise(160, 96)).loader("train")
    next(iter(loader))
    descriptors = psutil.Process().num_fds()
    kept = [batch for _ in range(2) for batch in loader]
    assert psutil.Process().num_fds() <= descriptors
    del loader
    assert len(kept) == 80
    assert_holds(kept, images)


def test_whatever_a_callable_returns_arrives_as_it_does_without_workers():
    def odd(picture):
        pixels = torch.from_numpy(np.array(picture))
        return {"turned": pixels.permute(2, 1, 0), "flag": pixels[0, 0, 0] > 127, "none": pixels[:0]} | {
            "coarse": pixels.bfloat16()
        }

    here, there = (list(unchanged(noise(8, 5), ops=odd, num_workers=n).loader("train")) for n in (0, 2))
    torch.testing.assert_close(there, here, rtol=0, atol=0)


class Faulty(ld.Source):
    def __init__(self, error):
        self.error = error

    def __len__(self):
        return 16

    def read(self, rows):
        if 9 in rows:
            raise self.error("row 9 is torn")
        return noise(16, 4)[rows]


@pytest.mark.parametrize(("error", "message"), [(ld.DataError, "^row 9 is torn$"), (KeyError, "row 9 is torn")])
def test_an_error_in_a_worker_surfaces_at_its_batch_and_the_loader_goes_on_working(error, message):
    loader = unchanged(Faulty(error), shuffle=False).loader("train")
    for _ in range(2):
        batches = iter(loader)
        assert_holds([next(batches), next(batches)], noise(16, 4))
        with pytest.raises(error, match=message):
            next(batches)


def with_a_killed_worker():
    loader = unchanged(images := noise(64, 96)).loader("train")
    batches = iter(loader)
    next(batches)
    first = workers_of(loader)
    with pytest.raises(RuntimeError, match=f"worker .*{first[0].pid}"):
        first[0].kill(), list(batches)
    assert_holds(again := list(loader), images)
    del loader, batches
    gc.collect()
    return len(again), psutil.Process().children()


def test_a_killed_worker_is_named_and_the_next_pass_starts_new_ones():
    assert alone(with_a_killed_worker) == (16, [])


def interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    loader = unchanged(images := noise(64, 96)).loader("train")
    list(loader)
    with pytest.raises(KeyboardInterrupt):
        signal_own_group(signal.SIGINT), time.sleep(60)
    for worker in loader._iterator._workers:
        worker.join(60)
    assert_holds(again := list(loader), images)
    del loader
    return len(again), multiprocessing.active_children()


def test_after_ctrl_c_the_same_loader_works_as_in_a_notebook():
    assert alone(interrupted) == (16, [])


def orphaning(path, method):
    main, forks = os.getpid(), []

    def start_the_second_worker_too_late():
        while len(forks) == 2 and os.getppid() == main:
            time.sleep(0.01)

    multiprocessing.set_start_method(method, force=True)
    multiprocessing.set_forkserver_preload([__name__, "lightning_data.datamodules.arrays"])
    loader = unchanged(noise(64, 96)).loader("train")
    os.register_at_fork(before=lambda: forks.append(None), after_in_child=start_the_second_worker_too_late)
    next(iter(loader))
    path.write_text(" ".join(str(worker.pid) for worker in workers_of(loader)))
    os.kill(main, signal.SIGKILL)


@pytest.mark.parametrize(("method", "seconds"), [("fork", 2), ("forkserver", 10)])  # the latter may still be starting
def test_workers_do_not_outlive_a_killed_main_process(tmp_path, method, seconds):
    assert alone(orphaning, tmp_path / "pids", method) is None  # it returns once forked ones too have closed the pipe
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    left = [process for process in psutil.process_iter() if process.pid in pids]
    assert len(pids) == 2
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(left, seconds)[1])


def footprint():
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(0.05)  # one that was told to stop
    family = [psutil.Process(), *psutil.Process().children()]
    counts = len(family), sum(p.num_fds() for p in family), sum(p.num_threads() for p in family)
    return counts, sum(process.memory_info().rss for process in family)


def over_time():
    data = unchanged(noise(16, 96))
    gc.disable()  # nothing may depend on it
    loader, found = data.loader("train"), []
    for epoch in range(200):
        assert len(list(loader)) == 4
        if epoch in (19, 199):
            found.append(footprint())
    del loader
    for number in range(12):
        next(iter(data.loader("train")))
        if number in (1, 11):
            found.append(footprint())
    return found


def test_processes_descriptors_threads_and_memory_stay_level_over_200_epochs_and_abandoned_loaders():
    early, late, few, many = alone(over_time)
    assert (late[0], many[0], many[0][0]) == (early[0], few[0], 1)
    assert late[1] - early[1] < 8 * MB  # 180 epochs are 80 MB of pixels
    assert many[1] - few[1] < 4 * MB


class Mixed(ld.Source):
    """32 MB in each of the forms that sources keep. Reading touches all of them."""

    def __init__(self, folder):
        images = noise(2730, 64)
        np.save(folder / "images.npy", images)
        self.forms = [
            images,
            np.ascontiguousarray(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1),
            np.repeat(images, 2, axis=0)[::2],
            np.load(folder / "images.npy", mmap_mode="r")[::-1][::-1],
            torch.from_numpy(images.copy()),
        ]

    def __len__(self):
        return 2730

    def read(self, rows):
        assert len({int(np.asarray(form).max()) for form in self.forms}) == 1
        return np.minimum.reduce([np.asarray(form)[rows] for form in self.forms])


def memory_of_workers(folder, method, count):
    """The megabytes that each worker has read from shared memory and from the file, and which shared blocks it has."""
    multiprocessing.set_start_method(method, force=True)
    multiprocessing.set_forkserver_preload([__name__, "lightning_data.datamodules.arrays"])
    source = Mixed(folder)
    loader = unchanged(source, train_subset=8, subset_method="first", num_workers=count).loader("train")
    assert_holds(list(loader), source.forms[0])
    maps = [worker.memory_maps() for worker in workers_of(loader)]
    return [
        {name: sum(part.rss for part in parts if name in part.path) // MB for name in ("memfd:", "images.npy")}
        | {
            "blocks": {
                line.split()[4]
                for line in Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
                if "memfd:" in line
            }
        }
        for parts, worker in zip(maps, workers_of(loader), strict=True)
    ]


@pytest.mark.parametrize(("method", "count"), [("forkserver", 2), ("spawn", 1)])
def test_workers_that_are_not_forked_attach_to_one_copy_of_the_arrays(tmp_path, method, count):
    found = alone(memory_of_workers, tmp_path, method, count)
    assert found == [found[0]] * count
    assert len(found[0]["blocks"]) == 1
    assert found[0]["memfd:"] == pytest.approx(4 * 32, abs=2)
    assert found[0]["images.npy"] == pytest.approx(32, abs=2)


SMALL_SHM = """
import gc, os, re, numpy as np, shutil, lightning_data as ld
assert shutil.disk_usage("/dev/shm").total == 64 << 20
images = np.arange(512).astype(np.uint8)[:, None, None, None] + np.zeros((224, 224, 3), np.uint8)
data = ld.ArrayDataModule(images, val_split=0, batch_size=256, num_workers=2, returns=("image",), train_transforms=[])
print(sum(int(batch[:, 2, -1, -1].sum()) for (batch,) in list(data.loader("train"))))

def with_room(size):
    filler = open("/dev/shm/filler", "wb")
    os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage("/dev/shm").free - size)
    return len(list(data.loader("train")))

try:
    with_room(4096)
except OSError as error:
    message = error.strerror
print(message)
gc.collect()
print(with_room(int(re.search(r"(\\d+) KB", message)[1]) << 10))
"""


def test_batches_larger_than_dockers_shared_memory_arrive_and_a_full_one_is_named_with_the_room_needed():
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"]
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    result = subprocess.run([*mount, sys.executable, "-c", SMALL_SHM], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    total, message, batches = result.stdout.splitlines()
    assert (int(total), int(batches)) == (2 * sum(range(256)), 2)
    assert "/dev/shm is full" in message


def with_a_limit_on_file_size():
    import resource

    images = noise(128, 96)
    list(unchanged(images).loader("train"))  # kernels are cached before the limit holds
    resource.setrlimit(resource.RLIMIT_FSIZE, (MB, MB))
    assert_holds(list(unchanged(images).loader("train")), images)
    with pytest.raises(OSError, match="ulimit -f"):
        list(unchanged(images, batch_size=8).loader("train"))
    return True


def test_batches_fit_within_a_limit_on_file_size_or_name_it():
    assert alone(with_a_limit_on_file_size)


class Threads(ld.Source):
    def __len__(self):
        return 8

    def read(self, rows):
        most = max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info()))
        return np.full((len(rows), 1, 1, 3), most, np.uint8)


def test_a_worker_keeps_to_one_thread():
    with threadpool_limits(3, "blas"):
        assert Threads().read([0]).max() == 3
        assert {int(images.max()) for images, _ in unchanged(Threads()).loader("train")} == {1}


@pytest.mark.parametrize(
    ("cores", "ranks", "steps", "expected"),
    [(2, 1, 99, 2), (2, 2, 99, 0), (64, 8, 99, 7), (64, 1, 99, 16), (64, 1, 3, 3)],
)
def test_ranks_share_the_cores(monkeypatch, cores, ranks, steps, expected):
    monkeypatch.setattr(workers, "usable_cores", lambda: cores)
    monkeypatch.setattr(workers, "default_start_method", lambda: "fork")
    assert workers.suitable_workers(steps, ranks) == expected


@pytest.mark.parametrize(
    ("gigabytes", "ranks", "steps", "expected"),
    [(16, 1, 9999, 5), (8, 1, 9999, 2), (4, 1, 9999, 0), (64, 4, 9999, 5), (512, 1, 50, 3), (512, 1, 31, 0)],
)
def test_workers_that_are_not_forked_must_repay_their_start_and_fit_in_memory(
    monkeypatch, gigabytes, ranks, steps, expected
):
    monkeypatch.setattr(workers, "usable_cores", lambda: 64)
    monkeypatch.setattr(workers, "usable_memory", lambda: gigabytes << 30)
    monkeypatch.setattr(workers, "default_start_method", lambda: "spawn")
    assert workers.suitable_workers(steps, ranks) == expected


@pytest.mark.parametrize(("limit", "expected"), [("max\n", psutil.virtual_memory().total), ("1048576\n", MB)])
def test_a_containers_limit_bounds_the_memory(monkeypatch, tmp_path, limit, expected):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(workers, "_CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "missing"])
    assert workers.usable_memory.__wrapped__() == pytest.approx(expected, rel=0.01)


def test_a_batch_that_was_overwritten_before_it_was_read_is_an_error():
    collate = SharedMemoryCollate(workers=1, prefetch_factor=1)
    values = [torch.full((3,), number) for number in range(3)]
    handles = list(torch.utils.data.DataLoader(values, batch_size=None, num_workers=1, collate_fn=collate))
    assert [handle.collect().tolist() for handle in handles[1:]] == [[1, 1, 1], [2, 2, 2]]
    with pytest.raises(RuntimeError, match="overwrote a batch"):
        handles[0].collect()


def test_a_forked_worker_does_not_collect_its_parents_garbage(tmp_path):
    """It may hold CUDA tensors, pinned memory and events. Freeing them calls CUDA, which a forked process must not."""

    class Garbage:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    def collecting(image):
        gc.collect()
        return image

    loader = tiny(train_transforms=[collecting], eval_transforms=[], num_workers=1).loader("train")
    garbage = Garbage()
    garbage.cycle = garbage
    gc.collect()  # which makes it old, so that it is still there when the worker starts
    del garbage
    next(iter(loader))
    gc.collect()
    assert [file.name for file in tmp_path.iterdir()] == [str(os.getpid())]
