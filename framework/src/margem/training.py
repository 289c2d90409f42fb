"""The training loop that every learner shares: limits, validation, callbacks, checkpoints."""

import copy
import logging
import math
import time
import warnings
from collections.abc import Callable

import attrs
import numpy as np

from margem import component, fitting
from margem.checkpoints import Checkpoint, Progress
from margem.composition import Composition
from margem.errors import ConvergenceWarning, is_interrupt
from margem.learner import Report
from margem.problem import Problem, TimeIsUp
from margem.task import Data

log = logging.getLogger("margem")

INTERRUPTED = "interrupted"
_CURVE = ("passes", "seconds", "mistakes", "margin", "objective", "gap", "validation")


def train(
    composition: Composition,
    problem: Problem,
    validation: Data | None = None,
    partial: bool = False,
) -> Report:
    """Step a started learner until it is done, and leave it holding its best result.

    If `partial`, there is one pass and no checkpoint.
    """
    learner, run = composition.learner, composition.run
    validate = None if validation is None else fitting.scorer(composition, validation)
    answers = None if validation is None else validation.y
    checkpoint = (
        Checkpoint(composition, problem, answers) if run.checkpoint and not partial else None
    )
    progress = checkpoint.resume() if checkpoint else Progress()
    report = progress.report
    problem.oracle_calls = report.oracle_calls
    began = time.monotonic() - report.seconds
    problem.deadline = time.monotonic() + (run.time_limit or math.inf)
    most = 1 if partial else learner.max_passes or math.inf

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
                _validate(composition, problem, progress, validate)
            figures = {name: getattr(report, name) for name in _CURVE}
            report.curve.append({name: at for name, at in figures.items() if at is not None})
            log.debug("pass %s", report.curve[-1])
            if checkpoint and not done():
                checkpoint.offer(progress, problem.deadline)
            if run.callback and isinstance(stop := run.callback(report), bool | np.bool_) and stop:
                report.reason = report.reason or "stopped by the callback"
        problem.deadline = math.inf
        learner.finish(problem, report)
    except (TimeIsUp, KeyboardInterrupt, SystemError) as error:
        if is_interrupt(error):
            report.converged, report.reason = False, INTERRUPTED
        elif not isinstance(error, TimeIsUp):
            raise
        elif not (report.converged or report.reason):
            report.reason = f"reached the time limit of {run.time_limit:g} s"
        problem.hurried, problem.deadline = not report.converged, math.inf
        learner.finish(problem, report)
    _conclude(composition, progress, problem.hurried)
    problem.features.settle(learner.weights)
    report.oracle_calls, report.seconds = problem.oracle_calls, time.monotonic() - began
    if checkpoint and not problem.hurried:
        checkpoint.remove()
    return report


def _validate(
    composition: Composition, problem: Problem, progress: Progress, validate: Callable[[], float]
) -> None:
    """Score the current model, remember it if it is the best, and stop when patience runs out."""
    report, learner = progress.report, composition.learner
    learner.finish(problem, report)
    report.validation = validate()
    record = progress.best["report"] if progress.best else {"validation": -math.inf, "passes": 0}
    tied = report.converged and report.validation == record["validation"]
    if tied or report.validation > record["validation"]:
        progress.best = {
            "learned": copy.deepcopy(component.values(learner, "learned")),
            "report": attrs.asdict(report, filter=attrs.filters.exclude("curve")),
        }
    elif report.passes - record["passes"] >= composition.run.patience:
        report.reason = report.reason or "the validation score stopped improving"


def _conclude(composition: Composition, progress: Progress, cut_short: bool) -> None:
    """Go back to the best validated pass, if the learner has moved since; or warn."""
    report, best = progress.report, progress.best
    if not report.reason:
        report.reason = "converged" if report.converged else f"reached max_passes={report.passes}"
    if best and (cut_short or best["report"]["passes"] < report.passes):
        component.restore(composition.learner, best["learned"], "learned")
        for name in best["report"].keys() - {"reason", "passes"}:
            setattr(report, name, best["report"][name])
        report.details["best_pass"] = best["report"]["passes"]
    elif "certified" in composition.capabilities and not (
        report.converged or report.reason == INTERRUPTED
    ):
        gap = "" if report.gap is None else f", with a duality gap of {report.gap:.2g}"
        message = f"{composition.label('learner')} did not converge: {report.reason}{gap}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
