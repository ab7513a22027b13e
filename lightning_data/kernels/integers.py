"""Vectors of 32-bit integers, for formulas that are written in Python and become one stretch of a kernel's code.

They are LLVM's portable vectors, as in `lanes`. Offsets count elements of a contiguous array; see `vector_at`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lightning_data.kernels.arrays import vector_at

_INT = ir.IntType(32)


def _arithmetic(instruction: str) -> Callable[["Integers", Any], "Integers"]:
    return lambda a, b: Integers(a.builder, getattr(a.builder, instruction)(a.value, a.like(b)))


class Integers:
    """A vector, or one of the kernel's own integers. The other operand may also be a number or a list of numbers."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")

    def like(self, other: "Integers | int | list[int]") -> ir.Value:
        """`other` in this one's type."""
        kind = self.value.type
        if not isinstance(other, Integers):
            return kind([other] * kind.count if isinstance(other, int) and isinstance(kind, ir.VectorType) else other)
        if other.value.type == kind:
            return other.value
        first = self.builder.insert_element(kind(None), self.builder.trunc(other.value, _INT), _INT(0))
        return Integers(self.builder, first).pick([0] * kind.count).value

    def pick(self, lanes: Sequence[int], following: "Integers | None" = None) -> "Integers":
        """Some lanes, which are numbered on through `following`."""
        picks = ir.VectorType(_INT, len(lanes))(list(lanes))
        return Integers(self.builder, self.builder.shuffle_vector(self.value, (following or self).value, picks))

    def as_bytes(self) -> "Integers":
        """Clipped to 0..255, and ready to be stored."""
        value = self.value
        for beyond, limit in ("<", self.like(0)), (">", self.like(255)):
            value = self.builder.select(self.builder.icmp_signed(beyond, value, limit), limit, value)
        return Integers(self.builder, self.builder.trunc(value, ir.VectorType(ir.IntType(8), value.type.count)))


class Memory:
    """One of the kernel's arrays, of uint8, int16 or int32."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value) -> None:
        self._builder, self._dtype = builder, kind.dtype
        self._vector_at = partial(vector_at, context, builder, kind, array)

    def load(self, at: Integers, count: int) -> Integers:
        """``array.flat[at : at + count]``."""
        vector = self._builder.load(self._vector_at(at.value, count), align=1)
        widen = self._builder.sext if self._dtype.signed else self._builder.zext
        return Integers(self._builder, widen(vector, ir.VectorType(_INT, count)))

    def store(self, at: Integers, vector: Integers) -> None:
        """``array.flat[at : at + len(vector)] = vector``."""
        self._builder.store(vector.value, self._vector_at(at.value, vector.value.type.count), align=1)


def formula(function: Callable[..., None]) -> Any:
    """Let kernels call `function` with arrays and integers. It runs at compilation, on `Memory` and `Integers`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        def wrapped(kind: types.Type, value: ir.Value) -> Memory | Integers:
            if not isinstance(kind, types.Array):
                return Integers(builder, context.cast(builder, value, kind, types.intp))
            return Memory(context, builder, kind, value)

        function(*map(wrapped, signature.args[0], cgutils.unpack_tuple(builder, args[0])))

    return intrinsic(lambda _, *kinds: (types.void(types.StarArgTuple.from_types(kinds)), generate))


def _word_at(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    place = vector_at(context, builder, signature.args[0], args[0], args[1], 8)
    return builder.bitcast(place, ir.IntType(64).as_pointer())


@intrinsic
def load_word(_: Any, array: Any, at: Any) -> Any:
    """Eight bytes as an int64, with the first as the most significant. Numba runs on little-endian machines only."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.bswap(builder.load(_word_at(context, builder, signature, args), align=1))

    return types.int64(array, types.intp), generate


@intrinsic
def store_word(_: Any, array: Any, at: Any, word: Any) -> Any:
    """The reverse of `load_word`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(builder.bswap(args[2]), _word_at(context, builder, signature, args), align=1)

    return types.void(array, types.intp, types.int64), generate
