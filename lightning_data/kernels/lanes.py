"""Many floats at a time, for loops that LLVM does not vectorise by itself.

These are LLVM's portable vectors, which become AVX-512, AVX2 or NEON as the processor allows. Offsets count
elements of a contiguous array, whatever its shape. The kernels check bounds outside their loops; see `vector_at`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from lightning_data.kernels.arrays import Generated, vector_at

SIDE = 16
LANES = 3 * SIDE  # three channels at once; a loop over fewer spends its time on counting
_FLOATS = ir.VectorType(ir.FloatType(), SIDE)
_PARTS = range(LANES // SIDE)  # LLVM takes apart a vector whose length is no power of two
_INT = ir.IntType(32)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(_FLOATS, len(_PARTS)))


def _places(context: Any, builder: Any, kind: types.Array, array: Any, offset: Any) -> list[Any]:
    """Pointers to the vectors of ``array.flat[offset : offset + LANES]``."""
    whole = vector_at(context, builder, kind, array, offset, LANES)
    first = builder.bitcast(whole, ir.VectorType(context.get_data_type(kind.dtype), SIDE).as_pointer())
    return [builder.gep(first, [_INT(part)]) for part in _PARTS]


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _to_bytes(builder: Any, floats: Any) -> Any:
    ints = ir.VectorType(_INT, SIDE)
    vector = builder.fptosi(builder.fadd(floats, ir.Constant(floats.type, [0.5] * SIDE)), ints)
    for beyond, limit in ("<", ir.Constant(ints, [0] * SIDE)), (">", ir.Constant(ints, [255] * SIDE)):
        vector = builder.select(builder.icmp_signed(beyond, vector, limit), limit, vector)
    return builder.trunc(vector, ir.VectorType(ir.IntType(8), SIDE))


@intrinsic
def splat(_: Any, array: Any, offset: Any) -> Generated:
    """The float32 ``array.flat[offset]`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(vector_at(context, builder, array, args[0], args[1], 1), align=1)
        return cgutils.pack_array(builder, [_shuffle(builder, value, value, [0] * SIDE)] * len(_PARTS))

    return _lanes(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Generated:
    """``array.flat[offset : offset + LANES]`` as floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [builder.load(place, align=1) for place in _places(context, builder, array, args[0], args[1])]
        floats = [builder.uitofp(part, _FLOATS) for part in parts] if array.dtype == types.uint8 else parts
        return cgutils.pack_array(builder, floats)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Generated:
    """``array.flat[offset : offset + LANES] = lanes``, for a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for part, place in enumerate(_places(context, builder, array, args[0], args[1])):
            builder.store(builder.extract_value(args[2], part), place, align=1)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Generated:
    """Ask for ``array.flat[offset]`` to be brought into the cache. An offset outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        place = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        hint = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        builder.call(function, [place, _INT(0), _INT(2), _INT(1)])  # to read, from the second level, as data

    return types.void(array, types.intp), generate


@intrinsic
def transpose(_: Any, tile: Any, column: Any, out: Any, offset: Any, stride: Any) -> Generated:
    """Write ``tile[:, column : column + SIDE].T`` as rows `stride` apart; rounded and clipped, if `out` holds bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index = args[1].type
        starts = (builder.add(args[1], index(row * LANES)) for row in range(SIDE))
        rows = [builder.load(vector_at(context, builder, tile, args[0], start, SIDE), align=1) for start in starts]
        for bit in 1, 2, 4, 8:  # swap the off-diagonal blocks of each size
            upper = [SIDE + lane - bit if lane & bit else lane for lane in range(SIDE)]
            lower = [SIDE + lane if lane & bit else lane + bit for lane in range(SIDE)]
            rows = [_shuffle(builder, rows[n & ~bit], rows[n | bit], lower if n & bit else upper) for n in range(SIDE)]
        for n, row in enumerate(rows):
            place = vector_at(
                context, builder, out, args[2], builder.add(args[3], builder.mul(args[4], index(n))), SIDE
            )
            builder.store(_to_bytes(builder, row) if out.dtype == types.uint8 else row, place, align=1)

    return types.void(tile, types.intp, out, types.intp, types.intp), generate


@intrinsic(prefer_literal=True)
def split_channels(
    _: Any, pixels: Any, at: Any, planes: Any, to: Any, plane: Any, channels: Any, mirror: Any
) -> Generated:
    """Copy SIDE interleaved pixels to planes that lie `plane` elements apart. `channels` must be a constant."""
    count = channels.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = builder.load(vector_at(context, builder, pixels, args[0], args[1], SIDE * count), align=1)
        with builder.if_else(cgutils.as_bool_bit(builder, args[6])) as branches:
            for branch, lanes in zip(branches, (range(SIDE)[::-1], range(SIDE)), strict=True):
                with branch:
                    for channel in range(count):
                        offset = builder.add(args[3], builder.mul(args[4], args[4].type(channel)))
                        values = _shuffle(builder, vector, vector, [lane * count + channel for lane in lanes])
                        builder.store(values, vector_at(context, builder, planes, args[2], offset, SIDE), align=1)

    return types.void(pixels, types.intp, planes, types.intp, types.intp, channels, types.boolean), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, lanes) for lanes in args), strict=True)
        return cgutils.pack_array(builder, [getattr(builder, instruction)(a, b) for a, b in pairs])

    type_callable(operation)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
