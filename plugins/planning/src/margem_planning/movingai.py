"""Read the maps and scenarios of the Moving AI benchmarks (Sturtevant 2012).

Their published lengths are for 8 moves with no corner cutting, the default of `shortest_path`.
"""

import math
import re
from typing import NamedTuple

import numpy as np

import margem
from margem import Floats, files
from margem_planning.maps.grid import check_cell, check_size

_FREE, _BARRIERS = ".GS", "@OTW"
_HEADER = re.compile(r"(type|height|width)\s+(\S+)")


class Scenario(NamedTuple):
    """One problem. Its ends are (row, column), though the file gives the column first."""

    map: str
    shape: tuple[int, int]
    start: tuple[int, int]
    goal: tuple[int, int]
    length: float
    line: int


def read_map(path: files.PathLike) -> Floats:
    """Return H x W costs: 1 on ground and swamp, and inf on trees, water and walls."""
    lines = _lines(path)
    header: dict[str, str] = {}
    while len(header) < len(lines) and (field := _HEADER.fullmatch(lines[len(header)][1].lower())):
        if field[1] in header:
            break
        header[field[1]] = field[2]
    sizes = [header.get(name, "") for name in ("height", "width")]
    marker = [text.lower() for _, text in lines[len(header) : len(header) + 1]]
    if marker != ["map"] or not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", size) for size in sizes):
        raise margem.InputError(
            f"{path} is not a Moving AI map, which starts with the lines "
            "'type octile', 'height H', 'width W' and 'map'"
        )
    (height, width), rows = map(int, sizes), lines[len(header) + 1 :]
    check_size(height, width)
    if len(rows) != height:
        raise margem.InputError(f"{path} has {len(rows)} rows, but its header says {height}")
    for number, row in rows:
        if len(row) != width:
            raise margem.InputError(
                f"{path}, line {number}: {len(row)} cells, but the header says {width}"
            )
        if unknown := row.strip(_FREE + _BARRIERS):
            raise margem.InputError(
                f"{path}, line {number}: {unknown[0]!r} is not a terrain; "
                f"free cells are one of {_FREE} and barriers one of {_BARRIERS}"
            )
    costs = np.full(128, np.inf)
    costs[list(_FREE.encode())] = 1.0
    letters = np.frombuffer("".join(row for _, row in rows).encode(), np.uint8)
    return costs[letters].reshape(height, width)


def read_scenarios(path: files.PathLike) -> list[Scenario]:
    """Return the problems of a `.scen` file, in order."""
    lines = _lines(path)
    if lines and lines[0][1].lower().startswith("version"):
        del lines[0]
    if not lines:
        raise margem.InputError(f"{path} holds no scenario")
    return [_scenario(path, number, text) for number, text in lines]


def _scenario(path: files.PathLike, number: int, text: str) -> Scenario:
    try:
        name, *fields, last = text.split(None, 1)[1].rsplit(None, 7)
        (width, height, start_x, start_y, goal_x, goal_y), length = map(int, fields), float(last)
        if not 0 <= length < math.inf:
            raise ValueError
    except IndexError, ValueError:
        raise margem.InputError(
            f"{path}, line {number}: expected bucket, map, width, height, start x and y, "
            "goal x and y, and length, separated by tabs or spaces"
        ) from None
    start = check_cell((start_y, start_x), (height, width), f"{path}, line {number}: the start")
    goal = check_cell((goal_y, goal_x), (height, width), f"{path}, line {number}: the goal")
    return Scenario(name, (height, width), start, goal, length, number)


def _lines(path: files.PathLike) -> list[tuple[int, str]]:
    """Return the lines that are not blank, with their numbers."""
    lines = enumerate(files.read_text(path).split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]
