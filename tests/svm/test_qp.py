import cvxopt
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

import margem
from margem_svm import qp

EYE, ZERO, NONE = np.eye(2), np.zeros(2), (np.empty((0, 2)), [])


@pytest.mark.parametrize("second", [([0, 0], 0), ([2, 2], 2)])
def test_an_empty_or_repeated_equality_is_harmless(second):
    found = qp.solve(EYE, ZERO, *NONE, [[1, 1], second[0]], [1, second[1]])
    assert found.x == pytest.approx([0.5, 0.5])


def test_sign_constraints_are_inside_the_program():
    found = qp.solve(EYE, ZERO, [[-1, 1], [-1, 0], [0, -1]], [-1, 0, 0])
    assert found.x == pytest.approx([1, 0], abs=1e-7)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4, 1e8])
def test_a_small_objective_does_not_end_early(scale):
    x = np.array([2, 1, 1, 3]) * scale
    primal = qp.solve([[1]], [0], -x[:, None], -np.ones(4))
    dual = qp.solve(np.outer(x, x), -np.ones(4), -sparse.eye(4), np.zeros(4))
    assert [primal.x[0] * scale, dual.x @ x * scale] == pytest.approx([1, 1], rel=1e-6)


@pytest.mark.parametrize(
    "program",
    [
        (EYE, ZERO, [[1, 0], [-1, 0]], [-1, -1]),
        (EYE, ZERO, [[0, 0]], [-1]),
        (EYE, ZERO, *NONE, [[1, 1], [1, 1]], [1, 2]),
        ([[1, -1], [-1, 1]], [-1, -1], -EYE, ZERO),
    ],
)
def test_no_solution_is_an_error(program):
    with pytest.raises(qp.QPError):
        qp.solve(*program)


def test_nan_is_refused_and_an_infinite_bound_is_none():
    with pytest.raises(margem.InputError, match="NaN"):
        qp.solve(EYE, [np.nan, 0], EYE, ZERO)
    assert qp.solve(EYE, [-3, -3], EYE, [np.inf, 1]).x == pytest.approx([3, 1])


@pytest.mark.parametrize("dtype", [int, np.float32, bool])
def test_any_dtype_is_taken_in_silence(dtype, capfd):
    ones = np.ones(2, dtype)
    found = qp.solve(EYE.astype(dtype), ones, EYE.astype(dtype), ones, max_iterations=np.int64(50))
    assert found.x == pytest.approx([-1, -1])
    assert capfd.readouterr().out == ""
    assert cvxopt.solvers.options == {}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_agrees_with_slsqp_and_multipliers_are_in_the_callers_units(form):
    random = np.random.default_rng(0)
    root, q = random.normal(size=(6, 6)), 30 * random.normal(size=6)
    P, G, A = root @ root.T * 5, 3 * random.normal(size=(9, 6)), 7 * random.normal(size=(2, 6))
    found = qp.solve(form(P), q, form(G), np.ones(9), form(A), np.zeros(2))
    limits = [{"type": "ineq", "fun": lambda x: 1 - G @ x}, {"type": "eq", "fun": lambda x: A @ x}]
    peer = minimize(lambda x: x @ P @ x / 2 + q @ x, np.zeros(6), constraints=limits, tol=1e-12)
    assert found.x == pytest.approx(peer.x, abs=1e-5)
    assert P @ found.x + q + G.T @ found.z + A.T @ found.y == pytest.approx(0, abs=1e-6)


def test_indefinite():
    assert qp.indefinite(np.array([[1.0, 5], [5, 1]]))
    assert not qp.indefinite(np.ones((3, 3)))
    assert not qp.indefinite(np.zeros((3, 3)))
