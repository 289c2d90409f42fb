"""The executor contract on Dask distributed (extra `dask`)."""

import functools
import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from margem.errors import InputError, require

Result = TypeVar("Result")

_TASKS_PER_THREAD = 2


class Cluster:
    """Runs chunks on a Dask cluster, given a client or a scheduler's address.

    The shared problem is sent once, as a task. The scheduler therefore keeps its recipe, and
    can rebuild it and repeat a chunk when a worker dies.
    """

    def __init__(self, client: Any) -> None:
        self.client = _connect(client) if isinstance(client, str) else client
        self._sent: dict[int, tuple[Any, Any]] = {}

    def map(
        self,
        function: Callable[..., Result],
        shared: Any,
        chunks: Sequence[Any],
        *arguments: Any,
        eager: bool = False,
    ) -> list[Result]:
        # A task costs a millisecond or so, so each takes several chunks, dealt in turn.
        count = min(len(chunks), _TASKS_PER_THREAD * max(1, sum(self.client.nthreads().values())))
        remote, call = self._remote(shared), _Opaque((function, arguments))
        futures = [
            self.client.submit(_run, remote, call, _Opaque(chunks[first::count]), pure=False)
            for first in range(count)
        ]
        results: list[Any] = [None] * len(chunks)
        for first, dealt in enumerate(self.client.gather(futures)):
            results[first::count] = dealt
        return results

    def _remote(self, shared: Any) -> Any:
        if id(shared) not in self._sent:
            key = f"margem-problem-{uuid.uuid4().hex}"
            self._sent[id(shared)] = shared, self.client.submit(_load, _dump(shared), key=key)
        return self._sent[id(shared)][1]


class _Opaque:
    """Keeps Dask from searching a value for tasks and keys."""

    def __init__(self, value: Any) -> None:
        self.value = value


@functools.cache
def _connect(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _dump(shared: Any) -> bytes:
    return require("cloudpickle", "dask").dumps(shared)


def _load(content: bytes) -> _Opaque:
    return _Opaque(pickle.loads(content))


def _run(shared: _Opaque, call: _Opaque, chunks: _Opaque) -> list[Any]:
    function, arguments = call.value
    return [function(shared.value, chunk, *arguments) for chunk in chunks.value]
