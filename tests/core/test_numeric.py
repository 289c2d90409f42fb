from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import chisquare

import margem


def test_every_permutation_is_equally_likely():
    counts, seed = Counter(), 0
    for _ in range(12_000):
        seed = margem.shuffle(order := np.arange(4), seed)
        counts[tuple(order)] += 1
    assert len(counts) == 24
    assert chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("random", [None, np.random.default_rng(0)])
def test_the_cholesky_factor_finds_the_rank(random):
    rows = np.random.default_rng(1).normal(size=(30, 5))
    gram = rows @ rows.T
    factor, pivots, _ = margem.pivoted_cholesky(gram.diagonal(), gram.__getitem__, 20, 1e-9, random)
    assert len(pivots) == 5
    assert factor @ factor.T == pytest.approx(gram)
    factor, _, residual = margem.pivoted_cholesky(gram.diagonal(), gram.__getitem__, 2, 0, random)
    assert residual == pytest.approx((gram - factor @ factor.T).diagonal())


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_scaling_keeps_rare_columns_sparse_and_carries_weights_to_raw_units(form):
    random = np.random.default_rng(0)
    rows = np.column_stack(
        [1e9 + random.normal(size=40), np.arange(40) % 4, np.full(40, 0.1), 7.0 * np.eye(40)[0]]
    )
    scaling = margem.Scaling(np.array([1e9, 1.5, 0.1, 0]), np.array([1.0, 2, 1, 7]))
    scaled = csr_array(scaling.apply(form(rows))).toarray()
    assert scaled == pytest.approx((rows - scaling.centre) / scaling.unit)
    assert csr_array(scaling.apply(form(rows)))[:, [3]].nnz == 1
    weights, bias = random.normal(size=(2, 4)), random.normal(size=2)
    raw, offset = scaling.to_raw(weights, bias)
    assert rows @ raw.T + offset == pytest.approx(scaled @ weights.T + bias, abs=1e-5)
    assert scaling.from_raw(raw, offset)[1] == pytest.approx(bias, abs=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_weighted_moments_equal_those_of_repeated_rows(form):
    random = np.random.default_rng(0)
    rows = np.column_stack([1e9 + random.normal(size=40), np.arange(40) % 4, np.eye(40)[0]])
    counts = random.integers(1, 4, 40)
    found, repeated = margem.Moments.of(form(rows), counts.astype(float)), rows.repeat(counts, 0)
    assert found.filled == pytest.approx(np.count_nonzero(repeated, axis=0))
    assert found.mean == pytest.approx(repeated.mean(axis=0))
    assert found.squares / found.count == pytest.approx(repeated.var(axis=0), abs=1e-5)


def test_merged_moments_equal_those_of_all_rows():
    rows = np.random.default_rng(0).normal(5, 2, size=(30, 3))
    rows[::4, 0] = rows[:10, 1] = np.nan
    found = margem.Moments.of(rows[:10]).merged(margem.Moments.of(rows[10:]))
    assert found.mean == pytest.approx(np.nanmean(rows, axis=0))
    assert found.squares / found.count == pytest.approx(np.nanvar(rows, axis=0))
