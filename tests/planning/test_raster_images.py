"""Images and arrays as the layers of a grid."""

import contextlib
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import KDTree

from margem import InputError
from margem_planning.landscape import landscape
from margem_planning.photo import COVER, land_cover
from tests.planning.raster_files import Reader, array, grid, smooth, text

CLASSES = np.array([[1, 1, 1, 1], [1, 2, 3, 1], [1, 1, 1, 1]], np.uint8)
COLOURS = np.array([[0, 0, 0], [200, 200, 200], [0, 128, 0], [0, 0, 255]], np.uint8)
INKS = np.array([[200] * 3, [120, 200, 80], [20, 100, 30], [140, 110, 80], [40, 80, 220]], "u1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image("map.png", CLASSES)


def image(name, pixels, **options):
    Image.fromarray(pixels).save(name, **options)
    return name


def indexed(name, order):
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[CLASSES])
    picture.putpalette(COLOURS[order].ravel().tolist())
    picture.save(name)
    return name


def png(name, row, width, depth, colour_type, transparent=None):
    """Write a PNG of one row, in the forms that Pillow cannot write."""
    chunks = {b"IHDR": struct.pack(">IIBBBBB", width, 1, depth, colour_type, 0, 0, 0)}
    chunks |= {b"tRNS": struct.pack(">H", transparent)} if transparent else {}
    chunks |= {b"IDAT": zlib.compress(b"\0" + row), b"IEND": b""}
    parts = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    return name


def values(*names, **settings):
    return grid(*names, **settings).layers[..., 0]


def agreement(found, truth):
    """Return the share of the cells that are right, if each class found stands for one true one."""
    assert len(np.unique(found)) == len(np.unique(truth))
    return sum(np.bincount(truth[found == code]).max() for code in np.unique(found)) / truth.size


def patches(codes):
    random = np.random.default_rng(0)
    nearest = KDTree(random.uniform(0, 96, (300, 2))).query(np.indices((96, 96)).T)[1]
    return np.resize(random.permutation(codes), 300)[nearest]


def test_a_colour_keeps_its_class_whatever_the_palette():
    read, rgb = Reader(), image("rgb.png", COLOURS[CLASSES])
    for name in indexed("a.png", [0, 1, 2, 3]), indexed("b.png", [3, 2, 0, 1]), rgb:
        assert (read(name).layers[..., 0] == CLASSES).all()


def test_legends_and_barriers():
    legend = text("legend.csv", "Code;Colour;Name\n1;#0000FF;water\n2;#008000;grass\n")
    found = grid(image("rgb.png", COLOURS[CLASSES]), legend, barriers="water")
    assert found.categories["class"] == {0xC8C8C8: "#c8c8c8", 0x008000: "grass", 0x0000FF: "water"}
    assert (found.blocked == (CLASSES == 3)).all()
    found = grid("map.png", barriers=[2, "rock"], classes={3: "rock"})
    assert (found.blocked == (CLASSES > 1)).all()


def test_colours_name_the_classes_of_a_palette_or_grey_image(caplog):
    found = grid(indexed("a.png", [3, 2, 0, 1]), barriers="#0000ff")
    assert (found.blocked == (CLASSES == 3)).all()
    found = grid("map.png", classes={"#020202": "grass"}, barriers=9)
    assert found.categories == {"class": {2: "grass"}}
    assert "map.png has no cell of the barrier class 9" in caplog.text


@pytest.mark.parametrize("barrier", ["water", 3])
def test_a_barrier_is_the_same_class_on_later_maps(barrier):
    read = Reader(barriers=barrier)
    read("map.png", text("legend.csv", "value,class\n2,grass\n3,water\n"))
    assert (read("map.png").blocked == (CLASSES == 3)).all()
    recoded = image("b.png", np.array([0, 1, 3, 7], "u1")[CLASSES])
    legend = text("b.csv", "code,name\n3,grass\n7,water\n")
    assert (read(recoded, legend).blocked == (CLASSES == 3)).all()


def test_a_later_legend_names_its_own_files_indices():
    read = Reader(barriers="water")
    read(indexed("a.png", [0, 1, 2, 3]), text("a.csv", "code,name\n3,water\n"))
    found = read(indexed("b.png", [3, 2, 0, 1]), text("b.csv", "code,name\n0,water\n"))
    assert (found.blocked == (CLASSES == 3)).all()


def test_many_codes_are_classes_where_anything_says_so():
    codes = patches(np.arange(1, 161, 2, dtype="u1"))
    legend = text("legend.csv", "code,name\n1,maize\n")
    image("a.png", codes)
    for found in grid("a.png", legend), grid("a.png", classes={1: "maize"}):
        assert found.categories == {"class": {1: "maize"}}
        assert (found.layers[..., 0] == codes).all()
    assert grid(image("landcover.png", codes)).categories == {"class": {}}
    with pytest.raises(InputError, match=r"a\.png has 80 whole values .*'a': 'classes'"):
        grid("a.png")
    assert not grid("a.png", layers="numbers").categories


