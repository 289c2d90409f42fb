"""What the fixed and incremental margin learners share: rounds of the fixed-margin rule.

A round runs the rule at a target margin, on the labelled rows or on the cached rivals, and then
measures the true margin on all the data. The target comes from three numbers: the best margin
reached, the least that the rule failed at, and the proven upper bound. Until something
separates the data, the averaged perceptron runs alongside, and it is the result if nothing does.

`partial_fit` searches a batch together with the earlier rows, or rivals, that were tightest.
"""

import math
from collections.abc import Set
from typing import Any

import numpy as np

import margem
from margem import CompositionError, Floats, Problem, Report, Samples, setting, working
from margem_perceptron.forms import scaling, structured
from margem_perceptron.forms.dual import DualForm
from margem_perceptron.forms.structured import StructuredForm
from margem_perceptron.margins import exact, rivals
from margem_perceptron.margins.systems import DualSystem, System
from margem_perceptron.online.base import MOST_PASSES
from margem_perceptron.online.perceptron import Rosenblatt

_BRIEF_WORK, _LONG_WORK = 5e6, 3e8
_QUIET_ROUNDS, _ROUNDS_IN_A_BATCH = 10, 30
_KEPT_ROWS = 256
_SOLVERS = exact.by_least_squares, exact.by_hildreth


