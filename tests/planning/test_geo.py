"""Tracks on a GeoTIFF, GPX, GeoJSON and OSMnx-style networks."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margem import InputError
from margem_planning import formats
from margem_planning.formats import reading
from margem_planning.formats.tracks import gps
from margem_planning.task import RouteTask

WEST, NORTH = 500_000, 5_000_000
"""On the central meridian of UTM zone 32, which is 9° east."""
LATITUDE = 45.15347718
"""Of that point."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


@pytest.fixture
def tiff(rasterio):
    def make(name, values, cell=(10, 10), corner=(WEST, NORTH), crs="EPSG:32632", **profile):
        bands = np.array(values, ndmin=3)
        scale = profile.pop("scale", (1, 0))
        profile |= dict(zip(("count", "height", "width"), bands.shape, strict=True))
        transform = rasterio.Affine(cell[1], 0, corner[0], 0, -cell[0], corner[1])
        with rasterio.open(
            name, "w", "GTiff", dtype=bands.dtype, crs=crs, transform=transform, **profile
        ) as target:
            target.write(bands)
            target.scales, target.offsets = ([at] * len(bands) for at in scale)
        return name

    return make


def saved(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def read(*names, answers=True, **settings):
    return RouteTask(**settings).read([Path(name) for name in names], None, answers)


def tracks_in(path):
    return reading.read_tracks(path, None, "")


def grid(*names, **settings):
    return (
        read(*names, saved("cell.csv", "route,row,col\n1,0,0\n"), answers=False, **settings)
        .X[0]
        .map
    )


# Rasters


def test_a_start_on_nodata_is_impassable(tiff):
    with pytest.raises(InputError, match=r"line 2, route 1: the start, .* is impassable"):
        grid(tiff("a.tif", [[-9999.0, 2, 2]], nodata=-9999))


@pytest.mark.parametrize(("x", "column"), [(95, None), (100, 0), (129, 2), (130, None)])
def test_a_point_outside_does_not_land_inside(tiff, x, column):
    names = tiff("a.tif", [[1.5, 1, 1]], corner=(100, 10)), saved("r.csv", f"x,y\n105,5\n{x},5\n")
    if column is None:
        with pytest.raises(InputError, match=r"line 3, .* off the map, which spans x 100 to 130"):
            read(*names, answers=False)
    else:
        assert read(*names, answers=False).X[0].goal == (0, column)


@pytest.mark.parametrize("name", ["out.gpx", "out.geojson", "out.csv"])
def test_gps_routes_land_in_their_cells_and_come_back(tiff, name):
    metre = 1 / 111_135  # Of latitude. One of longitude is 1.414 times that.
    text = (
        f"lat,lon\n{LATITUDE - 5 * metre},{9 + 7 * metre}\n{LATITUDE - 25 * metre},{9 + 49 * metre}"
    )
    data = read(tiff("a.tif", np.ones((3, 4))), saved("r.csv", text))
    assert data.y[0].tolist() == [[0, 0], [2, 3]]
    formats.write(name, data, data.y)
    assert read("a.tif", name).y[0].tolist() == [[0, 0], [2, 3]]
    if name == "out.geojson":
        first = json.loads(Path(name).read_text())["features"][0]["geometry"]["coordinates"][0]
        assert first == pytest.approx([9 + 7.07 * metre, LATITUDE - 5 * metre], abs=2e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lon,lat\n45.1534,9.0001\n", "off the map. The map spans lon 9 to .* look swapped"),
        ("x,y\n9.0001,45.1534\n", "name degrees lon and lat"),
        ("lon,lat\n9,450\n", "1 off the map"),
        ("lon,lat\n99,0\n", "off the map"),
    ],
)
def test_misplaced_gps_points_are_refused(tiff, text, message):
    with pytest.raises(InputError, match=message):
        read(tiff("a.tif", np.ones((3, 4))), saved("r.csv", text))


# GPX and GeoJSON

GPX = (
    '<g:gpx xmlns:g="http://www.topografix.com/GPX/1/1"><g:wpt lat="0" lon="0"/>\n'
    "<g:trk><g:name>a &amp; b</g:name><g:trkseg>"
    '<g:trkpt lat="1" lon="2"><g:name>p</g:name></g:trkpt>\n'
    '<g:trkpt lat="1" lon="3"/></g:trkseg><g:trkseg/>\n<g:trkseg>'
    + '<g:trkpt lat="4" lon="5"/>' * 3
    + "</g:trkseg></g:trk></g:gpx>"
)
GEOJSON = json.dumps(
    {
        "type": "FeatureCollection",
        "crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::32632"}},
        "features": [
            {"type": "Feature", "geometry": {"type": "Point", "coordinates": [0, 0]}},
            {
                "type": "Feature",
                "properties": {"Name": "m"},
                "geometry": {"type": "MultiLineString", "coordinates": [[[1, 2, 9], [3, 4]]] * 2},
            },
        ],
    }
)


