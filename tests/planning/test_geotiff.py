"""GeoTIFF: what files declare, the true sizes of cells, and cost surfaces."""

from pathlib import Path

import numpy as np
import pytest

from margem import InputError
from margem_planning import Grid, Trip, cost_to_go, formats, shortest_path, slopes
from margem_planning.formats.rasters.costs import read_costs
from margem_planning.maps.moves import MOVES
from tests.planning.raster_files import NORTH, WEST, Reader, grid, layer, smooth, text, tiff

rasterio = pytest.importorskip("rasterio")
pyproj = pytest.importorskip("pyproj")

RAMP = np.tile(np.arange(80.0), (2, 1))
SINUSOIDAL = "+proj=sinu +R=6371007.181"
FEET = {"crs": "EPSG:2227", "corner": (6e6, 2.1e6)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# Values


def test_nodata_nan_scale_and_offset():
    for flag in {"nodata": -9999}, {}:
        name = tiff("a.tif", np.array([[1, -9999, 4]], "i2"), scales=[0.5], offsets=[10], **flag)
        np.testing.assert_array_equal(grid(name).layers[0, :, 0], [10.5, np.nan, 12])
    assert grid(tiff("nan.tif", [[0.5, np.nan, np.inf]])).blocked.tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("kind", ["u1", "u2", "i2", "f4"])
def test_alpha_of_any_type_makes_barriers(kind):
    roles = [rasterio.enums.ColorInterp[role] for role in ("gray", "alpha")]
    name = tiff("a.tif", np.array([[[5, 5, 5]], [[255, 0, 1]]], kind), colorinterp=roles)
    assert grid(name).blocked.tolist() == [[0, 1, 0]]
    assert read_costs(Path(name), 8)[1].tolist() == [[5, np.inf, 5]]


def test_a_black_channel_is_not_a_hole_in_a_photo():
    colours = np.array([[[0, 0]], [[90, 0]], [[0, 0]]], "u1")
    assert grid(tiff("a.tif", colours, nodata=0, photometric="RGB")).blocked.tolist() == [[0, 1]]


def test_a_colour_table_says_which_class_is_which():
    codes, green, blue = np.array([[1, 1, 2]], "u1"), (0, 255, 0), (0, 0, 255)
    one = tiff("one.tif", codes, colours={1: green, 2: blue}, photometric="palette")
    swapped = tiff("two.tif", 3 - codes, colours={2: green, 1: blue}, photometric="palette")
    restyled = tiff("three.tif", codes, colours={1: (9, 90, 9), 2: (9, 9, 90)})
    for read in Reader(barriers=2), Reader(barriers="#0000ff"):
        for name in one, swapped, restyled, tiff("plain.tif", codes):
            assert read(name).blocked.tolist() == [[0, 0, 1]]


def test_heights_are_known_by_name_or_metadata_and_otherwise_asked_about():
    flat = np.rint(12 * smooth(40)).astype("i2")
    for name in "N52E004.tif", "n52_e004_1arc_v3.tif", "ASTGTMV003_N52E004_dem.tif":
        assert (grid(tiff(name, flat)).elevation == flat).all()
    assert grid(tiff("a.tif", RAMP, crs="EPSG:32632+5773")).elevation is not None
    assert grid(tiff("terrain.tif", RAMP)).elevation is not None
    for values in flat, RAMP:
        with pytest.raises(InputError, match=r"tile\.tif has .*layers=\{'tile': "):
            grid(tiff("tile.tif", values))
        assert grid("tile.tif", layers={"tile": "elevation"}).elevation is not None
        assert grid(tiff("dem_slope.tif", values)).names == ["value"]
    assert grid(tiff("WorldCover_N52E004.tif", flat)).categories
    assert grid(tiff("dem.tif", RAMP), "tile.tif").names == ["elevation", "steepness", "tile"]


@pytest.mark.parametrize(
    ("name", "declared", "setting"),
    [
        ("dem.tif", {"crs": "EPSG:2227+6360"}, None),
        ("dem.tif", {"units": ["ft"]}, None),
        ("dem_ft.tif", {}, None),
        ("dem.tif", {}, "elevation in feet"),
    ],
)
def test_heights_in_feet_give_the_true_grade(name, declared, setting):
    read = Reader(layers=setting)
    for found in (
        read(tiff(name, RAMP, **FEET | declared)),
        read(name),
        read(tiff("dem.tif", RAMP)),
        read(tiff("dem.tif", 100 * RAMP, units=["cm"])),
    ):
        np.testing.assert_allclose(layer(found, "steepness"), 0.1, rtol=1e-3)


def test_an_unknown_unit_of_height_is_asked_about():
    for options in FEET, {"units": ["fathoms"]}:
        with pytest.raises(InputError, match="'elevation in feet'"):
            grid(tiff("dem.tif", RAMP, **options))


def test_numbers_are_converted_to_the_unit_of_training():
    read = Reader()
    read(tiff("distance.tif", RAMP, units=["m"]))
    later = read(tiff("distance.tif", RAMP / 1000, units=["km"]))
    np.testing.assert_allclose(later.layers[..., 0], RAMP)
    with pytest.raises(InputError, match="is in minutes, but the model learned value in m"):
        read(tiff("distance.tif", RAMP, units=["minutes"]))


def test_heights_and_classes_are_not_taken_for_costs():
    for name in "dem.tif", "N46E010.tif", "landcover.tif":
        with pytest.raises(InputError, match=r"and not costs; .* add --model or --learn"):
            read_costs(Path(tiff(name, RAMP)), 8)
        assert (read_costs(Path(name), 8, "numbers")[1] == RAMP).all()
    assert (read_costs(Path(tiff("dem_costs.tif", RAMP)), 8)[1] == RAMP).all()


def test_each_layer_is_reported():
    read = Reader()
    cover = tiff("cover.tif", np.eye(2, 40, dtype="u1"), (10, 20))
    read(tiff("dem.tif", RAMP, units=["dm"]), cover, text("legend.csv", "code,name\n1,road\n"))
    assert read.lines == [
        "2 x 80 cells, 10 m high and 10 m wide",
        "dem.tif: elevation from 0 to 7.9 m, by its name; in units of 0.1 m",
        "cover.tif: 2 classes, by its legend; resampled to the grid of dem.tif",
    ]


# Cells


@pytest.mark.parametrize(
    ("crs", "place", "size"),
    [
        ("EPSG:32632", (9, 46), 30),
        ("EPSG:2263", (-74, 40.7), 10),  # In feet.
        ("EPSG:4326", (0, 70), 0.5),
        ("EPSG:4807", (2, 50), 0.01),  # In grads.
        ("EPSG:3857", (9, 70), 50_000),
        ("EPSG:3857", (9, 60), 10),
        (SINUSOIDAL, (-110, 45), 463.3),
        (SINUSOIDAL, (-110, 50), 20_000),
        ("EPSG:3413", (-45, 85), 40_000),  # Polar stereographic.
        ("EPSG:32760", (179.9, -16), 1000),
    ],
)
@pytest.mark.parametrize("angle", [0, 30])
def test_every_move_has_its_true_length_in_metres(crs, place, size, angle):
    west, north = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*place)
    affine, random = rasterio.Affine, np.random.default_rng(0)
    turned = affine.translation(west, north) @ affine.rotation(-angle) @ affine.scale(size, -size)
    found = grid(tiff("a.tif", np.ones((70, 50), "u1"), crs=crs, transform=turned), moves=16)
    back = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    for start, move in zip(random.integers(2, (68, 48), (64, 2)), [*MOVES[:, :2]] * 4, strict=True):
        step = np.array([start, start + move])
        true = pyproj.Geod(ellps="WGS84").line_length(
            *back.transform(*found.geo.coordinates(step).T)
        )
        assert found.parts(step)[1].sum() == pytest.approx(true, rel=0.01)


