"""Kernels on parts, as a feature map, so that every learner has a dual form.

The learned function lies in the span of the training sites: f(r) = Σ αₘ k(r, bₘ). With the
Cholesky factor of their kernel matrix, K = LLᵀ, the features φ(r) = L⁻¹ k(B, r) have
φ(a)·φ(b) = k(a, b) on that span, and v = Lᵀα has the kernel's norm. A linear learner on φ
therefore takes the steps of its dual form, and each part still gets a score of its own, so the
oracle stays exact.
"""

import logging
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from margem.arrays import Floats, Ints, Matrix, Sparse, stack_rows
from margem.contracts.abilities import optional
from margem.contracts.features import FeatureWrapper, Wrapped
from margem.contracts.fields import learned, setting
from margem.contracts.kernel import Kernel
from margem.contracts.rows import RowKernel
from margem.contracts.task import Task
from margem.errors import InputError
from margem.kernelize.basis import INDEFINITE, Factor
from margem.numeric.constraints import Constraints
from margem.numeric.jit import compiled
from margem.parallel.threads import Threads
from margem.training.options import ProblemOptions, RunOptions
from margem.training.problem import Problem

log = logging.getLogger("margem")

_HELD_VALUES = 2**27
_LARGEST_BASIS = 8192
_BLOCK = 380


class KernelForm(FeatureWrapper):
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

    def attach(self, base: Any, kernel: Kernel, options: ProblemOptions, run: RunOptions) -> None:
        self.base, self.kernel, self.options = base, RowKernel.of(kernel), options
        self.seed, self.threads = run.seed, Threads(run.threads)

    def natural_slack_cost(self, problem: Problem) -> float:
        return optional(self.base, "natural_slack_cost", 1.0)(problem)

    def constraints(self, problem: Problem) -> Constraints | None:
        if not hasattr(self.base, "constraints"):
            return None
        plain = problem.with_features(self.base, [x.encoded for x in problem.encoded])
        return (own := self.base.constraints(plain)) and own.widened(self.size)


