"""The training loop that every learner shares: limits, validation, callbacks, checkpoints."""

import copy
import logging
import math
import time
import warnings
from collections.abc import Callable

import attrs
import numpy as np

from margem.contracts import fields
from margem.contracts.abilities import optional
from margem.errors import CompositionError, ConvergenceWarning, TimeIsUp, WorkersLost, is_interrupt
from margem.training.checkpoints import Checkpoint, Progress
from margem.training.learner import Learner, Report
from margem.training.options import RunOptions
from margem.training.problem import Problem

log = logging.getLogger("margem")

_CURVE = ("passes", "seconds", "mistakes", "margin", "objective", "gap", "validation")


def train(
    learner: Learner,
    problem: Problem,
    run: RunOptions,
    most: float,
    validate: Callable[[], float] | None = None,
    checkpoint: Checkpoint | None = None,
    *,
    trial: bool = False,
    spent: float = 0.0,
) -> tuple[Report, BaseException | None]:
    """Step a started learner for at most `most` passes, and leave it holding its best result.

    Return the report, and any interruption for the caller to raise once it has kept the model.
    A `trial` is not expected to converge. The seconds `spent` on trials count towards this run,
    but leave it at least half of its time limit.
    """
    progress = checkpoint.resume() if checkpoint else Progress()
    report, interruption = progress.report, None
    problem.oracle_calls, problem.cut_short = report.oracle_calls, False
    began, limit = time.monotonic() - report.seconds - spent, run.time_limit or math.inf
    problem.deadline = time.monotonic() + max(limit - spent, limit / 2)

    def done() -> bool:
        return bool(report.converged or report.reason or report.passes >= most)

    try:
        while not done():
            problem.count_calls(0)
            problem.stride = 1 if validate or checkpoint or run.callback else most - report.passes
            learner.step(problem, report)
            report.passes += 1
            report.oracle_calls, report.seconds = problem.oracle_calls, time.monotonic() - began
            if validate:
                learner.finish(problem, report)
                _keep_best(learner, progress, validate(), run.patience)
            figures = {name: getattr(report, name) for name in _CURVE}
            report.curve.append({name: at for name, at in figures.items() if at is not None})
            log.debug("pass %s", report.curve[-1])
            if checkpoint and not done():
                checkpoint.offer(progress, problem.deadline)
            if run.callback and isinstance(stop := run.callback(report), bool | np.bool_) and stop:
                report.reason = report.reason or "stopped by the callback"
        problem.deadline = math.inf
        learner.finish(problem, report)
    except (TimeIsUp, WorkersLost, KeyboardInterrupt, SystemError) as error:
        if is_interrupt(error) or isinstance(error, WorkersLost):
            interruption = KeyboardInterrupt() if is_interrupt(error) else error
            report.converged, report.reason = False, "interrupted"
        elif not isinstance(error, TimeIsUp):
            raise
        elif not (report.converged or report.reason):
            report.reason = f"reached the time limit of {run.time_limit:g} s"
        problem.cut_short, problem.deadline = not report.converged, math.inf
        learner.finish(problem, report)
    _conclude(learner, problem, progress, warn=not (interruption or trial))
    if not trial:
        optional(problem.features, "settle")(learner.weights)
    report.oracle_calls, report.seconds = problem.oracle_calls, time.monotonic() - began
    if checkpoint and not problem.cut_short:
        checkpoint.remove()
    problem.workspace.clear()
    return report, interruption


def _keep_best(learner: Learner, progress: Progress, score: float, patience: int) -> None:
    """Remember the current model if it validates best, and stop when patience runs out."""
    report = progress.report
    report.validation = score
    record = progress.best["report"] if progress.best else {"validation": -math.inf, "passes": 0}
    if score > record["validation"] or (report.converged and score == record["validation"]):
        progress.best = {
            "learned": copy.deepcopy(fields.values(learner, "learned")),
            "report": attrs.asdict(report, filter=attrs.filters.exclude("curve")),
        }
    elif report.passes - record["passes"] >= patience and not report.reason:
        report.completed, report.reason = True, "the validation score stopped improving"


def _conclude(learner: Learner, problem: Problem, progress: Progress, warn: bool) -> None:
    """Say how the run ended, go back to the best validated pass, and check what is claimed."""
    report, best, certifies = progress.report, progress.best, "certified" in problem.capabilities
    report.completed |= report.converged or not (report.reason or certifies)
    if not report.reason:
        limit = "finished the planned passes," if report.completed else "reached"
        report.reason = "converged" if report.converged else f"{limit} max_passes={report.passes}"
    if best and (problem.cut_short or best["report"]["passes"] < report.passes):
        fields.restore(learner, best["learned"], "learned")
        for name in best["report"].keys() - {"reason", "passes", "completed"}:
            setattr(report, name, best["report"][name])
        report.details["best_pass"] = best["report"]["passes"]
    elif certifies and warn and not report.converged:
        gap = "" if report.gap is None else f", with a duality gap of {report.gap:.2g}"
        message = f"the learner did not converge: {report.reason}{gap}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    _withdraw_unproven(learner, problem, report)
    asked = problem.options.constraints(problem.size)
    if asked and report.reason != "interrupted" and not asked.hold(learner.weights):
        raise CompositionError(
            f"the learner {type(learner).__name__} did not keep to pinned, nonnegative or "
            "inequalities. Choose another, or have it call problem.constraints.project."
        )


def _withdraw_unproven(learner: Learner, problem: Problem, report: Report) -> None:
    """A margin or a duality gap is proven only by an exact oracle and a complete search."""
    if problem.unresolved:
        doubt = f"in {len(problem.unresolved)} examples too many outputs have the true features"
    elif "exact" not in problem.capabilities:
        doubt = "the oracle is not declared exact"
    else:
        return
    if report.gap is not None:
        report.details["gap_on_outputs_found"] = report.gap
    report.gap = report.margin = None
    report.separated = None if report.separated and problem.unresolved else report.separated
    if report.converged and ("certified" in problem.capabilities or "k-best" in learner.needed()):
        report.converged = False
        report.reason = f"no violated margin was found, but nothing is certified: {doubt}"
