"""OpenStreetMap extracts: who may go where, which turns are legal, and what edges are called."""

import gzip
import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import margem
from margem import InputError, limits
from margem_planning import shortest_path
from margem_planning.formats.networks.osm import restrictions
from margem_planning.formats.networks.reading import read_network

osmium = pytest.importorskip("osmium")

# Nodes 1 to 9 stand as on a telephone's keypad, a thousandth of a degree apart.
KEYPAD = {k + 1: (9 + k % 3 / 1000, -(k // 3) / 1000) for k in range(9)}
CROSS = {10: ([2, 5], ""), 11: ([4, 5], ""), 12: ([5, 6], ""), 13: ([5, 8], "")}


def tags(text):
    pairs = (pair.split("=") for pair in text.split())
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in pairs)


def elements(ways, marks=None, rules=(), nodes=KEYPAD):
    """A way is residential unless it says otherwise. A rule is (from, via, to, tags)."""
    found = [
        f'<node id="{node}" lon="{x}" lat="{y}">{tags((marks or {}).get(node, ""))}</node>'
        for node, (x, y) in nodes.items()
    ]
    for way, (refs, text) in ways.items():
        text += " highway=residential" * ("highway=" not in text and "route=" not in text)
        found.append(
            f'<way id="{way}">{"".join(f"""<nd ref="{ref}"/>""" for ref in refs)}{tags(text)}</way>'
        )
    for number, (start, via, end, text) in enumerate(rules, 1):
        members = [("way", start, "from"), ("way", end, "to")]
        members += (
            [("way", w, "via") for w in via] if isinstance(via, list) else [("node", via, "via")]
        )
        listed = "".join('<member type="{}" ref="{}" role="{}"/>'.format(*m) for m in members)
        text += " type=restriction" * ("type=" not in text)
        found.append(f'<relation id="{number}">{listed}{tags(text)}</relation>')
    return found


def saved(found, name="map.osm"):
    Path(name).write_text(f'<osm version="0.6">{"".join(found)}</osm>')
    return Path(name)


def read(*arguments, mode="car", **keywords):
    return read_network([saved(elements(*arguments, **keywords))], {}, mode=mode)[0]


def walks(network, count):
    """Return every legal walk of this many edges, as its nodes."""
    found = [[edge] for edge in range(network.n_sites)]
    starts, after = network.turns.starts, network.turns.heads
    for _ in range(count - 1):
        found = [[*w, edge] for w in found for edge in after[starts[w[-1]] : starts[w[-1] + 1]]]
    return {(network.u.item(walk[0]), *network.v[walk].tolist()) for walk in found}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "car", "bike", "foot"),
    [
        ("", "<>", "<>", "<>"),
        ("oneway=yes", ">", ">", "<>"),
        ("oneway=-1", "<", "<", "<>"),
        ("oneway=reversible", "", "", "<>"),
        ("oneway=yes oneway:bicycle=no", ">", "<>", "<>"),
        ("oneway=yes cycleway=opposite_lane", ">", "<>", "<>"),
        ("junction=roundabout", ">", ">", "<>"),
        ("junction=roundabout oneway=no", "<>", "<>", "<>"),
        ("highway=motorway", ">", "", ""),
        ("highway=primary motorroad=yes", "<>", "", ""),
        ("highway=cycleway", "", "<>", ""),
        ("highway=cycleway foot=designated", "", "<>", "<>"),
        ("highway=footway", "", "<>", "<>"),
        ("highway=footway bicycle=no oneway:foot=yes", "", "", ">"),
        ("highway=steps conveying=backward bicycle=no", "", "", "<"),
        ("highway=track", "", "<>", "<>"),
        ("highway=track motor_vehicle=yes", "<>", "<>", "<>"),
        ("highway=construction access=yes", "", "", ""),
        ("access=private", "", "", ""),
        ("access=no motorcar=yes", "<>", "", ""),
        ("access=destination", "<>", "<>", "<>"),
        ("vehicle=no", "", "", "<>"),
        ("motor_vehicle=agricultural;yes", "<>", "<>", "<>"),
        ("motor_vehicle:backward=no", ">", "<>", "<>"),
        ("bicycle=use_sidepath", "<>", "", "<>"),
        ("maxheight=1.8", "", "<>", "<>"),
        ("maxheight=7'", "<>", "<>", "<>"),
        ("route=ferry motorcar=yes", "<>", "<>", "<>"),
        ("route=ferry", "", "<>", "<>"),
    ],
)
def test_who_may_go_which_way(text, car, bike, foot):
    for mode, wanted in ("car", car), ("bike", bike), ("foot", foot):
        found = walks(read({1: ([1, 2], text), 2: ([8, 9], "")}, mode=mode), 1)
        assert "<" * ((2, 1) in found) + ">" * ((1, 2) in found) == wanted, mode


