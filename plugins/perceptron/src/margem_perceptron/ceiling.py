"""The exact largest margin of the few rows that bind, which no margin can exceed.

The thesis takes a margin to be out of reach when the rule has not rested after some number of
sweeps. That is slow near the optimum, and wrong on ill-scaled data. So when the rule does not
rest, the tightest rows are solved exactly: min ‖v‖² with sign·(v·row) + s·e ≥ share, and then
w = v/s where weights are pinned. This is a least-distance problem, whose multipliers come from
non-negative least squares (Lawson and Hanson).
"""

import math

import numpy as np

from margem import Floats, Ints, Problem
from margem_perceptron.systems import System

MOST_ROWS = 1200
_FIRST_ROWS = 64
_FREE = 1e4
"""s counts in the norm this many times less than w, which is as good as not at all."""


def widest(problem: Problem, system: System, vector: Floats) -> tuple[Floats, float] | None:
    """Return the system's best vector and margin, which is 0 if it has none.

    Rows join in order of need, starting from those tightest under `vector`. None says that too
    many bind.
    """
    leads, _ = system.leads(vector)
    places, margin = _tightest(system, leads), math.inf
    for _ in range(100):
        problem.count_calls(0)
        if len(places) > MOST_ROWS or (found := _solve(system, system.order[places])) is None:
            return None
        solution, margin, binding = found
        if not margin:
            return vector, 0.0
        leads, length = system.leads(solution)
        slack = leads - system.shares[system.order] * margin * length
        slack[places] = 0
        if not (short := np.count_nonzero(slack < -1e-7 * margin * length)):
            break
        count = min(short, max(_FIRST_ROWS, np.count_nonzero(binding) // 2))
        places = np.concatenate([places[binding], slack.argsort(kind="stable")[:count]])
    if not system.biased and system.extras.any():
        solution[:-1] *= _shortening(system, leads - system.shares * margin * length, length)
    return solution, margin


def _shortening(system: System, slack: Floats, length: float) -> float:
    """Where pinned weights leave the length of w open, return the factor to a modest one."""
    against = system.extras < 0
    extras, least = system.extras[against], np.abs(system.extras).max() / math.sqrt(system.reach)
    factors = extras / (extras - slack[against].clip(0))
    return min(1.0, max(2 * factors.max(initial=0.0), least / (length or 1.0)))


def _tightest(system: System, leads: Floats) -> Ints:
    """Take some rows of each kind: either class, or both rivals and constraints."""
    kinds = (system.signs if system.biased else system.shares)[system.order] > 0
    ranked = leads.argsort(kind="stable")
    return np.concatenate([ranked[kinds[ranked] == kind][:_FIRST_ROWS] for kind in (True, False)])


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
