"""Train on outputs that are only partly known, by the concave-convex procedure.

It alternates two steps (Yu and Joachims 2009): complete each output with the best one among its
allowed parts, under the current weights; then learn new weights from those completions.
"""

import copy
import math
import time

from margem.arrays import Ints
from margem.training import loop
from margem.training.learner import Learner
from margem.training.options import RunOptions
from margem.training.problem import Problem

ROUNDS, _PASSES = 6, 10


def partly_known(problem: Problem) -> bool:
    """Say whether some outputs need completing, and the learner does not do that itself."""
    if "completes" in problem.capabilities or not hasattr(problem.task, "allowed_parts"):
        return False
    return any(problem.map(_any_partly_known))


def settled(learner: Learner, problem: Problem, run: RunOptions, rounds: int) -> Problem:
    """Return the problem under the completions that some short trial runs arrive at.

    The first takes the outputs as recorded, which guide it better than arbitrary weights would.
    """
    # A run that may resume must arrive at the same completions, so no clock cuts it.
    seconds = run.time_limit / 2 if run.time_limit and not run.checkpoint else math.inf
    deadline = time.monotonic() + seconds
    current = problem if learner.weights is None else problem.completed(learner.weights)
    for _ in range(rounds):
        if (left := deadline - time.monotonic()) <= 0:
            break
        trial = copy.deepcopy(learner)
        trial.start(current)
        most = min(trial.max_passes or _PASSES, _PASSES)
        _, interruption = loop.train(trial, current, RunOptions(time_limit=left), most, trial=True)
        if interruption:
            raise interruption
        current = problem.completed(problem.feasible(trial.weights))
    return current


def _any_partly_known(problem: Problem, chunk: Ints) -> bool:
    examples = (problem.examples[number] for number in chunk.tolist())
    return any(problem.task.allowed_parts(e.input, e.output) is not None for e in examples)
