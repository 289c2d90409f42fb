"""The hard-margin program, solved exactly by CVXOPT on a growing set of rivals.

With d = f(yᵢ) - f(y), the largest geometric margin (Coelho 2015, eqs. 3.6 and 3.12) is

    maximise  the least w · d / ‖w‖  over the examples and all their wrong outputs y.

Pinned weights, and other constraints that fix a scale, are multiplied by a new unknown s:

    minimise ½‖v‖²  subject to  v · d + s · l >= 1,  s >= 0,  and then  w = v / s,

where l is the pinned weights' part of w · d. The margin is 1 / ‖v‖. Each pass adds the runners-up
that break a constraint. With a loss the program is eq. 3.18: minimise ½‖w‖² with w · d >= loss.
"""

import math
from collections.abc import Set
from typing import Any

import numpy as np
import scipy

from margem import (
    Constraints,
    Floats,
    Learner,
    NotSeparableError,
    Problem,
    Report,
    setting,
    working,
)
from margem_svm import qp
from margem_svm.programs import master
from margem_svm.programs.cuts import Box, Cuts, inner, matrix
from margem_svm.structured.objective import counted_examples

_NEW_ROWS = 500
_IDLE_PASSES = 5
_STUCK_PASSES = 3
_ADVICE = "Allow slack with the learner 'cutting-plane' or 'structured-smo', or add features."


class MaxMargin(Learner):
    """The weights with the largest margin, exactly. The examples must be separable."""

    needs = {"linear", "exact"}
    gives = {"certified"}

    max_passes: int = setting(1000, "Stop after this many passes.", low=1)
    tol: float = setting(1e-6, "Stop at this duality gap, relative to the objective.", above=0)
    loss_augmented: bool = setting(
        False, "Beat every output by its loss, instead of the runner-up by the most."
    )

    cuts: Any = working()
    """The fields of the rivals' and the constraints' cuts, with a column for s if it is used."""
    lower: float = working(0.0)
    stuck: int = working(0)
    """For how many passes in a row the rivals already met could not be separated."""
    inner_tol: float = working(0.0)
    """The relative gap to which the program is worth solving, given the latest true one."""

    def needed(self) -> Set[str]:
        return self.needs | {"loss" if self.loss_augmented else "k-best"}

    def start(self, problem: Problem) -> None:
        qp.require("learner 'max-margin'")
        super().start(problem)
        self.cuts, self.inner_tol = Cuts.of_constraints(*self._program(problem)), self.tol / 10

    def step(self, problem: Problem, report: Report) -> None:
        self.cuts, (constraints, size) = Cuts(*self.cuts), self._program(problem)
        box, scaled = Box.of(constraints), size > problem.size
        if not report.passes and self._solved_at_start(problem, report):
            return
        try:
            point, self.cuts = master.solve(problem, self.cuts, box, self.inner_tol, scaled=scaled)
        except qp.QPError:
            _refuse_if_infeasible(self.cuts, box)
            raise
        self.stuck = self.stuck + 1 if self._unseparated(point, scaled) else 0
        before, report.margin, report.objective, report.gap = self.lower, None, None, None
        self.lower = _scaled_dual(self.cuts, box, point[-1]) if scaled else self.cuts.dual(box)
        self.weights = problem.feasible(self._unscaled(point) if scaled else point)
        found = self._search(problem, self.weights)
        self._certify(problem, report, found)
        if not (self._add(found, point) or report.converged or self.lower > before):
            report.reason = "rounding keeps the program from being solved more closely"
        if self.stuck >= _STUCK_PASSES and not report.converged:
            report.reason = f"the examples do not seem separable. {_ADVICE.removesuffix('.')}"
        large = master.large(self.cuts, scaled)
        self.inner_tol = max(self.tol / 10, large * min(report.gap or 0.0, 1.0) / 30)

    def _unseparated(self, point: Floats, scaled: bool) -> bool:
        """Say whether a large program was left unsolved, with a known rival still ahead."""
        cuts = self.cuts
        if not master.large(cuts, scaled):
            return False
        shortfalls = cuts.shortfalls(point)
        unsolved = cuts.gaps(cuts.multipliers, shortfalls).sum() > self.inner_tol * self.lower
        return bool(unsolved and (shortfalls >= cuts.floors)[cuts.floors > 0].any())

    def _program(self, problem: Problem) -> tuple[Constraints | None, int]:
        """Return the constraints on the program's unknowns, and the number of these."""
        constraints = problem.constraints
        if self.loss_augmented or not constraints or not _fixes_scale(constraints):
            return constraints, problem.size
        return _homogeneous(constraints), problem.size + 1

    def _solved_at_start(self, problem: Problem, report: Report) -> bool:
        """Gather the first rivals, and say whether the smallest weights allowed are the answer."""
        least, box = problem.feasible(), Box.of(problem.constraints)
        found = self._search(problem, least)
        leads = _leads(found, least)
        if self.loss_augmented:
            settled = bool((leads >= found.floors).all())
        else:
            settled = not len(leads) or bool(leads.min() > 0 and not box.penalty(least))
        if settled:
            self.weights, report.objective, report.gap = least, box.penalty(least), 0.0
            report.converged, report.margin = True, None if self.loss_augmented else math.inf
            return True
        self._add(found.take(np.argsort(leads - found.floors, kind="stable")), None)
        if not np.array_equal(self.weights, least):
            self._add(self._search(problem, self.weights), None)
        return False

    def _search(self, problem: Problem, weights: Floats) -> Cuts:
        """Return each example's closest rival as a row of the program."""
        loss = self.loss_augmented
        rivals = problem.rivals(
            weights, loss=loss, runner_up=not loss, numbers=counted_examples(problem)
        )
        rows = matrix(rivals.differences, problem.size)
        floors = rivals.losses if loss else np.ones(len(rivals.losses))
        if (ties := rivals.examples[(rows.getnnz(axis=1) == 0) & (floors > 0)]).size:
            raise NotSeparableError(
                f"example {ties[0] + 1} has a wrong output with the same features as its true "
                f"one, so no weights give it a margin. {_ADVICE}"
            )
        if problem.constraints and self.cuts.rows.shape[1] > problem.size:
            pins = np.where(problem.constraints.pinned, problem.constraints.lower, 0.0)
            rows = scipy.sparse.hstack([rows, scipy.sparse.csr_matrix((rows @ pins)[:, None])])
        return Cuts.of(rows, floors, rivals.examples, np.inf)

    def _add(self, found: Cuts, point: Floats | None) -> int:
        """Add the rows that a solution breaks most, each with an owner of its own."""
        chosen = np.arange(len(found.floors))
        if point is not None:
            shortfalls = found.shortfalls(point)
            chosen = np.argsort(-shortfalls, kind="stable")
            chosen = chosen[(shortfalls > self.inner_tol * abs(found.floors))[chosen]]
        new = found.take(chosen[: max(_NEW_ROWS, len(self.cuts.floors))])
        owners = np.arange(len(new.floors)) + self.cuts.owners.max(initial=-1) + 1
        self.cuts = self.cuts.joined(new._replace(owners=owners), self.cuts.idle < _IDLE_PASSES)
        return len(owners)

    def _unscaled(self, point: Floats) -> Floats:
        """Return v / s. If the best s is zero, take one too small to change the margin."""
        largest = abs(self.cuts.rows[:, -1]).max() or 1.0
        return point[:-1] / max(point[-1], self.tol / 100 / largest)

    def _certify(self, problem: Problem, report: Report, found: Cuts) -> None:
        leads = _leads(found, self.weights)
        penalty = Box.of(problem.constraints).penalty(self.weights)
        if self.loss_augmented:
            losses = np.append(found.floors, self.cuts.floors[self.cuts.owners >= 0])
            broken = (found.floors - leads).max(initial=0) / losses[losses > 0].min(initial=np.inf)
            report.objective = penalty
            report.gap = float(max(1 - self.lower / penalty if penalty else 0.0, broken))
        else:
            report.margin = float(leads.min()) / math.sqrt(2 * penalty)
            report.separated = report.margin > 0
            report.objective = 0.5 / report.margin**2 if report.separated else None
            report.gap = max(1 - self.lower / (report.objective or math.inf), 0.0)
        report.converged = report.gap <= self.tol


