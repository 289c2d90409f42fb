"""The same tracks, saved in the ways that people have them."""

import json
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import margem
from margem import InputError
from margem_planning import formats, limits
from margem_planning.formats import reading
from margem_planning.formats.tracks import gps
from tests.planning.streets import Town, degrees, edges_of, routes, table, way

WAYS = way((0, 0), (4, 0), (4, 3)), way((9, 5), (9, 2), (2, 2))
START = datetime(2024, 3, 1, 8, tzinfo=UTC)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("map.npy", np.zeros((10, 24), int))


@pytest.fixture
def town():
    pytest.importorskip("pyogrio")
    return Town()


@pytest.fixture
def lines(town):
    return [degrees(town.drive(nodes, 40)).tolist() for nodes in WAYS]


def matched(town, *paths, **settings):
    data = margem.compose("route", **settings).read(*town.files(), *paths)
    assert routes(data) == list(map(edges_of, WAYS))
    return data


def on_grid(text):
    """Return the columns that each track visits."""
    Path("t.csv").write_text(text)
    return [route[:, 1].tolist() for route in margem.compose("route").read("map.npy", "t.csv").y]


def fixes(lines):
    """List (track, time, lon, lat), with the rows of both tracks shuffled together."""
    rows = [
        (name, START + timedelta(seconds=3 * k), *point)
        for name, line in zip("ab", lines, strict=True)
        for k, point in enumerate(line)
    ]
    return [rows[0], *(rows[k] for k in np.random.default_rng(0).permutation(len(rows)) if k)]


def gpx(*lines):
    points = ["".join(f'<trkpt lon="{x}" lat="{y}"/>' for x, y in line) for line in lines]
    return "<gpx><trk>" + "".join(f"<trkseg>{own}</trkseg>" for own in points) + "</trk></gpx>"


def test_a_movebank_table(town, lines):
    header = (
        "event-id,visible,timestamp,location-long,location-lat,individual-local-identifier,study"
    )
    rows = [
        (k, "true", f"{time:%Y-%m-%d %H:%M:%S}.000", x, y, name, "Deer")
        for k, (name, time, x, y) in enumerate(fixes(lines))
    ]
    rows += [(900, "true", "2024-03-01 08:00:04.000", "", "", "a", "Deer")]
    rows += [(901, "false", "2024-03-01 08:00:05.000", *lines[0][9], "a", "Deer")]
    dropped = matched(town, table("m.csv", header, rows)).notes["m.csv"]["dropped"]
    assert dropped == {"without coordinates": 1, "marked as an outlier": 1}


@pytest.mark.parametrize(
    "spell",
    [json.dumps, lambda line: "LINESTRING (" + ", ".join(f"{x} {y}" for x, y in line) + ")"],
)
def test_a_line_in_one_cell(town, lines, spell):
    empty = "[]" if spell is json.dumps else "LINESTRING EMPTY"
    rows = [(7, f'"{spell(lines[0])}"'), (8, empty), (9, f'"{spell(lines[1])}"')]
    data = matched(town, table("t.csv", "Trip_ID,shape", rows))
    formats.write("out.csv", data, data.y)
    assert Path("out.csv").read_text().startswith(f'Trip_ID,shape\n7,"{spell(lines[0])[:3]}')
    matched(town, "out.csv")
    with pytest.raises(InputError, match=r"t\.csv, line 5: shape is not like"):
        matched(town, table("t.csv", "id,shape", [*rows, (10, f'"{spell(lines[0])[:-9]}"')]))


@pytest.mark.parametrize("name", ["t.gpkg", "t.shp", "t.fgb", "t.geojson"])
@pytest.mark.parametrize("kind", ["Point", "LineString"])
def test_layers_of_points_or_lines_in_any_system(town, lines, name, kind):
    import pyogrio
    import pyproj
    import shapely

    if kind == "Point":
        tracks, times, *xy = zip(*fixes(lines), strict=True)
        shapes, fields = (
            shapely.points(*xy),
            {"track": tracks, "time": [t.isoformat() for t in times]},
        )
    else:
        shapes, fields = [shapely.LineString(line) for line in lines], {"name": ["a", "b"]}
    project = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform
    wkb = shapely.to_wkb(shapely.transform(shapes, project, interleaved=False))
    values = [np.array(field, object) for field in fields.values()]
    options = {"layer_options": {"SPATIAL_INDEX": "NO"}} if name == "t.fgb" else {}
    pyogrio.raw.write(
        name, wkb, values, list(fields), crs="EPSG:3857", geometry_type=kind, **options
    )
    assert matched(town, name).source[0].ids == ["a", "b"]


def test_a_folder_of_gpx_files(town, lines):
    Path("rides/2024").mkdir(parents=True)
    Path("rides/2024/a.GPX").write_text(gpx(lines[0]))
    Path("rides/abroad.gpx").write_text(gpx([(50, 50), (50.1, 50)]))
    Path("rides/b.gpx").write_text(gpx(lines[1], []))
    Path("rides/notes.txt").write_text("Not a track.")
    data = matched(town, "rides")
    assert data.source[0].ids == ["a 1", "b 1"]
    assert data.notes["rides"]["dropped"] == {"off the map": 2}
    Path("empty").mkdir()
    with pytest.raises(InputError, match=r"holds no \.gpx file"):
        matched(town, "empty")


