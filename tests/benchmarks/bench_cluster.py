"""Oracle passes on threads and on Dask workers, and what a pass costs the driver."""

import contextlib
import os
import pickle
import time
from unittest import mock

import margem
from margem.parallel.cluster import Cluster
from margem_planning.landscape import walks
from tests.benchmarks.harness import Row, duration, timed


@contextlib.contextmanager
def workers(count, threads=1):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=count,
            threads_per_worker=threads,
            dashboard_address=None,
            silence_logs=50,
            **loopback,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Metered(margem.Threads):
    """Counts the bytes that a cluster would carry."""

    def map(self, function, shared, chunks, *arguments, eager=False):
        results = super().map(function, shared, chunks, *arguments)
        self.once, self.out, self.back = (
            len(pickle.dumps(item)) for item in (shared, (arguments, chunks), results)
        )
        return results


def job_passes():
    data = walks(2, 48, size=800, noise=0.1)
    model = margem.compose("route", cell=1, max_passes=1).fit(data)
    weights = model.coef_

    def one_pass(**settings):
        """Return a pass's time, the driver's processor time in it, and its result."""
        problem = model.set_params(**settings).problem(data.X, data.y)
        problem.summed_rivals(weights)
        start = time.process_time()
        seconds, result = timed(lambda: problem.summed_rivals(weights)[0], 3, 60)
        return seconds, (time.process_time() - start) / 3, result

    runs = {("thread", count): one_pass(threads=count) for count in (1, 2)}
    one_pass(cluster=(meter := Metered(2)))
    for count in 1, 2:
        with workers(count) as client:
            runs["worker", count] = one_pass(cluster=client)
    for kind, target in ("thread", 1.7), ("worker", 1.6):
        (one, *_), (two, *_) = runs[kind, 1], runs[kind, 2]
        measured = f"**{one / two:.2f}x**: {duration(two)} against {duration(one)}"
        yield Row(
            f"A pass over 96 routes on 800² maps, two {kind}s over one",
            measured,
            f"{target}x",
            one / two >= target,
        )
    same = all((run[2] == runs["thread", 1][2]).all() for run in runs.values())
    yield Row("The same result from all four", "equal" if same else "differs", "equal", same)
    yield Row(
        "Bytes: to each worker once; out and back in each pass",
        f"{meter.once:,}; {meter.out:,} and {meter.back:,}",
    )
    driver = " and ".join(duration(runs["worker", count][1]) for count in (1, 2))
    yield Row("Processor time of the driver and scheduler in a pass, one and two workers", driver)


def job_overhead():
    """Tasks that do nothing, one for each thread of a worker, as a pass sends them."""
    times, shared = {}, [0]
    with workers(1, threads=100) as client:
        cluster = Cluster(client)
        for tasks in 1, 100:
            times[tasks] = timed(lambda tasks=tasks: cluster.map(max, shared, [[1]] * tasks), 10)[0]
    yield Row("An empty pass of 1 task; of 100 tasks", "; ".join(map(duration, times.values())))
