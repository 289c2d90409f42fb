"""Run chunks of work, and return their results in order whatever ran them."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")

# Examples quicker than this mostly hold the interpreter lock, so threads would slow them down.
_WORTH_A_THREAD = 150e-6

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


class Executor(Protocol):
    """Where oracle passes run: `Threads` here, or a cluster."""

    def map(
        self,
        function: Callable[..., Result],
        shared: Any,
        chunks: Sequence[Any],
        *arguments: Any,
        eager: bool = False,
    ) -> list[Result]:
        """Return `function(shared, chunk, *arguments)` for each chunk, in order.

        `function` is importable, and `shared` is the same object from call to call, so it need
        travel only once. `eager` promises that even quick chunks gain from running side by side.
        """


class Threads:
    """The local executor. `count` defaults to the processors that this process may use."""

    def __init__(self, count: int | None = None) -> None:
        affinity = getattr(os, "sched_getaffinity", None)
        self.count = count or (len(affinity(0)) if affinity else os.cpu_count() or 1)

    def __enter__(self) -> None:
        """Keep BLAS on one thread inside, since its own threads would fight these."""
        with _blas_lock:
            blas = _blas("scipy.linalg" in sys.modules)
            _blas_limits.append(None if _blas_limits else blas.limit(limits=1, user_api="blas"))

    def __exit__(self, *error: object) -> None:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()

    def each(self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Call `function` on each item, side by side."""
        items = list(items)
        if self._serial(items):
            return [function(item) for item in items]
        pool = _pool(self.count, os.getpid())
        with self:
            return _gather([pool.submit(function, item) for item in items])

    def map(
        self,
        function: Callable[..., Result],
        shared: Any,
        chunks: Sequence[Any],
        *arguments: Any,
        eager: bool = False,
    ) -> list[Result]:
        def call(chunk: Any) -> Result:
            return function(shared, chunk, *arguments)

        if eager or self._serial(chunks):
            return self.each(call, chunks)
        pool = _pool(self.count, os.getpid())
        with self:
            begun = [pool.submit(call, chunk) for chunk in chunks[: self.count]]
            rest = chunks[self.count :]
            if wait(begun[:1], _WORTH_A_THREAD * (1 + len(chunks[0]))).done:
                return [*_gather(begun), *map(call, rest)]
            return _gather([*begun, *(pool.submit(call, chunk) for chunk in rest)])

    def _serial(self, items: Sequence[Any]) -> bool:
        nested = threading.current_thread().name.startswith("margem-pool")
        return self.count == 1 or len(items) < 2 or nested


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """Find the BLAS libraries; again once SciPy has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keep one pool per process, since a forked child does not inherit threads."""
    return ThreadPoolExecutor(count, "margem-pool")


def _gather(futures: Sequence[Future[Result]]) -> list[Result]:
    try:
        return [future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise
