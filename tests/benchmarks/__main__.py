"""Run benchmarks and print Markdown tables: `python -m tests.benchmarks [AREA[.JOB]]...`

An area is a module `bench_AREA.py`, and a job is a function `job_JOB` in it that yields rows.
Functions called `slow_JOB` wait minutes for a peer, and run only when named or with `--slow`.
"""

import importlib
import sys
from pathlib import Path


def main(arguments):
    wanted = [argument for argument in arguments if argument != "--slow"]
    areas = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    missed = 0
    for request in wanted or areas:
        area, _, only = request.partition(".")
        module = importlib.import_module(f"tests.benchmarks.bench_{area}")
        print(f"\n### {area}\n\n| Job | Measured | Target | Met |\n|---|---|---|---|", flush=True)
        for name, job in vars(module).items():
            kind, _, short = name.partition("_")
            if kind not in ("job", "slow") or only not in ("", short):
                continue
            if kind == "slow" and not only and "--slow" not in arguments:
                continue
            for row in job():
                met = "" if row.met is None else "yes" if row.met else "**no**"
                missed += met == "**no**"
                print(f"| {row.job} | {row.measured} | {row.target} | {met} |", flush=True)
    print(f"\n{missed} targets missed")


if __name__ == "__main__":
    main(sys.argv[1:])