def test_ways_are_cut_at_junctions_and_keep_their_osm_ids():
    network = read({7: ([1, 2, 2, 3, 6], "oneway=yes"), 8: ([2, 5], "")})
    assert network.ids.tolist() == ["7:1:2", "7:2:3", "8:2:5", "8:5:2"]
    assert network.osm.ways.tolist() == [7, 7, 8, 8]
    assert network.osm.nodes.tolist() == [1, 2, 2, 3, 6, 2, 5, 5, 2]
    np.testing.assert_allclose(network.geometry[1], [KEYPAD[2], KEYPAD[3], KEYPAD[6]])
    assert network.length == pytest.approx([111.32, 221.89, 110.57, 110.57], abs=0.01)
    assert network.bearing[1] == pytest.approx([90, 180])
    assert network.attributes["junction"].tolist() == [1, 0, 0, 1]


def test_both_ways_round_a_ring_have_their_own_ids():
    assert read({7: ([1, 2, 5, 4, 1], "")}).ids.tolist() == ["7:1:2", "7:1:4"]


@pytest.mark.parametrize(
    ("text", "speeds"),
    [
        ("highway=primary", [60, 60]),
        ("highway=primary maxspeed=50", [40, 40]),
        ("highway=primary maxspeed=50mph", [64.37, 64.37]),
        ("highway=primary maxspeed=PT:urban maxspeed:backward=30", [40, 24]),
        ("highway=primary maxspeed=signals surface=gravel", [30, 30]),
        ("maxspeed=50", [25, 25]),
    ],
)
def test_speeds(text, speeds):
    network = read({1: ([1, 2], text)})
    assert network.length / network.travel_time * 3.6 == pytest.approx(speeds, abs=0.01)
    assert 3600 / network.attributes["pace"] == pytest.approx(speeds, abs=0.01)


def test_signals_count_for_the_direction_that_they_face():
    marks = {2: "highway=traffic_signals traffic_signals:direction=forward", 3: "highway=stop"}
    network = read({1: ([1, 2, 3], "")}, marks)
    assert network.attributes["signals"].tolist() == [1, 0]
    assert network.attributes["stops"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "passing"),
    [
        ("barrier=bollard", {"bike", "foot"}),
        ("barrier=bollard motorcar=yes", {"car", "bike", "foot"}),
        ("barrier=gate", {"car", "bike", "foot"}),
        ("barrier=gate locked=yes", set()),
        ("barrier=gate access=private foot=yes", {"foot"}),
        ("barrier=wall", set()),
        ("highway=crossing bicycle=no", {"car", "bike", "foot"}),
    ],
)
def test_barriers(text, passing):
    for mode in "car", "bike", "foot":
        network = read({1: ([1, 2, 3], "")}, {2: text}, mode=mode)
        assert ((1, 3) in walks(network, 1)) == (mode in passing)
        assert (1, 2, 3) not in walks(network, 2)
        assert ((1, 2, 1) in walks(network, 2)) == (mode not in passing)


