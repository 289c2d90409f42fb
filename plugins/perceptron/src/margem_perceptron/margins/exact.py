"""The exact largest margin of the few rows that bind, an upper bound on that of all rows.

The thesis takes a margin to be out of reach when the rule has not rested after some number of
sweeps. That is slow near the optimum, and wrong on ill-scaled data. So when the rule does not
rest, the tightest rows are solved exactly: min ‖v‖² with sign·(v·row) + s·e ≥ share, and then
w = v/s where weights are pinned. This is a least-distance problem, whose multipliers come from
non-negative least squares (Lawson and Hanson). Where too many rows bind for that, they come from
Hildreth's rule, one at a time.
"""

import math

import numpy as np

from margem import Floats, Ints, Problem, shuffle
from margem_perceptron.forms import loops
from margem_perceptron.margins.systems import System

_MOST_ROWS = 800
_MOST_WORK = 3e9
_FIRST_ROWS = 64
_FREE = 1e4
"""s counts in the norm this many times less than w, which is as good as not at all."""


def by_least_squares(
    problem: Problem, system: System, vector: Floats, tol: float
) -> tuple[Floats, float] | None:
    """Return the system's best vector and margin, which is 0 if it has none.

    Rows join in order of need, starting from those tightest under `vector`. None says that too
    many bind.
    """
    leads, _ = system.leads(vector)
    places, margin = tightest(system, leads, _FIRST_ROWS), math.inf
    for _ in range(100):
        problem.count_calls(0)
        if len(places) > _MOST_ROWS or (found := _solve(system, system.order[places])) is None:
            return None
        solution, margin, binding = found
        if not margin:
            return vector, 0.0
        leads, length = system.leads(solution)
        slack = leads - system.shares[system.order] * margin * length
        slack[places] = 0
        if not (short := np.count_nonzero(slack < -min(tol, 1e-7) * margin * length)):
            break
        count = min(short, max(_FIRST_ROWS, np.count_nonzero(binding) // 2))
        places = np.concatenate([places[binding], slack.argsort(kind="stable")[:count]])
    if not system.biased and system.extras.any():
        solution[:-1] *= _shortening(system, leads - system.shares * margin * length, length)
    return solution, margin


def by_hildreth(
    problem: Problem, system: System, vector: Floats, tol: float
) -> tuple[Floats, float] | None:
    """Do the same, to `tol` if it can, where many rows bind. None says that it found no margin.

    Multipliers α that balance the classes prove the upper bound ‖Σ α·sign·row‖ / Σ α·share.
    """
    if (rows := system.whole()) is None or (system.extras.any() and not system.biased):
        return None
    table, multipliers = np.zeros((1, len(vector))), np.zeros(len(system.terms))
    reach, signs, order = system.reach / 10, system.signs, system.order.copy()
    work = rows[0].size / (5 if rows[3] else 1)  # In the dual, only a row that moves costs.
    for turn in range(min(1000, 1 + int(_MOST_WORK / (10 * work + 100)))):
        for sweep in range(10):
            problem.count_calls(0)
            shuffle(order, 10 * turn + sweep)
            loops.relax(*rows, order, system.terms, table, multipliers, reach)
        table[0, -1] += reach * (multipliers @ system.extras)  # The bias is free: let it move on.
        balanced = multipliers.copy()
        for side in (signs > 0, signs < 0) if system.biased else ():
            balanced[side] /= balanced[side].sum() or 1.0
        used = np.flatnonzero(balanced)
        solution = system.combination(used, (balanced * signs)[used])
        leads, length = system.leads(solution)
        shares, most = system.shares[system.order], length / (balanced @ system.shares)
        if length and (leads >= (shares - tol) * most * length).all():
            break
    if not leads[shares > 0].min() > 0:
        return None
    solution[:-1] *= 100 * system.reach / (most * length)
    solution[-1] = not system.biased
    return solution, most


def _shortening(system: System, slack: Floats, length: float) -> float:
    """Where pinned weights leave the length of w open, return the factor to a modest one."""
    against = system.extras < 0
    extras, least = system.extras[against], np.abs(system.extras).max() / math.sqrt(system.reach)
    factors = extras / (extras - slack[against].clip(0))
    return min(1.0, max(2 * factors.max(initial=0.0), least / (length or 1.0)))


def tightest(system: System, leads: Floats, count: int) -> Ints:
    """Take some rows of each kind: either class, or both rivals and constraints."""
    kinds = (system.signs if system.biased else system.shares)[system.order] > 0
    ranked = leads.argsort(kind="stable")
    return np.concatenate([ranked[kinds[ranked] == kind][:count] for kind in (True, False)])


def _solve(system: System, numbers: Ints) -> tuple[Floats, float, np.ndarray] | None:
    """Return the best vector for some rows, their margin, and a mask of those that bind."""
    from scipy.optimize import nnls

    signs, extras, shares, _ = system.terms[numbers].T
    points = system.coordinates(numbers)
    if system.biased:
        points = points - points.mean(axis=0)
    size = math.sqrt(np.einsum("ij,ij->i", points, points).max()) or 1.0
    rows, largest = points * (signs / size)[:, None], np.abs(extras).max()
    columns = np.column_stack([rows, extras * (_FREE / (largest or 1.0)), shares])
    if not system.biased:  # One more row keeps s ≥ 0.
        columns = np.vstack([columns, np.eye(1, columns.shape[1], columns.shape[1] - 2) * _FREE])
    try:
        wanted = np.eye(1, columns.shape[1], columns.shape[1] - 1)[0]
        multipliers, _ = nnls(columns.T, wanted, maxiter=20 * len(columns))
    except RuntimeError:
        return None
    if not (total := multipliers @ columns[:, -1]):
        return None
    multipliers /= total
    nearest = multipliers @ columns[:, :-1]
    distance, multipliers = math.sqrt(nearest @ nearest), multipliers[: len(numbers)]
    if not distance > system.resolution:
        return np.empty(0), 0.0, multipliers > 0
    coefficients = multipliers * signs / (distance * size) ** 2
    if system.biased:
        coefficients -= coefficients.mean()
    vector = system.combination(numbers, coefficients)
    if distance < 1e-4 and (system.biased or not largest):
        _refine(system, vector, numbers[multipliers > 0], points[multipliers > 0])
    if largest and not system.biased:
        # The binding rows hold with equality, which gives s. At s = 0 the best w is infinite.
        short, pull = shares - rows @ nearest[:-1] / distance**2, multipliers * extras
        vector /= max(pull @ short / (pull @ extras or 1.0), 1e-5 / largest)
    else:  # Any length will do; at this one the rule's corrections are small.
        vector *= 100 * system.reach
    vector[-1] = not system.biased
    return vector, distance * size, multipliers > 0


def _refine(system: System, vector: Floats, numbers: Ints, points: Floats) -> None:
    """Put the binding rows back on the margin. A thin margin's w is a sum that nearly cancels."""
    centring = np.eye(len(numbers)) - system.biased / len(numbers)
    inverse = np.linalg.pinv(centring @ points, 1e-13) @ centring
    wanted = (system.signs * system.shares)[numbers]
    for _ in range(3):
        short = wanted - system.products(vector)[0][numbers]
        vector += system.combination(numbers, inverse.T @ (inverse @ short))
