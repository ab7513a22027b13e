"""Sixteen floats at a time, for loops that LLVM does not vectorise by itself.

These are LLVM's portable vectors, which become AVX-512, AVX2 or NEON as the processor allows. Offsets count
elements of a contiguous array, whatever its shape. Nothing here checks bounds: the kernels do, outside their loops.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)

Generated = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and the function that writes its code


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int = LANES) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


@intrinsic
def splat(_: Any, value: Any) -> Generated:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), args[0], _INT(0))
        return _shuffle(builder, vector, vector, [0] * LANES)

    return _lanes(types.float32), generate


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Generated:
    """``array.flat[offset : offset + 16]`` as floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_pointer(context, builder, array, *args), align=1)
        return builder.uitofp(vector, _FLOATS) if array.dtype == types.uint8 else vector

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Generated:
    """``array.flat[offset : offset + 16] = lanes``, rounded and clipped if the array holds bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = args[2]
        if array.dtype == types.uint8:
            ints = ir.VectorType(_INT, LANES)
            vector = builder.fptosi(builder.fadd(vector, ir.Constant(_FLOATS, [0.5] * LANES)), ints)
            for beyond, limit in ("<", ir.Constant(ints, [0] * LANES)), (">", ir.Constant(ints, [255] * LANES)):
                vector = builder.select(builder.icmp_signed(beyond, vector, limit), limit, vector)
            vector = builder.trunc(vector, ir.VectorType(ir.IntType(8), LANES))
        builder.store(vector, _pointer(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, _lanes), generate


@intrinsic
def transpose(_: Any, array: Any, offset: Any) -> Generated:
    """Transpose, in place, the 16 x 16 elements that begin at `offset`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _pointer(context, builder, array, *args)
        places = [builder.gep(first, [_INT(row)]) for row in range(LANES)]
        rows = [builder.load(place, align=1) for place in places]
        for bit in 1, 2, 4, 8:  # swap the off-diagonal blocks of each size
            upper = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            lower = [LANES + lane if lane & bit else lane + bit for lane in range(LANES)]
            rows = [
                _shuffle(builder, rows[row & ~bit], rows[row | bit], lower if row & bit else upper)
                for row in range(LANES)
            ]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=1)

    return types.void(array, types.intp), generate


@intrinsic(prefer_literal=True)
def split_channels(
    _: Any, pixels: Any, at: Any, planes: Any, to: Any, plane: Any, channels: Any, mirror: Any
) -> Generated:
    """Copy 16 interleaved pixels to planes that lie `plane` elements apart. `channels` must be a constant."""
    count = channels.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = builder.load(_pointer(context, builder, pixels, args[0], args[1], LANES * count), align=1)
        with builder.if_else(cgutils.as_bool_bit(builder, args[6])) as branches:
            for branch, lanes in zip(branches, (range(LANES)[::-1], range(LANES)), strict=True):
                with branch:
                    for channel in range(count):
                        offset = builder.add(args[3], builder.mul(args[4], args[4].type(channel)))
                        values = _shuffle(builder, vector, vector, [lane * count + channel for lane in lanes])
                        builder.store(values, _pointer(context, builder, planes, args[2], offset), align=1)

    return types.void(pixels, types.intp, planes, types.intp, types.intp, channels, types.boolean), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, a: Any, b: Any) -> Generated:
        return _lanes(_lanes, _lanes), lambda context, builder, signature, args: getattr(builder, instruction)(*args)

    overload(operation)(lambda a, b: (lambda a, b: lanewise(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
