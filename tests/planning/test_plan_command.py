import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from margem import limits, tables
from margem_planning import landscape

COSTS = np.array([[1, 1, 1], [1, 9, 1], [1, np.inf, 1]])
EDGES = "edge,u,v,cost,length\nx,a,b,2,1\ny,a,c,3,1\nz,c,b,-2,1\nw,a,b,7,0.5\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("costs.npy", COSTS)
    Path("edges.csv").write_text(EDGES)


@pytest.fixture
def plan(cli):
    def run(line):
        status, out, err = cli("plan", *line.split(), "--json")
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.mark.parametrize("oracle", ["astar", "dijkstra", "bellman-ford", "primal-lp", "dual-lp"])
def test_every_planner_on_a_raster(plan, oracle):
    (route,) = plan(f"costs.npy --from 2,0 --to 2,2 --moves 4 --oracle {oracle} -o r.csv")["routes"]
    assert route["cost"] == pytest.approx(6)
    assert route["cells"] == [[2, 0], [1, 0], [0, 0], [0, 1], [0, 2], [1, 2], [2, 2]]
    assert Path("r.csv").read_text().startswith("route,row,col\n1,2,0\n1,1,0\n")


def test_k_routes_and_surfaces(plan):
    outputs = "-o r.csv --cost-to-go togo.npy --surface c.png"
    result = plan(f"costs.npy --from x=0,y=2 --to x=2,y=2 --moves 4 -k 9 {outputs}")
    assert [route["cost"] for route in result["routes"]] == [6, 12, 14, 14]
    assert Path("r.csv").read_text().startswith("route,x,y\n1 #1,0,2\n")
    np.testing.assert_array_equal(np.load("togo.npy"), [[4, 3, 2], [5, 6, 1], [6, np.inf, 0]])
    again = plan("c.png --from 2,0 --to 2,2 --moves 4")["routes"][0]
    assert (again["cells"], again["cost"]) == (result["routes"][0]["cells"], 6 * round(65535 / 9))


@pytest.mark.parametrize("oracle", ["", "--oracle bellman", "--oracle dual-lp --potentials p.csv"])
def test_negative_edges(plan, oracle):
    result = plan(f"edges.csv --from a --to b --cost-to-go togo.csv {oracle}")
    assert result["routes"][0]["edges"] == ["y", "z"]
    assert result["routes"][0]["cost"] == pytest.approx(1)
    assert tables.read_table("togo.csv").numbers("cost_to_go") == pytest.approx([1, -2, 0])
    if "potentials" in oracle:
        assert tables.read_table("p.csv").numbers("potential") == pytest.approx([0, 3, 1])


def test_parallel_edges_another_column_and_edge_ends(plan):
    routes = plan("edges.csv --from a --to b --cost length -k 3")["routes"]
    assert [route["edges"] for route in routes] == [["w"], ["x"], ["y", "z"]]
    assert plan("edges.csv --from edge=y --to edge=z")["routes"][0]["cost"] == 1


def test_a_search_between_nodes_lists_no_turns(plan, monkeypatch):
    Path("hub.csv").write_text("u,v,cost\n" + "".join(f"{k},h,1\nh,{k},1\n" for k in range(9)))
    monkeypatch.setattr(limits, "EDGES", 20)
    assert plan("hub.csv --from 1 --to 2")["routes"][0]["cost"] == 2


def test_a_negative_cycle_is_returned(cli):
    Path("edges.csv").write_text(EDGES + "back,b,a,-1.5,1\n")
    status, out, err = cli("plan", "edges.csv", "--from", "a", "--to", "b", "--json")
    cycle = json.loads(out)["negative_cycle"]
    assert (status, sorted(cycle["edges"]), cycle["cost"]) == (1, ["back", "y", "z"], -0.5)
    assert "negative cycle" in err


