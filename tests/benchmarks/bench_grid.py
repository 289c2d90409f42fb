"""Every learner on every task that takes it, with default settings, from files."""

import contextlib
import tempfile
from pathlib import Path

import margem
from margem_markov import simulate, write_log
from margem_planning.landscape import walks
from tests.benchmarks import bench_labels, bench_markov, bench_routes, bench_sequence
from tests.benchmarks.harness import MARGEM, Row, command, duration, timed

SECONDS = 10
"""Each fit's time limit."""

# A hard margin needs separable examples, and these are noisy.
_LEFT_OUT = {"max-margin"}


def _table(make):
    def write(count, folder):
        frame, options = make(count)
        frame.write_csv(folder / "table.csv")
        return [folder / "table.csv"], dict(option.split("=") for option in options[1:])

    return write


def _sentences(count, folder):
    bench_sequence.generated(folder / "text.txt", count)
    return [folder / "text.txt"], {}


def _routes(count, folder):
    return bench_routes._write(walks(1, count, size=48, noise=0.15, seed=11), folder), {}


def _log(count, folder):
    graph, q = bench_markov.stationary(count, 4, 0.8)
    write_log(folder / "log.csv", simulate(graph, 0.8, q, 20))
    return [folder / "log.csv"], {}


TASKS = {
    "choice": (500, "choices", _table(lambda count: bench_labels.candidates(count, (10,)))),
    "classify": (2000, "rows", _table(lambda count: (bench_labels.table(count), []))),
    "markov": (200, "nodes", _log),
    "matching": (50, "matchings", _table(lambda count: bench_labels.candidates(count, (10, 10)))),
    "multilabel": (500, "rows", _table(bench_labels.tagged)),
    "route": (30, "routes", _routes),
    "sequence": (100, "sentences", _sentences),
}


def job_warm():
    """File to model in Python at three sizes, after a first fit; and the command at the largest."""
    for task, learner in _cells():
        usual, unit, write = TASKS[task]
        figures = []
        with tempfile.TemporaryDirectory() as name:
            for count in usual // 10, usual // 10, usual, 10 * usual:
                paths, settings = write(count, Path(name))
                model = margem.compose(task, learner=learner, time_limit=SECONDS, **settings)
                seconds, _ = timed(lambda: model.fit(model.read(*paths)), 1)  # noqa: B023
                figures.append(duration(seconds) + "+" * ("time limit" in model.report_.reason))
            run = _train(task, learner, paths, settings, name)
        measured = (
            f"{', '.join(figures[1:])}; command {duration(run.seconds)}, {run.megabytes:.0f} MB"
        )
        yield Row(f"{task}, {learner}: {usual // 10:,}, {usual:,}, {10 * usual:,} {unit}", measured)


def slow_cold():
    for task, learner in _cells():
        with tempfile.TemporaryDirectory() as name:
            files = TASKS[task][2](TASKS[task][0] // 10, Path(name))
            cache = {"NUMBA_CACHE_DIR": f"{name}/cache"}
            cold, warm = (_train(task, learner, *files, name, cache).seconds for _ in range(2))
        measured = f"first {duration(cold)}, second {duration(warm)}"
        yield Row(f"{task}, {learner}", measured, "under 20 s compiling", cold - warm < 20)


def _cells():
    for task in TASKS:
        for learner in sorted(set(margem.Registry.discover().names("learner")) - _LEFT_OUT):
            with contextlib.suppress(margem.CompositionError):
                margem.compose(task, learner=learner)
                yield task, learner


def _train(task, learner, paths, settings, folder, env=None):
    options = [
        f"--set={key}={value}" for key, value in (settings | {"time_limit": SECONDS}).items()
    ]
    arguments = task, *paths, "--learner", learner, *options, "-o", f"{folder}/model"
    return command(MARGEM, "train", *arguments, env=env)
