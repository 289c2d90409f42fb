"""Maximise a hazard's likelihood, and find how sure the result is.

The log-factors have normal priors around 0. Most are wide, and only settle what the likelihood
leaves open. The others have their variance estimated too (empirical Bayes, by MacKay's update),
which keeps a node with few contacts near the rest. The covariance is the inverse of the
information plus the prior's precision.
"""

from collections.abc import Collection, Mapping
from typing import Self

import attrs
import numpy as np
import scipy.linalg
import scipy.optimize

from margem import Floats, Ints, compiled
from margem_markov.fitting.likelihood import Likelihood

_BUNDLES = 200
_RATE_VARIANCE = 400.0
_WIDE_VARIANCE = 25.0
_LARGEST_LOG = 40.0
_TOLERANCE = 0.02
"""The largest step left to take, in standard errors."""
_ROUNDS = 12


@attrs.frozen(eq=False)
class Information:
    """The Fisher information, with nodes of like activity bundled so that it stays small."""

    bundles: Ints
    """The row of `matrix` for each parameter. With few nodes, each has its own."""
    matrix: Floats
    diagonal: Floats
    """Of the information without bundles."""

    @classmethod
    def at(cls, likelihood: Likelihood, parameters: Floats, counted: np.ndarray) -> Self:
        places, weights = likelihood.information(parameters, counted)
        diagonal = np.zeros(likelihood.size + 1)
        for column in places.T:
            diagonal += np.bincount(column, weights, len(diagonal))
        activity = likelihood.places["activity"]
        own = diagonal[activity].reshape(likelihood.roles, -1)
        groups = np.broadcast_to(likelihood.groups.of_node, own.shape)
        order = np.concatenate(
            [
                np.lexsort(keys) + role * own.shape[1]
                for role, keys in enumerate(zip(own, groups, strict=True))
            ]
        )
        count = min(own.size, _BUNDLES)
        bundles = np.arange(len(diagonal))
        bundles[activity.stop :] -= own.size - count
        bundles[activity.start + order] = activity.start + np.arange(own.size) * count // own.size
        matrix = np.zeros((bundles[-1] + 1,) * 2)
        _add_outer_products(places, bundles, weights, matrix)
        # A lull is no factor of a rate. The number that ended only gives its scale.
        lull, trials = likelihood.places["lull"].start, likelihood.trials
        ended = np.count_nonzero(counted & trials.lulls & ~trials.empty)
        diagonal[lull] = matrix[bundles[lull], bundles[lull]] = ended / 4
        return cls(bundles[:-1], matrix[:-1, :-1], diagonal[:-1])


class Covariance:
    """A root R of the covariance R·Rᵀ: exact between bundles, and diagonal within each."""

    def __init__(self, information: Information, precisions: Floats) -> None:
        self.free = np.flatnonzero(precisions)
        rows, self.bundles = np.unique(information.bundles[self.free], return_inverse=True)
        prior = precisions[self.free]
        matrix = information.matrix[np.ix_(rows, rows)] + np.diag(np.bincount(self.bundles, prior))
        self.between = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(matrix))[0]
        own = information.diagonal[self.free] + prior
        self.within = np.sqrt(
            np.maximum(1 / own - 1 / np.bincount(self.bundles, own)[self.bundles], 0)
        )
        self.size = len(precisions)

    def times(self, whitened: Floats) -> Floats:
        """Return R·whitened."""
        between, within = np.split(whitened, [len(self.between)])
        product = np.zeros(self.size)
        product[self.free] = (self.between @ between)[self.bundles] + self.within * within
        return product

    def whiten(self, vector: Floats) -> Floats:
        """Return Rᵀ·vector, whose squared length is the variance of vector·parameters."""
        free = vector[self.free]
        return np.append(np.bincount(self.bundles, free) @ self.between, self.within * free)

    def variances(self) -> Floats:
        variances = np.zeros(self.size)
        variances[self.free] = (self.between**2).sum(axis=1)[self.bundles] + self.within**2
        return variances


