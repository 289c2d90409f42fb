"""The structured SVM of labels linked by a tree, by block-coordinate ascent on its dual.

    max Σ cᵢ·loss(yᵢ, μᵢ) - ½‖w‖²   where   w = Σ cᵢ·(f(xᵢ, yᵢ) - f(xᵢ, μᵢ))

cᵢ is C times the row's weight, and μᵢ holds the marginals of the parts under a distribution over
label sets. A step moves mass to the most violating set from the least violating one that μᵢ
supports; max-product finds both, so no list of sets is kept (Garber and Meshi 2016). Every label
scores the same row, so a visit reads and writes the weights once, and steps among the parts alone.
"""

import numpy as np

from margem import Floats, Ints, Problem, Report, compiled, setting, sparse, working
from margem_labels.multilabel.label_rows import Csr, LabelRows, LabelSvm, add_row, row_score
from margem_labels.multilabel.oracle import best_states, list_parts

type _Data = tuple[Csr, Floats, Floats, Floats, np.ndarray]
"""The rows, their squared norms, their c, and by label their margins and true states."""
type _State = tuple[Floats, Floats, Floats]
"""The weights of the labels and of the links, and the marginals of each row."""

_SWEEPS, _STEPS = 3, 2
"""The sweeps between measures of the gap, and the most steps in one visit to a row."""
_WORTH_A_VISIT = 0.5
"""A pass skips the rows whose gap is under this share of the mean."""
_WORK_PER_CALL = 100_000_000
_NO_MASS, _RULED_OUT = 1e-12, 1e9


class TreeSvm(LabelSvm):
    """The structured SVM of linked labels, by coordinate ascent. The fastest for a label tree."""

    tol: float = setting(0.01, "Stop at this duality gap, relative to the objective.", above=0)

    links: Floats = working()
    """Four weights for each label's link to its parent."""
    marginals: Floats = working()
    gaps: Floats = working()
    """Each row's part of the duality gap, when it was last measured."""

    def start(self, problem: Problem) -> None:
        super().start(problem)
        count, self.gaps = len(self.table), np.ones(len(problem))
        self.links, self.marginals = np.zeros(4 * count), np.zeros((len(problem), 6 * count))
        _put_mass_on_truth(
            np.asarray(problem.outputs), problem.inputs[0].tree.parents, self.marginals
        )

    def step(self, problem: Problem, report: Report) -> None:
        rows: LabelRows = problem.workspace["rows"]
        truth, (order, parents) = np.ascontiguousarray(problem.outputs), problem.inputs[0].tree
        data = rows.matrix, rows.norms, self.C * rows.shares, rows.margins, truth
        state, random = (self.table, self.links, self.marginals), problem.random(report.passes)
        calls = 1 + len(self.table) * (len(rows.matrix[2]) + 100 * len(problem)) // _WORK_PER_CALL
        gaps = self.gaps[rows.order]
        active = rows.order[gaps >= _WORTH_A_VISIT * gaps.mean()]
        for _ in range(_SWEEPS):
            for chunk in np.array_split(random.permutation(active), calls):
                problem.count_calls(len(chunk))
                _visit(data, state, order, parents, chunk)
        problem.count_calls(len(rows.order))
        sums = [
            _measure(data, state, order, parents, chunk, self.gaps)
            for chunk in np.array_split(rows.order, calls)
        ]
        risk, gain = np.sum(sums, axis=0).tolist()
        penalty = float(np.square(self.table).sum() + np.square(self.links).sum()) / 2
        report.objective = primal = penalty + risk
        report.gap = (primal - (gain - penalty)) / primal if primal else 0.0
        report.converged = report.gap <= self.tol

    def finish(self, problem: Problem, report: Report) -> None:
        super().finish(problem, report)
        x, first = problem.encoded[0], 2 * len(self.table)
        for link in np.flatnonzero(self.links).tolist():
            index, value = problem.features.features(x, sparse.indicator([first + link]))
            self.weights[index] = self.links[link] * value