@pytest.mark.parametrize("moves", [4, 8, 16])
@pytest.mark.parametrize("shape", [(), (9,), (9, 11)])
def test_planners_are_exact_on_cells_that_vary_and_lean(moves, shape):
    from scipy.sparse import csgraph

    random = np.random.default_rng(moves)
    spacing = *random.uniform(0.5, 2, (2, *shape)), random.uniform(0.5, 0.9, shape)
    costs = random.uniform(1, 1.2, (9, 11))
    area, matrix = Grid(costs, moves, spacing=spacing), np.zeros((99, 99))
    for start in np.ndindex(9, 11):
        for end in start + MOVES[:moves, :2]:
            if 0 <= end[0] < 9 and 0 <= end[1] < 11:
                cells, lengths = area.parts(np.array([start, end]))
                matrix[cells[0], cells[1]] = costs.ravel()[cells] @ lengths
    true = csgraph.dijkstra(matrix.T, indices=15).reshape(9, 11)
    np.testing.assert_allclose(cost_to_go(costs, (1, 4), moves, spacing=spacing), true)
    for start in (8, 0), (8, 10), (0, 10):
        path = shortest_path(costs, start, (1, 4), moves, spacing=spacing)
        assert path.cost == pytest.approx(true[start])


def test_a_hill_is_as_steep_in_any_projection():
    for crs, size in ("EPSG:32612", 30), ("EPSG:4326", 3e-4), ("EPSG:3857", 40), (SINUSOIDAL, 30):
        corner = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(-111, 45)
        geo = grid(tiff("a.tif", np.ones((9, 9)), (size, size), corner, crs)).geo
        to_utm = pyproj.Transformer.from_crs(crs, 32612, always_xy=True)
        east, north = to_utm.transform(*geo.coordinates(np.argwhere(np.ones((9, 9)))).T)
        heights = (0.3 * (east - east[0]) + 0.4 * (north - north[0])).reshape(9, 9)
        found = grid(tiff("dem.tif", heights, (size, size), corner, crs))
        np.testing.assert_allclose(layer(found, "steepness"), 0.5, rtol=5e-3)


