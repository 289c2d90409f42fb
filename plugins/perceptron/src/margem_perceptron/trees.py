"""Regression trees as plain arrays, so that they can be saved and run without scikit-learn."""

from typing import NamedTuple

import numpy as np

from margem import Floats, Ints, Matrix, compiled

_SMALLEST_LEAF = 0.05


class Tree(NamedTuple):
    """Node k sends a row to `children[k, row[columns[k]] > thresholds[k]]`. A leaf has -1."""

    columns: Ints
    thresholds: Floats
    children: Ints
    values: Floats
    """For each node, a value for each channel."""

    @classmethod
    def fit(cls, rows: Matrix, targets: Floats, weights: Floats, depth: int, seed: int) -> Tree:
        from sklearn.tree import DecisionTreeRegressor

        if not isinstance(rows, np.ndarray):
            rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        grower = DecisionTreeRegressor(
            max_depth=depth, min_weight_fraction_leaf=_SMALLEST_LEAF, random_state=seed
        )
        grown = grower.fit(rows, targets, weights).tree_
        children = np.column_stack([grown.children_left, grown.children_right])
        columns = np.maximum(grown.feature, 0).astype(np.int64)
        return cls(columns, grown.threshold.copy(), children.astype(np.int64), grown.value[:, :, 0])

    def add_to(self, totals: Floats, rows: Matrix) -> None:
        """Add each row's leaf values to its totals."""
        columns = self.columns
        if columns.max() >= rows.shape[1]:
            raise ValueError("a tree reads a column that the input lacks")
        if not isinstance(rows, np.ndarray):
            rows, columns = rows[:, columns].toarray(), np.arange(len(columns))
        rows = np.ascontiguousarray(rows, np.float32)
        _descend(rows, columns, self.thresholds, self.children, self.values, totals)

    def sound(self, channels: int) -> bool:
        """Say whether every descent stays within the arrays, and ends."""
        count, later = len(self.columns), self.children > np.arange(len(self.children))[:, None]
        shapes = [(count,), (count,), (count, 2), (count, channels)]
        return bool(
            [part.shape for part in self] == shapes
            and ((later & (self.children < count)).all(1) | (self.children[:, 0] < 0)).all()
            and self.columns.min() >= 0
        )


@compiled(borrows=True)
def _descend(
    rows: Matrix, columns: Ints, thresholds: Floats, children: Ints, values: Floats, totals: Floats
) -> None:
    for row in range(len(rows)):
        node = 0
        while children[node, 0] >= 0:
            node = children[node, int(rows[row, columns[node]] > thresholds[node])]
        for channel in range(values.shape[1]):
            totals[row, channel] += values[node, channel]
