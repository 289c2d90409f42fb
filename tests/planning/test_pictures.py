import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import margem
from margem import cli
from margem_planning import Grid, Network, Trip, landscape, shortest_path
from margem_planning.pictures import Scene, draw_scenes
from margem_planning.pictures.networks import NetworkPainter


def legend(figure):
    return [text.get_text() for each in figure.legends for text in each.get_texts()]


def square(bearings):
    """A 3 x 4 rectangle, walked clockwise from its south-west corner, and a stray edge."""
    u, v, kinds = [0, 1, 2, 3, 8], [1, 2, 3, 0, 9], ["$a^$", "_b", "_b", "", "_b"]
    bearing = [0, 90, 180, 270, 0] if bearings else None
    return Network(u, v, [3, 4, 3, 4, 1], bearing=bearing, attributes={"kind": kinds})


def test_a_model_is_drawn_on_each_map_with_every_kind_of_route():
    pytest.importorskip("margem_perceptron")
    data = landscape.walks(2, 2, size=16)
    model = margem.compose("route", max_passes=2).fit(data)
    routes = model.predict(data)
    model.composition_.task.draw(figure := Figure(), model, data, routes)
    assert len([axes for axes in figure.axes if axes.images]) == 4
    assert {"planned route", "observed route", "shortest route"} <= set(legend(figure))
    assert any(text.startswith("forest") for text in legend(figure))
    drawn = [line.get_xydata().tolist() for line in figure.axes[3].lines]
    assert routes[3][:, ::-1].tolist() in drawn
    assert data.y[3][:, ::-1].tolist() in drawn


def test_a_large_map_is_thinned_but_keeps_its_coordinates():
    heights = np.add.outer(np.arange(2500.0), np.arange(6.0))
    heights[:9] = np.nan
    grid = Grid(heights, elevation=heights, spacing=(1, 400))
    draw_scenes(figure := Figure(), [Scene(grid, heights + 1, {"planned": []})])
    (image,) = figure.axes[0].images
    assert image.get_array().shape[0] < 1000
    assert image.get_extent() == pytest.approx([-0.5, 5.5, 2500, -0.5], abs=2)
    assert legend(figure) == ["barrier"]


def test_bearings_give_back_the_shape_of_a_network():
    lines = NetworkPainter(square(True), np.ones(5), [[0]], True).lines
    steps = [line[1] - line[0] for line in lines[:4]]
    np.testing.assert_allclose(steps, [[0, 3], [4, 0], [0, -3], [-4, 0]], atol=1e-6)


def test_lengths_alone_keep_neighbours_near():
    lines = NetworkPainter(square(False), np.ones(5), [[0]], True).lines
    short, long, across = (np.linalg.norm(lines[0][0] - lines[k][0]) for k in (1, 3, 2))
    assert short < long < across


def test_class_names_stay_text(tmp_path):
    pytest.importorskip("margem_perceptron")
    trip = Trip(network := square(False), 0, 2)
    model = margem.compose("route", max_passes=1).fit([trip], [[0, 1, 2]])
    scene = Scene(network, np.arange(1.0, 6), {"planned": [[0, 1], []]}, "$x^$")
    cli.save_picture(path := tmp_path / "a.svg", lambda figure: draw_scenes(figure, [scene], model))
    assert all(text in path.read_text() for text in ("$a^$", "_b: ", "$x^$", "(missing)"))


@pytest.mark.parametrize("count", [5, 30])
def test_the_legend_agrees_with_inspect_fits_and_tells_classes_apart(count):
    pytest.importorskip("margem_perceptron")
    random = np.random.default_rng(0)
    codes = np.kron(random.permutation(36).reshape(6, 6) % count, np.ones((4, 4), int))
    names = {code: f"forest of a kind with a long name {code}" for code in range(count)}
    grid = Grid({"cover": codes}, categories={"cover": names})
    routes = [shortest_path(1 + codes % 5, (k, 0), (23 - k, 23)).nodes for k in range(24)]
    data = margem.Data([Trip(grid, route[0], route[-1]) for route in routes], routes)
    model = margem.compose("route", max_passes=3).fit(data)
    model.composition_.task.draw(figure := Figure(layout="constrained"), model, data, routes)
    ratios = {row["value"]: row["ratio"] for row in model.describe()["costs"]}
    shown = dict(text[:-1].split(": ") for text in legend(figure) if text.endswith("×"))
    assert len(shown) == min(count, 20)
    assert all(text == f"{ratios[name]:.2g}" for name, text in shown.items())
    assert ("10 rarer classes" in legend(figure)) == (count == 30)
    patches = figure.legends[-1].get_patches()
    assert pdist([patch.get_facecolor() for patch in patches]).min() >= 0.1
    figure.draw_without_rendering()
    for each in figure.legends:
        assert all(figure.bbox.contains(*at) for at in each.get_window_extent().corners())
