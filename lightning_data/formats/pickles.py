"""Reading pickled dicts of arrays and lists, as CIFAR's, in a way that cannot run code.

Not even NumPy's own constructors are reached: they take sizes, and pointers for object arrays, on trust.
"""

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from lightning_data.errors import DataError


def unpickle(data: bytes, name: str) -> dict[str, Any]:
    """The dict in a pickle of Python 2 or 3. Anything else raises a `DataError` that calls the file `name`.

    Keys become text. Values are plain data (the strings of Python 2 as bytes) or arrays of numbers, maybe read-only.
    """
    try:
        content = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        if not isinstance(content, dict):
            raise TypeError(f"it holds a {type(content).__name__}, not a dict")
        return {_text(key): value.array if isinstance(value, _Array) else value for key, value in content.items()}
    except Exception as error:  # pickle documents no limit to what damaged input may raise
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise DataError(f"{name} is cut off, damaged or not a pickle of arrays ({cause}). Fetch it again.") from None


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


class _Dtype:
    def __init__(self, code: str | bytes, *flags: object) -> None:
        self.dtype = np.dtype(_text(code))
        if self.dtype.kind not in "biuf":
            raise TypeError(f"it holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))  # type: ignore[arg-type]


class _Array:
    array: np.ndarray

    def __init__(self, *placeholders: object) -> None:
        """The shape and the values follow as state."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, (), "C").item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocols before 3
    "__builtin__.bytes": lambda: b"",
}


class _Unpickler(pickle._Unpickler):
    """The one written in Python: the one in C allocates whatever size a damaged file claims."""

    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise pickle.UnpicklingError(f"it would call {module}.{name}, which is not allowed")
        return partial(stand_in)  # a new object, as a pickle can set attributes on whatever it is handed

    # A bytearray would be allocated before it is read, so it is read as bytes.
    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]
    }
