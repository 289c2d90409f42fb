"""The interface to CVXOPT: minimise ½ x·Px + q·x subject to Gx <= h and at most one equality.

Callers give the matrices as functions and solve the Newton systems, whose structure they know.
CVXOPT's status is not passed on, because "optimal" can come early and "unknown" can cover a good
answer. Callers judge a solution by a duality gap of their own.
"""

import contextlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, MargemError, PluginError

type Operator = Callable[[Floats], Floats]
type NewtonSolver = Callable[[Floats, Floats], tuple[Floats, Floats]]

_SETTLED = 1e14  # A multiplier this many times its slack, or the reverse, will not change.
HOW_TO_INSTALL = "run `pip install cvxopt`, on Python 3.14 while it has no build for 3.15"


class QPError(MargemError):
    """A quadratic program that has no solution, or none that CVXOPT can find."""


class Solution(NamedTuple):
    """A point and its multipliers: Px + q + Gᵀz + Aᵀy = 0, with z >= 0."""

    x: Floats
    z: Floats
    y: Floats


def available() -> bool:
    """Say whether CVXOPT is installed, without importing it."""
    return importlib.util.find_spec("cvxopt") is not None


def require(user: str) -> None:
    """Refuse `user`, a learner or setting, if CVXOPT is not installed."""
    if not available():
        raise PluginError(f"{user} needs CVXOPT; {HOW_TO_INSTALL}")


def solve(
    P: Operator,
    q: Floats,
    G: tuple[Operator, Operator],
    h: Floats,
    newton: Callable[[Floats], NewtonSolver],
    equality: tuple[Floats, float] | None = None,
    *,
    tol: float,
    refinement: int = 0,
) -> Solution:
    """Solve a well-scaled program to the relative gap `tol`. `G` is x -> Gx and z -> Gᵀz.

    `newton(d)` factors H = P + Gᵀ·diag(d)·G. It returns the function from (u, v) to the (x, y)
    that solves Hx + Aᵀy = u and Ax = v, where A is the row of `equality`, or is empty.
    """
    if not available():
        return _interior_point(P, q, G, h, newton, tol)
    from cvxopt import matrix, solvers

    def product(forward: Operator, backward: Operator) -> Callable[..., None]:
        def multiply(x: Any, y: Any, alpha: float = 1, beta: float = 0, trans: str = "N") -> None:
            out, result = _view(y), (forward if trans == "N" else backward)(_view(x))
            if beta != 1:
                out *= beta
            out += result if alpha == 1 else alpha * result

        return multiply

    def factor(scaling: Any) -> Callable[[Any, Any, Any], None]:
        inverse = _view(scaling["di"])
        weights = inverse * inverse
        if not ((weights > 1 / _SETTLED) & (weights < _SETTLED)).any():
            raise ArithmeticError("every constraint is settled")
        try:
            step = newton(weights)
        except np.linalg.LinAlgError as error:
            raise ArithmeticError(error) from error  # CVXOPT then returns its last point.

        def solve_in_place(*sides: Any) -> None:
            x, y, z = map(_view, sides)
            x[:], y[:] = step(x + G[1](weights * z), y)
            np.multiply(G[0](x) - z, inverse, out=z)

        return solve_in_place

    sides = (matrix(equality[0][None]), matrix(float(equality[1]))) if equality else ()
    program = product(P, P), matrix(q), product(*G), matrix(h), None, *sides
    # These replace the global options, so all are given. An absolute tolerance would end a
    # program with a small objective early; this one only lets an objective of zero end.
    options = {"abstol": 1e-30, "reltol": float(tol), "feastol": max(float(tol), 1e-8)}
    options |= {"show_progress": False, "maxiters": 150, "refinement": refinement}
    try:
        with np.errstate(all="ignore"):
            found = solvers.coneqp(*program, kktsolver=factor, options=options)
    except (ValueError, ArithmeticError) as error:
        raise QPError(f"CVXOPT could not solve the quadratic program ({error})") from error
    solution = Solution(*(_view(found[name]).copy() for name in "xzy"))
    if not all(np.isfinite(values).all() for values in solution):
        raise QPError("CVXOPT could not solve the quadratic program (it overflowed)")
    return solution


def _interior_point(P: Operator, q: Floats, G: Any, h: Floats, newton: Any, tol: float) -> Solution:
    """Stand in for CVXOPT, by Mehrotra's method, on a feasible program with no equality."""
    none = np.empty(0)
    x = newton(np.ones(len(h)))(G[1](h) - q, none)[0]
    s = z = np.abs(h - G[0](x)) + 1
    with contextlib.suppress(np.linalg.LinAlgError):  # Rounding allows no further step.
        for _ in range(150):
            dual, primal, products = P(x) + q + G[1](z), G[0](x) + s - h, s * z
            error = max(
                abs(dual).max() / (1 + abs(q).max()), abs(primal).max() / (1 + abs(h).max())
            )
            if error <= max(tol, 1e-8) and products.sum() <= tol * abs(x @ (P(x) / 2 + q)) + 1e-14:
                break
            step, excess = newton(z / s), products
            for _ in range(2):  # The predictor, and then the corrector.
                dx = step(G[1]((excess - z * primal) / s) - dual, none)[0]
                ds = -primal - G[0](dx)
                dz = -(excess + z * ds) / s
                size = 0.99 / max(0.99, (-ds / s).max(), (-dz / z).max())
                centring = ((s + size * ds) @ (z + size * dz) / products.sum()) ** 3
                excess = products + ds * dz - centring * products.mean()
            x, s, z = x + size * dx, s + size * ds, z + size * dz
    return Solution(x, z, none)


def factorise(matrix: Floats, added: Floats | float = 0.0, jitter: bool = True) -> Operator:
    """Return b -> (matrix + diag(added))⁻¹·b, by Cholesky with as little jitter as will do."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    diagonal = matrix.diagonal() + added
    scale = np.where(diagonal > 0, diagonal, diagonal.max(initial=0) or 1.0)
    for share in (1e-14, 1e-12, 1e-9, 1e-5) if jitter else (0,):
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] = diagonal + share * scale
        factor, failed = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return lambda side: dpotrs(factor, side, lower=True)[0] if len(side) else side
    raise np.linalg.LinAlgError("the Newton system is not positive definite")


def _view(vector: Any) -> Floats:
    """Share the memory of a CVXOPT column."""
    return np.asarray(vector).reshape(-1)
