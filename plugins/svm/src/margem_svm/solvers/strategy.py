"""Which solver takes a two-class problem, when it hands over, and when the problem is solved.

SMO and coordinate descent take cheap steps, but need ever more of them as C grows or the features'
units differ. Newton's method and CVXOPT take a few costly ones. Under "auto", a solver that has
spent about what the next one would cost hands over to it.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from margem import InputError, limits, pivoted_cholesky
from margem_svm import qp
from margem_svm.solvers import coordinate, gram, second_order, smo, working_set
from margem_svm.solvers.binary import Binary, Certificate, Point

WORKING_SET, COORDINATE, NEWTON, CVXOPT = SOLVERS = "working-set", "coordinate", "newton", "cvxopt"

_MANY_ROWS = 2000
_SMALL_BLOCK = 500
_TINY = 64  # So few rows are solved to the last digits, which takes microseconds.
_MOST_FEATURES = 4000
_FACTOR_VALUES = 3 * 10**7


class State(NamedTuple):
    """All that carries over between passes. A pass returns a new one, so none is half made."""

    point: Point
    certificate: Certificate
    solver: str
    """The one that makes the next pass, or that made the last."""
    target: float
    """The violation to aim for: `tol`, or less where the gap needs it."""
    single: bool = False
    """Whether kernel values are computed in single precision."""
    steps: int = 0
    """The steps since the last handover."""
    handovers: int = 0
    converged: bool = False
    stuck: bool = False


@attrs.frozen
class Strategy:
    """The solver that the user asked for, or "auto", and the tolerance."""

    solver: str
    tol: float

    def begin(self, binary: Binary) -> State:
        point, count, tol = binary.origin(), len(binary), self.tol
        if abs(lead := float(binary.signs.sum())) == count:  # The other class has no weight.
            certificate = Certificate(float(np.sign(lead)), 0.0, 0.0, 0.0, math.inf)
            return State(point, certificate, self.solver, tol, converged=True)
        solver = self._first_solver(binary)
        large = solver == WORKING_SET and count > _MANY_ROWS and not binary.gram.held
        single = large and not binary.hard and tol >= 1e-5 and binary.gram.allows_single
        target = tol / 10 if count <= 2 * _TINY else tol  # A second pass costs more than a digit.
        if binary.gram.rows.shape[0] <= _TINY:
            target = min(tol, 1e-11)
        return State(point, Certificate(0.0, 2.0, math.inf, 0.0, 0.0), solver, target, single)

    def advance(self, binary: Binary, state: State, seed: int) -> State:
        """Make one pass, judge it, and choose the solver of the next."""
        if state.solver in (NEWTON, CVXOPT):
            return self._second_order(binary, state)
        limit = patience = _patience(binary, state) if self.solver == "auto" else 2**62
        if binary.hard:  # Short passes at first, since SMO would never end on inseparable rows.
            limit = min(limit, 20_000 + 2 * state.steps)
        if state.solver == COORDINATE:
            bias = state.certificate.bias
            point, steps = coordinate.descend(binary, state.point, bias, state.target, seed)
            single = False
        else:
            start = state.point, state.target, state.single
            point, steps, single = working_set.descend(binary, *start, min(limit, 10**6))
        state = self._judged(binary, state, point, steps, single)
        if state.converged or not (binary.hard or state.steps >= patience):
            return state
        convex = not binary.indefinite(point)
        if binary.hard and convex:
            _refuse_if_inseparable(binary, point)
        if state.steps < patience:
            return state
        smo_next = not convex or (state.solver == COORDINATE and not _narrow(binary))
        solver = WORKING_SET if smo_next else _second_order_solver(binary)
        return state._replace(solver=solver, steps=0, stuck=False, handovers=state.handovers + 1)

    def _first_solver(self, binary: Binary) -> str:
        count, rows, linear = len(binary), binary.gram.rows, binary.gram.kernel.linear
        if self.solver == COORDINATE and not linear:
            raise InputError('solver="coordinate" is for the linear kernel; use solver="auto"')
        if self.solver in (NEWTON, CVXOPT) and not _narrow(binary):
            what = f"rows in two classes for {self.solver}, which holds their whole kernel matrix"
            limits.check(count, smo.MOST_ROWS, what, 'Use solver="auto".')
        if self.solver != "auto":
            return self.solver
        if linear and count >= _SMALL_BLOCK and rows.shape[1] <= min(count // 4, 1000):
            return _second_order_solver(binary)
        sparse = linear and count > _MANY_ROWS and not isinstance(rows, np.ndarray)
        return COORDINATE if sparse else WORKING_SET

    def _second_order(self, binary: Binary, state: State) -> State:
        """Solve the whole problem, or else a low-rank factor of K or its most doubtful rows."""
        size = len(binary) if self.solver != "auto" else _block_size(binary, state)
        if _narrow(binary) or size == len(binary):
            after = self._judged(binary, state, _solve_whole(binary, state.solver))
            # Where C·K is huge, rounding alone breaches the optimality conditions. The gap decides.
            converged = after.certificate.gap <= self.tol
            return after._replace(converged=converged, stuck=not converged)
        if state.handovers == 1:
            if (point := _solve_factored(binary)) is None:
                return state._replace(solver=WORKING_SET)
        else:
            point = binary.evaluate(state.point.coefficients) if state.single else state.point
            doubt = np.maximum(*binary.violations(point, state.certificate.bias))
            chosen = np.sort(np.argpartition(-doubt, size)[:size])
            point = second_order.solve_block(binary, point, chosen, state.solver == CVXOPT)
        after = self._judged(binary, state, point)
        return after if after.converged else after._replace(solver=WORKING_SET)

    def _judged(
        self, binary: Binary, state: State, point: Point, steps: int = 0, single: bool = False
    ) -> State:
        """Certify a new point, and tighten the target if meeting it was not enough."""
        binary.check_separable(point.coefficients)
        found, target, tol = binary.certify(point), state.target, self.tol
        converged = found.violation <= tol and found.gap <= tol
        if not converged and (found.violation <= target or state.solver == COORDINATE):
            short = tol / found.gap if found.violation <= tol else 1
            target = max(target * min(short / 2, 0.5), 1e-13)
        idle = not converged and target == state.target
        stuck = idle and np.array_equal(point.coefficients, state.point.coefficients)
        counts = state.steps + steps, state.handovers
        return State(point, found, state.solver, target, single, *counts, converged, stuck)


def _narrow(binary: Binary) -> bool:
    """Say whether the problem is linear, and smaller in its features than in its rows."""
    width = binary.gram.rows.shape[1]
    return binary.gram.kernel.linear and width <= min(max(len(binary), 100), _MOST_FEATURES)


def _second_order_solver(binary: Binary) -> str:
    """CVXOPT is the quicker on kernels and on many rows, where it is installed."""
    small = _narrow(binary) and len(binary) <= _MANY_ROWS
    return NEWTON if small or not qp.available() else CVXOPT


def _solve_whole(binary: Binary, solver: str) -> Point:
    if _narrow(binary):
        return second_order.solve_linear(binary, solver == CVXOPT)
    everything = np.arange(len(binary))
    return second_order.solve_block(binary, binary.origin(), everything, solver == CVXOPT)


def _solve_factored(binary: Binary) -> Point | None:
    """Solve the linear problem on L, where K = LLᵀ to rounding. None says that L is too wide.

    A smooth kernel on few features has a narrow L, and that is also when SMO is slowest at large
    C (Fine and Scheinberg 2001).
    """
    matrix, members = binary.gram, binary.members

    def column(pivot: int) -> np.ndarray:
        binary.check_time()
        return matrix.times(members, members[[pivot]], np.ones(1))

    diagonal = matrix.kernel.diagonal(matrix.rows)[members]
    negligible, max_rank = 1e-13 * diagonal.max(), min(_SMALL_BLOCK, _FACTOR_VALUES // len(members))
    factor, pivots, residual = pivoted_cholesky(diagonal, column, max_rank, negligible)
    if not pivots or residual.max() > negligible:
        return None
    linear = binary.subset(slice(None))
    linear.gram = gram.Gram(gram.Dot(), factor, matrix.threads, shared=False)
    linear.members = np.arange(len(members))
    return binary.evaluate(_solve_whole(linear, _second_order_solver(linear)).coefficients)


def _refuse_if_inseparable(binary: Binary, point: Point) -> None:
    """Solve the rows with the largest coefficients exactly. If they are inseparable, so are all."""
    sides = (np.flatnonzero(binary.signs == sign) for sign in (1, -1))
    hardest = [s[np.argsort(-abs(point.coefficients[s]))[: _SMALL_BLOCK // 2]] for s in sides]
    part = binary.subset(np.sort(np.concatenate(hardest)))
    part.check_separable(_solve_whole(part, _second_order_solver(part)).coefficients)


def _patience(binary: Binary, state: State) -> int:
    """Count the steps that cost about as much as the next solver would."""
    count, narrow = len(binary), _narrow(binary)
    if state.solver == COORDINATE:
        return 2000 * count + 10**7
    rows = min(count, _MANY_ROWS) if narrow else _block_size(binary, state)
    size = min(rows, binary.gram.rows.shape[1]) if narrow else rows
    steps = 8 * 10**6 // (rows + 100) + 50 * size + size**2 * rows // 10_000
    return steps if narrow else steps + 10 * count + count**2 // 2000


def _block_size(binary: Binary, state: State) -> int:
    """Return the rank or the rows to try next: at first few, then twice the free rows and more."""
    if state.handovers <= (state.solver != WORKING_SET):
        return min(_SMALL_BLOCK, len(binary))
    free = np.count_nonzero(binary.free(state.point.coefficients))
    return min(_SMALL_BLOCK + 2 * int(free), _MANY_ROWS, len(binary))