class KernelFeatures(KernelForm):
    """Scores each site through the kernel. Links between sites, and pinned weights, stay linear.

    The weights are those of the base map, then the kernel's, by channel. Each input caches its
    sites' φ, in which missing columns are zero.
    """

    refuses = {"precomputed", "positive-costs"}

    latest: tuple[Floats, Floats] | None = learned()
    """Some weights and their α. With these a saved model predicts without L, which is large."""
    columns: Ints = learned()
    """The columns of the sites that go through the kernel."""

    def fit(self, task: Task, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        encoded = self.wrap(self.base.fit(task, inputs, outputs))
        self.channels = self.base.channels
        sites = [self.base.sites(x.encoded) for x in encoded]
        pinned = np.isin(
            np.arange(sites[0].shape[1] * self.channels), list(self.options.pinned or ())
        )
        self.columns = np.flatnonzero(~pinned.reshape(-1, self.channels).all(axis=1))
        self.kernel.fit(self._used(sites))
        self._factor, self.latest = Factor(self.kernel, self.threads), None
        self._grow(encoded, sites)
        self.basis = stack_rows([block.rows for block in self._factor.blocks])
        self.size = self.base.size + self._factor.rank * self.channels
        return encoded

    def scores(self, x: Wrapped, weights: Floats) -> Floats:
        scores = self._linear_scores(x, weights)
        _add_products(self._rows(x), self._kernel_weights(weights), scores)
        return scores

    def scores_many(self, encoded: Sequence[Any], chunk: Ints, weights: Floats) -> Iterable[Floats]:
        """On new inputs, sum over the basis with α, which saves computing φ."""
        batch = [encoded[number] for number in chunk.tolist()]
        if all(x.cached is not None for x in batch):
            return (self.scores(x, weights) for x in batch)
        sites = [self.base.sites(x.encoded) for x in batch]
        table = self.kernel.expand(self._used(sites), self.basis, self._alpha(weights), Threads(1))
        scores = [self._linear_scores(x, weights) for x in batch]
        for row, block in zip(scores, _split(table, sites), strict=True):
            row[: block.size] += block.ravel()
        return scores

    def features(self, x: Wrapped, parts: Sparse) -> Sparse:
        index, value = self.base.features(x.encoded, parts)
        linear = self._linear[index]
        layout = self.channels, self.basis.shape[0], self.base.size
        return _append_sites(index[linear], value[linear], self._rows(x), *parts, *layout)

    def attributes(self, weights: Floats) -> dict[str, Any]:
        return {"dual_coef_": self._alpha(weights).T, "support_vectors_": self.basis}

    def natural_rate(self, problem: Problem) -> float:
        """Let one step move a site's score, with its two links, by about 1."""
        return 1 / (2 + float(self.kernel.diagonal(self.basis[:256]).mean()))

    def step_scales(self) -> Floats | None:
        """A link is shared by far more sites than a kernel's bump reaches, so it steps less far."""
        links = np.arange(self.size) < self.base.size
        return np.where(links, 1 / 3, 1.0) if self.channels > 1 else None

    def settle(self, weights: Floats) -> None:
        self._alpha(weights)

    def verify(self) -> None:
        count = self.basis.shape[0]
        if (self.channels, self.size - self.base.size) != (
            self.base.channels,
            count * self.channels,
        ) or (self.latest and self.latest[1].shape != (count, self.channels)):
            raise ValueError("the kernel's basis does not fit the weights")

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_factor", "_buffers")
        }

    def _grow(self, encoded: Sequence[Wrapped], sites: Sequence[Matrix]) -> None:
        """Grow the basis over the examples, in random order, and give each its φ on the way."""
        factor, order = self._factor, np.random.default_rng(self.seed).permutation(len(sites))
        ends = np.cumsum([sites[number].shape[0] for number in order])
        most = self.basis_size or min(_LARGEST_BASIS, max(64, _HELD_VALUES // max(1, ends[-1])))
        for group in np.split(order, np.flatnonzero(np.diff(ends // _BLOCK)) + 1):
            own = [sites[number] for number in group]
            rows = self._used(own)
            starts = range(0, rows.shape[0], 2 * _BLOCK)
            bands = [factor.extend(rows[start : start + 2 * _BLOCK], most) for start in starts]
            table = bands[0] if len(bands) == 1 else _padded(bands, factor.rank)
            for number, block in zip(group, _split(table, own), strict=True):
                encoded[number].cached = block
        if not factor.rank:
            raise InputError(INDEFINITE)
        if factor.rank == most < ends[-1]:
            log.info("the kernel is expanded on %d of %d training sites", most, ends[-1])

    @cached_property
    def _factor(self) -> Factor:
        factor = Factor(self.kernel, self.threads)
        for start in range(0, self.basis.shape[0], _BLOCK):
            factor.restore(self.basis[start : start + _BLOCK])
        return factor

    def _alpha(self, weights: Floats) -> Floats:
        if not ((latest := self.latest) and np.array_equal(latest[0], weights)):
            alpha = self._factor.multipliers(self._kernel_weights(weights).T)
            latest = self.latest = weights.copy(), np.ascontiguousarray(alpha)
        return latest[1]

    def _kernel_weights(self, weights: Floats) -> Floats:
        return weights[self.base.size :].reshape(self.channels, -1)

    def _rows(self, x: Wrapped) -> Floats:
        if x.cached is None:
            sites = self._used([self.base.sites(x.encoded)])
            x.cached = self._factor.coordinates(sites)
        return x.cached

    def _used(self, sites: Sequence[Matrix]) -> Matrix:
        rows = stack_rows(sites)
        return rows if len(self.columns) == rows.shape[1] else rows[:, self.columns]

    def _linear_scores(self, x: Wrapped, weights: Floats) -> Floats:
        """Score with the replaced weights at zero, in a buffer, since they may be millions."""
        own = self._buffers
        if not hasattr(own, "weights"):
            own.weights, own.kept = np.zeros(self.base.size), np.flatnonzero(self._linear)
        own.weights[own.kept] = weights[own.kept]
        return np.array(self.base.scores(x.encoded, own.weights))

    @cached_property
    def _buffers(self) -> threading.local:
        return threading.local()

    @cached_property
    def _linear(self) -> np.ndarray:
        """A mask of the base weights that the kernel does not replace."""
        mask = np.ones(self.base.size, bool)
        mask[(self.columns[:, None] * self.channels + np.arange(self.channels)).ravel()] = False
        return mask


def _padded(bands: Sequence[Floats], width: int) -> Floats:
    wide = (np.pad(band, ((0, 0), (0, width - band.shape[1]))) for band in bands)
    return np.concatenate([np.empty((0, width)), *wide])


def _split(table: Floats, sites: Sequence[Matrix]) -> list[Floats]:
    return np.split(table, np.cumsum([block.shape[0] for block in sites])[:-1])


@compiled(reorder=True)
def _add_products(rows: Floats, weights: Floats, scores: Floats) -> None:
    """Add rows @ weightsᵀ to the sites' scores, four sites by three channels at a time.

    That many sums fill the registers, and beat BLAS, which would repack the weights on each call.
    """
    count, channels = len(rows), len(weights)
    for channel in range(0, channels, 3):
        u, v = weights[channel], weights[min(channel + 1, channels - 1)]
        w = weights[min(channel + 2, channels - 1)]
        for site in range(0, count, 4):
            a, b = rows[site], rows[min(site + 1, count - 1)]
            c, d = rows[min(site + 2, count - 1)], rows[min(site + 3, count - 1)]
            au = av = aw = bu = bv = bw = cu = cv = cw = du = dv = dw = 0.0
            for j in range(len(a)):
                au, av, aw = au + a[j] * u[j], av + a[j] * v[j], aw + a[j] * w[j]
                bu, bv, bw = bu + b[j] * u[j], bv + b[j] * v[j], bw + b[j] * w[j]
                cu, cv, cw = cu + c[j] * u[j], cv + c[j] * v[j], cw + c[j] * w[j]
                du, dv, dw = du + d[j] * u[j], dv + d[j] * v[j], dw + d[j] * w[j]
            sums = au, av, aw, bu, bv, bw, cu, cv, cw, du, dv, dw
            for down in range(min(4, count - site)):
                for across in range(min(3, channels - channel)):
                    scores[(site + down) * channels + channel + across] += sums[3 * down + across]


@compiled
def _append_sites(
    index: Ints,
    value: Floats,
    rows: Floats,
    parts: Ints,
    amounts: Floats,
    channels: int,
    rank: int,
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
                block[j] = offset + channel * rank + j
    for k in range(len(parts)):
        if parts[k] < len(rows) * channels:
            total, row = all_value[places[parts[k] % channels] :], rows[parts[k] // channels]
            for j in range(width):
                total[j] += amounts[k] * row[j]
    return all_index, all_value
