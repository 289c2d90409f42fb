"""The disk cache of compiled functions, and every use of numba's private interface.

numba copies callees and global constants into a function's machine code, but discards that code
only when the function's own file changes. This cache also watches the files of all callees and
the values of all constants. `tests/core/test_jit.py` fails if numba changes what is used here.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_LIBRARIES = {"numba", "numpy", "llvmlite", "scipy", *sys.stdlib_module_names}
"""Packages whose functions numba replaces with its own, so that their source does not matter."""

_imported_digests: dict[str, str] = {}
"""The digest of each source file as it was imported, since it may be edited before compiling."""


def dispatcher(function: Any, *, counts_references: bool, callable_: bool, **options: Any) -> Any:
    """Return numba's wrapper of a function, with this cache if Python can call it."""
    wrapper = numba.njit(
        no_cfunc_wrapper=True, no_cpython_wrapper=not callable_, _nrt=counts_references, **options
    )(function)
    path = function.__code__.co_filename
    _imported_digests[path] = _file_digest(path)
    if callable_:
        with contextlib.suppress(RuntimeError):  # No folder is writable.
            wrapper._cache = _Cache(wrapper)
    return wrapper


class _Cache(FunctionCache):
    """A damaged or unwritable cache costs a compilation, never the run."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper.py_func)
        self._wrapper = wrapper

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba always tries to load before it saves. The stamp is made now, and not by the
        # decorator, because callees further down the file did not exist then.
        facts = "\n".join(_dependencies(self._wrapper, (), set()))
        self._cache_file._source_stamp = hashlib.sha256(facts.encode()).digest()
        try:
            # numba's own method first imports the whole compiler, a third of a second that
            # loading machine code does not need.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except EOFError, OSError, pickle.UnpicklingError, ImportError, AttributeError:
            # The last two come from a stored signature that names a class since moved.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            super().save_overload(signature, result)


def _dependencies(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """Describe all that compiled code takes from a value, given the names that the code uses."""
    if isinstance(value, bool | int | float | complex | str | bytes | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        for item in value:
            yield from _dependencies(item, names, seen)
    elif isinstance(value, type):  # A scalar type, an enumeration or a named tuple.
        yield f"{value.__name__} {getattr(value, '__members__', '')}"
        yield f"{getattr(value, '_fields', '')} {getattr(value, '_field_defaults', '')}"
    elif isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] not in _LIBRARIES and (value, names) not in seen:
            seen.add((value, names))
            for name in names:
                yield from _dependencies(vars(value).get(name), names, seen)
    elif isinstance(value, numba.core.dispatcher.Dispatcher):
        options = value.targetoptions.items()
        yield str([(key, sorted(item) if type(item) is set else item) for key, item in options])
        yield from _dependencies(value.py_func, (), seen)
    elif isinstance(value, numba.core.extending._Intrinsic):
        yield from _dependencies(value._defn, (), seen)
    elif isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        if str(value.__module__).partition(".")[0] not in _LIBRARIES:
            yield from _function_dependencies(value, seen)


def _function_dependencies(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    path = function.__code__.co_filename
    yield f"{function.__qualname__} {_imported_digests.get(path) or _file_digest(path)}"
    names = tuple(dict.fromkeys(_names(function.__code__)))
    for value in (
        *(function.__globals__.get(name) for name in names),
        *(cell.cell_contents for cell in function.__closure__ or ()),
        function.__defaults__,
    ):
        yield from _dependencies(value, names, seen)


def _names(code: CodeType) -> Iterator[str]:
    """List the global and attribute names in some code and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _file_digest(path: str) -> str:
    try:
        status = os.stat(path)
        return _digest(path, status.st_mtime_ns, status.st_size)
    except OSError:  # The code was typed at a prompt.
        return ""


@functools.cache
def _digest(path: str, *_version: int) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
