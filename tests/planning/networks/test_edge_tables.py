"""Networks from tables and GraphML: directions, lengths, attributes, nodes and turns."""

import contextlib
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import margem
from margem import InputError
from margem.tables import read_table
from margem_planning import Network
from margem_planning.formats.networks import quantities
from margem_planning.formats.networks.reading import is_node_table, read_network

pyproj = pytest.importorskip("pyproj")

EDGES = "edge,u,v,length,highway\n10,a,b,1,main\n11,b,c,1,main\n12,a,b,3,lane\n13,c,a,1,lane\n"
OSMNX_NODES = "osmid,y,x\n1,0,9\n2,0,9.001\n3,0.001,9.001\n"
OSMNX = """u,v,key,osmid,name,highway,maxspeed,reversed,length,geometry
1,2,0,70,A,primary,50,False,111,
1,2,1,"[71, 72]",B,"['service', 'residential']","['20', '40']",False,250,\
"LINESTRING (9 0, 9 -0.001, 9.001 0)"
2,3,0,73,C,primary,25 mph,True,111,
"""
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="c" for="graph" attr.name="crs"/><key id="x" for="node" attr.name="x"/>
<key id="y" for="node" attr.name="y"/><key id="o" for="edge" attr.name="osmid"/>
<key id="h" for="edge" attr.name="highway"><default>lane</default></key>
<graph edgedefault="undirected"><data key="c">epsg:4326</data>
<node id="1"><data key="x">9</data><data key="y">0</data></node>
<node id="2"><data key="x">9.001</data><data key="y">0</data></node>
<edge source="1" target="2" id="0"><data key="o">70</data></edge>
</graph></graphml>"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(text, number=0):
    path = Path(f"{number}.graphml" if text.startswith("<") else f"{number}.csv")
    path.write_text(text, encoding="utf-8")
    return path if path.suffix == ".graphml" else read_table(path)


def read(*texts, layout=None, **options):
    sources = [source(text, number) for number, text in enumerate(texts)]
    return read_network(sources, {} if layout is None else layout, **options)[0]


def pairs(network):
    return sorted(f"{u}{v}" for u, v in zip(network.u, network.v, strict=True))


# Directions


@pytest.mark.parametrize(
    "codes",
    [
        ("no", "yes", "-1"),
        ("", "yes", "reverse"),
        ("0.0", "1.0", "-1.0"),
        ("FALSE", "True", "-1"),
        ("B", "F", "T"),
        ("", "FT", "TF"),
    ],
)
def test_one_way_codes(codes):
    network = read("edge,u,v,length,oneway\n7,a,b,1,{}\n8,b,c,1,{}\n9,c,d,1,{}\n".format(*codes))
    assert pairs(network) == ["ab", "ba", "bc", "dc"]
    assert network.ids.tolist() == ["7", "8", "9", "7 back"]
    assert network.attributes["oneway"].tolist() == ["no", "yes", "yes", "no"]


def test_n_is_no_but_neither_beside_ft():
    assert pairs(read("u,v,length,oneway\na,b,1,N\nb,c,1,Y\n")) == ["ab", "ba", "bc"]
    assert pairs(read("u,v,length,oneway\na,b,1,N\nb,c,1,FT\n")) == ["bc"]


def test_a_roundabout_is_one_way_without_saying_so():
    text = "u,v,length,oneway,junction\na,b,1,,\nb,c,1,,roundabout\n"
    assert pairs(read(text)) == ["ab", "ba", "bc"]


@pytest.mark.parametrize(
    ("code", "message"), [("F", "T and F may be true and false"), ("2", "line 2: oneway is '2'")]
)
def test_doubtful_one_way_codes_are_refused(code, message):
    with pytest.raises(InputError, match=message):
        read(f"u,v,length,oneway\na,b,1,{code}\nb,c,1,{code}\n")


def test_a_table_that_lists_both_ways_gains_no_edge():
    text = "u,v,length,oneway\na,b,1,no\nb,a,2,no\nb,c,1,no\nc,d,1,yes\n"
    assert pairs(read(text)) == ["ab", "ba", "bc", "cd"]


def test_two_streets_between_the_same_nodes_each_get_their_way_back():
    rows = ["a,b,1", "b,a,5", "b,c,1", "c,d,1", "d,e,1", "e,e,4"]
    network = read("u,v,length,oneway\n" + "".join(f"{row},no\n" for row in rows))
    assert network.length.tolist() == [1, 5, 1, 1, 1, 4] * 2


def test_from_and_to_hold_the_direction_of_an_undirected_osmnx_graph():
    text = "u,v,from,to,length,oneway\na,b,b,a,1,True\nb,c,b,c,1,True\nc,d,d,c,1,False\n"
    assert pairs(read(text)) == ["ba", "bc", "cd", "dc"]
    assert pairs(read("u,v,from,to,length\na,b,High St,Low St,1\n")) == ["ab"]


