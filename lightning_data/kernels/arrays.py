"""Making arrays in a kernel, and reaching into their memory.

Numba's ``np.zeros``, ``reshape`` and ``fill`` are themselves compiled anew for each type, which would be a fifth of the
wait for the first batch. These write their few instructions straight into the caller. All arrays are contiguous.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

Generated = tuple[Any, Callable[..., Any]]  # an intrinsic's signature, and the function that writes its code

_CACHE_LINE = 64  # bytes


def vector_at(context: Any, builder: Any, kind: types.Array, array: Any, offset: Any, count: int) -> Any:
    """A pointer to the vector ``array.flat[offset : offset + count]``.

    Every raw load and store gets its address here. With ``NUMBA_BOUNDSCHECK=1`` it is checked, as numba's indices are.
    """
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in offset, builder.add(offset, offset.type(count - 1)):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(fields.data, [offset]), vector.as_pointer())


def _array(context: Any, builder: Any, kind: types.Array, lengths: list[Any], data: Any, owner: Any) -> Any:
    fields = context.make_array(kind)(context, builder)
    strides = [_item_size(context, kind)]
    for length in reversed(lengths[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(fields, builder.bitcast(data, fields.data.type), lengths, strides, strides[-1], owner)
    return fields._getvalue()


def _item_size(context: Any, kind: types.Array) -> Any:
    return context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))


def _allocation(shape: Any, dtype: Any, *, zeroed: bool) -> Generated:
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, args[0]) if is_tuple else [args[0]]
        size = reduce(builder.mul, lengths, _item_size(context, kind))
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)
        data = context.nrt.meminfo_data(builder, owner)
        if zeroed:
            cgutils.memset(builder, data, size, 0)
        return _array(context, builder, kind, lengths, data, owner)

    return kind(types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp, dtype), generate


@intrinsic
def empty(_: Any, shape: Any, dtype: Any) -> Generated:
    """``np.empty(shape, dtype)``. It begins on a cache line, so that no vector straddles two."""
    return _allocation(shape, dtype, zeroed=False)


@intrinsic
def zeros(_: Any, shape: Any, dtype: Any) -> Generated:
    """Like `empty`, for ``np.zeros``."""
    return _allocation(shape, dtype, zeroed=True)


@intrinsic
def flat(_: Any, array: Any) -> Generated | None:
    """``array.reshape(-1)``."""
    kind = array.copy(ndim=1)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        view = _array(context, builder, kind, [fields.nitems], fields.data, fields.meminfo)
        return impl_ret_borrowed(context, builder, kind, view)

    return (kind(array), generate) if array.layout == "C" else None


@intrinsic
def set_bytes(_: Any, array: Any, value: Any) -> Generated | None:
    """``array.view(np.uint8).fill(value)``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        fields = context.make_array(array)(context, builder, args[0])
        cgutils.memset(builder, fields.data, builder.mul(fields.nitems, _item_size(context, array)), args[1])

    return (types.void(array, types.uint8), generate) if array.layout == "C" else None


@intrinsic
def copy(_: Any, array: Any, out: Any) -> Generated | None:
    """``out.flat[: array.size] = array.flat``, for arrays of one dtype that do not overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source = context.make_array(array)(context, builder, args[0])
        target = context.make_array(out)(context, builder, args[1])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, source.nitems, builder.add(target.nitems, target.nitems.type(1)))
        cgutils.raw_memcpy(builder, target.data, source.data, source.nitems, _item_size(context, array))

    is_possible = array.dtype == out.dtype and array.layout == out.layout == "C"
    return (types.void(array, out), generate) if is_possible else None
