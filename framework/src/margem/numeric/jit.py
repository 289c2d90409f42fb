"""The one decorator for hot loops."""

from collections.abc import Callable
from typing import Any, overload

import numba
from llvmlite import ir
from numba.extending import intrinsic

from margem.numeric.jit_cache import dispatcher

# Full fastmath would make isinf(inf) false. These flags only let sums be reordered and fused.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


@overload
def compiled[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def compiled[Function: Callable[..., Any]](
    *, reorder: bool = ..., lean: bool = ..., borrows: bool = ..., inner: bool = ...
) -> Callable[[Function], Function]: ...
def compiled(
    function: Any = None,
    /,
    *,
    reorder: bool = False,
    lean: bool = False,
    borrows: bool = False,
    inner: bool = False,
) -> Any:
    """Compile a serial loop with numba: cached on disk, and free of the interpreter lock.

    - `reorder` lets sums vectorise.
    - `lean` has LLVM copy the function into its callers.
    - `borrows` is for a function that makes no array, and so need not count references.
    - `inner` is the same for one that only compiled code calls, which compiles sooner.

    Division by zero gives inf, as in NumPy. The function is compiled again when its file, the
    file of a compiled function that it calls, or a constant that it reads has changed.
    """

    def decorate(loop: Any) -> Any:
        return dispatcher(
            loop,
            counts_references=not (borrows or inner),
            callable_=not inner,
            nogil=True,
            error_model="numpy",
            fastmath=_REORDER if reorder else False,
            forceinline=lean,
        )

    return decorate if function is None else decorate(function)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """In compiled code, start loading the memory at `index` of a flat array. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte)
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate
