"""The support vector machine (Viegas 2017, chapters 3 and 4), as a learner of labelled rows."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import margem
from margem import Floats, Ints, Matrix, Problem, Report, RowKernel, learned, setting, working
from margem_svm import qp
from margem_svm.classify import voting
from margem_svm.classify.one_vs_one import OneVsOne
from margem_svm.classify.one_vs_rest import OneVsRest
from margem_svm.solvers.gram import Dot
from margem_svm.solvers.strategy import CVXOPT, SOLVERS, Strategy

_SCORES_AT_ONCE = 2**22


class SVM(margem.Learner):
    """The hard or soft margin SVM, with a machine for each pair of classes or for each class."""

    needs = {"samples"}
    gives = {"dual", "certified"}
    refuses = {"constraints", "warm_start"}

    C: float = setting(
        1.0, "The cost of a margin error; inf is a hard margin.", above=0, high=math.inf
    )
    tol: float = setting(
        1e-3, "Stop when the optimality conditions and the relative gap are within this.", above=0
    )
    solver: str = setting("auto", "The method. All solve one problem.", choices=("auto", *SOLVERS))
    multiclass: str = setting(
        "auto",
        "'ovo' is a machine for each pair of classes, as in SVC, and 'ovr' one for each class, as "
        "in LinearSVC. 'auto' takes 'ovr' with no kernel on sparse text or hundreds of classes.",
        choices=("auto", "ovo", "ovr"),
    )
    decision_function_shape: str = setting(
        "ovr", "With three classes or more, score each class or each pair.", choices=("ovr", "ovo")
    )
    break_ties: bool = setting(True, "Settle a tied vote by the scores, not by the class order.")
    max_passes: int = setting(1000, "Stop after this many passes, of a few seconds each.", low=1)

    support: Ints = learned()
    """None for a machine for each class, where `weights` has a column for each machine."""
    counts: Ints = learned()
    basis: Matrix = learned()
    coefficients: Floats = learned()
    biases: Floats = learned()

    states: list[Any] = working()

    # Training

    def start(self, problem: Problem) -> None:
        if self.solver == CVXOPT:
            qp.require('solver="cvxopt"')
        kernel, (_, labels, _, weights) = _kernel(problem), problem.samples
        if np.ptp(labels[weights > 0]) == 0:
            raise margem.InputError("only one class has rows with weight; an SVM needs two classes")
        with problem.threads:
            kernel.fit(problem.rows, problem.sample_weights)
            trainer = (
                OneVsRest(problem, self.C, self.tol)
                if self._against_rest(problem)
                else OneVsOne(problem, kernel, self.C, Strategy(self.solver, self.tol))
            )
            problem.workspace["trainer"], self.states = trainer, trainer.begin()

    def _against_rest(self, problem: Problem) -> bool:
        usual = (self.solver, self.decision_function_shape) == ("auto", "ovr")
        possible = usual and not problem.kernel and math.isfinite(self.C)
        if self.multiclass == "ovr" and not possible:
            raise margem.CompositionError(
                'multiclass="ovr" takes no kernel, solver, C=inf or decision_function_shape="ovo"'
            )
        rows, pairs = problem.rows, math.comb(problem.features.channels, 2)
        text = not isinstance(rows, np.ndarray) and rows.shape[1] > 1000 and pairs > 1
        better = text or (pairs > 100 and pairs * (500 + rows.shape[1]) > 2e7)
        return self.multiclass == "ovr" or (self.multiclass == "auto" and possible and better)

    def step(self, problem: Problem, report: Report) -> None:
        with problem.threads:
            problem.workspace["trainer"].step(self.states, report)

    def finish(self, problem: Problem, report: Report) -> None:
        vars(self).update(problem.workspace["trainer"].finish(self.states, report))
        if report.details.get("indefinite_kernel"):
            warnings.warn(
                "the kernel is indefinite on these rows, so the problem is not convex: the fit is "
                "a local optimum, and its gap does not rule out a better one",
                margem.ConvergenceWarning,
                stacklevel=5,
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_machines": None, "states": None}

    # Predicting

    def predict(self, problem: Problem) -> Any:
        n_classes, labels = problem.features.channels, []
        for rows in self._blocks(problem.rows):
            if self.support is None:
                labels.append(self._class_scores(problem, rows).argmax(axis=1))
                continue
            votes = voting.votes(self._pair_scores(problem, rows, signs_only=True), n_classes)
            if self.break_ties and n_classes > 2:
                ranked = np.sort(votes)
                if (tied := (ranked[:, -1] == ranked[:, -2]).nonzero()[0]).size:
                    votes[tied] = self._class_scores(problem, rows[tied])
            labels.append(votes.argmax(axis=1))
        return np.concatenate(labels)

    def decision_function(self, problem: Problem) -> Floats:
        if self.support is None:
            scores = problem.rows @ self.weights + self.biases
            return scores[:, 0] if len(self.biases) == 1 else scores
        by_pair = len(self.counts) == 2 or self.decision_function_shape == "ovo"
        score = self._pair_scores if by_pair else self._class_scores
        scores = np.concatenate([score(problem, rows) for rows in self._blocks(problem.rows)])
        return -scores[:, 0] if len(self.counts) == 2 else scores

    def scores(self, problem: Problem, number: int) -> Floats:
        return self._class_scores(problem, problem.rows[number : number + 1])[0]

    def _blocks(self, rows: Matrix) -> Iterator[Matrix]:
        step, count = 1 + _SCORES_AT_ONCE // len(self.biases), rows.shape[0]
        for start in range(0, max(count, 1), step):
            yield rows if count <= step else rows[start : start + step]

    def _class_scores(self, problem: Problem, rows: Matrix) -> Floats:
        if self.support is None:
            scores = rows @ self.weights + self.biases
            return np.hstack([-scores, scores]) if len(self.biases) == 1 else scores
        return voting.class_scores(self._pair_scores(problem, rows), len(self.counts))

    def _pair_scores(self, problem: Problem, rows: Matrix, signs_only: bool = False) -> Floats:
        if self.weights is not None:
            return rows @ self.weights.T + self.biases
        machines = vars(self).get("_machines")
        if machines is None or machines.basis is not self.basis:
            machines = voting.Machines(_kernel(problem), self.basis, self.counts, self.coefficients)
            self._machines = machines
        if signs_only:
            return machines.signs(rows, self.biases, problem.threads)
        return machines.scores(rows, problem.threads) + self.biases

    def attributes(self, problem: Problem) -> dict[str, Any]:
        """Give SVC's attributes. With two classes its signs favour the second."""
        if self.support is None:
            return {"coef_": self.weights.T, "intercept_": self.biases}
        sign = -1.0 if len(self.counts) == 2 else 1.0
        precomputed = "precomputed" in problem.capabilities
        found = {
            "support_": self.support,
            "support_vectors_": np.empty((0, 0)) if precomputed else self.basis,
            "n_support_": self.counts,
            "dual_coef_": sign * self.coefficients,
            "intercept_": sign * self.biases,
        }
        return found | {"coef_": sign * self.weights} if _kernel(problem).linear else found

    def verify_against(self, problem: Problem) -> None:
        n_classes, width = problem.features.channels, problem.rows.shape[1]
        if self.support is None:
            machines = n_classes - (n_classes == 2)
            arrays, sound = [(self.weights, (width, machines), "f")], True
        else:
            machines, size = math.comb(n_classes, 2), len(self.support)
            entries = self.basis if isinstance(self.basis, np.ndarray) else self.basis.data
            arrays = [
                (self.coefficients, (n_classes - 1, size), "f"),
                (entries, entries.shape, "f"),
            ]
            arrays += [(self.support, (size,), "i"), (self.counts, (n_classes,), "i")]
            arrays += [(self.weights, (machines, width), "f")] * _kernel(problem).linear
            sound = self.basis.shape == (
                size,
                1 if "precomputed" in problem.capabilities else width,
            )
            sound &= 0 <= self.counts.min() <= self.counts.max() <= size == self.counts.sum()
        for array, shape, kind in [*arrays, (self.biases, (machines,), "f")]:
            if not (
                sound
                and (array.shape, array.dtype.kind) == (shape, kind)
                and np.isfinite(array).all()
            ):
                raise ValueError("the machines do not fit the classes and features")


def _kernel(problem: Problem) -> RowKernel:
    return problem.kernel or Dot()
