"""The thread pool."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import margem
from margem.parallel.threads import _Pace


@pytest.mark.parametrize("count", [1, 2, 5])
def test_results_come_in_order_whichever_way_is_tried(count):
    threads, chunks = margem.Threads(count), np.array_split(np.arange(100), 37)
    for turn in range(30):
        found = threads.map(np.add, turn, chunks)
        assert np.concatenate(found).tolist() == list(range(turn, turn + 100))


def test_the_first_error_is_raised_and_the_pool_goes_on():
    meeting = threading.Barrier(2, timeout=30)

    def fail(number):
        meeting.wait()
        raise ValueError(number)

    threads = margem.Threads(2)
    with pytest.raises(ValueError, match=r"^0$"):
        threads.each(fail, range(6))
    assert threads.each(lambda n: sum(threads.each(abs, [-n, n])), range(3)) == [0, 2, 4]


@pytest.mark.parametrize(("alone", "together"), [(1e-4, 2e-4), (4e-4, 3e-4), (1, 0.5)])
def test_the_quicker_way_is_mostly_taken(alone, together):
    pace, taken = _Pace(), []
    for _ in range(200):
        taken.append(pace.plan(2)[0])
        pace.note(taken[-1], together if taken[-1] else alone)
    assert taken.count(together < alone) > 180


def test_blas_gets_its_threads_back_whoever_leaves_last():
    def counts():
        return [library["num_threads"] for library in threadpool_info()]

    def stay():
        with margem.Threads(2):
            inside.set()
            leave.wait(30)

    before, inside, leave = counts(), threading.Event(), threading.Event()
    with margem.Threads(2):
        (other := threading.Thread(target=stay)).start()
        inside.wait(30)
    leave.set()
    other.join()
    assert counts() == before