def test_the_mean_slope_cost_is_that_of_steps_in_every_direction():
    plane = Grid(np.ones((3, 3)), elevation=np.tile([0.0, 3, 6], (3, 1)), spacing=(5, 10))
    grades = 0.3 * np.cos(np.linspace(0, 2 * np.pi, 1000, endpoint=False))
    expected = np.mean(2 * abs(grades) + np.where(grades > 0, 30, 10) * grades**2)
    costs = np.append(np.ones(9), [2, 30, 10])
    np.testing.assert_allclose(slopes.mean_slope_cost(plane, costs), expected, rtol=1e-4)


@pytest.mark.parametrize(("x", "column"), [(95, -1), (100, 0), (129, 2), (130, 3)])
def test_a_point_outside_does_not_land_inside(x, column):
    geo = grid(tiff("a.tif", [[1.5, 1, 1]], corner=(100, 10))).geo
    assert geo.cells(np.array([[x, 5.0]])).tolist() == [[0, column]]


def test_a_map_may_span_the_date_line():
    name = tiff("a.tif", np.ones((10, 20)), (1, 1), (170, 5), "EPSG:4326")
    area, costs, _ = read_costs(Path(name), 8)
    start, goal = area.geo.cells(np.array([[177.5, 0.5], [-177.5, 0.5]]))
    assert shortest_path(costs, start, goal, spacing=area.metric).cost == pytest.approx(556e3, 5e-3)
    world = grid(tiff("b.tif", np.ones((181, 360)), (1, 1), (-180, 90.5), "EPSG:4326"))
    with pytest.raises(InputError, match="date line"):
        Trip(world, (90, 357), (90, 2))


# Several files


def test_layers_are_aligned_to_the_first():
    dem = tiff("dem.tif", np.tile(np.arange(4.0), (4, 1)), (20, 10))
    cover = tiff("cover.tif", np.array([[1, 7], [7, 1]], "u1"), (40, 20))
    wet = tiff("wet.tif", np.full((3, 3), 0.5), (0.01, 0.01), (8.99, 45.17), "EPSG:4326")
    found = grid(dem, cover, wet)
    assert found.names == ["elevation", "steepness", "cover", "wet"]
    assert list(found.categories) == ["cover"]
    np.testing.assert_allclose(found.layers[..., 1], 0.1)
    np.testing.assert_array_equal(found.layers[..., 2], np.kron([[1, 7], [7, 1]], np.ones((2, 2))))
    np.testing.assert_allclose(found.layers[..., 3], 0.5)
    uphill, downhill = (found.parts(way)[1][-2:] for way in ([[0, 0], [0, 1]], [[0, 1], [0, 0]]))
    assert (uphill.tolist(), downhill.tolist()) == ([0.1, 0], [0, 0.1])
    with pytest.raises(InputError, match=r"far\.tif does not overlap"):
        grid(dem, tiff("far.tif", [[1.5]], corner=(WEST + 900, NORTH)))


