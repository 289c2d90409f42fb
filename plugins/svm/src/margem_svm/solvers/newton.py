"""The two-class problem by the method of multipliers, with Newton's method inside.

With v = (w, b), M = (X, 1) and the residual r = y - Mv, the primal is min ½ v·Pv + Σ loss(r).
Given coefficients c and a stiffness σ, its augmented Lagrangian has the gradient

    Pv - Mᵀ·clip(c + σ·r, lower, upper),

which is that of a hinge whose corner is rounded (Chapelle 2007). Only the free rows, inside the
corner, enter the Hessian. After each minimisation c takes the clipped value and σ grows, so the
method reaches the exact optimum, in a number of steps that hardly depends on C or on units.
"""

from collections.abc import Callable

import numpy as np

from margem import Floats, InputError, Ints, Matrix, Threads, compiled
from margem_svm import qp
from margem_svm.solvers.binary import Binary, Point
from margem_svm.solvers.gram import compressed, dense

_SPARSE_SHARE = 0.2
_BAND_VALUES = 2**18


class Newton:
    """The method itself. `v` ends in the bias, and `square` is a row's mean squared length."""

    def __init__(self, binary: Binary, v: Floats, residual: Floats, square: float) -> None:
        self.binary, self.v, self.residual, self.square = binary, v, residual, square

    def direction(self, found: Floats, curvatures: Floats, damping: float) -> tuple[Floats, ...]:
        """Return the Newton step d, Md, and the regulariser's slope and curvature along d."""
        raise NotImplementedError

    def solve(self, found: Floats) -> Floats:
        """Go on from some coefficients to the optimal ones, to about nine digits."""
        costs, breach = self.binary.costs, np.inf
        # σ is this multiple of each row's C. It starts where the regulariser still counts.
        factor = min(0.25, 1e4 / (self.square * costs.mean()))
        for _ in range(100):
            centre, (found, crossed) = found, self.minimise(found, factor * costs, 0.01)
            self.binary.check_separable(found)
            before, breach = breach, (abs(found - centre) / costs).max() / factor
            most = (abs(found) / costs).max() or 1.0
            if not crossed and breach <= 1e-9:
                if factor <= 1e3 * most:
                    break
                factor = 1e2 * most  # The last digits of c come from rounds at a modest σ.
            elif breach > max(before / 10, 1e-7):  # A larger σ converges faster, but loses digits.
                limit = np.clip(1e12 / (self.square * costs.mean()), 1e3 * most, 1e5 * most)
                factor = min(3 * factor, limit)
        return found

    def minimise(self, centre: Floats, stiffness: Floats, share: float) -> tuple[Floats, int]:
        """Step until at most a `share` of the free rows changes. Return c, and their count."""
        binary, residual = self.binary, self.residual

        def clipped(residual: Floats) -> Floats:
            return np.minimum(np.maximum(centre + stiffness * residual, binary.lower), binary.upper)

        def slope(step: float) -> float:
            return float(start + step * bend - clipped(residual - step * change) @ change)

        # A trace of curvature keeps the bias from running off while no row is free.
        found, damping = clipped(residual), 1e-6 * stiffness.min()
        for _ in range(50):
            binary.check_time()
            free = binary.free(found)
            direction, change, start, bend = self.direction(found, stiffness * free, damping)
            step = _line_search(slope)
            self.v += step * direction
            residual -= step * change
            before, found = found, clipped(residual)
            crossed = int(np.count_nonzero((found != before) & ~(free & binary.free(found))))
            if crossed <= share * np.count_nonzero(free) and (step > 0.2 or not crossed):
                break
        return found, crossed


