"""Record what the training routes met, so that costs can be described without the maps."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from margem import Floats, Ints, sparse
from margem_planning.costs import cells as cell_features
from margem_planning.costs import edges as edge_features
from margem_planning.costs.sites import CONSTANT, Sites
from margem_planning.costs.variables import Classes, Variable
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import TURNS, Network

_SAMPLED = 50_000
_TWINS = 0.995

Seen = tuple[Grid | Network, Sites, Sequence[Ints]]


def survey(seen: Sequence[Seen], variables: Sequence[Variable], spans: Sequence[slice]) -> dict:
    """Survey maps, each with its sites and routes. `spans` are the columns of each variable.

    The result holds the `mean` row along routes, for a unit of length. For each class it has the
    share of their length, and the features of a unit of length that is in the class but otherwise
    average. It also names the numbers that are `flat` near routes, and `twins` that vary together.
    On networks, `turns` says for each kind that they have whether a route made one.
    """
    mean = sum(_route_sums(seen), np.zeros(seen[0][1].table.shape[2]))
    mean *= CONSTANT / (mean[0] or 1)
    samples = [_near(*item, _SAMPLED // len(seen) + 100) for item in seen]
    rows = np.concatenate([rows for _, _, rows in samples])
    classes, numbers, flat = {}, {}, []
    for variable, span in zip(variables, spans, strict=True):
        if isinstance(variable, Classes):
            columns = range(span.start, span.start + variable.width)
            classes[variable.name] = [
                (float(mean[column]), *_typical(samples, column, span, mean)) for column in columns
            ]
        elif np.ptp(values := rows[:, span.start] / np.maximum(rows[:, 0], 1e-30)) > 1e-6:
            numbers[variable.name] = values
        else:
            flat.append(variable.name)
    twins = []
    if len(names := list(numbers)) > 1:
        alike = np.triu(abs(np.corrcoef(list(numbers.values()))) > _TWINS, 1)
        twins = [[names[first], names[second]] for first, second in np.argwhere(alike)]
    return {"mean": mean, "classes": classes, "flat": flat, "twins": twins, "turns": _turns(seen)}


def _turns(seen: Sequence[Seen]) -> dict[str, bool]:
    possible, made = np.zeros((2, len(TURNS)))
    for area, _, routes in seen:
        if isinstance(area, Network):
            possible += np.bincount(area.turn_kinds, minlength=len(TURNS))
            made += sum(area.parts(route)[1][len(route) :][: len(TURNS)] for route in routes)
    return {turn: bool(made[k]) for k, turn in enumerate(TURNS) if possible[k]}


def _route_sums(seen: Sequence[Seen]) -> Iterator[Floats]:
    for area, sites, routes in seen:
        index, amount = zip(*map(area.parts, routes), strict=True)
        yield sites.sum((np.concatenate(index), np.concatenate(amount)))[1][: sites.table.shape[2]]


def _near(area: Grid | Network, sites: Sites, routes: Sequence[Ints], most: int) -> tuple:
    """Return the sites, some of those near routes, and the rows of these."""
    if isinstance(area, Network):
        near = np.flatnonzero(edge_features.near_mask(area, routes) & (area.length > 0))
    else:
        near = np.flatnonzero(cell_features.near_mask(area.shape, routes) & ~area.blocked)
    if len(near) > most:
        near = np.random.default_rng(0).choice(near, most, replace=False)
    row, column = np.divmod(near, sites.shape[1])
    return sites, near, sites.table[row + sites.corner[0], column + sites.corner[1]].astype(float)


def _typical(samples: Sequence[Any], column: int, span: slice, mean: Floats) -> tuple[Ints, Floats]:
    sums = [sites.sum((near, rows[:, column] / rows[:, 0])) for sites, near, rows in samples]
    index, value = map(np.concatenate, zip(*sums, strict=True))
    value *= CONSTANT / (value[index == 0].sum() or 1)
    own = ((index >= span.start) & (index < span.stop)) | (index >= len(mean))
    others = np.delete(np.arange(len(mean)), span)
    typical = np.append(index[own], others), np.append(value[own], mean[others])
    return sparse.stack([typical]).row(0)