@compiled(reorder=True)
def _visit(data: _Data, state: _State, order: Ints, parents: Ints, rows: Ints) -> None:
    """Take a few pairwise steps on each row, and then move the labels' weights by their sum."""
    (matrix, norms, caps, _, _), (table, links, marginals) = data, state
    count = len(table)
    scores, opposite, moves = np.empty(6 * count), np.empty(6 * count), np.zeros(count)
    leads, states = np.empty((count, 2)), np.empty(count, np.uint8)
    toward, away = np.empty(2 * count, np.int64), np.empty(2 * count, np.int64)
    for row in rows:
        mass, cap, norm = marginals[row], caps[row], norms[row]
        _violations(data, state, row, scores)
        for _ in range(_STEPS):
            for part in range(len(scores)):
                opposite[part] = -scores[part] if mass[part] > _NO_MASS else -_RULED_OUT
            best_states(scores, order, parents, leads, states)
            size = list_parts(states, parents, toward)
            best_states(opposite, order, parents, leads, states)
            list_parts(states, parents, away)
            slope, curvature, most = 0.0, 0.0, 1.0
            for k in range(size):
                if toward[k] != away[k]:
                    slope, most = (
                        slope + scores[toward[k]] - scores[away[k]],
                        min(most, mass[away[k]]),
                    )
                    curvature += norm if k < count else 2.0
            if not slope > 0:
                break
            step = min(slope / (cap * curvature), most)
            for k in range(size):
                gains, loses, move = toward[k], away[k], cap * step
                if gains == loses:
                    continue
                mass[gains], mass[loses] = mass[gains] + step, mass[loses] - step
                if k < count:
                    move = -move if gains == k else move
                    moves[k], scores[k] = moves[k] + move, scores[k] + move * norm
                else:
                    scores[gains], scores[loses] = scores[gains] - move, scores[loses] + move
                    links[gains - 2 * count] -= move
                    links[loses - 2 * count] += move
        for label in range(count):
            if moves[label] != 0.0:
                add_row(matrix, row, moves[label], table[label])
                moves[label] = 0.0


@compiled(reorder=True)
def _measure(
    data: _Data, state: _State, order: Ints, parents: Ints, rows: Ints, gaps: Floats
) -> tuple[float, float]:
    """Fill in the rows' gaps; return their slacks' cost and their part of the dual's first term."""
    (_, _, caps, margins, truth), marginals = data, state[2]
    count, risk, gain = truth.shape[1], 0.0, 0.0
    scores, parts = np.empty(6 * count), np.empty(2 * count, np.int64)
    leads, states = np.empty((count, 2)), np.empty(count, np.uint8)
    for row in rows:
        _violations(data, state, row, scores)
        best_states(scores, order, parents, leads, states)
        best = expected = 0.0
        for k in range(list_parts(states, parents, parts)):
            best += scores[parts[k]]
        for part in range(len(scores)):
            expected += scores[part] * marginals[row, part]
        risk, gaps[row] = risk + caps[row] * best, caps[row] * max(best - expected, 0.0)
        for k in range(list_parts(truth[row], parents, parts)):
            risk -= caps[row] * scores[parts[k]]
        for label in range(count):
            wrong = label + count * truth[row, label]
            gain += caps[row] * margins[row, label] * marginals[row, wrong]
    return risk, gain


@compiled(reorder=True, inner=True)
def _violations(data: _Data, state: _State, row: int, scores: Floats) -> None:
    """Fill in the score of each part, plus the loss of those that are wrong."""
    (matrix, _, _, margins, truth), (table, links, _) = data, state
    count = len(table)
    for label in range(count):
        scores[label], scores[count + label] = row_score(matrix, row, table[label]), 0.0
        scores[label + count * truth[row, label]] += margins[row, label]
    for link in range(len(links)):
        scores[2 * count + link] = links[link]


@compiled
def _put_mass_on_truth(truth: np.ndarray, parents: Ints, marginals: Floats) -> None:
    parts = np.empty(2 * len(parents), np.int64)
    for row in range(len(truth)):
        for k in range(list_parts(truth[row], parents, parts)):
            marginals[row, parts[k]] = 1.0
