"""Kernels on parts, as a feature map, so that every learner has a dual form.

The learned function lies in the span of the training sites: f(r) = Σ αₘ k(r, bₘ). With the
Cholesky factor of their kernel matrix, K = LLᵀ, the features φ(r) = L⁻¹ k(B, r) have
φ(a)·φ(b) = k(a, b) on that span, and v = Lᵀα has the kernel's norm. A linear learner on φ
therefore takes the steps of its dual form, and each part still gets a score of its own, so the
oracle stays exact.
"""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from margem.arrays import Floats, Ints, Matrix, Sparse
from margem.compiling import compiled
from margem.component import learned, setting
from margem.constraints import Constraints
from margem.errors import InputError
from margem.executors import Threads
from margem.features import FeatureMap

if TYPE_CHECKING:
    from margem.composition import Composition
    from margem.problem import Problem
    from margem.task import Task

log = logging.getLogger("margem")

_HELD_VALUES = 2**27
_LARGEST_BASIS = 8192

INDEFINITE = (
    "the kernel is zero or not positive semidefinite on this data, so it has no feature space; "
    "choose another, such as rbf or polynomial"
)


@attrs.define(eq=False)
class Lifted:
    """An input as the base map encoded it, with its sites' kernel features once computed."""

    encoded: Any
    rows: Floats | None = None


class KernelForm(FeatureMap):
    """A feature map over another, whose sites it passes through a kernel."""

    needs = {"sites", "linear"}
    refuses = {"precomputed"}

    basis_size: int | None = setting(
        None,
        "The most training sites that the kernel is expanded on. None takes 48 for costs that "
        "must stay positive; otherwise all, which is exact, or as many as fit in 1 GB.",
        low=1,
        kind=int,
    )

    basis: Matrix = learned()

    def attach(self, composition: "Composition") -> None:
        assert composition.kernel is not None
        self.base, self.kernel = composition.features, composition.kernel
        self.options, self.seed = composition.problem, composition.run.seed

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.wrapped(self.base.encode(inputs))

    def wrapped(self, encoded: Sequence[Any]) -> list[Lifted]:
        """Wrap the base map's inputs. Those that were one object stay one."""
        known: dict[int, Lifted] = {}
        return [
            known.setdefault(id(x), Lifted(x))
            for x in map(encoded.__getitem__, range(len(encoded)))
        ]

    def constraints(self, problem: "Problem") -> Constraints | None:
        own = self.base.constraints(problem.under(self.base, [x.encoded for x in problem.encoded]))
        return own and own.widened(self.size)


