"""A later map's layers are found by name, and a missing one is an error."""

import numpy as np
import pytest
from PIL import Image

import margem
from margem import InputError
from margem_planning import Grid, Trip, cost_surface, shortest_path
from tests.planning.raster_files import NORTH, WEST, Reader, array, layer, smooth, text, tiff

LAYERS = {name: smooth(12, seed) for seed, name in enumerate(["wetness", "ndvi", "noise", "dem"])}
COVER = (3 * smooth(12, 9)).astype("u1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stack(name, bands):
    return tiff(name, [LAYERS[band.lower()] for band in bands], descriptions=bands)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("pattern", ["{}", "{}_2024", "south-{}", "{}2"])
def test_bands_and_files_may_come_in_any_order_and_grouping(seed, pattern):
    random, read = np.random.default_rng(seed), Reader()
    first = read(*(tiff(f"north_{name}_2023.tif", values) for name, values in LAYERS.items()))
    order = random.permutation(list(LAYERS)).tolist()
    files = [tiff(pattern.format(name) + ".tif", LAYERS[name]) for name in order]
    for later in read(*files), read(stack("all.tif", [name.upper() for name in order])):
        assert later.names == first.names
        np.testing.assert_array_equal(later.layers, first.layers)


def test_bands_that_the_model_does_not_use_are_left_out():
    read = Reader()
    first = read(stack("a.tif", ["wetness", "ndvi"]))
    assert (read(stack("b.tif", ["noise", "ndvi", "wetness"])).layers == first.layers).all()


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("wetness ndvi", "wetness noise", "nothing that stands for ndvi"),
        ("wetness ndvi", "wetness", "nothing that stands for ndvi"),
        ("wetness ndvi", "a b", "nothing that stands for wetness"),
        ("dist_road ndvi", "dist_water ndvi", "nothing that stands for dist_road"),
        ("wetness", "ndvi", "nothing that stands for wetness"),
        ("park", "dem", "nothing that stands for park"),
        ("dem", "slope", "nothing that stands for dem"),
        ("wetness", "wetness ndvi", "no use for ndvi.npy"),
    ],
)
def test_a_missing_file_is_an_error(first, later, message):
    read = Reader()
    read(*(array(f"{name}.npy", LAYERS["noise"]) for name in first.split()))
    with pytest.raises(InputError, match=message):
        read(*(array(f"{name}.npy", LAYERS["noise"]) for name in later.split()))


def test_a_named_band_is_never_found_by_its_position():
    read = Reader()
    read(stack("a.tif", ["wetness", "ndvi"]))
    with pytest.raises(InputError, match="has wetness, noise, but nothing that stands for ndvi"):
        read(stack("a.tif", ["wetness", "noise"]))
    with pytest.raises(InputError, match="2 bands without names"):
        read(tiff("a.tif", [LAYERS["wetness"], LAYERS["ndvi"]]))


def test_layers_that_need_no_name():
    read = Reader()
    first = read(array("campus.npy", COVER), array("dem.npy", LAYERS["dem"]))
    Image.fromarray(COVER).save("park.png")
    assert (read(array("N46E010.npy", LAYERS["dem"]), "park.png").layers == first.layers).all()
    read, bands = Reader(), np.dstack(list(LAYERS.values()))
    assert (read(array("a.npy", bands)).layers == read(array("b.npy", bands)).layers).all()
    with pytest.raises(InputError, match="the 4 bands of a"):
        read(array("c.npy", bands[..., :3]))


def format_1(*files):
    keys = "file", "names", "kinds"
    return {"files": [dict(zip(keys, file, strict=True)) | {"codes": {}} for file in files]}


def test_a_model_of_format_1_reads_what_it_was_trained_on():
    read = Reader(format_1(("a", ["a"], ["numbers"]), ("b", ["b"], ["numbers"])))
    for _ in range(2):
        found = read(array("y.npy", [[-9999.0, 0.5]]), text("x.pgm", "P2\n2 1\n9\n1 9\n"))
        assert found.layers.tolist() == [[[-9999, 28], [0.5, 255]]]
    read = Reader(format_1(("dem", ["dem"], ["elevation"])))
    assert (layer(read(tiff("dem.tif", [[10.0, 20]], units=["ft"])), "elevation") == [10, 20]).all()


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("margem_perceptron")
    area = Grid({name: LAYERS[name] for name in ("wetness", "ndvi")})
    routes = [shortest_path(1 + 9 * LAYERS["wetness"], (k, 0), (k, 11)).nodes for k in range(8)]
    trips = [Trip(area, route[0], route[-1]) for route in routes]
    return margem.compose("route", max_passes=3).fit(trips, routes)


def test_the_layers_of_a_python_grid_are_found_by_name(model):
    costs = cost_surface(model, Grid({name: LAYERS[name] for name in ("wetness", "ndvi")}))
    other = Grid({name: LAYERS[name] for name in ("noise", "ndvi", "wetness")})
    np.testing.assert_array_equal(cost_surface(model, other), costs)
    for lacking in {"wetness": COVER, "noise": COVER}, np.dstack([COVER, COVER]):
        with pytest.raises(InputError, match=r"but not .*ndvi"):
            cost_surface(model, Grid(lacking))


@pytest.mark.parametrize("fill", [-9999, -3.4e38, 65535])
def test_a_fill_value_in_a_python_grid_is_refused(fill):
    wet = LAYERS["wetness"].copy()
    wet[5, 5] = fill
    with pytest.raises(InputError, match=r"'wet' holds .* make it NaN"):
        margem.compose("route").fit([Trip(Grid({"wet": wet}), (0, 0), (0, 9))], [[(0, 0), (0, 9)]])


@pytest.mark.parametrize("seed", range(3))
def test_training_does_not_depend_on_the_order_of_files_or_on_units(seed):
    pytest.importorskip("margem_perceptron")
    wet, heights = smooth(24, seed), 30.0 * smooth(24, seed + 9).astype(float)
    routes = [shortest_path(1 + 9 * wet, (k, 0), (23 - k, 23)).nodes for k in range(0, 24, 2)]
    rows = (f"{k},{row},{column}\n" for k, route in enumerate(routes) for row, column in route)
    tracks, foot = text("r.csv", "route,row,col\n" + "".join(rows)), 0.3048
    feet = {"crs": "+proj=utm +zone=32 +datum=WGS84 +units=ft", "cell": (10 / foot, 10 / foot)}
    feet["corner"] = WEST / foot, NORTH / foot
    maps = [
        (tiff("wet.tif", wet), tiff("dem.tif", heights)),
        (tiff("dem_b.tif", heights / foot, units=["ft"], **feet), tiff("wet_b.tif", wet, **feet)),
    ]
    surfaces = []
    for files in maps:
        model = margem.compose("route", max_passes=3)
        model.fit(model.read(*files, tracks))
        for later in maps:
            surfaces.append(cost_surface(model, model.read(*later, tracks).X[0].map))
    np.testing.assert_allclose(surfaces[1:], [surfaces[0]] * 3, rtol=1e-3)