def test_the_way_back_has_the_line_and_bearings_reversed():
    head = "Link ID,From Node ID,To Node ID,Length (m),geometry,oneway\n"
    network = read(head + '7,a,b,1,"LINESTRING (0 0, 5 0, 5 5)",no\n')
    assert network.bearing.tolist() == [[90, 0], [-180, -90]]
    assert network.geometry[1].tolist() == [[5, 5], [5, 0], [0, 0]]


def test_a_network_with_no_way_back_anywhere_is_suspect(caplog):
    read("u,v,length\n" + "".join(f"{k},{k + 1},1\n" for k in range(60)))
    assert "0.csv lists no street both ways" in caplog.text


# Lines and lengths


@pytest.mark.parametrize(
    "line",
    [
        "LINESTRING (0 0, 30 0, 30 40)",
        "LINESTRING (0 0, 0 0, 30 0, 30 40, 30 40)",
        "LINESTRING Z (30 40 7, 30 0 7, 0 0 7)",
        "MULTILINESTRING ((30 0, 30 40), (0 0, 30 0))",
        "MULTILINESTRING ((10 0, 30 0), (30 40, 30 0), (10 0, 0 0))",
    ],
)
def test_degenerate_lines_do_no_harm(line):
    text = f'u,v,wkt\na,b,"{line}"\nb,c,"LINESTRING (30 40, 0 40)"\nc,c,"LINESTRING (0 40, 0 40)"\n'
    for tables in [text], [text, "node,x,y\na,0,0\nb,30,40\nc,0,40\n"]:
        network = read(*tables)
        assert network.length.tolist() == [70, 30, 0]
        np.testing.assert_array_equal(network.bearing, [[90, 0], [-90, -90], [np.nan, np.nan]])
        assert Network.TURNS[network.turn_kinds[0]] == "left"


@pytest.mark.parametrize("code", [4326, 4258, 32618, 2263, 3857])
def test_lengths_are_true_metres_in_any_system(code):
    end = pyproj.Geod(ellps="WGS84").fwd(-73.95, 40.7, 30, 1000)[:2]
    project = pyproj.Transformer.from_crs(4326, code, always_xy=True).transform
    (x0, y0), (x1, y1) = project(-73.95, 40.7), project(*end)
    graphml = GRAPHML.replace("4326", str(code)).replace(">9.001<", f">{x1}<")
    graphml = (
        graphml.replace(">9<", f">{x0}<").replace(">0<", f">{y0}<", 1).replace(">0<", f">{y1}<")
    )
    for text in graphml, f'u,v,geom\n1,2,"SRID={code};LINESTRING({x0} {y0},{x1} {y1})"\n':
        network = read(text)
        assert network.length[0] == pytest.approx(1000, abs=0.01)
        assert network.bearing[0, 0] == pytest.approx(30, abs=0.01)
        assert network.geometry_in_metres.measure(None)[0][0] == pytest.approx(1000, abs=0.01)


def test_a_street_across_the_date_line_is_short():
    network = read("u,v\na,b\n", "node,lon,lat\na,179.9995,0\nb,-179.9995,0\n")
    assert network.length == pytest.approx([111.32], abs=0.01)
    assert network.geometry_in_metres.points[:, 0] == pytest.approx([-55.66, 55.66], abs=0.01)


def test_columns_named_lon_and_lat_are_degrees_however_far_apart():
    network = read("u,v\na,b\n", "node,lon,lat\na,0,0\nb,1,0\n")
    assert network.length == pytest.approx([111_319.5], abs=0.1)


def test_a_length_in_a_named_unit_becomes_metres():
    assert read("u,v,Length (km)\na,b,1.5\n").length.tolist() == [1500]


# Attributes and ids


@pytest.mark.parametrize(
    ("text", "units", "value"),
    [
        ("12'6\"", quantities.METRES, 3.81),
        ("12 ft", quantities.METRES, 3.6576),
        ("3,5", quantities.METRES, 3.5),
        ("350 cm", quantities.METRES, 3.5),
        ("['12\\'6\"', '3,5']", quantities.METRES, 3.655),
        ("['25 mph', '50']", quantities.KM_PER_HOUR, 45.1168),
        ("[30, nan, 50]", quantities.KM_PER_HOUR, 40),
        ("30;50", quantities.KM_PER_HOUR, 40),
        ("DE:zone30", quantities.KM_PER_HOUR, np.nan),
        ("2-3", quantities.COUNT, 2.5),
    ],
)
def test_quantities(text, units, value):
    assert quantities.quantity(text, units) == pytest.approx(value, nan_ok=True)


