"""The features of a network's edges and turns.

An edge's row holds its length, a constant, and then each attribute's columns twice: times the
length, and once for the edge. A turn's row holds the columns of the turns' attributes.
"""

from collections.abc import Mapping, Sequence

import numpy as np

import margem
from margem import Ints, limits
from margem_planning.costs.sites import CONSTANT, Table
from margem_planning.costs.variables import Classes, Numbers, Variable, check_kind
from margem_planning.maps.network import Network

type Attributes = Mapping[str, np.ndarray]

PER_EDGE = 0.5
"""The scale of the columns that count once for an edge, whatever its length."""

PACE = "pace"
"""The attribute that is travel time per length, so that a linear cost can be the time."""


def attributes(network: Network) -> Attributes:
    """Return a network's attributes, among them its pace if it has travel times."""
    if network.travel_time is None or PACE in network.attributes:
        return network.attributes
    length = np.where(network.length > 0, network.length, np.nan)
    return network.attributes | {PACE: 1000 * network.travel_time / length}


def fit_variables(tables: Sequence[Attributes], near: Sequence[np.ndarray]) -> list[Variable]:
    """Learn each attribute's scaling or classes. `near` marks each table's rows near routes."""
    variables: list[Variable] = []
    for name in sorted(tables[0]):
        numeric = tables[0][name].dtype == float
        blank = Numbers.fit(name, [np.zeros(1)]) if numeric else Classes(name, [], [], [])
        values = [_values(table, blank) for table in tables]
        if numeric:
            variables.append(Numbers.fit(name, values))
        else:
            maps: list[tuple] = [(v, v[mask], {}) for v, mask in zip(values, near, strict=True)]
            variables.append(Classes.fit(name, maps))
    return variables


def near_mask(network: Network, routes: Sequence[Ints]) -> np.ndarray:
    """Mark the edges that routes took, or could have turned into."""
    rows, passed = np.concatenate(routes), np.zeros(len(network.nodes), bool)
    passed[network.heads[rows]] = True
    near = passed[network.tails]
    near[rows] = True
    return near


def widths(variables: Sequence[Variable]) -> list[int]:
    """Count the leading columns, then those of each variable."""
    return [2, *(2 * variable.width for variable in variables)]


def edge_rows(network: Network, variables: Sequence[Variable], unit: float) -> Table:
    """Return the row of each edge. `unit` is the length of a typical edge in training."""
    rows = _empty(network.n_sites, sum(widths(variables)))
    length, table, first = network.length[:, None] / unit, attributes(network), 2
    rows[:, :1], rows[:, 1] = CONSTANT * length, PER_EDGE
    for variable in variables:
        columns = variable.columns(_values(table, variable))
        for scale in length, PER_EDGE:
            np.multiply(columns, scale, out=rows[:, first : first + variable.width])
            first += variable.width
    return rows


def turn_rows(network: Network, variables: Sequence[Variable]) -> Table:
    """Return the row of each turn."""
    rows, first = _empty(len(network.turn_kinds), sum(v.width for v in variables)), 0
    for variable in variables:
        values = _values(network.turn_attributes, variable, "turn attribute")
        rows[:, first : first + variable.width] = variable.columns(values)
        first += variable.width
    return rows


def _empty(count: int, width: int) -> Table:
    limits.check(count * width, limits.ARRAY_VALUES, "edge features", "Leave out some attributes.")
    return np.empty((count, width), np.float32)


def _values(table: Attributes, variable: Variable, what: str = "attribute") -> np.ndarray:
    if variable.name not in table:
        raise margem.InputError(
            f"this network lacks the {what} {variable.name!r}, which the first one in training "
            f"had; it has {', '.join(table) or 'none'}"
        )
    check_kind(variable, table[variable.name].dtype != float, what)
    return table[variable.name]
