"""Record what the training routes met, so that costs can be described without the maps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, sparse
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.sites import CONSTANT
from margem_planning.costs.variables import Classes
from margem_planning.maps.map import Map
from margem_planning.maps.turns import TURNS

_SAMPLED_SITES = 20_000
_TWINS = 0.995
"""Two numbers with a correlation above this cannot be told apart."""

BARELY_TRAVELLED = 1e-3
"""A class with less than this share of a route's length was only grazed."""


class Travelled(NamedTuple):
    """A training map, with its encoded form, its routes, and a mask of the sites near them."""

    map: Map
    encoded: Any
    routes: Sequence[Ints]
    near: np.ndarray


def survey(layout: CostLayout, maps: Sequence[Travelled]) -> dict[str, Any]:
    """Survey the training maps. The result holds:

    - `mean`: the mean row along the routes, for a unit of length.
    - `classes`: for each class, its share of the routes' length, and the features of a unit of
      length that is in the class but otherwise average.
    - `routes` and `entered`: how many routes there are, and how many enter each class.
    - `flat`: the numbers that do not vary near routes; `twins`: the pairs that vary together.
    - `turns`: for each kind of turn that the networks have, whether a route made one.
    - `turn_rows`: the mean features of the turns' attributes, for each kind of turn.
    """
    totals, entered, count = np.zeros(layout.first_own), np.zeros(layout.first_own, int), 0
    for area, encoded, routes, _ in maps:
        for route in routes:
            row = encoded.features(area.parts(route))[1][: layout.first_own]
            totals += row
            entered += row > BARELY_TRAVELLED * row[0] / CONSTANT
        count += len(routes)
    mean = totals[: layout.width] * CONSTANT / (totals[0] or 1)
    samples = [_sample(found, _SAMPLED_SITES // len(maps) + 100) for found in maps]
    rows = np.concatenate([rows for _, _, rows in samples])
    result: dict[str, Any] = {"mean": mean, "routes": count, "classes": {}, "entered": {}}
    numbers, flat = {}, []
    for variable, span in zip(layout.variables, layout.spans, strict=True):
        if isinstance(variable, Classes):
            columns = range(span.start, span.start + variable.width)
            result["entered"][variable.name] = entered[columns].tolist()
            result["classes"][variable.name] = [
                (float(mean[column]), *_typical(samples, column, span, mean)) for column in columns
            ]
        elif np.ptp(values := rows[:, span.start] / np.maximum(rows[:, 0], 1e-30)) > 1e-6:
            numbers[variable.name] = values
        else:
            flat.append(variable.name)
    turns = _turns(maps, totals[layout.width :]) if layout.kind == "network" else {"turns": {}}
    return result | turns | {"flat": flat, "twins": _twins(numbers)}


def _turns(maps: Sequence[Travelled], made: Floats) -> dict[str, Any]:
    kinds = np.concatenate([found.encoded.turn_kinds for found in maps], dtype=np.intp)
    rows = np.concatenate([found.encoded.turn_rows for found in maps])
    possible = np.bincount(kinds, minlength=len(TURNS))
    sums = np.array([np.bincount(kinds, column, len(TURNS)) for column in rows.T])
    return {
        "turns": {TURNS[kind]: bool(made[kind]) for kind in np.flatnonzero(possible)},
        "turn_rows": (sums.reshape(-1, len(TURNS)) / np.maximum(possible, 1)).T.copy(),
    }


def _twins(numbers: dict[str, Floats]) -> list[list[str]]:
    if len(names := list(numbers)) < 2:
        return []
    alike = np.triu(abs(np.corrcoef(list(numbers.values()))) > _TWINS, 1)
    return [[names[first], names[second]] for first, second in np.argwhere(alike)]


def _sample(found: Travelled, most: int) -> tuple[Any, Ints, Floats]:
    """Return the encoded map, some of its sites near routes, and the rows of these."""
    near = np.flatnonzero(found.near)
    if len(near) > most:
        near = np.random.default_rng(0).choice(near, most, replace=False)
    return found.encoded, near, found.encoded.rows_at(near).astype(float)


def _typical(samples: Sequence[Any], column: int, span: slice, mean: Floats) -> tuple[Ints, Floats]:
    """Average the features of a class's sites, and put the mean in place of other variables."""
    sums = []
    for encoded, near, rows in samples:
        inside = rows[:, column] > 0
        sums.append(encoded.features((near[inside], rows[inside, column] / rows[inside, 0])))
    index, value = map(np.concatenate, zip(*sums, strict=True))
    value *= CONSTANT / (value[index == 0].sum() or 1)
    own = ((index >= span.start) & (index < span.stop)) | (index >= len(mean))
    others = np.delete(np.arange(len(mean)), span)
    typical = np.append(index[own], others), np.append(value[own], mean[others])
    return sparse.stack([typical]).row(0)
