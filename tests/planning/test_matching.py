"""GPS tracks on a network: cleaning, cutting, matching, and the account of every fix."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import margem
from margem import InputError
from margem_planning import Network, Trip
from margem_planning.tracks.cleaning import quantile
from margem_planning.tracks.snapping import Snapper
from tests.planning.streets import Town, degrees, edges_of, metres, routes, table, way

pytest.importorskip("pyproj")

STRAIGHT = way((0, 2), (11, 2))
BENT = way((0, 0), (4, 0), (4, 3), (9, 3), (9, 5))


@pytest.fixture
def town(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Town()


def note(data):
    return data.notes["tracks.csv"]


@given(st.integers(0, 2**32 - 1))
def test_the_nearest_edge_equals_brute_force(seed):
    shapely = pytest.importorskip("shapely")
    random = np.random.default_rng(seed)
    lines = [random.normal(0, 100, 2) + random.normal(0, size, (4, 2)) for size in [3, 80] * 10]
    network = Network(range(20), range(1, 21), np.ones(20), geometry=lines)
    points, snapper = random.normal(0, 120, (30, 2)), Snapper(network)
    edges, along, distances = snapper.feet(points)
    shapes, spots = shapely.linestrings(lines), shapely.points(points)
    true = shapely.distance(spots[:, None], shapes).min(axis=1)
    near = true <= snapper.reach
    assert (near == (edges >= 0)).all()
    assert distances[near] == pytest.approx(true[near])
    assert along[near] == pytest.approx(shapely.line_locate_point(shapes[edges], spots)[near])


@pytest.mark.parametrize("step", [3, 15, 60, 170])
def test_a_track_matches_its_streets_at_any_interval(town, step):
    data = town.read(*(town.drive(BENT, step, seed=seed) for seed in range(10)))
    assert routes(data) == [edges_of(BENT)] * 10
    assert note(data)["kept"] >= 0.99 * note(data)["fixes"]


def test_a_trip_starts_and_ends_in_mid_street_in_either_direction(town):
    data = town.read(town.drive(STRAIGHT, noise=0))
    trip, rows = data.X[0], data.X[0].map.rows(data.y[0])
    assert set(trip.map.ids[trip.departures.edges]) == {"0x2>1x2", "1x2>0x2"}
    assert trip.span(rows) == pytest.approx((0.3, 0.7), abs=1e-3)
    assert trip.parts(rows)[1][: len(rows)].sum() == pytest.approx(10.4, abs=1e-2)


@pytest.mark.parametrize("jump", [40, 60, 100, 400, 50_000])
@pytest.mark.parametrize("run", [1, 2])
def test_stray_fixes_invent_no_spur(town, jump, run):
    tracks = [town.drive(STRAIGHT, seed=seed) for seed in range(12)]
    for number, track in enumerate(tracks):
        track[20 + number : 20 + number + run, 1] += jump
    assert routes(town.read(*tracks)) == [edges_of(STRAIGHT)] * 12


@pytest.mark.parametrize("step", [20, 60])
def test_fixes_nearer_the_opposite_carriageway(town, step):
    town.nodes = {f"{side}{i}": (200 * i, y) for side, y in (("e", 0), ("w", 16)) for i in range(8)}
    pairs = [pair for i in range(7) for pair in ((f"e{i}", f"e{i + 1}"), (f"w{i + 1}", f"w{i}"))]
    pairs += [pair for i in range(8) for pair in ((f"e{i}", f"w{i}"), (f"w{i}", f"e{i}"))]
    town.kinds, east = dict.fromkeys(pairs, "road"), [f"e{i}" for i in range(8)]
    tracks = [town.drive(east, step, seed=seed) + np.array([0, 11]) for seed in range(10)]
    assert routes(town.read(*tracks)) == [edges_of(east)] * 10


@pytest.mark.parametrize("lost", [["5x2>6x2"], ["5x2>6x2", "6x2>5x2"]])
def test_a_reversed_or_missing_street_splits_the_track(town, lost):
    track = town.drive(STRAIGHT)
    for edge in lost:
        del town.kinds[*edge.split(">")]
    data = town.read(track)
    assert routes(data) == [edges_of(STRAIGHT[:6]), edges_of(STRAIGHT[6:])]
    assert note(data)["cut_at"] == {"missing streets and forbidden moves": 1}


@pytest.mark.parametrize(("seconds", "trips"), [(90, 1), (240, 1), (900, 2)])
def test_a_long_stop_ends_a_trip_and_a_halt_does_not(town, seconds, trips):
    track = town.drive(STRAIGHT)
    waiting = track[35] + np.random.default_rng(1).normal(0, 4, (seconds, 2))
    data = town.read(np.concatenate([track[:35], waiting, track[36:]]))
    assert len(data.X) == trips
    assert {edge for route in routes(data) for edge in route} == set(edges_of(STRAIGHT))
    assert note(data).get("dropped", {}).get("in a long stop", 0) >= 0.98 * seconds * (trips - 1)


def test_a_tunnel_does_not_end_a_trip_and_a_receiver_turned_off_does(town):
    track = town.drive(STRAIGHT, step=1.5)
    seconds = np.arange(len(track))
    outside = (seconds < 100) | (seconds > 600)
    assert routes(town.read(track[outside], times=seconds[outside])) == [edges_of(STRAIGHT)]
    data = town.read(track[outside], times=(seconds + 900 * (seconds > 350))[outside])
    assert (len(data.X), note(data)["cut_at"]) == (2, {"gaps": 1})


def test_a_track_is_cut_where_it_leaves_the_map(town):
    abroad = np.column_stack([np.full(100, 300), np.linspace(-15, -1500, 100)])
    first, second = way((0, 4), (3, 4), (3, 0)), way((8, 0), (8, 5))
    across = np.column_stack([np.linspace(300, 800, 33), np.full(33, -1500)])
    track = [town.drive(first), abroad, across, np.add(abroad[::-1], (500, 0)), town.drive(second)]
    data = town.read(np.concatenate(track))
    assert routes(data) == [edges_of(first), edges_of(second)]
    assert note(data)["dropped"]["off the map"] > 220


@pytest.mark.parametrize("as_ids", [False, True])
def test_a_round_trip_is_split_where_it_turns(town, as_ids):
    there_and_back = BENT + BENT[-2::-1]
    if as_ids:
        path = table("tracks.csv", "route,node", [(1, node) for node in there_and_back])
        data = margem.compose("route").read(town.files()[0], path)
    else:
        data = town.read(town.drive(there_and_back))
    assert routes(data) == [edges_of(BENT), edges_of(BENT[::-1])]
    assert data.X[0].track == data.X[1].track


def test_a_circuit_is_split_and_a_way_round_other_ground_is_not(town):
    around = way((5, 5), (5, 0), (6, 0), (6, 5))
    assert len(town.read(town.drive(around)).X) == 2
    for row in range(1, 6):
        town.kinds[f"5x{row}", f"6x{row}"] = town.kinds[f"6x{row}", f"5x{row}"] = "toll bridge"
    assert routes(town.read(town.drive(around))) == [edges_of(around)]


def test_a_detour_on_the_way_does_not_end_a_trip(town):
    detour = way((0, 2), (5, 2), (5, 3), (6, 3), (6, 2), (11, 2))
    assert routes(town.read(town.drive(detour))) == [edges_of(detour)]


def test_python_routes_are_split_too_and_keep_their_weights(town):
    network = town.read(town.drive(BENT)).X[0].map
    y = [edges_of(STRAIGHT), edges_of(BENT + BENT[-2::-1])]
    data = margem.compose("route").prepare([Trip(network, r[0], r[-1]) for r in y], y)
    assert routes(data) == [y[0], edges_of(BENT), edges_of(BENT[::-1])]
    assert data.origins.tolist() == [0, 1, 1]


def test_the_order_of_tracks_and_the_thread_count_change_nothing(town, monkeypatch):
    monkeypatch.setattr("margem_planning.tracks.stage._FIXES_A_CHUNK", 100)
    tracks = [town.drive([BENT, STRAIGHT][seed % 2], 40, 15, seed) for seed in range(12)]
    assert routes(town.read(*tracks, threads=1)) == routes(town.read(*tracks[::-1]))[::-1]


def test_a_file_with_nothing_usable_gives_the_counts_by_cause(town):
    parked = np.random.default_rng(0).normal(200, 2, (400, 2))
    with pytest.raises(
        InputError, match=r"no usable trip: of 402 fixes, 39\d in a long stop.*2 off"
    ):
        town.read(parked, [(9000, 0), (9100, 0)])
    swapped = table("swapped.csv", "lat,lon", degrees(town.drive(BENT)))
    with pytest.raises(InputError, match="two coordinates look swapped"):
        margem.compose("route").read(*town.files(), swapped)


def test_an_end_beside_a_scrap_of_road_moves_to_the_network(town):
    town.nodes |= {"p": (15, 130), "q": (60, 130)}
    town.kinds |= {("p", "q"): "aisle", ("q", "p"): "aisle"}
    trip = town.read([(25, 120), (450, 100)], answers=False).X[0]
    assert set(trip.map.ids[trip.departures.edges]) == {"0x1>1x1", "1x1>0x1"}
    inside = town.read([(25, 128), (55, 128)], answers=False).X[0]
    assert set(inside.map.ids[inside.departures.edges]) == {"p>q", "q>p"}


@pytest.mark.parametrize("output", ["trips.csv", "trips.geojson"])
def test_the_trips_command_writes_what_trains_without_matching(town, cli, monkeypatch, output):
    stray = town.drive(STRAIGHT)
    stray[30] += 900
    data = town.read(stray, town.drive(BENT + BENT[-2::-1]), [(50, 0)])
    options = "-o", output, "--fixes", "fixes.csv", "--picture", "trips.png", "--json"
    outcome = cli("trips", *town.files(), "tracks.csv", *options)
    assert json.loads(outcome.out)["read"]["tracks.csv"] == note(data)
    fixes = pl.read_csv("fixes.csv")
    assert len(fixes) == note(data)["fixes"]
    dropped = fixes.filter(pl.col("route").is_null()).select("track", "fix", "fate").rows()
    assert dropped == [(1, 31, "stray"), (3, 1, "in too short a trip")]
    assert fixes["route"].drop_nulls().unique(maintain_order=True).to_list() == [
        "1",
        "2 #1",
        "2 #2",
    ]
    if output == "trips.csv":
        assert pl.read_csv(output).columns[:3] == ["route", "track", "edge"]

    monkeypatch.delattr("margem_planning.tracks.matching.match")
    again = margem.compose("route").read(*town.files(), output)
    assert routes(again) == routes(data)
    assert again.X[1].track == again.X[2].track != again.X[0].track
    for first, second, route in zip(data.X, again.X, data.y, strict=True):
        rows = first.map.rows(route)
        assert first.span(rows) == pytest.approx(second.span(rows), abs=1e-5)


def test_predict_writes_one_line_for_each_trip_asked(town, cli):
    town.read(*(town.drive(BENT, seed=seed) for seed in range(3)))
    assert cli("train", "route", *town.files(), "tracks.csv", "-o", "m.margem").status == 0
    town.read(
        [(30, 4), (270, -3)], [(9000, 0), (0, 0)], [(9000, 0), (250, 0), (220, 0)], answers=False
    )
    outcome = cli("predict", "m.margem", *town.files(), "tracks.csv", "-o", "out.geojson")
    assert "1 of 3 trips get no route. tracks.csv, line 4" in " ".join(outcome.err.split())
    first, second, third = (
        f["geometry"] for f in json.loads(Path("out.geojson").read_text())["features"]
    )
    assert metres(first["coordinates"]).round().tolist() == [[30, 0], [100, 0], [200, 0], [270, 0]]
    assert second is None
    assert metres(third["coordinates"]).round().tolist() == [[250, 0], [220, 0]]


@given(st.lists(st.sampled_from([np.nan, 0, 1, 2, 2.5, 7, 9]), max_size=30), st.floats(0, 1))
def test_the_quantile_equals_that_of_sorting(values, share):
    usable = sorted(value for value in values if value > 0)
    expected = usable[int(share * (len(usable) - 1) + 0.5)] if usable else np.nan
    np.testing.assert_equal(quantile(np.array(values, float), share), expected)


@pytest.mark.parametrize("memory", [0, 0.98])
def test_a_stop_is_found_through_heavy_or_drifting_noise(town, memory):
    track = town.drive(STRAIGHT, step=1.4, noise=0)
    track = np.insert(track, 300, np.repeat(track[300:301], 1200, axis=0), axis=0)
    errors = np.random.default_rng(0).normal(0, 10, track.shape)
    for k in range(1, len(errors)):
        errors[k] = memory * errors[k - 1] + np.sqrt(1 - memory**2) * errors[k]
    data = town.read(track + errors)
    assert (len(data.X), note(data)["cut_at"]) == (2, {"long stops": 1})


@pytest.mark.parametrize("frozen", [False, True])
def test_a_brief_loss_of_signal_does_not_end_a_trip(town, frozen):
    track = town.drive(STRAIGHT)
    track[20:40] = track[19] if frozen else metres([0, 0])
    assert routes(town.read(track)) == [edges_of(STRAIGHT)]
