"""What the painter of networks puts on the axes."""

import numpy as np
import pytest

from margem_planning import Network

pytest.importorskip("matplotlib")
from matplotlib.figure import Figure

from margem_planning.pictures.networks import NetworkPainter


def street(count):
    """Return a long straight street, whose every tenth edge is a main road."""
    kinds = np.where(np.arange(count) % 10, "residential", "primary")
    lines = [[(k, 0), (k + 1, 0)] for k in range(count)]
    nodes = np.arange(count)
    return Network(nodes, nodes + 1, np.ones(count), attributes={"highway": kinds}, geometry=lines)


def test_edges_that_look_alike_share_a_path_and_main_roads_lie_on_top():
    axes, network = Figure().subplots(), street(1000)
    painter = NetworkPainter(network, network.length, [], True)
    painter.paint_terrain(axes, {"residential": "blue", "primary": "red"})
    (drawn,) = axes.collections
    assert [len(path.vertices) for path in drawn.get_paths()] == [1800, 200]
    assert drawn.get_edgecolor().tolist() == [[0, 0, 1, 1], [1, 0, 0, 1]]
    assert drawn.get_linewidth()[0] < drawn.get_linewidth()[1]


def test_a_large_network_is_cropped_to_its_routes():
    axes, network = Figure().subplots(), street(5000)
    painter = NetworkPainter(network, network.length, [np.arange(2000, 2500)], True)
    painter.paint_terrain(axes, {"residential": "blue", "primary": "red"})
    assert axes.get_xlim() == pytest.approx((1850, 2650), abs=30)
    assert sum(len(path.vertices) for path in axes.collections[0].get_paths()) < 2000


def test_an_overlay_leaves_out_clear_edges_and_puts_the_most_opaque_last():
    axes, network = Figure().subplots(), street(3)
    colours = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0.5]])
    NetworkPainter(network, network.length, [], False).paint_over(axes, colours)
    assert [path.vertices[0, 0] for path in axes.collections[0].get_paths()] == [2, 0]