def test_moving_ai_scenarios(plan):
    Path("a.map").write_text("type octile\nheight 2\nwidth 3\nmap\n..@\n...\n")
    Path("a.scen").write_text("version 1\n0 a.map 3 2 0 0 2 1 2.41421\n0 a.map 3 2 0 0 1 0 5\n")
    result = plan("a.map a.scen")
    assert (result["scenarios"], result["at_published_length"]) == (2, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("costs.npy", "no trip to plan"),
        ("costs.npy --from 0,0", "--from needs --to"),
        ("costs.npy --from 2,1 --to 0,0", "the start, row 2, col 1, is impassable"),
        ("costs.npy --from 0,0 --to 0,3", "--from 0,0 --to 0,3: row 0, col 3 is off the map"),
        ("costs.npy --from 10.5,46.2 --to 0,0", "lon=LON,lat=LAT"),
        ("costs.npy --from 0,0 --to 0,1 -o costs.npy", "both an input and the output"),
        ("costs.npy --from 0,0 --to 0,1 -o r.geojson", "no coordinate system"),
        ("costs.npy --from 0,0 --to 0,1 -o r.csv --surface s.csv", "ends in .tif"),
        ("costs.npy --from 0,0 --to 0,1 --potentials p.npy", "primal-lp or dual-lp"),
        ("costs.npy costs.npy --from 0,0 --to 0,1", "add --model or --learn"),
        ("edges.csv --from b --to a", "--from b --to a: there is no path"),
        ("edges.csv --from a --to q", "node q is not in the network"),
        ("edges.csv --from a --to b --oracle dijkstra", "no negative cost"),
        ("edges.csv --from a --to b --oracle astra", "Did you mean 'astar'"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(cli, line, message):
    status, _, err = cli("plan", *line.split())
    assert status
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["costs.npy", "edges.csv"]


def test_learning_and_planning_on_a_grid(cli, plan):
    pytest.importorskip("margem_perceptron")
    walks = landscape.walks(1, 6, size=24)
    Image.fromarray(walks.X[0].map.layers[..., 0]).save("map.png")
    rows = [f"{k},{row},{col}" for k, route in enumerate(walks.y) for row, col in route]
    Path("walks.csv").write_text("\n".join(["route,row,col", *rows]))
    assert not cli("train", "route", "map.png", "walks.csv", "-om", "--set=max_passes=5").status
    trip = "map.png --from 1,2 --to 22,20"
    saved = plan(f"{trip} --model m -k 2 --surface s.npy --cost-to-go togo.npy")["routes"]
    assert (
        plan(f"{trip} --learn walks.csv --set max_passes=5")["routes"][0]["cells"]
        == saved[0]["cells"]
    )
    assert saved[0]["cost"] <= saved[1]["cost"] + 1e-9
    assert np.load("togo.npy")[1, 2] == pytest.approx(saved[0]["cost"])
    assert plan("s.npy --from 1,2 --to 22,20")["routes"][0]["cost"] == pytest.approx(
        saved[0]["cost"]
    )
    coarse = plan(f"{trip} --learn walks.csv --set max_passes=2 --set cell=2 --cost-to-go togo.npy")
    assert np.load("togo.npy")[1, 2] == pytest.approx(coarse["routes"][0]["cost"])


def test_learning_and_planning_between_nodes(plan):
    pytest.importorskip("margem_perceptron")
    Path("e.csv").write_text("u,v,length,kind\na,b,2,lane\na,c,2,main\nc,b,1,main\ns,a,1,\nb,t,1,")
    Path("r.csv").write_text("route,node\n" + "".join(f"{k},{n}\n" for k in "12" for n in "sacbt"))
    outputs = "-o out.csv --surface c.csv --cost-to-go togo.csv"
    (route,) = plan(f"e.csv --learn r.csv --set max_passes=4 --from a --to b {outputs}")["routes"]
    assert Path("out.csv").read_text() == "route,node\n1,a\n1,c\n1,b\n"
    to_go = dict(tables.read_table("togo.csv").frame.rows())
    assert (float(to_go["a"]), to_go["b"], to_go["t"]) == (
        pytest.approx(route["cost"]),
        "0.0",
        "inf",
    )
    assert plan("c.csv --from a --to b")["routes"][0]["nodes"] == ["a", "c", "b"]


def test_help_loads_no_numpy():
    script = "import sys, margem_planning.commands.plan; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
