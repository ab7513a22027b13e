"""Functions that only kernels call.

As a ``numba.njit`` function, a part would be optimised and turned into machine code by itself, then again within each
caller, and once for each constant that it is given. Here it stays plain LLVM code until the whole kernel is optimised.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic

Function = Callable[..., Any]

# Numba's passes for what no kernel has: with blocks, closures, array expressions, and loops over mixed tuples.
_IDLE_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


def part(function: Function) -> Function:
    """Let kernels call `function`. It counts no references, and so cannot make arrays."""
    return _linked(function.__name__, lambda _: function)


def inlined(function: Function) -> Function:
    """Like `part`, for what hot loops call: its code takes the place of the call, which a part's never does."""
    return _linked(function.__name__, lambda _: function, inline=True)


def allocating(function: Function) -> Function:
    """Like `part`, for a function that makes arrays or calls one that does."""
    return _linked(function.__name__, lambda _: function, allocates=True)


def by_pixel_type(for_bytes: Function, for_floats: Function) -> Function:
    """An `allocating` part that is one of two functions, by the dtype of its first argument."""

    def choose(kinds: tuple[types.Type, ...]) -> Function:
        return for_bytes if kinds[0].dtype == types.uint8 else for_floats

    return _linked(for_bytes.__name__, choose, allocates=True)


class Pipeline(compiler.Compiler):
    """Numba's usual passes, without those that would find nothing to do."""

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [(step, title) for step, title in manager.passes if step.__name__ not in _IDLE_PASSES]
        manager.finalize()
        return [manager]


class _Unoptimised(JITCodeLibrary):
    """Code that is only ever linked into other code. Should numba rename these steps, compiling just gets slower."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _linked(name: str, choose: Callable[..., Function], *, allocates: bool = False, inline: bool = False) -> Function:
    @cache
    def compiled(kinds: tuple[types.Type, ...]) -> compiler.CompileResult:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model, flags.nrt, flags.forceinline = "numpy", allocates, inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), name)
        return compiler.compile_extra(typing, target, choose(kinds), kinds, None, flags, {}, library, Pipeline)

    def typed(_: Any, *kinds: types.Type) -> tuple[Any, Function]:
        result = compiled(kinds)

        def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if allocates and not context.enable_nrt:
                raise TypeError(f"A part that calls {name} must be `allocating` too, or its arrays are never freed.")
            context.add_linking_libs([result.library])
            callee = context.declare_function(builder.module, result.fndesc)
            arguments = cgutils.unpack_tuple(builder, args[0])
            # Inside a caller's loop, LLVM would test for overlapping arrays once for all turns, and run scalar code.
            attributes = () if inline else ("noinline",)
            status, value = context.call_conv.call_function(
                builder, callee, signature.return_type, kinds, arguments, attributes
            )
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return value

        return result.signature.return_type(types.StarArgTuple.from_types(kinds)), call

    typed.__name__ = name  # for numba's messages
    return intrinsic(typed)