class MarginSearch(Rosenblatt):
    """Each pass is one round for each unit that is not yet done."""

    needs = {"linear", "exact", "k-best"}

    tol: float = setting(
        1e-4, "Stop this close to the largest margin, relatively.", above=0, high=1
    )
    exact: bool = setting(
        True,
        "Where the rule does not come to rest, solve the rows that bind exactly. That is quicker, "
        "and proves how large the margin can be. False searches as the thesis does.",
    )

    trial: Floats = working()
    best: Floats = working()
    bounds: Floats = working()
    """For each unit, the margin reached, the one failed at, and the upper bound."""
    solvable: np.ndarray = working()
    """For each unit, how many of the exact solvers are still worth trying."""
    rivals: Any = working()
    """On a structured task, the differences of the rivals met so far."""
    quiet: int = working(0)
    """The rounds since any bound moved."""
    alongside: tuple[int, bool] = working((0, False))
    """The perceptron's passes, and whether it has ended."""
    earlier: Any = working()
    """The tightest rows and their labels, kept for `partial_fit`."""
    streaming: bool = working(False)
    """Whether a step is a batch of `partial_fit`."""
    resumable: bool = working(False)

    def target(self, reached: float, failed: float, most: float) -> float:
        """Return the margin for the next round: double it, or bisect (§4.4 and §5.4)."""
        reached = max(reached, 0.0)
        return 2 * reached if failed == math.inf else (reached + failed) / 2

    def satisfied(self, reached: Floats, failed: Floats, most: Floats) -> Any:
        """Say for each unit whether its search is over."""
        return reached >= (1 - self.tol) * failed

    def conclude(self, report: Report, reached: float, proved: bool) -> None:
        """End a search that separated the data. If `proved`, no margin is larger."""
        report.converged = proved
        if not proved:
            report.reason = "found no larger margin, but did not prove that there is none"

    def given(self) -> Set[str]:
        return self.gives - ({"dual"} if self.joint() else set())

    def samples(self, problem: Problem) -> Samples:
        new = problem.samples
        if self.earlier is None:
            return new
        rows, labels = (
            margem.stack_rows([new.rows, self.earlier[0]]),
            np.append(new.labels, self.earlier[1]),
        )
        weights = np.append(new.weights, np.ones(len(self.earlier[1])))
        return Samples(rows, labels, new.n_classes, weights)

    def start(self, problem: Problem) -> None:
        self._prepare(problem, np.inf)

    def proceed(self, problem: Problem) -> None:
        if not self.resumable and (self.weights is not None or self.expansion):
            raise CompositionError(
                "partial_fit needs the earlier examples that fix the margin, which a model does "
                "not keep once it is saved, cut short or given other settings; call fit"
            )
        reached, _, most = np.array([0, 0, np.inf]) if self.bounds is None else self.bounds.T
        if reached.min() > 0:  # The perceptron too goes on from the best weights.
            self.state = None
        self._prepare(problem, most)  # More examples can only lower the bound.
        self.streaming, self.quiet, self.alongside = True, 0, (0, False)

    def _prepare(self, problem: Problem, most: Floats | float) -> None:
        super().proceed(problem)
        form = problem.workspace["form"]
        first = form.raw(self.state[0])
        if isinstance(form, StructuredForm):
            first = _vector(problem, first)[None]
        else:
            problem.workspace["systems"] = self._systems(problem, form)
        self.trial, self.best = first.copy(), first.copy()
        self.bounds = np.tile([-np.inf, np.inf, np.inf], (len(first), 1))
        self.bounds[:, 2] = most
        self.solvable = np.full(len(first), len(_SOLVERS) if self.exact else 0)

    def _systems(self, problem: Problem, form: Any) -> list[System]:
        if not isinstance(form, DualForm):
            return [System(form.rows, form.order, y, y, 1.0, biased=True) for y in form.signs]
        if not form.kernel.definite():
            values = np.linalg.eigvalsh(form.gram(scaling.sample(form.order)))
            if values[0] < -1e-6 * abs(values[-1]):
                raise CompositionError(
                    "the kernel is indefinite on this data, so it measures no margin; "
                    "choose another kernel, or learner 'perceptron'"
                )
        unmoved: Any = self.new_form(problem, rescale=False) if len(form.offsets) else form
        return [DualSystem(unmoved, signs) for signs in form.signs]

    def step(self, problem: Problem, report: Report) -> None:
        if not self.streaming:
            self._search(problem, report)
        elif self.bounds[:, 2].min() == 0:
            self.make_passes(problem, report, 1, may_stall=False)
            report.converged, report.reason = False, "the data so far is not separable"
        else:
            for _ in range(_ROUNDS_IN_A_BATCH):
                self._search(problem, report)
                if report.converged or report.reason:
                    break
            if report.converged:
                report.converged, report.completed = False, True
                report.reason = "solved for this batch and what was kept"

    def _search(self, problem: Problem, report: Report) -> None:
        before, report.updates = self.bounds.clip(0), report.updates or 0
        reached, _, most = self.bounds.T
        if most.min() > 0:
            for unit in np.flatnonzero(~self.satisfied(*self.bounds.T)).tolist():
                report.updates += self._round(problem, unit)
        if reached.min() <= 0 and not self.alongside[1]:
            self._run_alongside(problem, report)
        moved = not np.allclose(before, self.bounds.clip(0), rtol=self.tol / 10, atol=0)
        self.quiet = 0 if moved else self.quiet + 1
        stalled = self.quiet >= _QUIET_ROUNDS or report.passes + 1 >= MOST_PASSES
        stalled &= self.max_passes is None
        report.separated, report.margin = bool(reached.min() > 0), _finite(reached.min())
        if most.min() > 0:
            report.details["margin_ceiling"] = _finite(most.min())
        if not report.separated:
            if self.alongside[1] and (stalled or most.min() == 0):
                proof = "found no margin" if most.min() else "it has no margin above rounding error"
                report.reason = f"the data was not separated: {proof}"
        elif stalled or self.satisfied(*self.bounds.T).all():
            report.mistakes = 0
            self.conclude(report, reached.min(), bool((reached >= (1 - self.tol) * most).all()))

    def _round(self, problem: Problem, unit: int) -> int:
        system, trial = self._system(problem, unit), self.trial[unit]
        if system.biased and len(sides := np.unique(system.signs[system.order])) == 1:
            self.best[unit, :-1], self.best[unit, -1], self.bounds[unit, 0] = 0, sides[0], np.inf
            return 0
        if not system.shares.any():  # No rival is known yet.
            self._try(problem, unit, trial)
            return 0
        reached, _, most = self.bounds[unit]
        target = self.target(*self.bounds[unit])
        work = _BRIEF_WORK if self.solvable[unit] else _LONG_WORK
        updates, clean = system.correct(problem, trial, target, float(self.rate or 1.0), work)
        if not clean and (found := self._solve(problem, unit, system)):
            trial[:], self.bounds[unit, 1:] = found[0], min(most, found[1])
        elif not clean and reached > 0 and work == _LONG_WORK:
            self.bounds[unit, 1] = target
        self._try(problem, unit, trial)
        return updates

    def _solve(self, problem: Problem, unit: int, system: System) -> tuple[Floats, float] | None:
        """Find the system's largest margin. A way that fails once is not tried again."""
        while self.solvable[unit]:
            solver = _SOLVERS[-self.solvable[unit]]
            with problem.threads:
                found = solver(problem, system, self.trial[unit], self.tol / 2)
            # Labelled rows never change, so neither would the answer.
            self.solvable[unit] -= not found or system.biased
            if found:
                return found
        return None

    def _system(self, problem: Problem, unit: int) -> System:
        if self.on_rows(problem):
            return problem.workspace["systems"][unit]
        return rivals.system(problem, self.rivals)

    def _try(self, problem: Problem, unit: int, vector: Floats) -> None:
        """Measure a vector's margin on all the data, and keep it if it is the best."""
        if self.on_rows(problem):
            leads, length = self._system(problem, unit).leads(vector)
        else:
            weights = problem.feasible(vector[:-1])
            vector[:] = _vector(problem, weights)
            new = structured.nearest(problem, weights, problem.workspace["form"].order).differences
            self.rivals, leads = rivals.add(problem, self.rivals, new, weights)
            length = float(np.linalg.norm(vector[:-1]))
        lead = leads.min(initial=math.inf)
        margin = lead / length if length else math.inf if lead > 0 else 0.0
        if margin > self.bounds[unit, 0]:
            self.best[unit], self.bounds[unit, 0] = vector, margin
            if self.on_rows(problem) and margin > 0:  # As in an SVM, the nearest rows score ±1.
                self.best[unit] /= lead
            if self.bounds[unit, 2] == 0 < margin:  # It was too thin for the exact step to see.
                self.bounds[unit, 2], self.solvable[unit] = np.inf, 0
            if margin > self.bounds[unit, 1]:
                self.bounds[unit, 1] = self.bounds[unit, 2]

    def _run_alongside(self, problem: Problem, report: Report) -> None:
        """Make a few passes of the perceptron. If it separates the data, go on from there."""
        own = Report(passes=self.alongside[0], updates=report.updates)
        for _ in range(5 if self.on_rows(problem) else 1):
            self.make_passes(problem, own, 1, may_stall=True)
            own.passes += 1
            self.alongside = own.passes, own.converged or bool(own.reason)
            if self.alongside[1]:
                break
        report.updates, report.mistakes, self.stalled = own.updates, own.mistakes, ""
        for unit in np.flatnonzero(self.bounds[:, 0] <= 0).tolist() if own.converged else ():
            found = self.result(problem)
            self.trial[unit] = found[unit] if self.on_rows(problem) else np.append(found, 1.0)
            self._try(problem, unit, self.trial[unit])

    def finish(self, problem: Problem, report: Report) -> None:
        hopeless = self.bounds[:, 2].min() == 0
        plain = not self.on_rows(problem) or hopeless or problem.cut_short
        self.resumable = hopeless or not problem.cut_short
        self.earlier = None if plain else self._tightest(problem)
        if self.bounds[:, 0].min() <= 0:
            report.margin = None
            super().finish(problem, report)
            report.separated = report.separated and not (hopeless and self.streaming)
            return
        weights = self.best.copy() if self.on_rows(problem) else self.best[0, :-1].copy()
        self.store(problem.workspace["form"], weights)

    def _tightest(self, problem: Problem) -> tuple[Any, Any]:
        """Return the rows nearest to any unit's boundary, with their labels."""
        form, found = problem.workspace["form"], []
        for system, best in zip(problem.workspace["systems"], self.best, strict=True):
            leads = (system.signs * system.products(best)[0])[system.order]
            count = max(_KEPT_ROWS, int(np.count_nonzero(best)) if problem.kernel else 0)
            found.append(system.order[exact.tightest(system, leads, count)])
        numbers = np.unique(np.concatenate(found))
        return form.rows[numbers], form.labels[numbers] + (form.classes - form.units)


def _vector(problem: Problem, weights: Floats) -> Floats:
    """Return a structured task's weights as a `System` takes them."""
    return np.append(weights * ~problem.constraints.pinned if problem.constraints else weights, 1.0)


def _finite(margin: float) -> float | None:
    return float(margin) if math.isfinite(margin) else None
