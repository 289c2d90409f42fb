"""Which solver takes a two-class problem, when it hands over, and when the problem is solved."""

import math
from typing import NamedTuple

import numpy as np

from margem import InputError, limits
from margem_svm import coordinate, exact, factoring, low_rank, qp, smo, working_set
from margem_svm.binary import Binary, Certificate, Point

WORKING_SET, CVXOPT, COORDINATE = "working-set", "cvxopt", "coordinate"

_EXACT_ROWS = 2000  # The largest block that a stalled working set hands to CVXOPT.
_PRECISE = 1e-11  # An interior point gains two digits a step at the end, so they come cheap.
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
    stalls: int = 0
    """How often a solver has handed over."""


def begin(binary: Binary, solver: str, tol: float) -> State:
    point, count = binary.origin(), len(binary)
    if abs(lead := float(binary.signs.sum())) == count:  # The other class has no weight.
        certificate = Certificate(float(np.sign(lead)), 0.0, 0.0, 0.0, math.inf)
        return State(point, certificate, solver, tol, converged=True)
    solver = _first(binary) if solver == "auto" else _checked(binary, solver)
    large = solver == WORKING_SET and count > 2000 and not (binary.hard or binary.gram.small)
    rough = large and tol >= 1e-5 and binary.gram.may_be_rough
    target = tol / 10 if count <= 2 * _TINY else tol  # A second pass would cost more than a digit.
    if binary.gram.rows.shape[0] <= _TINY:
        target = min(tol, 1e-11)
    return State(point, Certificate(0.0, 2.0, math.inf, 0.0, 0.0), solver, target, rough)


def advance(binary: Binary, state: State, tol: float, auto: bool, seed: int) -> State:
    """Make one pass, and judge it."""
    if state.solver == CVXOPT:
        return _by_cvxopt(binary, state, tol, auto)
    patience = allowed = _patience(binary, state) if auto else 2**62
    if binary.hard:  # Short passes at first, since SMO would never end on inseparable rows.
        patience = min(patience, 20_000 + 2 * state.steps)
    if state.solver == COORDINATE:
        bias = state.certificate.bias
        point, steps = coordinate.descend(binary, state.point, bias, state.target, seed)
    else:
        state, point, steps = _by_working_set(binary, state, min(patience, 10**6))
    state = _judged(binary, state, point, tol, steps)
    if binary.hard and not state.converged and not indefinite(binary, point):
        _probe(binary, point)
    if state.steps >= allowed and not state.converged:
        solver = CVXOPT if state.solver == WORKING_SET or _low_rank(binary) else WORKING_SET
        convex = solver != CVXOPT or not indefinite(binary, state.point)
        return state._replace(
            solver=solver if convex else state.solver, steps=0, stuck=False, stalls=state.stalls + 1
        )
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


def _probe(binary: Binary, point: Point) -> None:
    """If the rows that push hardest are inseparable, so are all. CVXOPT can tell."""
    sides = (np.flatnonzero(binary.signs == sign) for sign in (1, -1))
    hardest = [s[np.argsort(-abs(point.coefficients[s]))[: _EXACT_ROWS // 8]] for s in sides]
    part = binary.subset(np.sort(np.concatenate(hardest)))
    part.check_separable(_whole(part))


def _whole(binary: Binary) -> Point:
    if _low_rank(binary):
        return low_rank.solve(binary, _PRECISE)
    return exact.solve(binary, binary.origin(), np.arange(len(binary)))


def _first(binary: Binary) -> str:
    count, rows = len(binary), binary.gram.rows
    if not binary.gram.kernel.linear or count <= _EXACT_ROWS:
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


def _patience(binary: Binary, state: State) -> int:
    """Count the steps that cost about as much as the next solver would."""
    count, low = len(binary), _low_rank(binary)
    if state.solver == COORDINATE:
        return 2000 * count + 10**7
    rows = min(count, _EXACT_ROWS) if low else _block_size(binary, state)
    size = min(rows, binary.gram.rows.shape[1]) if low else rows
    steps = 8 * 10**6 // (rows + 100) + 50 * size + size**2 * rows // 10_000
    return steps if low else steps + 10 * count + count**2 // 2000


def _by_working_set(binary: Binary, state: State, patience: int) -> tuple[State, Point, int]:
    """Single precision gets a fifth of the tolerance. If it takes more, it is given up."""
    target = state.target * (0.8 if state.rough else 1)
    if binary.gram.small:
        point, steps = working_set.at_once(binary, state.point, target, min(patience, 200_000))
    else:
        descent = working_set.Descent(binary, state.point, target, patience, state.rough)
        point, steps = descent.run(), descent.steps
    if binary.gram.kernel.linear and not binary.gram.small:
        point = binary.evaluate(point.coefficients)
    elif state.rough:
        allowed = max(state.target, binary.certify(point).violation) / 10
        if working_set.drift(binary, point) > allowed:
            state, point = state._replace(rough=False), binary.evaluate(point.coefficients)
    return state, point, steps


def _by_cvxopt(binary: Binary, state: State, tol: float, auto: bool) -> State:
    whole = _low_rank(binary) or not auto or _block_size(binary, state) == len(binary)
    if whole:
        point = _whole(binary)
    elif state.stalls == 1:
        point = factoring.solve(binary, _PRECISE) or state.point
        if point is state.point:
            return state._replace(solver=WORKING_SET)
    else:
        point = binary.evaluate(state.point.coefficients) if state.rough else state.point
        chosen = _doubtful(binary, point, state.certificate.bias, _block_size(binary, state))
        point = exact.solve(binary, point, chosen)
    after = _judged(binary, state._replace(rough=False), point, tol)
    if not whole:
        return after if after.converged else after._replace(solver=WORKING_SET)
    # Where C·K is huge, rounding alone breaches the optimality conditions. The gap decides.
    converged = after.certificate.gap <= tol
    return after._replace(converged=converged, stuck=not converged)


def _block_size(binary: Binary, state: State) -> int:
    """Leave room for the free rows, and for as many again that may become free."""
    if len(binary) <= _EXACT_ROWS // 4:
        return len(binary)
    if state.stalls == 0 or (state.stalls == 1 and state.solver == CVXOPT):
        return _EXACT_ROWS // 4  # The first stall tries a factor of K, which costs about as much.
    coefficients = state.point.coefficients
    free = np.count_nonzero((binary.lower < coefficients) & (coefficients < binary.upper))
    return min(_EXACT_ROWS // 4 + 2 * int(free), _EXACT_ROWS, len(binary))


def _doubtful(binary: Binary, point: Point, bias: float, size: int) -> np.ndarray:
    """Choose the free rows, the violators, and then the rows nearest to becoming either."""
    lead = point.residual - bias
    rising = np.where(point.coefficients < binary.upper, lead, -np.inf)
    falling = np.where(point.coefficients > binary.lower, -lead, -np.inf)
    return np.sort(np.argpartition(-np.maximum(rising, falling), size)[:size])


def _judged(binary: Binary, state: State, point: Point, tol: float, steps: int = 0) -> State:
    binary.check_separable(point)
    found, target = binary.certify(point), state.target
    converged = found.violation <= tol and found.gap <= tol
    if not converged and (found.violation <= target or state.solver == COORDINATE):
        short = tol / found.gap if found.violation <= tol else 1
        target = max(target * min(short / 2, 0.5), 1e-13)
    stuck = not converged and np.array_equal(point.coefficients, state.point.coefficients)
    stuck = stuck and target == state.target
    return State(
        point,
        found,
        state.solver,
        target,
        state.rough,
        state.steps + steps,
        converged,
        stuck,
        state.stalls,
    )
