"""Python's ``min`` and ``max`` of numbers, for kernels. Numba's own are compiled anew for each mix of types."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _extreme(beats: Callable[[Any, Any], bool]) -> Any:
    def typed(typing: Any, *kinds: types.Type) -> tuple[Any, Callable[..., Any]]:
        common = typing.unify_types(*kinds)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(common, common))
            given = zip(cgutils.unpack_tuple(builder, args[0]), kinds, strict=True)
            best, *others = (context.cast(builder, value, kind, common) for value, kind in given)
            for value in others:
                best = builder.select(compare(builder, (value, best)), value, best)
            return best

        return common(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typed)


min, max = _extreme(operator.lt), _extreme(operator.gt)