def test_a_line_across_180_degrees_is_valid_and_reads_back(town):
    line = np.array([[179.0, 0], [181.0, 2], [182.0, 2]])
    gps.write_geojson("out.geojson", [line], [{"route": "a"}])
    geometry = json.loads(Path("out.geojson").read_text())["features"][0]["geometry"]
    assert geometry["coordinates"] == [[[179, 0], [180, 1]], [[-180, 1], [-179, 2], [-178, 2]]]
    assert reading.read_tracks(Path("out.geojson"), None, "").ids == ["a"]
    gps.write_gpx("out.gpx", [line], [{"route": "a"}])
    assert reading.read_tracks(Path("out.gpx"), None, "").values[:, 0].tolist() == [179, -179, -178]


def test_too_many_fixes_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "FIXES", 2)
    with pytest.raises(InputError, match=r"too many fixes in t\.csv"):
        on_grid("x,y\n0,0\n1,0\n2,0\n")


@pytest.mark.parametrize(
    "stamps",
    [
        ["2024-03-01T08:00:00Z", "2024-03-01T08:00:00.5Z", "2024-03-01T08:00:02.25Z"],
        ["2024-03-01T09:00:00+01:00", "2024-03-01T08:00:01Z", "2024-03-01T05:00:02-03:00"],
        ["2024-03-01T08:00", "2024-03-01T08:00:01", "2024-03-01T08:00:02"],
        ["20240301T080000Z", "20240301T080001Z", "20240301T080002Z"],
        ["2024-03-01T08:00:00", "2024-03-01T08:00:00,5", "2024-03-01T08:00:01,5"],
        ["2024-03-01", "2024-03-02", "2024-03-03"],
        ["01/03/2024 08:00", "01/03/2024 08:01", "01/03/2024 08:02"],
        ["08:00:00", "08:00:01", "08:00:02"],
        ["1709280000000", "1709280001000", "1709280002000"],
        ["0", "0,5", "1,5"],
    ],
)
def test_times_give_the_order(stamps):
    rows = "".join(f"a;{k};0;{stamps[k]}\n" for k in (0, 2, 1))
    assert on_grid("route;x;y;time\n" + rows) == [[0, 1, 2]]


def test_a_day_or_month_in_doubt_is_asked_for():
    with pytest.raises(InputError, match=r"line 2: .* day or the month first"):
        on_grid("x,y,time\n0,0,01/03/2024 08:00\n1,0,02/03/2024 08:00\n")


@pytest.mark.parametrize("offsets", [True, False])
def test_the_night_that_the_clocks_go_back(offsets):
    instants = [
        datetime(2025, 10, 26, 0, 12, tzinfo=UTC) + timedelta(minutes=5 * k) for k in range(20)
    ]
    local = [time.astimezone(timezone(timedelta(hours=2 - time.hour))) for time in instants]
    stamps = [time.isoformat() if offsets else f"{time:%Y-%m-%d %H:%M}" for time in local]
    rows = "".join(f"{stamp},{k},2\n" for k, stamp in enumerate(stamps))
    assert on_grid("timestamp,x,y\n" + rows) == [list(range(20))]


def test_durations_under_time_do_not_sort_the_rows():
    assert on_grid("route,x,y,time\n1,0,0,0\n1,3,0,12\n1,6,0,9\n1,9,0,10\n") == [[0, 3, 6, 9]]


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("date", "2024-03-01", "2024-03-02"),
        ("day", "1", "2"),
        ("timestamp", "2024-03-01 08:00:00", "2024-03-02 08:00:00"),
        ("user_id", "7", "8"),
    ],
)
def test_route_numbers_that_start_again(column, first, second):
    keys = [first] * 4 + [second] * 4
    rows = "".join(f"{key},{k // 2 % 2},{k},0\n" for k, key in enumerate(keys))
    assert on_grid(f"{column},route,x,y\n{rows}") == [[0, 1], [2, 3], [4, 5], [6, 7]]
    with pytest.raises(InputError, match="again under another batch"):
        on_grid(f"batch,route,x,y\n{rows}")


def test_a_trip_that_passes_midnight_is_one():
    rows = "1,2024-03-01,23:59:50,0,0\n1,2024-03-01,23:59:55,1,0\n"
    rows += "1,2024-03-02,00:00:00,2,0\n1,2024-03-02,00:00:05,3,0\n"
    assert on_grid("route,date,time,x,y\n" + rows) == [[0, 1, 2, 3]]


def test_a_missing_time_matters_only_among_unsorted_rows():
    assert on_grid("route,time,x,y\n1,1,0,0\n1,,1,0\n1,3,2,0\n") == [[0, 1, 2]]
    with pytest.raises(InputError, match="line 3: the rows are not in order"):
        on_grid("route,time,x,y\n1,1700000003,2,0\n1,,1,0\n1,1700000001,0,0\n")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("route_id,trip_id", lambda who, k: f"12,{who}"),
        ("vehicle_id,track", lambda who, k: f"{who},{90 + k % 2}"),
        ("vehicle_id,step", lambda who, k: f"{who},{9.5 - k % 3}"),
    ],
)
def test_columns_that_only_sound_like_an_id_or_an_order(header, row):
    rows = [f"{row(who, k)},{1_700_000_000 + k},{k},{who}\n" for k in range(9) for who in (0, 9)]
    assert on_grid(f"{header},time,x,y\n" + "".join(rows)) == [list(range(9))] * 2


def test_travellers_listed_by_time_under_an_unknown_column_are_asked_about():
    rows = [f"{who},{1_700_000_000 + k},{k},{who}\n" for k in range(9) for who in (0, 9)]
    with pytest.raises(InputError, match="its column mmsi may tell routes apart"):
        on_grid("mmsi,time,x,y\n" + "".join(rows))


def test_clock_times_without_colons():
    rows = [
        f"{time},{k},0\n"
        for k, time in enumerate(["095957", "095958", "095959", "100000", "100001"])
    ]
    assert on_grid("time,x,y\n" + "".join(rows)) == [list(range(5))]
