import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import margem
from margem_planning import movingai, shortest_path

MAP = "type octile\nheight 2\nwidth 3\nmap\n.TG\nS..\n"
SCENARIO = "version 1\n0\tmaps/a room.map\t3\t2\t0\t0\t2\t0\t4.00000000\n"


def saved(folder, text):
    (path := folder / "file").write_bytes(text.encode())
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n\n"])
def test_a_map_and_its_scenario(tmp_path, ending):
    costs = movingai.read_map(saved(tmp_path, "\ufeff" + MAP.replace("\n", ending)))
    assert costs.tolist() == [[1, math.inf, 1], [1, 1, 1]]
    (scenario,) = movingai.read_scenarios(saved(tmp_path, SCENARIO.replace("\n", ending)))
    assert scenario[:5] == ("maps/a room.map", (2, 3), (0, 0), (0, 2), 4)
    assert shortest_path(costs, scenario.start, scenario.goal).cost == 4


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (movingai.read_map, "", "not a Moving AI map"),
        (movingai.read_map, MAP.replace("2", "two"), "not a Moving AI map"),
        (movingai.read_map, MAP.replace("2", "9" * 12), "too many cells"),
        (movingai.read_map, MAP[:-4], "has 1 rows, but its header says 2"),
        (movingai.read_map, MAP[:-2], "line 6: 2 cells"),
        (movingai.read_map, MAP.replace("T", "é"), "line 5: 'é' is not a terrain"),
        (movingai.read_scenarios, "version 1", "no scenario"),
        (movingai.read_scenarios, SCENARIO[:-12], "line 2: expected"),
        (movingai.read_scenarios, SCENARIO.replace("\t3", "\t1"), "line 2: the goal .* off the"),
    ],
)
def test_bad_files_are_named(tmp_path, read, text, message):
    with pytest.raises(margem.InputError, match=message):
        read(saved(tmp_path, text))


@given(st.integers(0, 60), st.integers(0, 4), st.text("09-.@ \t\n\0émapnif", max_size=4))
def test_edited_files_are_read_or_refused(tmp_path_factory, place, cut, insert):
    folder = tmp_path_factory.getbasetemp()
    with contextlib.suppress(margem.InputError):
        costs = movingai.read_map(saved(folder, MAP[:place] + insert + MAP[place + cut :]))
        assert set(costs.flat) <= {1, math.inf}
    with contextlib.suppress(margem.InputError):
        text = SCENARIO[:place] + insert + SCENARIO[place + cut :]
        assert all(s.length >= 0 for s in movingai.read_scenarios(saved(folder, text)))


@pytest.mark.parametrize(
    "name", ["Berlin_0_512", "maze512-8-0", "random512-10-0", "brc202d", "den312d"]
)
def test_published_lengths(shared, name):
    costs = movingai.read_map(shared / "movingai" / f"{name}.map")
    scenarios = movingai.read_scenarios(shared / "movingai" / f"{name}.map.scen")
    for scenario in scenarios[:: len(scenarios) // 12]:
        cost = shortest_path(costs, scenario.start, scenario.goal).cost
        assert cost == pytest.approx(scenario.length, rel=1e-5)