@pytest.mark.parametrize(
    ("text", "mode", "exits"),
    [
        ("restriction=no_left_turn", "car", {4, 8}),
        ("restriction=only_left_turn", "car", {6}),
        ("restriction=no_left_turn", "bike", {2, 4, 8}),
        ("restriction=no_left_turn except=psv;bicycle", "bike", {2, 4, 6, 8}),
        ("restriction=no_left_turn", "foot", {2, 4, 6, 8}),
        ("restriction:hgv=no_left_turn", "car", {4, 6, 8}),
        ("restriction:motorcar=no_left_turn", "car", {4, 8}),
        ("type=restriction:bus restriction=no_left_turn", "car", {4, 6, 8}),
        ("restriction=no_right_turn_on_red", "car", {4, 6, 8}),
    ],
)
def test_restrictions_via_a_node(text, mode, exits):
    found = walks(read(CROSS, rules=[(10, 5, 12, text)], mode=mode), 2)
    assert {walk[2] for walk in found if walk[:2] == (2, 5)} == exits
    assert (4, 5, 6) in found


def test_a_restriction_that_leaves_the_extract_changes_nothing():
    rules = [(10, 5, 99, "restriction=only_left_turn"), (98, 77, 12, "restriction=no_left_turn")]
    assert walks(read(CROSS, rules=rules), 2) == walks(read(CROSS), 2)


LADDER = {10: ([1, 2], ""), 11: ([2, 5], ""), 12: ([5, 4], ""), 13: ([3, 2], ""), 14: ([5, 6], "")}


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("restriction=no_u_turn", {(1, 2, 5, 4)}),
        ("restriction=only_u_turn", {(1, 2, 5, 6), (1, 2, 3, 2), (2, 1, 2, 3)}),
    ],
)
def test_a_restriction_via_a_way_binds_only_those_who_came_that_way(text, lost):
    network = read(LADDER, rules=[(10, [11], 12, text)])
    assert walks(network, 3) == walks(read(LADDER), 3) - lost
    assert network.ids[-1] == "11:2:5@10:1:2"


def test_a_track_may_end_on_a_way_that_a_restriction_is_via():
    pytest.importorskip("margem_perceptron")
    path = saved(elements(LADDER, rules=[(10, [11], 12, "restriction=no_u_turn")]))
    fixes = [(9.0001, 0), (9.0005, 0), (9.001, 0), (9.001, -0.0004), (9.001, -0.0008)]
    Path("track.csv").write_text("route,lon,lat\n" + "".join(f"1,{x},{y}\n" for x, y in fixes))
    model = margem.compose("route", mode="car", max_passes=1)
    model.fit(model.read(path, "track.csv"))
    (route,) = model.predict(model.read(path, "track.csv", answers=False))
    assert route.tolist() == ["10:1:2", "11:2:5@10:1:2"]


def test_a_search_between_nodes_keeps_to_restrictions():
    ways = CROSS | {14: ([8, 9, 6], "")}
    assert shortest_path(read(ways), 2, 6).edges.tolist() == ["10:2:5", "12:5:6"]
    network = read(ways, rules=[(10, 5, 12, "restriction=no_left_turn")])
    assert shortest_path(network, 2, 6).edges.tolist() == ["10:2:5", "13:5:8", "14:8:9"]
    with pytest.raises(InputError, match="from edge '10:2:5' to edge '12:5:6' is forbidden"):
        network.parts(network.rows(["10:2:5", "12:5:6"]))


