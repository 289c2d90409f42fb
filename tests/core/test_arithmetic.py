import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import margem
from margem import sparse

VECTORS = st.lists(st.tuples(st.integers(0, 40), st.integers(-2, 2)), max_size=60).map(
    lambda items: (
        np.array([i for i, _ in items], np.int64),
        np.array([v for _, v in items], float),
    )
)


@given(VECTORS, VECTORS)
def test_subtraction_equals_the_dense_one(a, b):
    index, value = sparse.subtract(*a, *b)
    assert (
        sparse.to_dense((index, value), 41) == sparse.to_dense(a, 41) - sparse.to_dense(b, 41)
    ).all()
    assert len(set(index)) == np.count_nonzero(value) == len(value)


@given(st.lists(VECTORS, max_size=4))
def test_stacked_rows_keep_their_sums(vectors):
    rows = sparse.concatenate([sparse.stack(vectors[:1]), sparse.stack(vectors[1:])])
    assert len(rows.starts) == len(vectors) + 1
    for number, vector in enumerate(vectors):
        assert (sparse.to_dense(rows.row(number), 41) == sparse.to_dense(vector, 41)).all()


@given(st.integers(0, 1000))
def test_the_projection_is_the_nearest_feasible_point(seed):
    random = np.random.default_rng(seed)
    inside, point, steps = random.random(5), 3 * random.normal(size=5), 0.5 + random.random(5)
    rows, row = random.normal(size=(3, 5)), random.normal(size=(1, 5))
    floors = rows @ inside - 0.1
    constraints = margem.Constraints.of(
        5, lower=0, upper=1, at_least=(rows, floors), exactly=(row, row @ inside)
    )
    expected = minimize(
        lambda w: ((w - point) ** 2 / steps).sum(),
        inside,
        bounds=[(0, 1)] * 5,
        constraints=[
            {"type": "ineq", "fun": lambda w: rows @ w - floors},
            {"type": "eq", "fun": lambda w: row @ (w - inside)},
        ],
        tol=1e-12,
    ).x
    constraints.project(point, steps)
    assert point == pytest.approx(expected, abs=1e-4)


def test_contradictory_constraints_are_refused():
    constraints = margem.Constraints.of(2, lower=0, at_least=(-np.ones((1, 2)), np.ones(1)))
    with pytest.raises(margem.InputError, match="no weights satisfy"):
        constraints.project(np.zeros(2))
