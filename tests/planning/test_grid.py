import math

import numpy as np
import pytest

import margem
from margem import sparse
from margem_planning import Grid, Trip


def amounts(grid, route):
    return sparse.to_dense(grid.parts(route), grid.n_parts)


@pytest.mark.parametrize("kind", [np.uint8, np.int64, np.float32, np.float64])
def test_layers_are_not_copied(kind):
    layers = np.ones((4, 5, 2), kind)
    assert np.shares_memory(Grid(layers).layers, layers)


def test_missing_values_are_barriers():
    layers, heights = np.ma.ones((2, 3, 2)), np.zeros((2, 3))
    layers[0, 0, 1], layers[0, 1, 0], heights[1, 2] = np.nan, np.ma.masked, np.nan
    assert Grid(layers, elevation=heights).blocked.tolist() == [[1, 1, 0], [0, 0, 1]]


def test_a_step_is_shared_among_the_cells_that_it_crosses():
    grid = Grid(np.ones((2, 3)), 16, spacing=(3, 2))
    assert amounts(grid, [(0, 0), (1, 2)]).tolist() == [1.25, 1.25, 0, 0, 1.25, 1.25]
    half = math.hypot(3, 2) / 2
    assert amounts(grid, [(0, 0), (1, 1), (0, 1)]) == pytest.approx(
        [half, 1.5, 0, 0, half + 1.5, 0]
    )
    assert not amounts(grid, [(1, 1)]).any()


def test_each_row_may_have_its_own_width():
    grid = Grid(np.ones((2, 2)), spacing=(4, [1, 5]))
    routes = [[(0, 0), (0, 1)], [(1, 0), (1, 1)], [(0, 0), (1, 1)], [(1, 1), (0, 0)]]
    assert [amounts(grid, route).sum() for route in routes] == [1, 5, 5, 5]


def test_uphill_and_downhill_are_separate_parts():
    grid = Grid(np.ones((1, 3)), elevation=[[0, 4, 3]], spacing=2)
    assert amounts(grid, [(0, 0), (0, 1), (0, 2)])[3:].tolist() == [5, 8, 0.5]


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ([(0, 0), (2, 0)], r"broken at point 2: \(0, 0\) to \(2, 0\)"),
        ([(0, 0), (0, 0)], "broken at point 2"),
        ([(0, 0), (1, 0), (2, 1)], "broken at point 3"),
        ([(0, 0), (1, 2)], "broken at point 2"),
        ([(0, 0), (1, 1)], r"point 2 of the route \(1, 1\) is impassable"),
        ([(0, 0), (-1, 0)], "point 2 of the route .* is off the map"),
        ([(0.5, 0)], "whole"),
        ([], "n x 2"),
    ],
)
def test_a_broken_route_is_named(route, message):
    with pytest.raises(margem.InputError, match=message):
        Grid([[1, 1, 1], [1, np.nan, 1], [1, 1, 1]], 16).parts(route)


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        ({"a": np.ones((2, 2)), "b": np.ones((2, 3))}, {}, r"a is \(2, 2\), b is \(2, 3\)"),
        (np.ones((2, 2)), {"elevation": np.ones((3, 2))}, r"elevation is \(3, 2\)"),
        (np.ones((2, 2, 2)), {"names": ["a"]}, "2 layers"),
        (np.ones((2, 2)), {"categories": {"cover": {}}}, "'cover'"),
        (np.ones((2, 2)), {"spacing": (1, [1, 2, 3])}, "spacing"),
        (np.ones((2, 2)), {"moves": 5}, "4, 8 or 16"),
        (np.ones((0, 2)), {}, "rows x columns"),
        (np.broadcast_to(1.0, (10**6, 10**6)), {}, "too many cells"),
    ],
)
def test_a_bad_map_is_named(layers, options, message):
    with pytest.raises(margem.InputError, match=message):
        Grid(layers, **options)


def test_a_trip_checks_its_ends():
    grid = Grid([[np.nan, 1, 1]])
    with pytest.raises(margem.InputError, match=r"^line 4: the start \(0, 0\) is impassable"):
        Trip(grid, (0, 0), (0, 2), name="line 4")
    with pytest.raises(margem.InputError, match=r"the goal \(0, 3\) is off the map"):
        Trip(grid, (0, 1), (0, 3))
    with pytest.raises(margem.InputError, match=r"Grid\(layers\)"):
        Trip(np.ones((2, 2)), (0, 0), (1, 1))


def test_class_layers_may_be_named_without_labels():
    assert Grid({"cover": [[1, 2]]}, categories=["cover"]).categories == {"cover": {}}