def test_gpx_segments_stay_apart():
    tracks = tracks_in(Path(saved("a.gpx", GPX)))
    assert (tracks.ids, tracks.starts.tolist()) == (["a & b (1)", "a & b (2)"], [0, 2, 5])
    assert (tracks.values[0].tolist(), tracks.lines.tolist()) == ([2, 1], [2, 3, 4, 4, 4])


def test_a_real_gpx_file(shared):
    tracks = tracks_in(shared / "routes/geo/korita-zbevnica.gpx")
    assert np.diff(tracks.starts).tolist() == [358, 176, 337]


def test_geojson_parts_stay_apart_in_their_own_system():
    tracks = tracks_in(Path(saved("a.geojson", GEOJSON)))
    assert (tracks.ids, tracks.crs) == (["m (1)", "m (2)"], "EPSG:32632")
    assert tracks.values.tolist() == [[1, 2], [3, 4]] * 2


def test_names_stay_text_in_gpx():
    gps.write_gpx(Path("a.gpx"), [np.ones((1, 2))], [{"route": "</name>&\0é"}])
    assert tracks_in(Path("a.gpx")).ids == ["</name>& é"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gpx", GPX[:-9], "not whole XML"),
        ("a.gpx", GPX.replace('lon="3"', 'lon="3,5"'), "line 3: a point needs lon and lat"),
        ("a.gpx", '<!DOCTYPE g [<!ENTITY a "b">]>' + GPX, "declares XML entities"),
        ("a.json", "[" * 100_000, "not whole JSON"),
        ("a.json", GEOJSON.replace("urn:ogc:def:crs:EPSG::32632", "a.prj"), "give an EPSG code"),
    ],
    ids=range(5),
)
def test_bad_gps_files_are_named(name, text, message):
    with pytest.raises(InputError, match=message):
        tracks_in(Path(saved(name, text)))


# Networks

NODES = "osmid,y,x\n1,0,9\n2,0,9.001\n3,0.001,9.001\n"
EDGES = """u,v,key,osmid,name,highway,maxspeed,reversed,length,geometry
1,2,0,70,A,primary,50,False,111,
1,2,1,"[71, 72]",B,"['service', 'residential']","['20', '40']",False,250,\
"LINESTRING (9 0, 9 -0.001, 9.001 0)"
2,3,0,73,C,primary,25 mph,True,111,
"""


def test_parallel_edges_are_told_apart_by_key_and_by_shape():
    text = "route,u,v,key\n1,1,2,1\n1,2,3,0\n"
    data = read(saved("n.csv", NODES), saved("e.csv", EDGES), saved("r.csv", text))
    assert data.y[0].tolist() == [1, 2]
    formats.write("out.csv", data, data.y)
    assert Path("out.csv").read_text() == text
    formats.write("out.geojson", data, data.y)
    line = tracks_in(Path("out.geojson")).values.tolist()
    assert line == [[9, 0], [9, -0.001], [9.001, 0], [9.001, 0.001]]
    assert read("e.csv", "n.csv", "out.geojson").y[0].tolist() == [1, 2]


def test_a_point_far_from_every_street_is_refused():
    far = saved("r.csv", "route,lon,lat\nq,9,0\nq,9.1,0\n")
    with pytest.raises(InputError, match=r"line 3, route q: lon 9\.1, lat 0 is off the map"):
        read(saved("e.csv", EDGES), saved("n.csv", NODES), far, answers=False)


@settings(max_examples=60, suppress_health_check=["function_scoped_fixture"])
@given(
    st.sampled_from([("f.gpx", GPX), ("f.json", GEOJSON)]),
    st.integers(0, 620),
    st.integers(0, 12),
    st.sampled_from(["", "0", "x", '"', "null", "1e999", "nan", "[]", "<a/>", ","]),
)
def test_any_damaged_file_is_read_or_refused(sample, place, length, damage):
    name, text = sample
    place %= len(text)
    saved(name, text[:place] + damage + text[place + length :])
    with contextlib.suppress(InputError):
        tracks = tracks_in(Path(name))
        assert tracks.starts[-1] == len(tracks.values)