def test_many_exact_colours_are_classes_and_not_a_photo():
    codes = patches(np.arange(80))
    colours = np.random.default_rng(0).integers(256, size=(80, 3), dtype="u1")
    assert agreement(values(image("a.png", colours[codes])), codes) == 1


@pytest.mark.parametrize("smoothing", ["BOX", "BILINEAR", "LANCZOS"])
@pytest.mark.parametrize("detail", [2, 5])
def test_smoothed_edges_are_no_classes_and_a_thin_line_is_one(smoothing, detail):
    rows, columns = np.mgrid[: 80 * detail, : 80 * detail] / detail
    classes = np.where(np.hypot(rows - 40, columns - 30) < 21, 3, 2)
    classes[abs(rows - 0.3 * columns - 9) < 0.8] = 1
    Image.fromarray(COLOURS[classes]).resize((80, 80), Image.Resampling[smoothing]).save("a.png")
    found, truth = values("a.png"), classes[detail // 2 :: detail, detail // 2 :: detail]
    assert len(np.unique(found)) == 3
    for code in (1, 2, 3):
        counts = np.unique(found[truth == code], return_counts=True)[1]
        assert counts.max() > 0.7 * counts.sum()


def test_an_exact_map_keeps_a_thin_class_between_two_colours():
    pixels = np.full((20, 20, 3), (0, 100, 0), np.uint8)
    pixels[:, 10], pixels[:, 11:] = (0, 150, 0), (0, 200, 0)
    assert len(grid(image("a.png", pixels)).categories["class"]) == 3


@pytest.mark.parametrize(("size", "quality"), [(96, 95), (96, 75), (300, 95), (300, 60)])
def test_a_class_map_saved_as_jpeg_gets_its_classes_back(size, quality):
    read, maps = Reader(), [landscape(size, seed).layers[..., 0] for seed in (3, 4)]
    found = [read(image("a.jpg", INKS[truth], quality=quality)).layers[..., 0] for truth in maps]
    assert agreement(np.array(found), np.array(maps)) > 0.95


def test_a_blurred_map_is_asked_about_and_a_legend_settles_it():
    truth = landscape(96, 3).layers[..., 0]
    with pytest.raises(InputError, match=r"may be a drawn map .* or a photo"):
        grid(image("a.jpg", INKS[truth], quality=50))
    rows = "".join(f"#{bytes(ink).hex()},ink {k}\n" for k, ink in enumerate(INKS))
    found = grid("a.jpg", text("legend.csv", f"colour,name\n{rows}"))
    assert agreement(found.layers[..., 0], truth) > 0.9
    assert sorted(found.categories["class"].values()) == [f"ink {k}" for k in range(5)]


def test_codes_that_jpeg_has_run_together_are_refused():
    with pytest.raises(InputError, match="save the original map as PNG"):
        grid(image("a.jpg", landscape(96, 3).layers[..., 0]), layers="classes")
    with pytest.raises(InputError, match="Say what it holds"):
        grid("a.jpg")


def test_real_photos_are_photos(shared):
    for path in [*shared.glob("routes/sdd/*/reference.jpg")][:2]:
        Image.open(path).reduce(4).save("a.jpg")
        assert grid("a.jpg").names == ["cover"]
    assert grid(shared / "routes/eth/reference.png").names == ["cover"]


def test_a_photo_becomes_land_cover():
    random = np.random.default_rng(0)
    colours = {"grass": (70, 130, 50), "light paving": (190, 185, 180), "water": (40, 100, 170)}
    colours |= {"shadow": (5, 5, 10), "soil or tile": (200, 140, 110), "trees": (50, 100, 40)}
    photo = np.repeat(np.array([list(colours.values())], float), 60, 1).repeat(1100, 0)
    photo[:, -60:] *= random.uniform(0.4, 1.6, (1100, 60, 1))
    photo[:30] = 255
    found = grid(image("a.png", photo.astype(np.uint8)))
    for row in (500, 1024):
        names = [found.categories["cover"][code] for code in found.layers[row, 30::60, 0]]
        assert names == list(colours)
    hazy = land_cover((photo * 0.7 + 60).astype(np.uint8))
    assert [COVER[code] for code in hazy[500, 30::60]] == list(colours)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif"])
def test_an_indexed_grey_image_holds_its_greys(name):
    if name == "a.tif":
        pytest.importorskip("rasterio")
    greys, order = np.tile(np.arange(20, 220), (4, 1)), np.random.default_rng(0).permutation(256)
    picture = Image.fromarray(np.argsort(order).astype("u1")[greys])
    picture.putpalette(order.repeat(3).tolist())
    picture.save(name)
    assert (values(name) == greys).all()


def test_deep_and_shallow_greys_keep_their_values_and_transparency():
    row = np.array([[1, 9], [100, 65535], [300, 256], [1000, 0]], ">u2").tobytes()
    np.testing.assert_array_equal(values(png("a.png", row, 4, 16, 4)), [[1, 100, 300, np.nan]])
    for depth, row, clear in (2, b"\x1b", 3), (4, b"\x01\x2f", 15):
        assert grid(png("b.png", row, 4, depth, 0, clear)).blocked.tolist() == [[0, 0, 0, 1]]


@pytest.mark.parametrize("most", [9, 255, 1000, 65535])
def test_a_pgm_is_not_rescaled(most):
    row = np.array([1, 2, most - 1], ">u2" if most > 255 else "u1")
    Path("raw.pgm").write_bytes(f"P5\n3 1\n{most}\n".encode() + row.tobytes())
    for name in "raw.pgm", text("plain.pgm", f"P2\n3 1\n{most}\n1 2 {most - 1}\n"):
        assert values(name).tolist() == [row.tolist()]


def test_transparent_pixels_are_barriers():
    alpha = np.where(CLASSES == 2, 0, 255).astype(np.uint8)
    found = grid(image("a.png", np.dstack([COLOURS[CLASSES], alpha])))
    assert (found.blocked == (CLASSES == 2)).all()


def test_class_codes_saved_as_floats_for_their_barriers_are_classes():
    found = grid(array("a.npy", np.where(CLASSES == 3, np.nan, CLASSES)))
    assert (list(found.categories), found.blocked.sum()) == (["class"], 1)


@pytest.mark.parametrize("fills", [[-3.4e38], [-9999], [-32768, -9999, np.nan], [9.96921e36]])
def test_fill_values_are_barriers_without_a_flag(fills):
    wet, read = smooth(20), Reader()
    wet[0, : len(fills)] = fills
    found = read(array("wet.npy", wet))
    assert np.flatnonzero(found.blocked).tolist() == list(range(len(fills)))
    assert (found.layers[1:, :, 0] == wet[1:]).all()
    assert "taken as no data" in read.lines[1]


def test_a_real_value_that_looks_like_a_fill_value_stays():
    depths = np.linspace(-9999, 0, 400).reshape(20, 20)
    assert not grid(array("depth.npy", depths)).blocked.any()


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("map.png small.npy", {}, "mismatched layers: small.npy has 2 x 2"),
        ("cut.png", {}, "cut.png is damaged"),
        ("objects.npy", {}, "objects.npy is damaged or is not an array of numbers"),
        ("small.npy", {"layers": "classes"}, "small.npy has fractions"),
        ("small.npy", {"classes": {1: "road"}}, r"has the class layers \[\]"),
        ("map.png", {"classes": {"soil": {1: "clay"}}}, r"has the class layers \['class'\]"),
        ("map.png", {"layers": {"mpa": "numbers"}}, "layers names 'mpa'; use map"),
        ("map.png", {"layers": "heights"}, "cannot read map as 'heights'"),
        ("map.png", {"barriers": "lava"}, "the barrier 'lava' is not a class"),
        ("map.png twice.csv", {}, "line 3: class 1 is both 'road' and 'path'"),
    ],
)
def test_bad_files_and_settings_are_named(names, options, message):
    array("small.npy", np.full((2, 2), 0.5))
    array("objects.npy", np.array([[None]]))
    Path("cut.png").write_bytes(Path("map.png").read_bytes()[:45])
    text("twice.csv", "code,name\n1,road\n1,path\n")
    with pytest.raises(InputError, match=message):
        grid(*names.split(), **options)


def test_sizes_are_checked_before_reading(monkeypatch):
    with open("huge.npy", "wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match="damaged"):
        grid("huge.npy")
    monkeypatch.setattr("margem_planning.formats.rasters.bands.GRID_CELLS", 11)
    with pytest.raises(InputError, match=r"too many cells in map\.png"):
        grid("map.png")


@settings(max_examples=80, suppress_health_check=["function_scoped_fixture"], derandomize=True)
@given(
    st.sampled_from(["png", "jpg", "gif", "pgm", "npy"]), st.integers(0, 999), st.binary(max_size=3)
)
def test_any_damaged_file_is_read_or_refused(suffix, place, damage):
    path = Path((array if suffix == "npy" else image)(f"a.{suffix}", CLASSES))
    content = path.read_bytes()
    place %= len(content)
    path.write_bytes(content[:place] + damage + content[place + 2 :])
    with contextlib.suppress(InputError):
        assert grid(path).n_sites