class LinearNewton(Newton):
    """Newton's method in the weights, at free rows · features² a step."""

    def __init__(self, binary: Binary) -> None:
        self.matrix = matrix = _with_ones(binary.rows)
        entries = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if not np.isfinite(square := float(np.vdot(entries, entries)) / len(binary)):
            raise InputError("the features are too large to square; scale them down")
        super().__init__(binary, np.zeros(matrix.shape[1]), binary.signs.copy(), square)
        self.penalty = np.append(np.ones(matrix.shape[1] - 1), 0.0)
        v, origin = self.v, binary.origin()
        binary.partial_result = lambda: (origin._replace(weights=v[:-1]), v[-1])

    def direction(self, found: Floats, curvatures: Floats, damping: float) -> tuple[Floats, ...]:
        matrix, penalty = self.matrix, self.penalty
        hessian = weighted_square(matrix, curvatures, self.binary.gram.threads)
        inverse = qp.factorise(hessian, np.where(penalty, penalty, damping * (not hessian[-1, -1])))
        d = inverse(found @ matrix - penalty * self.v)
        return d, matrix @ d, (penalty * d) @ self.v, (penalty * d) @ d

    def point(self, coefficients: Floats) -> Point:
        """Move the free coefficients as little as restores Mᵀc = Pv, which rounding disturbs."""
        binary, matrix = self.binary, self.matrix
        for _ in range(2):
            room = np.minimum(coefficients - binary.lower, binary.upper - coefficients)
            inverse = qp.factorise(weighted_square(matrix, room, binary.gram.threads))
            move = room * (matrix @ inverse(self.penalty * self.v - coefficients @ matrix))
            coefficients = coefficients + np.clip(move, -room, room)
        return binary.evaluate(binary.balanced(coefficients), self.v[:-1].copy())


class KernelNewton(Newton):
    """Newton's method on a block of K, with w = Σ βᵢφ(xᵢ) and Σ c held, at free rows³ a step."""

    def __init__(self, binary: Binary, block: Floats, start: Floats, residual: Floats) -> None:
        super().__init__(binary, np.append(start, 0.0), residual, 1 + abs(block.diagonal()).mean())
        self.block, self.total = block, start.sum()

    def direction(self, found: Floats, curvatures: Floats, damping: float) -> tuple[Floats, ...]:
        block, beta, free = self.block, self.v[:-1], np.flatnonzero(curvatures)
        step = np.where(curvatures, 0.0, found - beta)
        inverse = qp.factorise(block[np.ix_(free, free)], 1 / curvatures[free])
        step[free] = inverse((found - beta)[free] / curvatures[free] - (block @ step)[free])
        level = inverse(np.ones(len(free)))
        bias = ((beta + step).sum() - self.total) / (level.sum() or damping)
        step[free] -= bias * level
        change = block @ step
        return (
            np.append(step, bias),
            change + bias,
            change @ beta + bias * self.total,
            change @ step,
        )


def _line_search(slope: Callable[[float], float]) -> float:
    """Find a step of at most 1 at which the objective has nearly stopped falling."""
    enough, below, above, step = abs(slope(0)) / 4, 0.0, 1.0, 1.0
    for _ in range(40):
        found = slope(step)
        if abs(found) <= enough or (found < 0 and step == 1):
            break
        below, above = (step, above) if found < 0 else (below, step)
        step = (below + above) / 2 if below else above / 4
    return step


def _with_ones(rows: Matrix) -> Matrix:
    """Append the bias's column, in sparse form if the rows are many and mostly zero."""
    count = rows.shape[0]
    if count <= 1000 or (rows[:: 1 + count // 256] != 0).mean() > _SPARSE_SHARE:
        return np.column_stack([dense(rows), np.ones(count)])
    from scipy import sparse

    ones = compressed(np.ones((count, 1)))
    matrix = sparse.csr_array(sparse.hstack([compressed(rows), ones], format="csr"))
    matrix.sum_duplicates()
    return matrix


def weighted_square(matrix: Matrix, weights: Floats, threads: Threads) -> Floats:
    """Return Mᵀ·diag(weights)·M, for weights that are not negative."""
    width, used = matrix.shape[1], np.flatnonzero(weights != 0)
    if not isinstance(matrix, np.ndarray):
        triangle = np.zeros((width, width))
        arrays = matrix.indptr, matrix.indices, matrix.data
        for start in range(0, len(used), 4096):
            _add_outer(*arrays, used[start : start + 4096], weights, triangle)
        return triangle + np.tril(triangle, -1).T
    step = max(_BAND_VALUES // width, 256)

    def part(numbers: Ints) -> Floats:
        total = np.zeros((width, width))
        for start in range(0, len(numbers), step):
            band = matrix[numbers[start : start + step]]
            band *= np.sqrt(weights[numbers[start : start + step], None])
            total += band.T @ band
        return total

    return np.sum(threads.each(part, np.array_split(used, min(1 + len(used) // step, 8))), axis=0)


@compiled
def _add_outer(
    starts: Ints, indices: Ints, values: Floats, used: Ints, weights: Floats, triangle: Floats
) -> None:
    for row in used:
        for k in range(starts[row], starts[row + 1]):
            line, factor = triangle[indices[k]], weights[row] * values[k]
            for other in range(starts[row], k + 1):
                line[np.uint64(indices[other])] += factor * values[np.uint64(other)]
