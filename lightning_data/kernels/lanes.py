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
    """``array.flat[offset : offset + LANES] = lanes``; rounded and clipped, if the array holds bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for part, place in enumerate(_places(context, builder, array, args[0], args[1])):
            floats = builder.extract_value(args[2], part)
            builder.store(_to_bytes(builder, floats) if array.dtype == types.uint8 else floats, place, align=1)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def stream(_: Any, array: Any, offset: Any, lanes: Any) -> Generated:
    """Like `store`, but past the caches, for floats that begin on a cache line. `end_streams` must follow."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for part, place in enumerate(_places(context, builder, array, args[0], args[1])):
            instruction = builder.store(builder.extract_value(args[2], part), place, align=4 * SIDE)
            instruction.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def end_streams(_: Any) -> Generated:
    """Wait until other threads can see what has been streamed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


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


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """Some vectors end to end. Their number is a power of two."""
    while len(vectors) > 1:
        picks = list(range(2 * vectors[0].type.count))
        vectors = [_shuffle(builder, vectors[at], vectors[at + 1], picks) for at in range(0, len(vectors), 2)]
    return vectors[0]


def _transposed_blocks(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each of the square blocks that lie side by side in some rows, by interleaving the rows in pairs."""
    side, half = len(rows), len(rows) // 2
    front = [lane - lane % side + lane % side // 2 + lane % 2 * SIDE for lane in range(SIDE)]
    back = [lane + half for lane in front]
    for _ in range(half.bit_length()):
        rows = [_shuffle(builder, rows[n], rows[n + half], picks) for n in range(half) for picks in (front, back)]
    return rows


@intrinsic
def transpose(_: Any, tile: Any, column: Any, out: Any, offset: Any, stride: Any) -> Generated | None:
    """Write ``tile[:, column : column + SIDE].T`` as rows `stride` apart, to an array of the same dtype.

    Shuffles are quick only within 128 bits, so blocks of that width are put in their places as they are loaded.
    """
    side = 128 // tile.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index = args[1].type
        for left in range(0, SIDE, side):
            starts = (builder.add(args[1], index(row * LANES + left)) for row in range(SIDE))
            pieces = [builder.load(vector_at(context, builder, tile, args[0], at, side), align=1) for at in starts]
            rows = [_joined(builder, pieces[row::side]) for row in range(side)]
            for n, row in enumerate(_transposed_blocks(builder, rows), left):
                at = builder.add(args[3], builder.mul(args[4], index(n)))
                builder.store(row, vector_at(context, builder, out, args[2], at, SIDE), align=1)

    return (types.void(tile, types.intp, out, types.intp, types.intp), generate) if tile.dtype == out.dtype else None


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
