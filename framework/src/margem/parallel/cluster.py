"""The executor contract on Dask distributed (extra `dask`)."""

import functools
import math
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from margem.errors import InputError, TimeIsUp, WorkersLost, require

_WAIT_SECONDS = 60


class Cluster:
    """Runs chunks on a Dask cluster, given a client or a scheduler's address.

    Each worker gets its own copy of the shared problem once, and one task per thread on each
    call. Everything is a task, never scattered data, so the scheduler can rebuild what a dead
    worker held. If the shared object has `home(chunk)`, chunks of one home go to one worker.
    """

    def __init__(self, client: Any) -> None:
        self.client = _connect(client) if isinstance(client, str) else client
        self._sent: dict[int, tuple[Any, Any, dict[str, Any]]] = {}

    def map[Result](
        self,
        function: Callable[..., Result],
        shared: Any,
        chunks: Sequence[Any],
        *arguments: Any,
        eager: bool = False,
    ) -> list[Result]:
        deadline = getattr(shared, "deadline", math.inf)
        workers = self._workers(deadline)
        dealt = defaultdict(list)
        for number, chunk in enumerate(chunks):
            home = shared.home(chunk) if hasattr(shared, "home") else number
            dealt[list(workers)[home % len(workers)]].append(number)
        call, hands, futures = self._send((function, arguments)), [], []
        for worker, numbers in dealt.items():
            for thread in range(min(workers[worker], len(numbers))):
                hands.append(numbers[thread :: workers[worker]])
                own = pickle.dumps([chunks[number] for number in hands[-1]])
                futures.append(self._submit(worker, _run, self._copy(shared, worker), call, own))
        while not self._finished(futures):
            self._workers(deadline)
        results: dict[int, Result] = {}
        for hand, found in zip(hands, self.client.gather(futures), strict=True):
            results.update(zip(hand, pickle.loads(found), strict=True))
        return [results[number] for number in range(len(chunks))]

    def _finished(self, futures: Sequence[Any]) -> bool:
        try:
            for future in futures:
                future.exception(timeout=1)
        except TimeoutError:
            return False
        return True

    def _workers(self, deadline: float) -> dict[str, int]:
        """Return each worker's address and thread count. With none, wait a while for one."""
        give_up = time.monotonic() + _WAIT_SECONDS
        while not (workers := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise TimeIsUp
            if time.monotonic() > give_up:
                raise WorkersLost(f"the Dask cluster has had no workers for {_WAIT_SECONDS} s")
            time.sleep(0.1)
        return dict(sorted(workers.items()))

    def _copy(self, shared: Any, worker: str) -> Any:
        if id(shared) not in self._sent:
            self._sent[id(shared)] = shared, self._send(shared), {}
        _, content, copies = self._sent[id(shared)]
        if worker not in copies:
            copies[worker] = self._submit(worker, pickle.loads, content)
        return copies[worker]

    def _send(self, value: Any) -> Any:
        """Put a value on the cluster as bytes, which workers then fetch from each other."""
        quiet = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
        with require("dask", "dask").config.set(quiet):
            return self.client.submit(bytes, _dumps(value), pure=False)

    def _submit(self, worker: str, *call: Any) -> Any:
        return self.client.submit(*call, workers=[worker], allow_other_workers=True, pure=False)


@functools.cache
def _connect(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _dumps(value: Any) -> bytes:
    return require("cloudpickle", "dask").dumps(value)


def _run(shared: Any, call: bytes, chunks: bytes) -> bytes:
    function, arguments = pickle.loads(call)
    return _dumps([function(shared, chunk, *arguments) for chunk in pickle.loads(chunks)])
