"""Networks from vector files, and the junctions of bare lines."""

import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from margem import InputError
from margem.tables import read_table
from margem_planning import shortest_path
from margem_planning.formats import vectors
from margem_planning.formats.networks.reading import read_network

pyogrio, pyproj, shapely = map(pytest.importorskip, ["pyogrio", "pyproj", "shapely"])

LOCAL = "+proj=aeqd +lon_0=-73.95 +lat_0=40.7 +datum=WGS84"
SUFFIXES = [".gpkg", ".shp", ".fgb", ".geojson", ".parquet"]
TEE = [[(0, 0), (100, 0), (200, 0)], [(100, 0), (100, 50)]]
HASH = [[(0, k), (300, k)] for k in (100, 200)] + [[(k, 0), (k, 300)] for k in (100, 200)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(lines, name="roads.gpkg", crs="EPSG:32618", layer=None, origin=LOCAL, **fields):
    """Save lines that are given in metres from a spot in New York."""
    project = pyproj.Transformer.from_crs(origin, crs, always_xy=True).transform
    shapes = [shapely.LineString(line) if isinstance(line, list) else line for line in lines]
    wkb = shapely.to_wkb(shapely.transform(shapes, lambda xy: np.column_stack(project(*xy.T))))
    if name.endswith(".parquet"):
        about = {"encoding": "WKB", "crs": pyproj.CRS(crs).to_json_dict()}
        geo = json.dumps({"primary_column": "shape", "columns": {"shape": about}})
        pl.DataFrame({"shape": wkb.tolist(), **fields}).write_parquet(name, metadata={"geo": geo})
    else:
        values = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
        kind = shapes[0].geom_type
        pyogrio.raw.write(name, wkb, values, list(fields), layer=layer, crs=crs, geometry_type=kind)
    return Path(name)


def read(path, **options):
    return read_network([path], {}, **options)[0]


def lengths(network):
    return sorted(network.length.round().astype(int).tolist())


def by_id(network):
    fields = network.u, network.v, network.length.round(2), *network.attributes.values()
    return dict(zip(network.ids, zip(*fields, strict=True), strict=True))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2263", "EPSG:3857"])
def test_every_format_and_system_gives_the_same_network(suffix, crs):
    fields = {"kind": ["main", "lané"], "oneway": [0, 1], "width": [7.5, np.nan]}
    network = read(saved(TEE, f"other{suffix}", crs, **fields))
    assert lengths(network) == [50, 100, 100, 100, 100]
    np.testing.assert_equal(by_id(network), by_id(read(saved(TEE, **fields))))


def test_a_column_of_wkt_alone_is_bare_lines():
    rows = "".join(f'"{shapely.LineString(line)}"\n' for line in TEE)
    Path("lines.csv").write_text("wkt\n" + rows)
    network = read(read_table("lines.csv"))
    assert lengths(network) == [50, 50, 100, 100, 100, 100]
    assert shortest_path(network, "x0.0y0.0", "x100.0y50.0").cost == 150


@pytest.mark.parametrize(
    ("side", "nodes"),
    [
        ([(70, 0), (70, 50)], 4),
        ([(70, 0.3), (70, 50)], 4),
        ([(70, -0.3), (70, 50)], 4),
        ([(200.2, 0.2), (200, 50)], 3),
        ([(70, 2), (70, 50)], 4),
    ],
)
def test_a_line_that_ends_on_another_joins_it(side, nodes):
    network = read(saved([[(0, 0), (200, 0)], side]))
    assert len(network.nodes) == nodes
    is_joined = np.bincount(network.tails).max() > 1
    assert is_joined == (side[0][1] < 1)
    assert network.length.sum() == pytest.approx(500, abs=5)


def test_crossings_are_asked_about_where_they_may_be_junctions():
    path = saved(HASH)
    with pytest.raises(InputError, match=r"cross at 4 more places .* crossings=junctions"):
        read(path)
    assert lengths(read(path, crossings="junctions")) == [100] * 24
    assert lengths(read(path, crossings="bridges")) == [300] * 8
    assert lengths(read(saved(HASH, "levels.gpkg", bridge=[1, 1, 0, 0]))) == [300] * 8


def test_a_street_drawn_both_ways_is_not_doubled_or_cut_at_its_bends():
    bend = [(0, 0), (30, 0), (30, 40)]
    assert lengths(read(saved([bend, bend[::-1]]))) == [70, 70]


def test_the_parts_of_a_line_are_streets_and_share_its_totals():
    parts = shapely.MultiLineString([[(0, 0), (100, 0)], [(500, 0), (800, 0)]])
    network = read(saved([parts], id=["a"], oneway=["yes"], cost=[8.0]))
    assert lengths(network) == [100, 300]
    assert network.geo.table.numbers("cost") == pytest.approx([2, 6])
    assert network.ids.tolist() == ["a", f"a@{network.u[1]}"]


def test_lengths_in_the_unit_of_the_projection_become_metres():
    assert lengths(read(saved(TEE, length=[656.17, 164.04], oneway=[1, 1]))) == [50, 100, 100]
    assert lengths(read(saved(TEE, "own.gpkg", length=[300, 50], oneway=[1, 1]))) == [50, 150, 150]


def test_walkers_ignore_one_way_streets():
    path = saved(TEE, oneway=["yes", "yes"])
    assert (read(path, mode="car").n_sites, read(path, mode="foot").n_sites) == (3, 6)


def test_bare_lines_meet_across_the_date_line():
    origin = "+proj=aeqd +lon_0=179.9995 +lat_0=-16.8 +datum=WGS84"
    lines = [[(0, 0), (200, 0)], [(120, 0), (120, 50)]]
    assert lengths(read(saved(lines, crs="EPSG:4326", origin=origin))) == [50, 50, 80, 80, 120, 120]


@pytest.mark.parametrize("seed", range(5))
def test_random_lines_are_cut_as_shapely_cuts_them_in_any_order(seed):
    chance = random.Random(seed)
    lines = [[(chance.uniform(0, 9e3), chance.uniform(0, 9e3)) for _ in "ab"] for _ in range(10)]
    network = read(saved(lines), crossings="junctions")
    pieces = shapely.get_parts(shapely.node(shapely.MultiLineString(lines)))
    assert np.sort(network.length) == pytest.approx(
        np.sort(shapely.length(pieces)).repeat(2), abs=0.05
    )
    chance.shuffle(lines)
    other = saved([line[:: chance.choice([1, -1])] for line in lines], "other.fgb", "EPSG:2263")
    assert by_id(read(other, crossings="junctions")).keys() == by_id(network).keys()


def test_a_layer_that_names_its_nodes_is_not_cut():
    lines = [[(0, 0), (100, 0), (200, 0)], [(200, 50), (200, 0)], [(100, 0), (100, 50)]]
    network = read(saved(lines, u=[1, 2, 4], v=[2, 3, 5]))
    assert (network.u.tolist(), network.v.tolist()) == ([1, 2, 4, 2, 3, 5], [2, 3, 5, 1, 2, 4])
    assert network.bearing[1] == pytest.approx([0, 0], abs=0.01)


def test_fields_that_only_sound_like_nodes_are_not_nodes():
    lines = [*TEE, [(200, 0), (900, 0)], [(900, 0), (900, 700)]]
    fields = {"start": ["2020"] * 4, "end": ["2030", "2030", "2031", "2031"]}
    assert lengths(read(saved(lines, **fields))) == lengths(read(saved(lines, "plain.gpkg")))


def test_the_layer_of_lines_is_found_or_asked_for():
    saved([shapely.Point(0, 0)], layer="stops")
    path = saved(TEE, layer="streets")
    assert read(path).n_sites == 6
    saved(TEE[:1], layer="rivers")
    with pytest.raises(InputError, match="layers streets, rivers; choose one, as in --set layer="):
        read(path)
    assert read(path, layer="rivers").n_sites == 2
    with pytest.raises(InputError, match="has no layer 'roads'"):
        read(path, layer="roads")


def geojson(geometries, **members):
    features = [{"type": "Feature", "properties": {}, "geometry": each} for each in geometries]
    Path("a.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features, **members})
    )
    return Path("a.geojson")


def test_features_that_are_not_lines_are_counted():
    line = {"type": "LineString", "coordinates": [[9, 0], [9.001, 0]]}
    path = geojson([None, line, {"type": "Point", "coordinates": [9, 0]}])
    network, notes = read_network([path], {})
    assert lengths(network) == [111, 111]
    assert "2 features that are not lines" in " ".join(notes)


def test_a_mistyped_feature_is_not_lost_in_silence():
    line = {"type": "LineString", "coordinates": [[9, 0], [9.001, 0]]}
    path = geojson([line, line])
    path.write_text(path.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(InputError, match="feature 1: its type must be"):
        read(path)


def test_geojson_in_metres_must_say_so():
    line = {"type": "LineString", "coordinates": [[5e5, 4e6], [5e5, 4.001e6]]}
    with pytest.raises(InputError, match=r"feature 1: .* is not a place in degrees"):
        read(geojson([line]))
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32618"}}
    assert lengths(read(geojson([line], crs=crs))) == [1000, 1000]
    with pytest.raises(InputError, match="unknown coordinate system"):
        read(geojson([line], crs={"type": "link", "properties": {"href": "other.prj"}}))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_file_is_refused(suffix):
    path = saved(TEE, f"roads{suffix}")
    whole = path.read_bytes()
    for content in b"", whole[:60], b"u,v\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"roads{suffix}"):
            read(path)


def test_plain_parquet_is_a_table():
    pl.DataFrame({"u": [1], "v": [2], "length": [2.5]}).write_parquet("edges.parquet")
    assert not vectors.is_geoparquet(Path("edges.parquet"))
    assert read(vectors.read_plain_parquet(Path("edges.parquet"))).length.tolist() == [2.5]


def test_published_layers(shared):
    assert read(shared / "networks" / "bubenec.gpkg").n_sites == 70
    path = shared / "networks" / "stockholm" / "edges.shp"
    named, layer = read(path), vectors.read_layer(path)
    assert named.length == pytest.approx(named.geometry.measure(named.crs)[0], rel=0.01, abs=0.01)
    oneway = layer.table.frame["oneway"].to_list()
    bare = read(saved(layer.geometry, origin=layer.crs, oneway=oneway))
    assert len(bare.nodes) == pytest.approx(len(named.nodes), rel=0.01)
    assert bare.length.sum() == pytest.approx(named.length.sum(), rel=0.01)
