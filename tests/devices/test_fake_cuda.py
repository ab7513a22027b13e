"""Every task's batches are finished on a fake CUDA device."""

import importlib
import pkgutil
from functools import cache
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import lightning_data as ld
from lightning_data import tasks
from lightning_data import transforms as T
from lightning_data.loading import prefetch
from lightning_data.loading.batcher import Batcher
from lightning_data.tasks.detection.layouts.base import TargetFormat
from lightning_data.transforms.base import PixelOp
from tests.devices import cases
from tests.devices.fake_cuda import DEVICE, FakeCuda, HostWaitsError, StreamError

pytestmark = pytest.mark.skipif(
    not hasattr(torch._C, "_ensureCUDADeviceGuardSet"), reason="this torch cannot index fake CUDA tensors"
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return cases.write_files(tmp_path_factory.mktemp("files"))


@cache
def module(name, files):
    return cases.make(name, files)


def first_batches(data, device):
    return [next(iter(loader)) for loader in cases.loaders(data, device)]


@cache
def on_the_cpu(name, files):
    return first_batches(module(name, files), "cpu")


def subclasses(base):
    own = [subclass for subclass in base.__subclasses__() if subclass.__module__.startswith("lightning_data.")]
    return set(own).union(*map(subclasses, own))


@cache
def device_methods():
    """Each class of the package that works on the device, and the name of the method that does."""
    for package in tasks, T:
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(found.name)
    return [
        *((op, "apply") for op in subclasses(T.Transform) if op.on_device),
        *((batcher, "finish") for batcher in subclasses(Batcher)),
        *((target_format, "batch") for target_format in subclasses(TargetFormat)),
    ]


@cache
def on_fake_cuda(name, files):
    """A case's first batches, and the classes whose methods were given a tensor on the device."""
    classes = set()

    def watched(method):
        def call(self, *args):
            if any(isinstance(leaf, FakeTensor) for leaf in tree_leaves(args)):
                classes.update(type(self).__mro__)
            return method(self, *args)

        return call

    with pytest.MonkeyPatch.context() as patch, FakeCuda() as cuda:
        for owner, method in device_methods():
            patch.setattr(owner, method, watched(getattr(owner, method)))
        batches = first_batches(module(name, files), "cuda")
        for leaf in tree_leaves(batches):
            cuda.check_arrived(leaf)
    return SimpleNamespace(batches=batches, classes=classes)


@pytest.mark.parametrize("name", cases.CASES)
def test_batches_are_finished_on_cuda_without_a_wait(name, files):
    pairs = cases.paired_tensors(on_fake_cuda(name, files).batches, on_the_cpu(name, files))
    assert {tensor.device for tensor, _ in pairs} == {DEVICE}


class NotTheCpu(TorchFunctionMode):
    """Tensors deny that they are on the CPU, so that the code for other devices runs, and on real values."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return False if function == torch.Tensor.is_cpu.__get__ else function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["recipe: deit", "recipe: cifar10", "objects: huggingface", "label masks", "scores"])
def test_the_code_for_other_devices_gives_the_values_of_the_cpus_kernels(name, files):
    expected = on_the_cpu(name, files)
    with NotTheCpu():
        assert not torch.zeros(1).is_cpu
        batches = first_batches(module(name, files), "cpu")
    assert all(torch.equal(own, other) for own, other in cases.paired_tensors(batches, expected))


def test_the_cases_run_every_device_op_batcher_and_format_on_the_device(files):
    ran = set().union(*(on_fake_cuda(name, files).classes for name in cases.CASES))
    wanted = {owner for owner, _ in device_methods()}
    assert {T.MixUp, T.RandomAffine} <= wanted
    assert {missed.__name__ for missed in wanted - ran} == set(), "Add a case to tests/devices/cases.py."


def test_the_cases_have_every_recipe():
    assert set(cases.RECIPES) == set(ld.recipes.__all__) - {"Recipe"}


class Faulty(PixelOp):
    on_device = True

    def __init__(self, fault):
        self._fault = fault

    def change(self, pixels, images, draws):
        self._fault(pixels)
        return pixels


FAULTS = {
    "a tensor of the host": (lambda pixels: pixels + torch.ones(32), HostWaitsError),
    "numpy": (lambda pixels: pixels.numpy(), HostWaitsError),
    "cpu": (lambda pixels: pixels.cpu(), HostWaitsError),
    "item": (lambda pixels: pixels.max().item(), HostWaitsError),
    "a branch on a value": (lambda pixels: bool(pixels.any()), DataDependentOutputException),
    "a mask as an index": (lambda pixels: pixels[pixels > 0], DynamicOutputShapeException),
    "an array as an index": (lambda pixels: pixels[np.arange(2)], HostWaitsError),
    "a list as an index": (lambda pixels: pixels[:, [2, 1, 0]], HostWaitsError),
    "new_tensor": (lambda pixels: pixels.new_tensor([1, 2]), HostWaitsError),
    "a blocking copy": (lambda pixels: torch.ones(2).to(pixels.device), HostWaitsError),
    "an unpinned copy": (lambda pixels: torch.ones(2).to(pixels.device, non_blocking=True), HostWaitsError),
}


@pytest.mark.parametrize(("fault", "error"), FAULTS.values(), ids=FAULTS)
def test_the_fake_device_finds_a_fault_that_the_cpu_hides(fault, error):
    data = cases.with_ops(None, [cases.NORMALIZE, Faulty(fault)], batch_size=4, num_workers=0)
    next(iter(data.loader("train")))
    with FakeCuda(), pytest.raises(error):
        next(iter(data.loader("train", device="cuda")))


@pytest.mark.parametrize(
    ("arrived", "message"),
    [
        (lambda batch, copied, device: batch, "has not waited"),
        (lambda batch, copied, device: torch.cuda.current_stream(device).wait_event(copied) or batch, "record_stream"),
    ],
)
def test_the_fake_device_finds_a_race_between_streams(arrived, message, files, monkeypatch):
    monkeypatch.setattr(prefetch, "_arrived", arrived)
    with FakeCuda(), pytest.raises(StreamError, match=message):
        first_batches(module("recipe: plain", files), "cuda")


@pytest.mark.parametrize("endless", [False, True])
def test_copying_a_batch_ahead_does_not_move_the_saved_position(endless, files):
    def states(device):
        loader = module("recipe: plain", files).loader("train", device=device, endless=endless)
        return [loader.state_dict() for _ in range(2) for _ in islice(loader, 6)]

    expected = states("cpu")
    with FakeCuda():
        assert states("cuda") == expected


def test_the_batches_before_an_unreadable_row_are_served_though_it_is_read_ahead(tmp_path):
    cases.imagefolder.write(tmp_path, None)
    (tmp_path / "val" / "square" / "square_3.jpg").write_bytes(b"not a picture")  # the tenth row
    data = ld.ImageFolderDataModule(tmp_path, image_size=16, batch_size=4, num_workers=0)
    with FakeCuda():
        batches = iter(data.loader("val", device="cuda"))
        assert [len(next(batches)[0]) for _ in range(2)] == [4, 4]
        with pytest.raises(ld.DataError, match="square_3"):
            next(batches)