def test_osmnx_tables():
    network = read(OSMNX_NODES, OSMNX)
    assert list(network.attributes) == ["highway", "maxspeed"]
    assert network.attributes["highway"][1] == "residential"
    assert network.attributes["maxspeed"] == pytest.approx([50, 30, 40.2336])
    np.testing.assert_allclose(network.bearing, [[90, 90], [180, 45], [0, 0]], atol=0.3)
    assert not network.has_ids


@pytest.mark.parametrize(
    "scope",
    ['for="edge" attr.name="highway"', 'for="all" attr.name="highway"', 'attr.name="highway"'],
)
def test_graphml_defaults(scope):
    network = read(GRAPHML.replace('for="edge" attr.name="highway"', scope))
    assert pairs(network) == ["12", "21"]
    assert network.length == pytest.approx([111.32, 111.32], abs=0.01)
    assert network.attributes["highway"].tolist() == ["lane"] * 2


def test_a_one_way_street_of_an_undirected_graph_stays_one_way():
    assert pairs(read(GRAPHML.replace("highway", "oneway").replace("lane", "True"))) == ["12"]


def test_the_caller_may_choose_attributes():
    text = "u,v,length,kind,toll\n1,2,5,3,0.5\n2,3,5,4,\n"
    assert list(read(text, attributes="toll").attributes) == ["toll"]
    assert read(text, attributes={"kind": "classes"}).attributes["kind"].tolist() == ["3", "4"]


def test_no_column_is_special_for_one_data_set():
    network = read("u,v,length,n_id,cnt,count\na,b,1,5,2,3\n")
    assert (network.ids.tolist(), list(network.attributes)) == ([0], ["cnt", "count"])


def test_a_model_of_the_first_release_reads_its_network_as_it_did():
    layout = {"map": "network", "attributes": {"oneway": "numbers"}}
    network = read("u,v,length,n_id,oneway\na,b,1,5,1\n", layout=layout)
    assert (network.ids.tolist(), network.attributes["oneway"].tolist()) == ([5], [1])


def test_a_model_of_the_first_release_is_told_of_the_codes_that_it_misread(caplog):
    network = read("u,v,length,oneway\na,b,1,-1\n", layout={"map": "network", "attributes": {}})
    assert pairs(network) == ["ab"]
    assert "took the oneway code '-1' for yes; train it again" in caplog.text


def test_an_accent_set_apart_makes_no_new_node():
    assert read("u,v,length\na,Sé,1\nSe\u0301,a,1\n").nodes.tolist() == ["a", "Sé"]


def test_a_non_breaking_space_makes_no_new_id_or_class():
    network = read("edge,u,v,length,kind\n1\xa0,a,St\xa0Paul,1,b\xa0c\n2,St Paul,\u200ba,1,b c\n")
    assert (network.ids.tolist(), network.nodes.tolist()) == ([1, 2], ["a", "St Paul"])
    assert network.attributes["kind"].tolist() == ["b c", "b c"]


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_and_columns_does_not_matter(seed):
    chance = random.Random(seed)
    header = ["edge", "u", "v", "oneway", "highway", "width"]
    rows = [
        [
            f"e{k}",
            *chance.sample("abcdefgh", 2),
            *map(chance.choice, (["no", "yes", "-1"], "xy", "12")),
        ]
        for k in range(12)
    ]
    nodes = [f"{node},{chance.random() * 900},{chance.random() * 900}\n" for node in "abcdefgh"]

    def described(order):
        text = "\n".join(",".join(row[k] for k in order) for row in [header, *rows])
        network = read(text, "node,x,y\n" + "".join(nodes))
        fields = [network.u, network.v, network.length, network.bearing.tolist()]
        fields += [network.attributes[name] for name in header[3:]]
        return dict(zip(network.ids, zip(*fields, strict=True), strict=True))

    wanted = described(range(6))
    chance.shuffle(rows)
    chance.shuffle(nodes)
    assert described(chance.sample(range(6), 6)) == wanted


# Turns

FORK = "edge,u,v,length\n1,a,b,1\n2,b,c,1\n3,b,d,1\n4,c,d,1\n5,b,e,1\n"


def turns(network):
    return [
        tuple(pair)
        for pair in network.ids[
            np.column_stack([network.turns.tails, network.turns.heads])
        ].tolist()
    ]


def test_a_table_of_turns_lists_those_that_are_allowed():
    table = "from_edge,to_edge,angle,delay,control\n2,4,0,3,none\n1,5,170,,stop\n1,2,-90,7,light\n"
    network = read(table, FORK)
    assert turns(network) == [(1, 2), (1, 5), (2, 4)]
    assert network.has_forbidden_turns
    assert [Network.TURNS[kind] for kind in network.turn_kinds] == ["left", "U-turn", "straight"]
    np.testing.assert_array_equal(network.turn_attributes["delay"], [7, np.nan, 3])
    assert network.turn_attributes["control"].tolist() == ["light", "stop", "none"]