@attrs.frozen(eq=False)
class Posterior:
    """The most probable parameters of some effects, given the segments marked in `counted`."""

    likelihood: Likelihood
    counted: np.ndarray
    variances: Mapping[str, float]
    """The prior variance of each effect that is in the model."""
    parameters: Floats
    information: Information
    converged: bool = False

    @classmethod
    def fit(
        cls, likelihood: Likelihood, effects: Collection[str], counted: np.ndarray
    ) -> Posterior:
        """Fit some effects, starting from the plain rate."""
        trials, parameters = likelihood.trials, np.zeros(likelihood.size)
        changes = np.count_nonzero(counted[trials.changes.starts])
        parameters[0] = np.log(-np.log1p(-(changes + 0.5) / (likelihood.count(counted) + 1)))
        information = Information.at(likelihood, parameters, counted)
        variances = {
            name: 1.0 if name in _shrunk(likelihood) else _WIDE_VARIANCE for name in effects
        }
        return cls(likelihood, counted, variances, parameters, information)._settled()

    def on(self, counted: np.ndarray) -> Posterior:
        """Fit the same effects to other segments, starting from this fit."""
        return attrs.evolve(self, counted=counted)._informed()._settled()

    def without(self, effect: str) -> Posterior:
        """Fit again with one effect left out."""
        variances = {name: value for name, value in self.variances.items() if name != effect}
        parameters = self.parameters.copy()
        parameters[self.likelihood.places[effect]] = 0
        return attrs.evolve(self, variances=variances, parameters=parameters)._maximised()

    def held_out(self) -> float:
        """Return the log-likelihood of the segments that the fit did not see."""
        return self.likelihood.value(self.parameters, ~self.counted, "lull" in self.variances)[0]

    def value(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood of the counted segments, and its gradient."""
        safe = np.clip(parameters, -_LARGEST_LOG, _LARGEST_LOG)
        return self.likelihood.value(safe, self.counted, "lull" in self.variances)

    def covariance(self) -> Covariance:
        return Covariance(self.information, self._precisions())

    def _precisions(self) -> Floats:
        """Return each parameter's prior precision, with 0 for those that are not in the model."""
        precisions = np.zeros(self.likelihood.size)
        for name, variance in ({"rate": _RATE_VARIANCE} | dict(self.variances)).items():
            precisions[self.likelihood.places[name]] = 1 / variance
        return precisions

    def _informed(self) -> Posterior:
        information = Information.at(self.likelihood, self.parameters, self.counted)
        return attrs.evolve(self, information=information)

    def _settled(self) -> Posterior:
        """Alternate between the parameters and their prior variances, until those hardly move."""
        found = self._maximised()._informed()
        for _ in range(_ROUNDS):
            variances = found._likeliest_variances()
            if all(
                abs(np.log(new / found.variances[name])) < 0.2 for name, new in variances.items()
            ):
                break
            found = attrs.evolve(found, variances={**found.variances, **variances})._maximised()
        return found

    def _maximised(self) -> Posterior:
        """Run L-BFGS in coordinates where the covariance is the identity, so a few steps do."""
        precisions, root = self._precisions(), self.covariance()

        def objective(whitened: Floats) -> tuple[float, Floats]:
            parameters = self.parameters + root.times(whitened)
            value, gradient = self.value(parameters)
            pull = precisions * parameters
            return float(pull @ parameters) / 2 - value, root.whiten(pull - gradient)

        start = np.zeros(len(root.between) + len(root.within))
        options = {"gtol": _TOLERANCE, "ftol": 0, "maxiter": 500}
        best = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options=options
        )
        converged = bool(abs(best.jac).max() <= 5 * _TOLERANCE)
        return attrs.evolve(
            self, parameters=self.parameters + root.times(best.x), converged=converged
        )

    def _likeliest_variances(self) -> dict[str, float]:
        """Divide an effect's sum of squares by the number of its parameters that the data settles.

        One imagined log-factor of size 1 is added, so that a few factors are hardly shrunk.
        """
        settled = 1 - self._precisions() * self.covariance().variances()
        places = self.likelihood.places
        return {
            name: (1 + np.sum(self.parameters[places[name]] ** 2))
            / (1 + settled[places[name]].sum())
            for name in self.variances.keys() & _shrunk(self.likelihood)
        }


def _shrunk(likelihood: Likelihood) -> set[str]:
    """Name the effects whose variance is estimated.

    Births may all but stop at night or between two groups, and shrinking those factors would
    scatter contacts where there are none.
    """
    return {"activity"} if likelihood.trials.of_birth else {"activity", "period", "groups"}


@compiled(borrows=True)
def _add_outer_products(places: Ints, bundles: Ints, weights: Floats, matrix: Floats) -> None:
    for row in range(len(places)):
        for first in range(places.shape[1]):
            line = matrix[bundles[places[row, first]]]
            for second in range(places.shape[1]):
                line[bundles[places[row, second]]] += weights[row]