def test_heights_in_feet_are_converted_once_when_they_are_resampled():
    dem = tiff("dem.tif", np.full((9, 9), 1000.0), (100, 100), **FEET | {"crs": "EPSG:2227+6360"})
    corner = pyproj.Transformer.from_crs(2227, 32610).transform(6e6 + 300, 2.1e6 - 300)
    cover = tiff("cover.tif", np.ones((2, 2), "u1"), corner=corner, crs="EPSG:32610")
    np.testing.assert_allclose(grid(cover, dem).elevation, 304.8, rtol=1e-5)


def test_a_coarse_first_layer_is_divided_to_keep_a_fine_one():
    cover = np.arange(64, dtype="u1").reshape(8, 8) % 3
    both = grid(tiff("dem.tif", [[100.0, 140], [100, 140]], cell=(40, 40)), tiff("c.tif", cover))
    assert both.geo.transform == (10, 0, WEST, 0, -10, NORTH)
    np.testing.assert_array_equal(layer(both, "c"), cover)
    assert both.elevation[0, 2:6].tolist() == [105, 115, 125, 135]


def test_a_layer_that_is_mostly_nodata_is_pointed_out(caplog):
    grid(tiff("a.tif", np.ones((3, 3))), tiff("roads.tif", np.eye(3, dtype="u1"), nodata=0))
    assert "roads.tif has no data for 67%" in caplog.text


# Files


def test_only_local_tiffs_of_a_sane_size_are_opened():
    content = (
        '<VRTDataset rasterXSize="1" rasterYSize="1"><VRTRasterBand><SimpleSource><SourceFilename>'
        f"{tiff('real.tif', [[1.5]])}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(InputError, match="not a GeoTIFF"):
        grid(text("vrt.tif", content))
    with rasterio.MemoryFile(Path("real.tif").read_bytes(), ext=".tif") as memory:
        virtual = memory.name  # A path that only GDAL can open, as a URL is.
        with pytest.raises(FileNotFoundError):
            grid(virtual)
    size = {"width": 100_000, "height": 100_000, "blockxsize": 4096, "blockysize": 4096}
    size |= {"tiled": True, "sparse_ok": True, "transform": rasterio.Affine.scale(2)}
    rasterio.open("huge.tif", "w", "GTiff", count=1, dtype="uint8", **size).close()
    with pytest.raises(InputError, match="too many cells"):
        grid("huge.tif")


def test_a_surface_keeps_its_place_and_reads_back_as_costs():
    area = grid(tiff("a.tif", [[1.5, 2]], (30, 10), crs="EPSG:32632+5773"))
    formats.write_surface("dem.tif", area, np.array([[3, np.inf]]))
    with rasterio.open("a.tif") as given, rasterio.open("dem.tif") as written:
        assert (written.crs.to_epsg(), written.transform) == (32632, given.transform)
        assert written.read(1, masked=True).tolist() == [[3, None]]
    assert read_costs(Path("dem.tif"), 8)[1].tolist() == [[3, np.inf]]


def test_a_rewritten_surface_shows_its_new_values_when_zoomed_out():
    area = grid(tiff("a.tif", np.ones((64, 64))))
    formats.write_surface("c.tif", area, np.ones((64, 64)))
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("c.tif", "r+") as old:
        old.build_overviews([2, 4])
    with rasterio.open("c.tif") as old:
        old.stats()
    formats.write_surface("c.tif", area, np.full((64, 64), 9))
    with rasterio.open("c.tif") as new:
        assert (new.read(1, out_shape=(16, 16)).max(), new.stats()[0].max) == (9, 9)


def test_real_rasters(shared):
    found = grid(shared / "routes/geo/elev.tif")
    assert (found.blocked.sum(), np.nanmax(found.elevation)) == (3942, 547)
    found = grid(shared / "routes/geo/elev_vinschgau.tif")
    assert (found.blocked.sum(), found.spacing) == (445, (250, 250))
    assert len(np.unique(grid(shared / "routes/deer/forest.tif").layers)) == 2
