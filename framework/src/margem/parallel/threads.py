"""Run chunks of work, and return their results in order whatever ran them."""

import contextvars
import functools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

_SURELY_WORTH_THREADS = 1e-3  # Seconds for an example.
_TURNS_BETWEEN_TRIALS = 24

default_count = contextvars.ContextVar[int | None]("default_count", default=None)
"""The model's `threads` setting, while its task reads or prepares data."""

_blas_lock = threading.Lock()


class _Local(threading.local):
    def __init__(self) -> None:
        self.busy = False
        """Whether this thread is working on a share, so that nested calls stay on it."""
        self.limits: list[Any] = []


_local = _Local()


class Executor(Protocol):
    """Where oracle passes run: `Threads` here, or a cluster."""

    def map[Result](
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
        self.count = count or default_count.get() or os.process_cpu_count() or 1
        self._paces: dict[Any, _Pace] = {}

    def __enter__(self) -> None:
        """Keep BLAS on one thread inside, since its own threads would fight these.

        The limit is the whole process's, and only the thread that set it can lift it.
        """
        blas, first = _blas("scipy.linalg" in sys.modules), _blas_lock.acquire(blocking=False)
        _local.limits.append(blas.limit(limits=1, user_api="blas") if first else None)

    def __exit__(self, *error: object) -> None:
        if limit := _local.limits.pop():
            limit.restore_original_limits()
            _blas_lock.release()

    def each[Result](self, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """Call `function` on each item, side by side. The caller's thread takes its share."""
        items = list(items)
        if self._serial(items):
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        errors: dict[int, BaseException] = {}
        waiting = deque(range(len(items)))

        def work() -> None:
            _local.busy = True
            try:
                for number in iter(waiting.popleft, None):
                    try:
                        results[number] = function(items[number])
                    except Exception as error:
                        errors[number] = error
                        break
            except IndexError:  # No item is left.
                pass
            finally:
                waiting.clear()
                _local.busy = False

        pool = _pool(self.count - 1, os.getpid())
        with self:
            helpers = [pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
            work()
            for helper in helpers:
                _ = helper.cancel() or helper.result()
        if errors:
            raise errors[min(errors)]
        return results

    def map[Result](
        self,
        function: Callable[..., Result],
        shared: Any,
        chunks: Sequence[Any],
        *arguments: Any,
        eager: bool = False,
    ) -> list[Result]:
        """Time serial and threaded runs, and keep the faster. Under the GIL that is the serial."""

        def call(chunk: Any) -> Result:
            return function(shared, chunk, *arguments)

        if eager or self._serial(chunks):
            return self.each(call, chunks)
        pace, results = self._paces.setdefault(function, _Pace()), list[Result]()
        with self:  # For both ways, so that timing never decides how BLAS sums.
            while len(results) < len(chunks):
                together, most = pace.plan(self.count)
                batch, began = chunks[len(results) :][:most], time.perf_counter()
                results += self.each(call, batch) if together else map(call, batch)
                pace.note(together, (time.perf_counter() - began) / sum(map(len, batch)))
        return results

    def _serial(self, items: Sequence[Any]) -> bool:
        return self.count == 1 or len(items) < 2 or _local.busy


class _Pace:
    """The seconds that an example takes alone and on threads. The slower way is tried at times."""

    def __init__(self) -> None:
        self.seconds: list[deque[float]] = [deque(maxlen=5), deque(maxlen=5)]
        self.turns = 0

    def plan(self, threads: int) -> tuple[bool, int | None]:
        """Say whether to use threads, and for how many chunks at most."""
        alone, together = (sorted(found or [0])[(len(found) - 1) // 2] for found in self.seconds)
        if together > _SURELY_WORTH_THREADS:
            return True, None
        if not (together and alone):
            return not together, threads
        trial = self.turns % (4 if self.turns < 20 else _TURNS_BETWEEN_TRIALS) == 0
        return (together < alone) != trial, 4 * threads if trial else None

    def note(self, together: bool, seconds: float) -> None:
        self.turns += 1
        self.seconds[together].append(seconds)


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """Find the BLAS libraries; again once SciPy has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keep one pool per process, since a forked child does not inherit threads."""
    return ThreadPoolExecutor(count, "margem-pool")
