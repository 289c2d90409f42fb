"""The one door to CVXOPT: minimise ½ x·Px + q·x subject to Gx <= h and Ax = b.

CVXOPT's status says little. "optimal" can come early and "unknown" can cover a good answer, so
the status is not passed on. Callers judge a solution by a duality gap of their own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, InputError, MargemError, Matrix

Operator = Callable[[Floats], Floats]
Step = Callable[[Floats, Floats], tuple[Floats, Floats]]


class QPError(MargemError):
    """A quadratic program that has no solution, or none that CVXOPT can find."""


class Solution(NamedTuple):
    """A point and its multipliers: Px + q + Gᵀz + Aᵀy = 0, with z >= 0."""

    x: Floats
    z: Floats
    y: Floats
    iterations: int


def solve(
    P: Matrix,
    q: Floats,
    G: Matrix,
    h: Floats,
    A: Matrix | None = None,
    b: Floats | None = None,
    *,
    tol: float = 1e-9,
    max_iterations: int = 100,
) -> Solution:
    """Solve a convex program given by arrays or SciPy sparse matrices; pass bounds as sparse.

    Rows may be empty, repeated or of any scale, and `h` may hold inf. An infeasible or
    unbounded program raises QPError. `tol` is the relative gap to aim for.
    """
    from scipy import sparse

    q = np.asarray(q, float)
    A, b = (np.empty((0, len(q))), np.empty(0)) if A is None or b is None else (A, b)
    P, G, A = (m.astype(float) if sparse.issparse(m) else np.asarray(m, float) for m in (P, G, A))
    h, b = np.asarray(h, float), np.asarray(b, float)
    entries = (sparse.coo_array(m).data if sparse.issparse(m) else m for m in (P, q, G, A, b))
    if not (all(np.isfinite(values).all() for values in entries) and (h > -np.inf).all()):
        raise InputError("the quadratic program holds NaN or infinity; scale the features down")
    G, A = (sparse.csr_array(m) if sparse.issparse(m) else m for m in (G, A))
    below, equal = _lengths(G), _lengths(A)
    kept, independent = np.flatnonzero((below > 0) & (h < np.inf)), _independent(A, equal)
    curvature = float(P.diagonal().mean()) or 1.0
    bounds, targets = h[kept] / below[kept], b[independent] / equal[independent]
    # CVXOPT's tolerances suit rows of length 1 and an x of about that size.
    forced = np.append(-bounds, abs(targets)).max(initial=0)
    unit = float(forced or min(abs(q).max() / curvature, bounds.max(initial=0) or np.inf)) or 1.0
    program = (
        _matrix((P + P.T) / (2 * curvature)),
        _matrix(q / (curvature * unit)),
        _matrix(sparse.diags_array(1 / below[kept]) @ G[kept]),
        _matrix(bounds / unit),
        None,
        _matrix(sparse.diags_array(1 / equal[independent]) @ A[independent]),
        _matrix(targets / unit),
    )
    # Cholesky is fast. LDL also copes when P and G together are singular to rounding.
    for method in ("chol2", "ldl"):
        try:
            x, some_z, some_y, iterations = _run(program, method, tol, max_iterations)
        except QPError:
            continue
        x, z, y = unit * x, np.zeros(len(h)), np.zeros(len(b))
        z[kept] = curvature * unit * some_z / below[kept]
        y[independent] = curvature * unit * some_y / equal[independent]
        if _holds(G, x, h, False) and _holds(A, x, b, True) and _stationary(P, q, G, A, x, z, y):
            return Solution(x, z, y, iterations)
    raise QPError("the quadratic program is infeasible, unbounded or not convex")


def solve_implicit(
    P: Operator,
    q: Floats,
    G: tuple[Operator, Operator],
    h: Floats,
    newton: Callable[[Floats], Step],
    equality: tuple[Floats, float] | None = None,
    *,
    tol: float = 1e-9,
    max_iterations: int = 200,
    refinement: int = 0,
) -> Solution:
    """Solve a well-scaled program whose matrices are functions; `G` is x -> Gx and z -> Gᵀz.

    `newton(d)` factors H = P + Gᵀ·diag(d)·G. It returns the function from (u, v) to the (x, y)
    that solves Hx + Aᵀy = u and Ax = v, where A is the one row of `equality`, or has none.
    """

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
        try:
            step = newton(weights)
        except np.linalg.LinAlgError as error:
            raise ArithmeticError(error) from error  # CVXOPT then returns its last point.

        def solve_in_place(*sides: Any) -> None:
            x, y, z = map(_view, sides)
            x[:], y[:] = step(x + G[1](weights * z), y)
            np.multiply(G[0](x) - z, inverse, out=z)

        return solve_in_place

    sides = (_matrix(equality[0][None]), _matrix(np.array([equality[1]]))) if equality else ()
    program = (product(P, P), _matrix(q), product(*G), _matrix(h), None, *sides)
    return _run(program, factor, tol, max_iterations, refinement)


def indefinite(P: Floats) -> bool:
    """Say whether a symmetric matrix has a negative eigenvalue that rounding cannot explain."""
    slack = 1e-6 * float(np.linalg.norm(P)) + 1e-300
    try:
        np.linalg.cholesky(P + slack * np.eye(len(P)))
    except np.linalg.LinAlgError:
        return True
    return False


def _run(
    program: tuple[Any, ...], method: Any, tol: float, max_iterations: int, refinement: int = 1
) -> Solution:
    from cvxopt import solvers

    # These replace the global options, so all are given. An absolute tolerance would end a
    # program with a small objective early; this one only lets an objective of zero end.
    options = {
        "show_progress": False,
        "maxiters": int(max_iterations),
        "abstol": 1e-30,
        "reltol": float(tol),
        "feastol": max(float(tol), 1e-8),
        "refinement": refinement,
    }
    try:
        with np.errstate(all="ignore"):
            found = solvers.coneqp(*program, kktsolver=method, options=options)
    except (ValueError, ArithmeticError) as error:
        if isinstance(error, MargemError):
            raise
        raise QPError(f"CVXOPT could not solve the quadratic program ({error})") from error
    x, z, y = (_view(found[name]).copy() for name in "xzy")
    if not all(np.isfinite(values).all() for values in (x, z, y)):
        raise QPError("CVXOPT could not solve the quadratic program (it overflowed)")
    return Solution(x, z, y, found["iterations"])


def _view(vector: Any) -> Floats:
    """Share the memory of a CVXOPT column."""
    return np.asarray(vector).reshape(-1)


def _matrix(values: Matrix) -> Any:
    import cvxopt

    shape = values.shape if values.ndim == 2 else (len(values), 1)
    if 0 in shape:
        return cvxopt.matrix(0.0, shape)
    if isinstance(values, np.ndarray):
        return cvxopt.matrix(np.asfortranarray(values, float))
    entries = values.tocsc().tocoo()
    return cvxopt.spmatrix(entries.data.tolist(), entries.row.tolist(), entries.col.tolist(), shape)


def _lengths(rows: Matrix) -> Floats:
    return np.sqrt((rows * rows).sum(axis=1))


def _independent(rows: Matrix, lengths: Floats) -> np.ndarray:
    """Choose equalities that span the rest. CVXOPT refuses an empty or a repeated one."""
    from scipy.linalg import qr

    filled = np.flatnonzero(lengths)
    if len(filled) < 2:
        return filled
    dense = rows[filled] if isinstance(rows, np.ndarray) else rows[filled].toarray()
    triangle, order = qr(dense.T / lengths[filled], mode="r", pivoting=True)
    return filled[np.sort(order[: np.count_nonzero(abs(triangle.diagonal()) > 1e-10)])]


def _holds(rows: Matrix, x: Floats, sides: Floats, equal: bool) -> bool:
    excess = rows @ x - sides
    size = _lengths(rows) * (abs(x).max() + 1e-9) + abs(sides)
    return bool(((abs(excess) if equal else excess) <= 1e-6 * size).all())


def _stationary(
    P: Matrix, q: Floats, G: Matrix, A: Matrix, x: Floats, z: Floats, y: Floats
) -> bool:
    size = abs(P @ x) + abs(q) + abs(G).T @ z + abs(A).T @ abs(y)
    return bool(abs(P @ x + q + G.T @ z + A.T @ y).max() <= 1e-4 * size.max() + 1e-12)
