"""The one decorator for hot loops."""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would make isinf(inf) false. These flags only let sums be reordered and fused.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


class _ForgivingCache(FunctionCache):
    """A damaged or unwritable cache costs a compilation, never the run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, OSError, pickle.UnpicklingError):
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            super().save_overload(signature, result)


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(
    *, reorder: bool = ..., inline: bool = ..., lean: bool = ...
) -> Callable[[Function], Function]: ...
def compiled(
    function: Any = None, /, *, reorder: bool = False, inline: bool = False, lean: bool = False
) -> Any:
    """Compile a serial loop with numba: cached on disk, and free of the interpreter lock.

    `reorder` lets sums vectorise. `inline` has numba copy a function into its callers, and `lean`
    has LLVM do so, which compiles sooner; either saves counting references to its arrays.
    Division by zero gives inf, as in NumPy. Keep a function and those that it calls in one file,
    since the cache does not see edits to another.
    """

    def decorate(loop: Any) -> Any:
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            fastmath=_REORDER if reorder else False,
            inline="always" if inline else "never",
            forceinline=lean,
        )(loop)
        with contextlib.suppress(RuntimeError):  # No folder is writable.
            dispatcher._cache = _ForgivingCache(loop)
        return dispatcher

    return decorate if function is None else decorate(function)