def _leads(found: Cuts, weights: Floats) -> Floats:
    """Return w · d of each row, leaving out any column for s."""
    return found.rows @ np.pad(weights, (0, found.rows.shape[1] - len(weights)))


def _fixes_scale(constraints: Constraints) -> bool:
    """Say whether doubling or halving the weights could break a constraint."""
    sides = np.concatenate([constraints.lower, constraints.upper, constraints.floors])
    return bool(sides[np.isfinite(sides)].any())


def _homogeneous(constraints: Constraints) -> Constraints:
    """Return the constraints on (v, s) that say the same of w = v / s. Pinned v are zero."""
    pinned, lower, upper = constraints.pinned, constraints.lower, constraints.upper
    offsets = constraints.rows[:, pinned] @ lower[pinned] - constraints.floors
    rows = [np.column_stack([constraints.rows, offsets])]
    for sign, bounds in ((1.0, lower), (-1.0, upper)):
        bounded = np.flatnonzero(np.isfinite(bounds) & (bounds != 0) & ~pinned)
        rows.append(np.zeros((len(bounded), len(bounds) + 1)))
        rows[-1][np.arange(len(bounded)), bounded] = sign
        rows[-1][:, -1] = -sign * bounds[bounded]
    count = sum(map(len, rows))
    return Constraints(
        np.append(np.where(pinned | (lower == 0), 0.0, -np.inf), 0.0),
        np.append(np.where(pinned | (upper == 0), 0.0, np.inf), np.inf),
        np.vstack(rows),
        np.zeros(count),
        np.pad(constraints.equal, (0, count - len(constraints.equal))),
    )


def _scaled_dual(cuts: Cuts, box: Box, scale: float) -> float:
    """Return the dual with s out of the norm. Its condition Σ α · l <= 0 holds up to rounding."""
    raw, free = cuts.rows.T @ cuts.multipliers, Box(box.lower[:-1], box.upper[:-1])
    return (
        inner(cuts.multipliers, cuts.floors) + free.dual(raw[:-1]) - float(scale * max(raw[-1], 0))
    )


def _refuse_if_infeasible(cuts: Cuts, box: Box) -> None:
    """Tell a program with no solution from one that CVXOPT failed on, by a linear program."""
    from scipy.optimize import LinearConstraint, milp

    rows = LinearConstraint(cuts.rows, cuts.floors, np.where(cuts.equal, cuts.floors, np.inf))
    bounds = box if len(box.lower) else (-np.inf, np.inf)
    if milp(np.zeros(cuts.rows.shape[1]), constraints=rows, bounds=bounds).status == 2:
        allowed = " within the constraints" if len(box.lower) else ""
        raise NotSeparableError(
            f"the examples are not separable: no weights{allowed} put every true output strictly "
            f"ahead of its rivals. {_ADVICE}"
        ) from None