class KernelFeatures(KernelForm):
    """Scores each site through the kernel. Links between sites, and pinned weights, stay linear.

    The weights are those of the base map, then the kernel's, by channel.
    """

    factor: Floats = learned()
    columns: Ints = learned()
    """The columns of the sites that go through the kernel."""

    def fit(self, task: "Task", inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.wrapped(self.base.fit(task, inputs, outputs))
        self.channels = self.base.channels
        sites = [self.base.sites(x.encoded) for x in encoded]
        pinned = np.isin(
            np.arange(sites[0].shape[1] * self.channels), list(self.options.pinned or ())
        )
        self.columns = np.flatnonzero(~pinned.reshape(-1, self.channels).all(axis=1))
        rows = self._used(_stack(sites))
        self.kernel.fit(rows)
        table = self._factorise(rows)
        self.size = self.base.size + table.shape[1] * self.channels
        ends = np.cumsum([block.shape[0] for block in sites])
        for x, block in zip(encoded, np.split(table, ends[:-1]), strict=True):
            x.rows = block
        return encoded

    def scores(self, x: Lifted, weights: Floats) -> Floats:
        return self._total(x, weights, self._rows(x) @ self._kernel_weights(weights))

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        """On new inputs, sum over the basis with α, which saves computing φ."""
        batch = [encoded[number] for number in chunk.tolist()]
        if all(x.rows is not None for x in batch):
            return (self.scores(x, weights) for x in batch)
        sites = [self.base.sites(x.encoded) for x in batch]
        rows, alpha = self._used(_stack(sites)), self._alpha(weights)
        table = self.kernel.expand(rows, self.basis, alpha, Threads(1))
        blocks = np.split(table, np.cumsum([block.shape[0] for block in sites])[:-1])
        return (self._total(x, weights, block) for x, block in zip(batch, blocks, strict=True))

    def features(self, x: Lifted, parts: Sparse) -> Sparse:
        index, value = self.base.features(x.encoded, parts)
        linear = self._linear[index]
        return _append_sites(
            index[linear], value[linear], self._rows(x), *parts, self.channels, self.base.size
        )

    def attributes(self, weights: Floats) -> dict[str, Any]:
        return {"dual_coef_": self._alpha(weights).T, "support_vectors_": self.basis}

    def verify(self) -> None:
        count = self.basis.shape[0]
        sizes = self.factor.shape, self.channels, self.size - self.base.size
        if sizes != ((count, count), self.base.channels, count * self.channels):
            raise ValueError("the kernel's basis does not fit the weights")

    def _factorise(self, rows: Matrix) -> Floats:
        """Choose the basis by pivoted Cholesky, and return φ of every training site."""
        from scipy.linalg.lapack import dpstrf

        count = rows.shape[0]
        most = self.basis_size or min(_LARGEST_BASIS, max(64, _HELD_VALUES // count))
        pool = rows
        if count > most:
            log.info("the kernel is expanded on %d of %d training sites", most, count)
            pool = rows[np.sort(np.random.default_rng(self.seed).permutation(count)[:most])]
        gram = np.asarray(self.kernel.matrix(pool, pool), float)
        diagonal = gram.diagonal().copy()
        noise = 1e-12 * len(gram) * abs(diagonal).max()
        packed, order, rank, _ = dpstrf(gram.T, tol=noise, lower=True, overwrite_a=True)
        table = _unpivoted(packed.T, order.astype(np.int64) - 1, rank)
        left_over = abs(diagonal - np.einsum("ij,ij->i", table, table)).max()
        if not rank or not left_over <= 1e3 * noise:
            raise InputError(INDEFINITE)
        chosen = order[:rank] - 1
        self.basis, self.factor = pool[chosen], table[chosen]
        return table if pool is rows else self._lift(rows)

    def _lift(self, rows: Matrix) -> Floats:
        from scipy.linalg import solve_triangular

        similar = self.kernel.matrix(rows, self.basis).T
        solved = solve_triangular(self.factor, similar, lower=True, overwrite_b=True)
        return np.ascontiguousarray(solved.T, float)

    def _alpha(self, weights: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        upper, right = self.factor.T, self._kernel_weights(weights)
        return solve_triangular(upper, right, check_finite=False)

    def _kernel_weights(self, weights: Floats) -> Floats:
        return weights[self.base.size :].reshape(self.channels, -1).T

    def _rows(self, x: Lifted) -> Floats:
        if x.rows is None:
            x.rows = self._lift(self._used(self.base.sites(x.encoded)))
        return x.rows

    def _used(self, sites: Matrix) -> Matrix:
        return sites if len(self.columns) == sites.shape[1] else sites[:, self.columns]

    def _total(self, x: Lifted, weights: Floats, site_scores: Floats) -> Floats:
        scores = np.array(self.base.scores(x.encoded, weights[: self.base.size] * self._linear))
        scores[: site_scores.size] += site_scores.ravel()
        return scores

    @cached_property
    def _linear(self) -> np.ndarray:
        """A mask of the base weights that the kernel does not replace."""
        mask = np.ones(self.base.size, bool)
        mask[(self.columns[:, None] * self.channels + np.arange(self.channels)).ravel()] = False
        return mask


def _stack(blocks: Sequence[Matrix]) -> Matrix:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks, dtype=float)
    from scipy.sparse import vstack

    return vstack(blocks, "csr", float)


@compiled
def _unpivoted(upper: Floats, order: Ints, rank: int) -> Floats:
    """Return the rows of L in their first order, given Lᵀ in pivot order."""
    table = np.zeros((len(order), rank))
    for first in range(0, rank, 16):
        for row in range(first, len(order)):
            for column in range(first, min(first + 16, rank, row + 1)):
                table[order[row], column] = upper[column, row]
    return table


@compiled
def _append_sites(
    index: Ints,
    value: Floats,
    rows: Floats,
    parts: Ints,
    amounts: Floats,
    channels: int,
    offset: int,
) -> Sparse:
    """Return a vector followed by the sum of φ over parts, in one block for each channel used."""
    width, end = rows.shape[1], len(index)
    places = np.full(channels, -1)
    for part in parts:
        if part < len(rows) * channels and places[part % channels] < 0:
            places[part % channels] = end
            end += width
    all_index, all_value = np.empty(end, np.int64), np.zeros(end)
    for k in range(len(index)):
        all_index[k], all_value[k] = index[k], value[k]
    for channel in range(channels):
        if places[channel] >= 0:
            block = all_index[places[channel] :]
            for j in range(width):
                block[j] = offset + channel * width + j
    for k in range(len(parts)):
        if parts[k] < len(rows) * channels:
            total, row = all_value[places[parts[k] % channels] :], rows[parts[k] // channels]
            for j in range(width):
                total[j] += amounts[k] * row[j]
    return all_index, all_value
