"""Which solver takes a two-class problem, when it hands over, and when the problem is solved."""

from typing import NamedTuple

import numpy as np

from margem import InputError, limits
from margem_svm import coordinate, exact, low_rank, qp, smo, working_set
from margem_svm.binary import Binary, Certificate, Point

WORKING_SET, CVXOPT, COORDINATE = "working-set", "cvxopt", "coordinate"

_EXACT_ROWS = 2000  # The block that a stalled working set hands to CVXOPT.
_TINY = 64  # So few rows are solved to the last digits, which takes microseconds.
_LOW_RANK_FEATURES = 4000


class State(NamedTuple):
    """All that carries over between passes. A pass returns a new one, so none is half made."""

    point: Point
    certificate: Certificate
    solver: str
    """The one that makes the next pass, or that made the last."""
    target: float
    """The violation to aim for: `tol`, or less where the gap needs it."""
    rough: bool = False
    steps: int = 0
    """Since the last change of solver."""
    converged: bool = False
    stuck: bool = False


def begin(binary: Binary, solver: str, tol: float) -> State:
    point = binary.origin()
    certificate = Certificate(float(np.sign(binary.signs.sum())), 0.0, 0.0, 0.0, 0.0)
    if abs(binary.signs.sum()) == len(binary):  # The other class has no weight.
        return State(point, certificate, solver, tol, converged=True)
    solver = _first(binary) if solver == "auto" else _checked(binary, solver)
    large = solver == WORKING_SET and len(binary) > 2000 and not binary.hard
    rough = large and tol >= 1e-5 and binary.gram.may_be_rough
    target = min(tol, 1e-11) if len(binary) <= _TINY else tol
    primal = np.inf if binary.hard else float(binary.costs.sum())
    return State(point, Certificate(0.0, 2.0, primal, 0.0, 0.0), solver, target, rough)


def advance(binary: Binary, state: State, tol: float, auto: bool, seed: int) -> State:
    """Make one pass, and judge it."""
    if state.solver == CVXOPT:
        return _by_cvxopt(binary, state, tol, auto)
    patience = _patience(binary, state.solver) if auto else 2**62
    if state.solver == COORDINATE:
        bias = state.certificate.bias
        point, steps = coordinate.descend(binary, state.point, bias, state.target, seed)
    else:
        state, point, steps = _by_working_set(binary, state, min(patience, 10**6))
    state = _judged(binary, state._replace(steps=state.steps + steps), point, tol)
    if state.steps >= patience and not state.converged:
        solver = CVXOPT if state.solver == WORKING_SET or _low_rank(binary) else WORKING_SET
        convex = solver != CVXOPT or not indefinite(binary, state.point)
        return state._replace(solver=solver if convex else state.solver, steps=0, stuck=False)
    return state


def salvaged(binary: Binary, state: State) -> State:
    """Add what an interrupted pass had reached. Nothing certifies it."""
    if binary.salvage is None:
        return state
    point, bias = binary.salvage()
    return state._replace(point=point, certificate=state.certificate._replace(bias=bias))


def indefinite(binary: Binary, point: Point) -> bool:
    """Test a kernel that makes no promise, on a sample of the support vectors."""
    if binary.gram.kernel.definite():
        return False
    support = binary.members[np.flatnonzero(point.coefficients)]
    sample = support[:: 1 + len(support) // 256]
    return len(sample) > 0 and qp.indefinite(exact.centred(binary.gram.block(sample)))


def _first(binary: Binary) -> str:
    count, rows = len(binary), binary.gram.rows
    if not binary.gram.kernel.linear or count <= working_set.SIZE:
        return WORKING_SET
    if rows.shape[1] <= min(count // 4, 1000):
        return CVXOPT
    return WORKING_SET if isinstance(rows, np.ndarray) else COORDINATE


def _checked(binary: Binary, solver: str) -> str:
    if solver == COORDINATE and not binary.gram.kernel.linear:
        raise InputError('solver="coordinate" is for the linear kernel; use solver="auto"')
    if solver == CVXOPT and not _low_rank(binary):
        what = "rows in two classes for CVXOPT, which holds their whole kernel matrix"
        limits.check(len(binary), smo.LARGEST, what, 'Use solver="auto".')
    return solver


def _low_rank(binary: Binary) -> bool:
    width = binary.gram.rows.shape[1]
    return binary.gram.kernel.linear and width <= min(max(len(binary), 100), _LOW_RANK_FEATURES)


def _patience(binary: Binary, solver: str) -> int:
    """Count the steps that cost about as much as the next solver would."""
    if solver == COORDINATE:
        return 2000 * len(binary) + 10**7
    size = min(len(binary), binary.gram.rows.shape[1] if _low_rank(binary) else _EXACT_ROWS)
    return 20_000 + 50 * size + size**2 * min(len(binary), _EXACT_ROWS) // 5000


def _by_working_set(binary: Binary, state: State, patience: int) -> tuple[State, Point, int]:
    """Single precision gets a fifth of the tolerance. If it takes more, it is given up."""
    target = state.target * (0.8 if state.rough else 1)
    descent = working_set.Descent(binary, state.point, target, patience, state.rough)
    point = descent.run()
    if binary.gram.kernel.linear:
        point = binary.evaluate(point.coefficients)
    elif state.rough:
        allowed = max(state.target, binary.certify(point).violation) / 10
        if working_set.drift(binary, point) > allowed:
            state, point = state._replace(rough=False), binary.evaluate(point.coefficients)
    return state, point, descent.steps


def _by_cvxopt(binary: Binary, state: State, tol: float, auto: bool) -> State:
    whole = _low_rank(binary) or not auto or len(binary) <= _EXACT_ROWS
    if _low_rank(binary):
        point = low_rank.solve(binary, min(tol, 1e-3) * 1e-5)
    elif whole:
        point = exact.solve(binary, binary.origin(), np.arange(len(binary)))
    else:
        point = binary.evaluate(state.point.coefficients) if state.rough else state.point
        point = exact.solve(binary, point, _doubtful(binary, point, state.certificate.bias))
    after = _judged(binary, state._replace(rough=False), point, tol)
    if not whole:
        return after if after.converged else after._replace(solver=WORKING_SET)
    # Where C·K is huge, rounding alone breaches the optimality conditions. The gap decides.
    converged = after.certificate.gap <= tol
    return after._replace(converged=converged, stuck=not converged)


def _doubtful(binary: Binary, point: Point, bias: float) -> np.ndarray:
    """Choose the free rows, the violators, and then the rows nearest to becoming either."""
    lead = point.residual - bias
    rising = np.where(point.coefficients < binary.upper, lead, -np.inf)
    falling = np.where(point.coefficients > binary.lower, -lead, -np.inf)
    return np.sort(np.argpartition(-np.maximum(rising, falling), _EXACT_ROWS)[:_EXACT_ROWS])


def _judged(binary: Binary, state: State, point: Point, tol: float) -> State:
    found, target = binary.certify(point), state.target
    converged = found.violation <= tol and found.gap <= tol
    if not converged and (found.violation <= target or state.solver == COORDINATE):
        short = tol / found.gap if found.violation <= tol else 1
        target = max(target * min(short / 2, 0.5), 1e-13)
    stuck = not converged and np.array_equal(point.coefficients, state.point.coefficients)
    stuck = stuck and target == state.target
    return state._replace(
        point=point, certificate=found, target=target, converged=converged, stuck=stuck
    )
