"""Kernels on parts whose costs must stay positive, on inputs never seen in training too.

A signed kernel expansion can go negative on a new site. So the weights here are the costs at some
basis sites B, bounded below by zero inside the solver, and any other site r takes a mean of them.
Its shares are those of kernel interpolation, K⁻¹ k(B, r), without the negative ones. The result
adds to the base map's own positive cost, and is linear in the weights.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import margem
from margem import Constraints, Floats, Ints, Problem, Sparse, Task, Wrapped

_BASIS = 48
_POOL = 2000
_BAND = 2**16
_HELD_SITES = 2**21
# A site joins the basis only if the others leave this share of the kernel's largest value.
_UNEXPLAINED = 1e-4


class KernelCosts(margem.KernelForm):
    """Adds a cost interpolated by the kernel to each site. Its weights follow the base map's."""

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.wrap(self.base.fit(task, inputs, outputs))
        random, each, blocks = np.random.default_rng(self.seed), -(-_POOL // len(inputs)), []
        for number in random.permutation(len(inputs))[:_POOL]:
            sites = self.base.sites(encoded[number].encoded)
            visited = random.choice(task.parts(inputs[number], outputs[number])[0], each)
            drawn = np.append(visited[visited < len(sites)], random.integers(len(sites), size=each))
            blocks.append(_per_unit(sites[drawn]))
        pool = np.concatenate(blocks)
        self.kernel.fit(pool)
        self.basis = pool[self._pivots(pool, random)]
        self.size = self.base.size + len(self.basis)
        return encoded

    def scores(self, x: Wrapped, weights: Floats) -> Floats:
        first = self.base.size
        costs = np.array(self.base.scores(x.encoded, weights[:first]))
        for start, band in self._bands(x):
            costs[start : start + len(band)] += band @ weights[first:].astype(np.float32)
        return costs

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        latest, costs = None, weights
        for number in chunk.tolist():
            if encoded[number] is not latest:
                latest = encoded[number]
                costs = self.scores(latest, weights)
            yield costs

    def features(self, x: Wrapped, parts: Sparse) -> Sparse:
        return self._extended(self.base.features(x.encoded, parts), self._sum(x, parts))

    def step_direction(self, x: Wrapped, parts: Sparse, weights: Floats) -> tuple[Sparse, float]:
        direction, total = self.base.step_direction(x.encoded, parts, weights)
        shares = self._sum(x, parts)
        return self._extended(direction, shares), total + shares @ weights[self.base.size :]

    def own_weights(self) -> slice:
        return self.base.own_weights()

    def baselines(self, problem: Problem, numbers: Ints) -> dict[str, Floats]:
        return self.base.baselines(problem, numbers)

    def settle(self, weights: Floats) -> None:
        self.base.settle(weights)

    def constraints(self, problem: Problem) -> Constraints:
        """Widen the base map's constraints.

        Its equality pins the scale, and so must count the kernel's costs too. That row is a
        multiple of the true outputs' mean features.
        """
        wide = super().constraints(problem) or Constraints.of(self.size)
        lower, rows, first = wide.lower.copy(), wide.rows.copy(), self.base.size
        lower[first:], mean = 0, problem.true_features()
        multiples = rows[wide.equal, :first].sum(axis=1) / mean[:first].sum()
        rows[wide.equal, first:] = np.outer(multiples, mean[first:])
        return attrs.evolve(wide, lower=lower, rows=rows)

    def attributes(self, weights: Floats) -> dict[str, Any]:
        return {"support_vectors_": self.basis}

    def verify(self) -> None:
        if self.size != self.base.size + len(self.basis):
            raise ValueError("the kernel's basis does not fit the weights")

    def _sum(self, x: Wrapped, parts: Sparse) -> Floats:
        """Add up the shares of the sites among some parts."""
        sites = self.base.sites(x.encoded) if x.cached is None else x.cached
        inside = parts[0] < len(sites)
        rows = sites[parts[0][inside]]
        return parts[1][inside] @ (self._shares(rows) if x.cached is None else rows)

    def _extended(self, base: Sparse, shares: Floats) -> Sparse:
        return np.append(base[0], np.arange(self.base.size, self.size)), np.append(base[1], shares)

    def _pivots(self, pool: Floats, random: np.random.Generator) -> list[int]:
        """Randomly pivoted Cholesky: draw each site by what those before leave unexplained."""
        diagonal = self.kernel.diagonal(pool)
        least = _UNEXPLAINED * diagonal.max()

        def column(pivot: int) -> Floats:
            return self.kernel.matrix(pool, pool[[pivot]])[:, 0]

        most = self.basis_size or _BASIS
        _, chosen, residual = margem.pivoted_cholesky(diagonal, column, most, least, random)
        if not chosen or residual.min() < -least:
            raise margem.InputError(
                "the kernel is zero or not positive semidefinite on these maps; "
                "choose another, such as rbf or polynomial"
            )
        return chosen

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.kernel.matrix(self.basis, self.basis))

    def _shares(self, sites: Floats) -> np.ndarray:
        """Return each site's share of each basis site, times its own size."""
        shares = np.maximum(self.kernel.matrix(_per_unit(sites), self.basis) @ self._inverse, 0)
        shares += 1e-9  # Far from every basis site, this leaves their mean.
        return (shares * (sites[:, :1] / shares.sum(axis=1, keepdims=True))).astype(np.float32)

    def _bands(self, x: Wrapped) -> Iterable[tuple[int, np.ndarray]]:
        """Yield the shares of an input's sites in bands, and keep them unless they are many."""
        if x.cached is None:
            sites = self.base.sites(x.encoded)
            bands = ((s, self._shares(sites[s : s + _BAND])) for s in range(0, len(sites), _BAND))
            if len(sites) > _HELD_SITES:
                return bands
            x.cached = np.concatenate([band for _, band in bands])
        return [(0, x.cached)]


def _per_unit(sites: Floats) -> Floats:
    """Divide out the first column, the site's size, so that a long edge is like a short one."""
    sites = np.asarray(sites, float)
    return sites[:, 1:] / np.maximum(sites[:, :1], 1e-12)
