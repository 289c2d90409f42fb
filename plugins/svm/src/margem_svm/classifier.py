"""The support vector machine of the monograph's chapters 3 and 4, as a learner."""

import math
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from margem import (
    ConvergenceWarning,
    Floats,
    Ints,
    Kernel,
    Learner,
    Matrix,
    NotSeparableError,
    Problem,
    Report,
    learned,
    setting,
    working,
)
from margem_svm import strategy, voting
from margem_svm.binary import Certificate, Point, relative_gap
from margem_svm.gram import Dot
from margem_svm.pairing import Pairing
from margem_svm.strategy import State

_SCORES_AT_ONCE = 2**22
_SIDE_BY_SIDE = 500, 4096

# These hold the training rows, so they live as long as the problem does, not as the model.
_PAIRINGS: weakref.WeakKeyDictionary[Problem, Pairing] = weakref.WeakKeyDictionary()


class SVM(Learner):
    """The hard or soft margin SVM, with a machine for each pair of classes."""

    needs = {"samples"}
    gives = {"dual", "certified"}
    refuses = {"constraints", "warm_start"}

    C: float = setting(
        1.0, "The cost of a margin error; inf is a hard margin.", above=0, high=math.inf
    )
    tol: float = setting(
        1e-3, "Stop when the optimality conditions and the relative gap are within this.", above=0
    )
    solver: str = setting(
        "auto",
        "The method. All solve the same problem.",
        choices=("auto", strategy.CVXOPT, strategy.WORKING_SET, strategy.COORDINATE),
    )
    decision_function_shape: str = setting(
        "ovr", "With three classes or more, score each class or each pair.", choices=("ovr", "ovo")
    )
    break_ties: bool = setting(False, "Settle a tied vote by the scores, not by the class order.")
    max_passes: int = setting(1000, "Stop after this many passes, of a few seconds each.", low=1)

    support: Ints = learned()
    counts: Ints = learned()
    basis: Matrix = learned()
    coefficients: Floats = learned()
    biases: Floats = learned()

    states: list[Any] = working()

    # Training

    def start(self, problem: Problem) -> None:
        kernel = _kernel(problem)
        with problem.threads:
            kernel.fit(problem.rows, problem.sample_weights)
            pairing = Pairing(problem, kernel, self.C, self.solver == strategy.COORDINATE)
            self.states = [strategy.begin(b, self.solver, self.tol) for b in pairing.binaries]
        _PAIRINGS[problem] = pairing

    def step(self, problem: Problem, report: Report) -> None:
        def advance(number: int) -> None:
            binary, state = pairing.binaries[number], states[number]
            random = state.solver == strategy.COORDINATE
            seed = int(problem.random(report.passes, number).integers(2**62)) if random else 0
            try:
                states[number] = strategy.advance(binary, state, self.tol, auto, seed)
            except NotSeparableError as cause:
                first, second = voting.pairs(pairing.n_classes)
                raise pairing.inseparable(first[number], second[number], cause) from None
            binary.salvage = None

        pairing, states, auto = _PAIRINGS[problem], self._states(), self.solver == "auto"
        unsolved = [n for n, state in enumerate(states) if not (state.converged or state.stuck)]
        sizes = [len(pairing.binaries[number]) for number in unsolved] or [0]
        # Large problems use the threads themselves, and small ones mostly hold the interpreter.
        side_by_side = (
            len(sizes) >= problem.threads.count
            and _SIDE_BY_SIDE[0] < max(sizes) <= _SIDE_BY_SIDE[1]
        )
        with problem.threads:
            if side_by_side:
                problem.threads.each(advance, unsolved)
            else:
                for number in unsolved:
                    advance(number)
        report.converged = all(state.converged for state in states)
        if not report.converged and all(state.converged or state.stuck for state in states):
            report.reason = "rounding errors stopped it; scale the features, lower C or raise tol"
        self._measure(report)

    def finish(self, problem: Problem, report: Report) -> None:
        pairing, kernel = _PAIRINGS[problem], _kernel(problem)
        states = list(map(strategy.salvaged, pairing.binaries, self._states(), strict=True))
        points = [state.point for state in states]
        self.support, self.counts, self.coefficients = pairing.joined(points)
        self.basis = kernel.basis(pairing.rows, self.support)
        self.biases = np.array([state.certificate.bias for state in states])
        if kernel.linear:
            self.weights = np.array(
                [
                    point.coefficients @ binary.rows if point.weights is None else point.weights
                    for point, binary in zip(points, pairing.binaries, strict=True)
                ]
            )
            if pairing.centre is not None:
                self.biases -= self.weights @ pairing.centre
        self._measure(report)
        if any(binary.salvage for binary in pairing.binaries):
            report.objective = report.gap = report.margin = report.separated = None
        report.details["support_vectors"] = len(self.support)
        if not problem.hurried and any(
            map(strategy.indefinite, pairing.binaries, points, strict=True)
        ):
            report.details["indefinite_kernel"] = True
            warnings.warn(
                "the kernel is indefinite on these rows, so the problem is not convex: the fit is "
                "a local optimum, and its gap does not rule out a better one",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _states(self) -> list[State]:
        """Return the states, which a checkpoint gives back as plain tuples."""
        if not isinstance(self.states[0], State):
            self.states = [State(Point(*p), Certificate(*c), *rest) for p, c, *rest in self.states]
        return self.states

    def _measure(self, report: Report) -> None:
        _, violations, primals, duals, margins = zip(
            *(s.certificate for s in self.states), strict=True
        )
        report.objective, report.gap = sum(duals), relative_gap(sum(primals), sum(duals))
        report.margin, report.separated = min(margins), min(margins) > 0
        report.details["solver"] = ", ".join(sorted({state.solver for state in self.states}))
        report.details["violation"] = max(violations)

    def __getstate__(self) -> dict[str, Any]:
        return {name: at for name, at in vars(self).items() if not name.startswith("_")}

    # Using

    def predict(self, problem: Problem) -> Any:
        n_classes = len(self.counts)
        tally = voting.class_scores if self.break_ties else voting.votes
        blocks = self._pair_scores(problem, problem.rows, signs_only=not self.break_ties)
        return np.concatenate([tally(scores, n_classes).argmax(axis=1) for scores in blocks])

    def decision_function(self, problem: Problem) -> Floats:
        blocks = self._pair_scores(problem, problem.rows)
        if len(self.counts) == 2:
            return -np.concatenate(list(blocks))[:, 0]
        if self.decision_function_shape == "ovo":
            return np.concatenate(list(blocks))
        return np.concatenate([voting.class_scores(scores, len(self.counts)) for scores in blocks])

    def scores(self, problem: Problem, number: int) -> Floats:
        (scores,) = self._pair_scores(problem, problem.rows[number : number + 1])
        return voting.class_scores(scores, len(self.counts))[0]

    def _pair_scores(
        self, problem: Problem, rows: Matrix, signs_only: bool = False
    ) -> Iterator[Floats]:
        """Yield the score of each pair of classes, for a block of rows at a time."""
        kernel, step = _kernel(problem), 1 + _SCORES_AT_ONCE // len(self.biases)
        machines: Any = vars(self).get("_machines")
        if not kernel.linear and (machines is None or machines.basis is not self.basis):
            machines = voting.Machines(kernel, self.basis, self.counts, self.coefficients)
            self._machines = machines
        for start in range(0, max(rows.shape[0], 1), step):
            block = rows if rows.shape[0] <= step else rows[start : start + step]
            if kernel.linear:
                yield block @ self.weights.T + self.biases
            elif signs_only:
                yield machines.signs(block, self.biases, problem.threads)
            else:
                yield machines.scores(block, problem.threads) + self.biases

    def attributes(self, problem: Problem) -> dict[str, Any]:
        """Give SVC's attributes. With two classes its signs favour the second."""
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
        n_classes, size = problem.features.channels, len(self.support)
        machines, width = math.comb(n_classes, 2), problem.rows.shape[1]
        floats = [(self.coefficients, (n_classes - 1, size)), (self.biases, (machines,))]
        if _kernel(problem).linear:
            floats.append((self.weights, (machines, width)))
        entries = self.basis if isinstance(self.basis, np.ndarray) else self.basis.data
        floats.append((entries, entries.shape))
        if not (
            all(
                a.shape == shape and a.dtype == float and np.isfinite(a).all()
                for a, shape in floats
            )
            and self.basis.shape == (size, 1 if "precomputed" in problem.capabilities else width)
            and (self.support.shape, self.support.dtype.kind) == ((size,), "i")
            and (self.counts.shape, self.counts.dtype.kind) == ((n_classes,), "i")
            and 0 <= self.counts.min() <= self.counts.max() <= size == self.counts.sum()
        ):
            raise ValueError("the support vectors do not fit the classes and features")


def _kernel(problem: Problem) -> Kernel:
    return problem.kernel or Dot()
