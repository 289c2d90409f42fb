"""The features of a network's edges: length, one for the edge, then each attribute both ways."""

import hashlib
from collections.abc import Sequence

import attrs
import numpy as np

import margem
from margem import Ints, limits
from margem_planning.costs.sites import CONSTANT, Table
from margem_planning.costs.variables import Classes, Numbers, Variable, check_kind
from margem_planning.maps.network import Network

PER_EDGE = 0.5
"""The scale of the columns that count once for an edge, whatever its length."""


def fit_variables(examples: Sequence[tuple[Network, Sequence[Ints]]]) -> list[Variable]:
    """Learn the scaling and classes of each attribute, from networks with the routes on each."""
    near = [near_mask(network, routes) for network, routes in examples]
    variables: list[Variable] = []
    for name, first in examples[0][0].attributes.items():
        blank = (
            Numbers.fit(name, [np.zeros(1)]) if first.dtype == float else Classes(name, [], [], [])
        )
        values = [_values(network, blank) for network, _ in examples]
        if isinstance(blank, Numbers):
            variables.append(Numbers.fit(name, values))
        else:
            maps: list[tuple] = [
                (texts, texts[mask], {}) for texts, mask in zip(values, near, strict=True)
            ]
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


def fingerprint(network: Network) -> str:
    """Identify a network by its edges and their order. Lengths and attributes may change."""
    names = repr([values.tolist() for values in (network.ids, network.u, network.v)])
    return hashlib.sha256(names.encode()).hexdigest()


@attrs.define(eq=False)
class EdgeTable:
    """Computes the rows of a network. `unit` is the length of a typical edge in training."""

    network: Network
    variables: Sequence[Variable]
    unit: float

    def __call__(self, first: int, last: int) -> Table:
        """Return the rows of edges `first` to `last`, as edges x 1 x features."""
        length = self.network.length[first:last, None] / self.unit
        size = len(length) * sum(widths(self.variables))
        limits.check(size, limits.ARRAY_VALUES, "edge features", "Leave out some attributes.")
        blocks = [CONSTANT * length, np.full(length.shape, PER_EDGE)]
        for variable in self.variables:
            columns = variable.columns(_values(self.network, variable)[first:last])
            blocks += [columns * length, columns * PER_EDGE]
        return np.concatenate(blocks, axis=1, dtype=np.float32)[:, None, :]


def _values(network: Network, variable: Variable) -> np.ndarray:
    if variable.name not in network.attributes:
        raise margem.InputError(
            f"this network lacks the attribute {variable.name!r}, which the first one in training "
            f"had; it has {', '.join(network.attributes) or 'none'}"
        )
    values = network.attributes[variable.name]
    check_kind(variable, values.dtype != float, "attribute")
    return values