@pytest.mark.parametrize("seed", range(20))
def test_copies_allow_exactly_the_walks_without_a_forbidden_sequence(seed):
    chance, count = random.Random(seed), 3
    forbidden = {tuple(chance.choices(range(count), k=chance.randint(2, 4))) for _ in range(5)}
    turns = np.array(list(itertools.product(range(count), repeat=2)))
    copies = restrictions.apply(forbidden, turns, count)
    original = [*range(count), *(walk[-1] for walk in copies.walks)]
    found = [(edge,) for edge in range(count)]
    for _ in range(5):
        found = [(*walk, b) for walk in found for a, b in copies.turns.tolist() if a == walk[-1]]
    legal = [
        walk
        for walk in itertools.product(range(count), repeat=6)
        if not any(walk[a:b] in forbidden for a, b in itertools.combinations(range(7), 2))
    ]
    assert sorted(tuple(original[edge] for edge in walk) for walk in found) == legal


def test_the_order_and_format_of_the_files_do_not_matter():
    found = elements(LADDER, {2: "highway=stop"}, [(10, [11], 12, "restriction=no_u_turn")])
    plain = saved(found)
    with osmium.SimpleWriter("map.osm.pbf") as writer:
        for each in osmium.FileProcessor(plain):
            writer.add(each)
    Path("map.osm.gz").write_bytes(gzip.compress(plain.read_bytes()))
    random.Random(0).shuffle(found)
    halves = [saved(found[:9], "a.osm"), saved(found[5:], "b.OSM")]
    wanted = read_network([plain], {}, mode="car")[0]
    for paths in [saved(found, "mixed.osm")], [Path("map.osm.pbf")], [Path("map.osm.gz")], halves:
        network = read_network(paths, {}, mode="car")[0]
        assert network.ids.tolist() == wanted.ids.tolist()
        np.testing.assert_array_equal(network.turns.heads, wanted.turns.heads)
        np.testing.assert_equal(network.attributes, wanted.attributes)


def test_a_way_is_cut_where_the_extract_lacks_its_node():
    assert walks(read({1: ([1, 2, 77, 3, 6], "oneway=yes")}), 1) == {(1, 2), (3, 6)}


def test_nodes_drawn_in_an_editor_have_negative_ids():
    network = read({-5: ([1, -2], "oneway=yes")}, nodes={1: (9, 0), -2: (9.001, 0)})
    assert network.ids.tolist() == ["-5:1:-2"]
    assert network.length == pytest.approx([111.32], abs=0.01)


def test_later_extracts_give_the_attributes_of_the_first():
    path, layout = saved(elements(CROSS)), {}
    read_network([path], layout, mode="car", attributes="pace,toll")
    assert list(read_network([path], layout, mode="car")[0].attributes) == ["pace", "toll"]
    with pytest.raises(InputError, match="no attribute 'toll' for foot"):
        read_network([path], layout, mode="foot")


def test_refusals(monkeypatch):
    with pytest.raises(InputError, match="say who travels on it: --set mode=car"):
        read(CROSS, mode=None)
    with pytest.raises(InputError, match="mode is 'horse'; give car or bike or foot"):
        read(CROSS, mode="horse")
    with pytest.raises(InputError, match=r"map\.osm has no way open to car"):
        read({1: ([1, 2], "highway=footway")})
    with pytest.raises(InputError, match="lacks the nodes of its ways"):
        read(CROSS, nodes={})
    for name in "cut.osm", "cut.osm.pbf":
        Path(name).write_text('<osm version="0.6"><node id="1" lon="x"')
        with pytest.raises(InputError, match=f"{name} is not a whole OpenStreetMap file"):
            read_network([Path(name)], {}, mode="car")
    monkeypatch.setattr(limits, "NODES", 5)
    with pytest.raises(InputError, match="too many nodes of roads"):
        read(CROSS)


def test_osrm_allows_every_move_of_a_car_in_helsinki(shared):
    pytest.importorskip("osrm")
    from tests.benchmarks.bench_networks import compare

    result = compare(shared / "networks" / "Helsinki.osm.pbf", "car")
    assert result.segments > 2500
    assert result.turns > 1500
    assert (result.other_segments, result.other_turns) == ([], [])
