"""Images, arrays and tables, between the files and the route task."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import margem
from margem import InputError
from margem_planning import formats

CLASSES = np.array([[1, 1, 1, 1], [1, 2, 3, 1], [1, 1, 1, 1]], np.uint8)
ROUTES = "route,x,y\na,0,1\na,1,0\na,3,1\nb,0,2\nb,3,2\n"
EDGES = "edge,u,v,length,highway\n10,a,b,1,main\n11,b,c,1,main\n12,a,b,3,lane\n13,c,a,1,lane\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(CLASSES).save("map.png")
    (tmp_path / "routes.csv").write_text(ROUTES)
    (tmp_path / "edges.csv").write_text(EDGES)
    return tmp_path


def saved(name, text):
    with open(name, "w", encoding="utf-8") as stream:
        stream.write(text)
    return name


def read(*paths, answers=True, **settings):
    return margem.compose("route", learner=Idle(), **settings).read(*paths, answers=answers)


class Idle(margem.Learner):
    """Reading needs no learner from another plugin."""


def written(data, routes=None, name="out.csv"):
    formats.write(name, data, data.y if routes is None else routes)
    return margem.files.read_text(name)


# Grids


def test_a_class_map_and_its_routes():
    data = read("map.png", "routes.csv")
    assert data.X[0].map.categories == {"class": {}}
    assert (data.X[0].map.layers[..., 0] == CLASSES).all()
    assert [(trip.start, trip.goal) for trip in data.X] == [((1, 0), (1, 3)), ((2, 0), (2, 3))]
    assert data.y[0].tolist() == [[1, 0], [0, 1], [1, 3]]
    assert written(data) == ROUTES


def test_several_maps_share_one_output_and_read_back():
    Image.fromarray(CLASSES[::-1]).save("other.png")
    other = saved("other.csv", "route,row,col\na,0,0\na,0,2\n")
    data = read("map.png", "routes.csv", "other.png", other)
    assert written(data).endswith("b,3,2,map.png\na,0,0,other.png\na,2,0,other.png\n")
    again = read("map.png", "out.csv", "other.png", "out.csv")
    assert [y.tolist() for y in again.y] == [y.tolist() for y in data.y]


def test_files_of_one_name_in_two_folders_stay_apart(folder):
    for name in "ab":
        (folder / name).mkdir()
        Image.fromarray(CLASSES).save(f"{name}/map.png")
        saved(f"{name}/r.csv", "route,x,y\n1,0,0\n1,3,2\n")
    assert written(read("a/map.png", "a/r.csv", "b/map.png", "b/r.csv")).endswith("b/map.png\n")
    assert len(read("a/map.png", "out.csv", "b/map.png", "out.csv").X) == 2
    assert written(read("map.png", "a/r.csv", "b/r.csv")).endswith("b/r.csv 1,3,2\n")


def test_routes_are_not_run_together_for_the_name_of_their_column():
    rows = "0,0,a\n1,3,a\n2,0,b\n2,3,b\n"
    data = read("map.png", saved("r.csv", text := f"y,x,ped_id\n{rows}"))
    assert (len(data.X), written(data)) == (2, text)
    with pytest.raises(InputError, match="its column who may tell routes apart"):
        read("map.png", saved("r.csv", f"y,x,who\n{rows}"))


def test_rows_are_gathered_by_route_and_put_in_order():
    text = "Track ID;Step;X;Y\nb;2;3,9;2\na;10;3;1\na;9;1;0\nb;1;0;2\na;0;0,5;1\n"
    data = read("map.png", saved("r.csv", text))
    assert [y.tolist() for y in data.y] == [[[2, 0], [2, 3]], [[1, 0], [0, 1], [1, 3]]]
    assert written(data).startswith("Track ID;X;Y\nb;0;2\n")


@pytest.mark.parametrize("column", ["id", "name"])
def test_a_column_that_names_points_does_not_split_a_route(column):
    data = read("map.png", saved("r.csv", f"{column},x,y\n1,0,0\n2,3,2\n"))
    assert [y.tolist() for y in data.y] == [[[0, 0], [2, 3]]]


def test_only_the_ends_matter_for_a_trip():
    data = read("map.png", saved("r.csv", "x,y\n0,0\n99,99\n3,2\n"), answers=False)
    assert (data.X[0].start, data.X[0].goal, data.y) == ((0, 0), (2, 3), None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,0\nb,1,1\nb,4,1\n", "r.csv, line 4, route b: x 4, y 1 is off the map"),
        ("a,0,0\na,-0.5,1\n", "line 3, route a: x -0.5, y 1 is off the map"),
        ("a,0,0\na,2,1\na,3,0\n", "line 3, route a: x 2, y 1 is on a barrier"),
        ("a,0,0\n,1,1\n", "line 3: route is empty"),
    ],
)
def test_bad_points_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        read("map.png", saved("r.csv", f"route,x,y\n{rows}"), barriers=3, skip_blocked=False)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("routes.csv map.png", "its map comes first"),
        ("map.png", "no routes follow"),
        ("map.png small.npy routes.csv", "mismatched layers: small.npy has 2 x 2"),
        ("map.png routes.csv deep.npy routes.csv", "mismatched layers: deep.npy has 2 bands"),
        ("map.png routes.csv map.png deep.npy routes.csv", "mismatched layers: .* 2 files"),
        ("map.png routes.csv edges.csv routes.csv", "edges.csv is a network"),
        ("map.png gps.csv", "no coordinate system"),
        ("edges.csv routes.csv", "the network has no coordinates"),
        ("cut.png routes.csv", "cut.png is damaged"),
        ("objects.npy routes.csv", "objects.npy is damaged or is not an array of numbers"),
        ("bare.csv routes.csv", "bare.csv has no column named u; add a header row"),
        ("map.png a.kml", "export it as"),
    ],
)
def test_bad_files_are_named(folder, names, message):
    np.save("small.npy", np.ones((2, 2)))
    np.save("deep.npy", np.ones((3, 4, 2)))
    np.save("objects.npy", np.array([[None]]))
    (folder / "cut.png").write_bytes((folder / "map.png").read_bytes()[:45])
    saved("bare.csv", "1,2,5\n2,3,5\n")
    saved("gps.csv", "route,lon,lat\n1,1,1\n1,2,2\n")
    with pytest.raises(InputError, match=message):
        read(*names.split())


def test_plain_files_load_no_heavy_library():
    script = (
        "import sys, pathlib; from margem_planning import formats, task\n"
        "paths = [pathlib.Path('map.png'), pathlib.Path('routes.csv')]\n"
        "data = task.RouteTask().read(paths, None, True)\n"
        "formats.write('out.csv', data, data.y)\n"
        "assert not {'rasterio', 'scipy.sparse', 'matplotlib', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


# Networks


@pytest.mark.parametrize(
    "text",
    [
        "route,edge\n1,10\n1,11\n",
        "trip,node\n1,a\n1,b\n1,c\n",
        "route,u,v\n1,a,b\n1,b,c\n",
        "route,path\n1,10_11\n",
        "id,nodes\nx,\"['a', 'b', 'c']\"\n",
    ],
)
def test_network_routes_come_back_in_the_form_given(text):
    data = read("edges.csv", saved("r.csv", text))
    assert data.y[0].tolist() == [10, 11]
    assert data.X[0].map.attributes["highway"].tolist() == ["main", "main", "lane", "lane"]
    assert written(data) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("route,edge\n7,10\n7,99\n", "r.csv, line 3, route 7: edge 99 is not in the network"),
        (
            "route,edge\n7,10\n7,13\n",
            "line 3, route 7: the route is broken: edge 10 ends at node b",
        ),
        ("route,node\n7,a\n7,c\n", "line 3, route 7: the route is broken: no edge leads"),
        ("route,node\n7,a\n7,z\n", "line 3, route 7: node z is not in the network"),
        ("route,node\n7,a\n", "line 2, route 7: the route has one node"),
        ("route,u,v\n7,b,a\n", "line 2, route 7: edge b, a is not in the network"),
        ("route,street\n7,a\n", "Name the columns route, and then edge"),
    ],
)
def test_bad_network_routes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read("edges.csv", saved("r.csv", text))


@pytest.mark.parametrize(
    "text", ["route,edge,time\n1,10,9\n1,10,2\n1,11,5\n", "route,u,v,length\n1,a,b,1\n1,b,c,1\n"]
)
def test_edges_may_repeat_and_carry_their_time_or_length(text):
    assert read("edges.csv", saved("r.csv", text)).y[0][[0, -1]].tolist() == [10, 11]


def test_the_ready_data_sets(shared):
    ready = shared / "routes" / "ready"
    data = read(ready / "shanghai" / "edges.csv", routes := ready / "shanghai" / "train_100.csv")
    assert (len({trip.track for trip in data.X}), data.X[0].map.n_sites) == (100, 714)
    assert (
        np.concatenate(data.y).tolist()
        == np.loadtxt(routes, delimiter=",", skiprows=1)[:, 1].tolist()
    )
    data = read(ready / "campus" / "hyang_7.png", ready / "campus" / "hyang_7_test.csv")
    assert data.X[0].map.shape == (1940, 1450)


# Fuzzing

CELLS = st.sampled_from(
    ["", "a", "b", "0", "1", "10", "11", "-1", "1e400", "2.5", "[", "0 0,1 1", "a b"]
)
HEADS = "route,x,y route,edge route,node route,u,v u,v,length u,v,geometry node,x,y code,name"
HEADS += " id,path u,v,oneway"


@settings(max_examples=40, suppress_health_check=["function_scoped_fixture"])
@given(
    st.sampled_from(HEADS.split()), st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=3)
)
def test_any_table_is_read_or_refused(head, rows):
    names = head.split(",")
    saved("f.csv", "\n".join(";".join(row[: len(names)]) for row in [names, *rows]))
    saved("r.csv", "route,edge\n1,0\n")
    for paths in (
        "map.png f.csv routes.csv",
        "edges.csv f.csv",
        "f.csv r.csv",
        "edges.csv f.csv r.csv",
    ):
        with contextlib.suppress(InputError):
            assert read(*paths.split()).X
