import pickle

import numpy as np
import pytest

import margem
from margem_planning import Network, Trip
from margem_planning.oracles import AStar


def crossing(**options):
    """One edge runs north into a crossing, and four leave it."""
    ids = ["in", "on", "west", "east", "back"]
    return Network(list("sxxxx"), list("xnwes"), np.ones(5), ids=ids, **options)


def turns(network):
    counts = [network.parts([0, edge])[1][2:] for edge in range(1, 5)]
    return [network.TURNS[count.argmax()] for count in counts]


def test_turns_come_from_bearings():
    assert turns(crossing(bearing=[355, 10, 270, 90, 180])) == list(Network.TURNS)
    curved = [(90, 0), (0, 90), (-90, 0), (90, 0), (np.nan, np.nan)]
    assert turns(crossing(bearing=curved)) == list(Network.TURNS)
    assert turns(crossing()) == ["straight"] * 3 + ["U-turn"]


def test_a_route_goes_round_the_block_to_avoid_a_left_turn():
    network = Network(list("sxxabc"), list("xwabcx"), np.ones(6), bearing=[0, 270, 0, 90, 180, 270])
    trip = pickle.loads(pickle.dumps(Trip(network, 0, 1)))
    assert AStar().best(trip, np.append(network.length, [0, 1, 0, 0])).tolist() == [0, 1]
    route = AStar().best(trip, np.append(network.length, [0, 9, 0, 0]))
    assert route.tolist() == [0, 2, 3, 4, 5, 1]
    assert network.parts(route)[1][6:10].tolist() == [2, 0, 3, 0]


def test_any_hashable_names_are_kept_apart():
    network = Network([1, "1", (0, 1)], ["1", (0, 1), 1], [1, 2, 3], ids=[(1, 2, 0), 7, "7"])
    assert network.nodes.tolist() == [1, "1", (0, 1)]
    assert network.rows(["7", (1, 2, 0), 7]).tolist() == [2, 0, 1]
    assert Trip(network, (1, 2, 0), "7").start == (1, 2, 0)


def test_missing_attributes():
    network = crossing(
        attributes={"kind": ["a", None, "b", np.nan, "a"], "lanes": [1, None] + [2] * 3}
    )
    assert network.attributes["kind"].tolist() == ["a", "", "b", "", "a"]
    assert np.isnan(network.attributes["lanes"]).tolist() == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: crossing().parts([1, 2]), "edge 'on' ends at node 'n', but edge 'west' starts"),
        (lambda: crossing().parts([0, 5]), "no edge in row 5"),
        (lambda: crossing().parts([-1]), "no edge in row -1"),
        (lambda: crossing().rows(["in", "out"]), "edge 'out' is not in the network"),
        (lambda: Trip(crossing(), "s", "n"), "the start edge 's' is not in the network"),
        (lambda: Trip(crossing(), "s", "s", nodes=True), "starts and ends at node 's'"),
        (lambda: crossing(bearing=[0]), "bearing must be"),
        (lambda: crossing(attributes={"lanes": [1]}), "'lanes' has 1 values"),
        (lambda: Network([0], [1, 2], [1]), "v has 2 values"),
        (lambda: Network([0], [None], [1]), "no node at one end"),
        (lambda: Network([[0]], [1], [1]), "hashable"),
        (lambda: Network([0], [1], [-1]), "edge 0 has length -1"),
        (lambda: Network([0, 1], [1, 0], [1, 1], ids=[4, 4]), "two edges have the id 4"),
        (lambda: Network([], [], []), "at least one edge"),
        (lambda: Network(*np.zeros((3, 30_000), int)).turns, "too many turns"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(margem.InputError, match=message):
        make()


def test_attributes_as_data_frames_hold_them():
    kinds = ["main", np.nan, ["lane", "alley"], None]
    network = Network(range(4), range(1, 5), np.ones(4), attributes={"kind": kinds})
    assert network.attributes["kind"].tolist() == ["main", "", "alley", ""]
