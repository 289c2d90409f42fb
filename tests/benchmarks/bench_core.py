"""Start-up, the first compile, Ctrl-C, the size limits, and the example plugin."""

import signal
import subprocess
import tempfile
import time
from pathlib import Path

import margem
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration


def job_help():
    seconds = min(command(MARGEM, "--help").seconds for _ in range(10))
    yield Row("`margem --help`", duration(seconds), "0.2 s", seconds <= 0.2)


def job_demos():
    """Every task's demo with nothing compiled, and then again."""
    for task in sorted(set(margem.Registry.discover().names("task")) - {"trees"}):
        with tempfile.TemporaryDirectory() as folder:
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
            cold = command(MARGEM, "demo", task, "-o", folder, env=cache)
            compiled = set(Path(folder).rglob("*.nbc"))
            warm = command(MARGEM, "demo", task, "-o", folder, env=cache)
            again = len(set(Path(folder).rglob("*.nbc")) - compiled)
        measured = f"first {duration(cold.seconds)}, second {duration(warm.seconds)} "
        measured += f"with {again} compiles; {warm.megabytes:.0f} MB"
        met = cold.seconds - warm.seconds < 20 and not again
        yield Row(f"`margem demo {task}`", measured, "under 20 s compiling, then none", met)


def job_interrupt():
    roads, chunks = DATA / "routes/ready/shanghai", DATA / "sequences/conll2000/train.txt.gz"
    runs = {
        "route": [roads / "edges.csv", roads / "train_10000.csv", "--set", "max_passes=9999"],
        "sequence": [chunks, "--set", "max_passes=9999"],
        "classify": [DATA / "classification/a9a.gz", "--kernel", "rbf", "--set", "C=10000"],
    }
    for task, arguments in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model")
            run = subprocess.Popen(
                [MARGEM, "train", task, *arguments, "-o", model], stderr=subprocess.DEVNULL
            )
            time.sleep(6)
            start = time.perf_counter()
            run.send_signal(signal.SIGINT)
            run.wait()
            seconds = time.perf_counter() - start
            kept = model.exists() and margem.load(model).report_.reason == "interrupted"
        yield Row(
            f"Ctrl-C in `train {task}`, to exit with the model saved",
            duration(seconds),
            "1 s",
            kept and seconds <= 1,
        )


def job_limits():
    """Small files that declare huge data, with 4 GB of address space and 10 s of processor."""
    import resource

    import numpy as np
    from PIL import Image

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "routes.csv").write_text("route,x,y\n1,0,0\n1,1,1\n")
        (folder / "wide.svm").write_text("1 3000000000:1\n0 1:1\n")
        (folder / "log.csv").write_text("0,a,b\n1,a,b\n9000000000,a,b\n")
        with open(folder / "long.csv", "wb") as stream:
            stream.truncate(5 * 2**30)
        with open(folder / "map.npy", "wb") as stream:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.truncate(stream.tell() + 8 * 10**10)
        Image.new("1", (25_000, 25_000)).save(folder / "map.png")
        cases = {
            "a PNG of 625,000,000 cells": "train route map.png routes.csv -o m",
            "an .npy of 10,000,000,000 cells": "train route map.npy routes.csv -o m",
            "a LIBSVM index of 3,000,000,000": "train classify wide.svm -o m",
            "a table of 5 GB": "train classify long.csv -o m",
            "a log of 9,000,000,000 steps": "markov fit log.csv",
            "500,000,000,000 edges": "markov simulate --nodes 1000000 -p 1 -q 0",
        }
        for what, arguments in cases.items():
            start = time.perf_counter()
            run = subprocess.run(
                [MARGEM, *arguments.split()],
                cwd=folder,
                preexec_fn=capped,
                capture_output=True,
                text=True,
            )
            refused = run.returncode == 1 and "the limit" in run.stderr
            yield Row(
                f"Refusing {what}",
                duration(time.perf_counter() - start),
                "refused under the caps",
                refused,
            )


def job_parser():
    if "trees" not in margem.Registry.discover().names("task"):
        yield Row("The example parser", "not run: install docs/example-plugin")
        return
    dev, test = (
        DATA / f"sequences/ud_bosque/pt_bosque-ud-{part}.conllu.gz" for part in ("dev", "test")
    )
    with tempfile.TemporaryDirectory() as folder:
        trained = command(MARGEM, "train", "trees", dev, "-o", model := Path(folder, "model"))
        score = command(MARGEM, "evaluate", model, test, "--json").json["score"]
    job = "The example parser on Bosque: trained on dev, gold tags, all tokens of test"
    yield Row(job, f"unlabelled attachment {score:.1%}; trained in {duration(trained.seconds)}")