@pytest.mark.parametrize("flag", ["forbidden\n1,3,,yes\n1,2,9,", "allowed\n1,3,,0\n1,2,9,1"])
def test_with_a_flag_the_turns_left_out_are_allowed(flag):
    network = read(FORK, f"from_edge,to_edge,delay,{flag}\n")
    assert turns(network) == [(1, 2), (1, 5), (2, 4)]
    np.testing.assert_array_equal(network.turn_attributes["delay"], [9, np.nan, np.nan])


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([(0, 2)], "joins edges that do not meet"),
        ([(0, 1), (0, 1)], "is listed twice"),
        ([(0, 3)], "pairs of edge row numbers"),
    ],
)
def test_bad_turns_in_python(listed, message):
    with pytest.raises(InputError, match=message):
        Network([*"abc"], [*"bca"], [1, 1, 1], turns=listed)


def test_the_turns_of_borlange(shared):
    folder = shared / "routes" / "ready" / "borlange"
    sources = [read_table(folder / name) for name in ("edges.csv.gz", "turns.csv.gz")]
    network = read_network(sources, {})[0]
    assert (len(network.turn_kinds), list(network.turn_attributes)) == (20_196, ["left", "u_turn"])
    lefts = {tuple(map(int, row[:2])) for row in sources[1].frame.rows() if row[3] == "1"}
    flagged = zip(turns(network), network.turn_attributes["left"], strict=True)
    assert {turn for turn, left in flagged if left} == lefts


# Refusals


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([EDGES + "10,c,b,1,x"], "line 6: edge 10 is listed twice"),
        ([EDGES + "14,c,b,-1,x"], "line 6: length is -1"),
        ([EDGES, "node,lon\na,1\nb,2\nc,3\n"], "1.csv has no column named lat"),
        ([EDGES, "node,lon,y\na,1,1\nb,2,1\nc,3,1\n"], "1.csv has no column named lat"),
        ([EDGES, "node,x,y\na,1,1\nb,2,1\n"], "line 3: node c is not in 1.csv"),
        ([EDGES, "node,lon,lat\na,9,140\nb,9,141\nc,9,142\n"], "longitude before latitude"),
        (['u,v,wkt\na,b,"POINT (1 2)"\n'], "line 2: wkt is not like LINESTRING"),
        (['u,v,wkt\na,b,"LINESTRING (1 2, nan 4)"\n'], "line 2: a coordinate"),
        ([EDGES, EDGES], "cannot be one map"),
        ([FORK, "from_edge,to_edge\n1,3\n"], "lists only 1 of the 4 possible turns"),
        ([FORK, "from_edge,to_edge\n1,9\n"], "line 2: edge 9 is not in the network"),
        ([FORK, "from_edge,to_edge\n1,4\n"], "line 2: the turn from edge 1 to edge 4 joins"),
        ([FORK, "from_edge,to_edge\n1,2\n1,2\n"], "line 3: .* is listed twice"),
    ],
)
def test_bad_tables_are_named(texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_a_node_table_without_lat_is_not_taken_for_a_route():
    nodes = source("node,lon\na,1\nb,2\nc,3\n", 1)
    assert is_node_table(nodes)
    paths = source(EDGES).path, nodes.path, source("route,edge\n1,10\n", 2).path
    with pytest.raises(InputError, match="no column named lat"):
        margem.compose("route").read(*paths)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (["u,v,length,bearing\na,b,1,90\n"], "neither bearings nor coordinates"),
        (["u,v,length,toll\na,b,1,1\n"], "no column named toll"),
        ([FORK, "from_edge,to_edge,forbidden\n1,3,yes\n"], "training used a table of turns"),
    ],
)
def test_what_training_used_is_needed_later(first, message):
    read(*first, layout=(layout := {}))
    with pytest.raises(InputError, match=message):
        read(FORK, layout=layout)


@pytest.mark.parametrize("setting", [{"mode": "car"}, {"layer": "x"}, {"crossings": "bridges"}])
def test_a_setting_that_does_not_apply_is_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        read(EDGES, **setting)


@settings(max_examples=100, suppress_health_check=["function_scoped_fixture"])
@given(
    st.sampled_from([GRAPHML, OSMNX]),
    st.integers(1, 620),
    st.integers(0, 12),
    st.sampled_from(["", "0", "x", '"', "null", "1e999", "nan", "[]", "<a/>", ","]),
)
def test_any_damaged_file_is_read_or_refused(text, place, length, damage):
    damaged = text[: place % len(text)] + damage + text[place % len(text) + length :]
    with contextlib.suppress(InputError):
        assert np.isfinite(read(damaged, *[OSMNX_NODES] * (text == OSMNX)).length).all()
