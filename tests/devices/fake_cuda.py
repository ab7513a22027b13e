"""A CUDA device for a machine that has none.

Its tensors are torch's fakes, which have shapes and a device but no values. torch refuses to mix them with the CPU's,
and to read them. `FakeCuda` adds the rules about waiting and streams. Tensors on the host stay real.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from lightning_data.loading import prefetch

DEVICE = torch.device("cuda:0")

_READS = {Tensor.numpy, Tensor.tolist, Tensor.item, Tensor.__array__}
_FROM_NUMBERS = {torch.tensor, torch.as_tensor, Tensor.new_tensor}


class HostWaitsError(Exception):
    """On a real GPU, the host would stop here until the device had caught up."""


class StreamError(Exception):
    """On a real GPU, a tensor could be read before its copy has arrived, or be overwritten while it is in use."""


class _Stream:
    """Counts the copies that it was given, and remembers how many of another stream's it has waited for."""

    device = DEVICE

    def __init__(self, device=None):
        self.copies, self.awaited = 0, {}

    def record_event(self):
        return self, self.copies

    def wait_event(self, event):
        stream, copies = event
        self.awaited[stream] = copies


class FakeCuda(TorchFunctionMode):
    """Within this context, ``"cuda"`` is a fake device."""

    def __init__(self):
        super().__init__()
        self._fakes = FakeTensorMode(allow_non_fake_inputs=True)
        self._stream = _Stream()

    def __enter__(self):
        self._patches = ExitStack()
        streams = {"Stream": _Stream, "stream": self._on_stream, "current_stream": lambda device: self._stream}
        self._patches.enter_context(mock.patch.multiple(torch.cuda, **streams))
        self._patches.enter_context(mock.patch("torch.accelerator.is_available", return_value=True))  # so torch pins
        self._patches.enter_context(mock.patch.object(FakeTensor, "record_stream", _record_stream))
        self._patches.callback(prefetch._side_stream.cache_clear)
        prefetch._side_stream.cache_clear()
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        super().__exit__(*error)

    @contextmanager
    def _on_stream(self, stream):
        with mock.patch.object(self, "_stream", stream):
            yield

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        fakes = [leaf for leaf in leaves if isinstance(leaf, FakeTensor)]
        if function is Tensor.pin_memory and not fakes:
            pinned = args[0].clone()
            pinned.is_faked_as_pinned = True
            return pinned
        if not (fakes or any(map(_names_cuda, leaves))):
            return function(*args, **kwargs)
        if function is Tensor.to and not fakes:
            return self._copied(*args, **kwargs)
        for fake in fakes:
            self.check_arrived(fake)
        _check_for_host_data(function, args, leaves)
        with self._fakes:
            result = function(*args, **kwargs)
        if any(isinstance(leaf, FakeTensor) and leaf.is_cpu for leaf in tree_leaves(result)):
            raise HostWaitsError(f"{function.__name__} copies to the host.")
        return result

    def check_arrived(self, tensor):
        """Raise unless the current stream may use a tensor."""
        stream, number = getattr(tensor, "copied_on", (self._stream, 0))
        if stream is self._stream:
            return
        if self._stream.awaited.get(stream, 0) < number:
            raise StreamError("The current stream has not waited for a copy.")
        if getattr(tensor, "recorded_for", None) is not self._stream:
            raise StreamError("A tensor of another stream is used without record_stream.")

    def _copied(self, tensor, device, non_blocking=False):
        if not (non_blocking and getattr(tensor, "is_faked_as_pinned", False)):
            raise HostWaitsError("A copy to the device blocks, or comes from memory that is not pinned.")
        shape, strides, dtype = tensor.shape, torch.empty_like(tensor).stride(), tensor.dtype
        with self._fakes:
            fake = torch.empty_strided(shape, strides, dtype=dtype, device=DEVICE)
        self._stream.copies += 1
        fake.copied_on = self._stream, self._stream.copies
        return fake


def _record_stream(tensor, stream):
    tensor.recorded_for = stream


def _names_cuda(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


def _check_for_host_data(function, args, leaves):
    """torch lets these calls cross between the host and the device, by a copy that blocks."""
    if function in _READS:
        raise HostWaitsError(f"{function.__name__} reads values from the device.")
    on_host = [leaf for leaf in leaves if isinstance(leaf, Tensor | np.ndarray) and not isinstance(leaf, FakeTensor)]
    is_indexed_by_list = False
    if function in (Tensor.__getitem__, Tensor.__setitem__):
        indices = args[1] if isinstance(args[1], tuple) else [args[1]]
        is_indexed_by_list = any(isinstance(index, list) for index in indices)
    if function in _FROM_NUMBERS or is_indexed_by_list or any(leaf.ndim for leaf in on_host):
        raise HostWaitsError(f"{function.__name__} takes data from the host.")
