"""Fit the chances of birth and death with the effects that help on held-out time.

The history is cut into five consecutive folds. Each is held out in turn, and its transitions are
scored, given their true past, by a fit to the others. Starting from all the effects, each one is
dropped unless that costs more than a few units of log-likelihood.
"""

import functools
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

import margem
from margem import InputError
from margem_markov.fitting import absences, factors
from margem_markov.fitting.estimation import Estimate
from margem_markov.fitting.likelihood import Likelihood
from margem_markov.fitting.posterior import Posterior
from margem_markov.fitting.trials import Trials, fold_bounds
from margem_markov.formats import lengths
from margem_markov.graphs.history import History, Spells
from margem_markov.graphs.pairs import Groups
from margem_markov.simulation.dynamics import Dynamics, Timing
from margem_markov.simulation.hazard import Hazard
from margem_markov.simulation.schedule import Attendance, Period

EFFECTS = ("lull", "age", "memory", "period", "activity", "groups", "attendance")
"""In the order in which they are put to the test, but for attendance, which goes first."""

_LEAST_GAIN = 3.0
"""Chance alone gives an effect this gain about once in a hundred times."""

_ENOUGH_SPELLS = 50_000
"""No further fold is held out once so many spells have been."""


def fit_dynamics(
    history: History, plain: Estimate, period: float | str | None, effects: str | Iterable[str]
) -> Dynamics:
    """Fit a history, given its plain estimate. `effects` is "auto", "none" or the ones to keep."""
    if np.isnan(plain.p + plain.q):
        raise InputError(" ".join(plain.notes))
    cycle, groups = _period(period, history), Groups.of(history.pairs, history.groups)
    candidates = _candidates(effects, cycle, groups)
    known: dict[str, Any] = {
        "pairs": history.pairs,
        "groups": groups,
        "period": cycle,
        "first_edges": np.count_nonzero(history.steps == 0),
        "timing": Timing.of(history),
    }
    if not candidates or (effects == "auto" and len(history) < 3):
        return Dynamics(**_plain_hazards(plain), **known)
    if len(history) < 3:
        raise InputError("two snapshots leave no time to hold out; give more, or fit no effects")

    spells, choosing = history.spells(), effects == "auto"
    attempt = functools.partial(_Candidate, history, spells, cycle, groups, candidates)
    accounts = absences.candidates(history, spells, cycle) if "attendance" in candidates else []
    best = max(map(attempt, accounts), key=_Candidate.score) if accounts else attempt(None)
    gains: dict[str, dict[str, float]] = {}
    if choosing and best.attendance:
        without = attempt(None)
        gains["attendance"] = {"both": best.score() - without.score()}
        best = best if gains["attendance"]["both"] > _LEAST_GAIN else without
    for name in [name for name in EFFECTS[:-1] if name in candidates] * choosing:
        margem.report_progress(f"testing {name}", EFFECTS.index(name), len(EFFECTS) - 1)
        gains[name] = best.drop_unless_helpful(name)

    hazards = _plain_hazards(plain) | best.hazards(plain.confidence)
    held_out = {
        "steps": best.held_out_steps,
        "log_likelihood": best.score(),
        "plain_log_likelihood": _plain_score(history, best.folds),
        "gains": gains,
    }
    return Dynamics(**hazards, attendance=best.attendance, held_out=held_out, **known)


class _Candidate:
    """The two hazards under one attendance, each fitted once for every fold that is held out."""

    def __init__(
        self,
        history: History,
        spells: Spells,
        period: Period,
        groups: Groups,
        effects: Collection[str],
        attendance: Attendance | None,
    ) -> None:
        self.attendance, self.nodes = attendance, len(history.pairs.nodes)
        self.folds = _folds(history, spells)
        self.held_out_steps = sum(map(len, self.folds))
        self.fits: dict[str, list[Posterior]] = {}
        for hazard in "birth", "death":
            trials = Trials.of(history, spells, period, attendance, of_birth=hazard == "birth")
            likelihood = Likelihood(trials, history.pairs, groups, period.slots)
            steps, has_lulls = trials.knots[:-1], trials.of_birth and trials.lulls.any()
            chosen = [
                name for name in effects if name != "attendance" and (name != "lull" or has_lulls)
            ]
            self.fits[hazard] = [
                Posterior.fit(likelihood, chosen, (steps < fold.start) | (steps >= fold.stop))
                for fold in self.folds
            ]

    def score(self) -> float:
        """Return the held-out log-likelihood. Absences pay for what they tell of that time."""
        score = sum(fit.held_out() for fits in self.fits.values() for fit in fits)
        if self.attendance:
            score += absences.log_chance(self.attendance, self.nodes, self.folds)
        return score

    def drop_unless_helpful(self, effect: str) -> dict[str, float]:
        """Test an effect in each hazard, and return what it gains there."""
        gains = {}
        for hazard, fits in self.fits.items():
            if effect not in fits[0].variances:
                continue
            if (hazard, effect) == ("birth", "memory") and "age" in fits[0].variances:
                continue  # Only a pair that has met has an age.
            simpler = [fit.without(effect) for fit in fits]
            gains[hazard] = sum(fit.held_out() for fit in fits) - sum(f.held_out() for f in simpler)
            if gains[hazard] <= _LEAST_GAIN:
                self.fits[hazard] = simpler
        return gains

    def hazards(self, confidence: float) -> dict[str, Any]:
        """Fit what is left to the whole history, unless that is the plain model."""
        found: dict[str, Any] = {}
        for hazard, (fit, *_) in self.fits.items():
            if not (fit.variances or self.attendance):
                continue
            whole = fit.on(np.ones_like(fit.counted))
            if not whole.converged:
                message = f"the fit of the chances of {hazard} did not converge; try fewer effects"
                warnings.warn(message, margem.ConvergenceWarning, stacklevel=3)
                found["converged"] = False
            best, *interval = factors.hazards(whole, confidence)
            found |= {hazard: best, f"{hazard}_interval": tuple(interval)}
        return found


def _period(period: float | str | None, history: History) -> Period:
    steps = 1 if period is None else lengths.in_steps(period, "period", history)
    if period is not None and not 1 < steps < len(history):
        raise InputError(
            f"the period {period} is {steps:,} of the log's {len(history):,} windows; give one "
            "that is longer than a window and shorter than the log"
        )
    return Period(steps)


def _candidates(effects: str | Iterable[str], period: Period, groups: Groups) -> list[str]:
    lacking = {"period": period.steps == 1, "groups": len(groups) == 1}
    if effects == "auto":
        return [name for name in EFFECTS if not lacking.get(name)]
    words = effects.replace(",", " ").lower().split() if isinstance(effects, str) else effects
    named = set(words) - {"none"}
    if unknown := sorted(named - set(EFFECTS)):
        raise InputError(
            f"there is no effect {unknown[0]!r}; give auto, none or some of {', '.join(EFFECTS)}"
        )
    if impossible := [name for name in named if lacking.get(name)]:
        raise InputError(f"the effect {impossible[0]} needs the option --{impossible[0]}")
    return [name for name in EFFECTS if name in named or (name == "memory" and "age" in named)]


def _folds(history: History, spells: Spells) -> list[range]:
    """Choose the spans of steps to hold out: all five, or in a large log the first few of them."""
    bounds = fold_bounds(len(history)).tolist()
    folds, seen = [], 0
    for fold in (2, 4, 0, 3, 1):
        if fold < len(bounds) - 1 and seen < _ENOUGH_SPELLS:
            start, stop = bounds[fold : fold + 2]
            folds.append(range(start, stop))
            seen += int(np.count_nonzero((start <= spells.starts) & (spells.starts < stop)))
    return folds


def _plain_hazards(plain: Estimate) -> dict[str, Any]:
    of, (p_low, p_high) = Hazard.of_chance, plain.p_interval
    return {
        "birth": of(plain.birth_rate),
        "birth_interval": tuple(map(of, plain.birth_interval)),
        "death": of(1 - plain.p),
        "death_interval": (of(1 - p_high), of(1 - p_low)),
    }


def _plain_score(history: History, folds: Sequence[range]) -> float:
    """Return the held-out log-likelihood of plain p and q, with half a trial added each way."""
    length = len(history)
    edges = np.bincount(history.steps, minlength=length)
    stays = np.bincount(history.steps[history.survivals()], minlength=length)[:-1]
    births = edges[1:] - stays
    score = 0.0
    for outcomes in (
        (stays, edges[:-1] - stays),
        (births, history.pairs.count() - edges[:-1] - births),
    ):
        counts = np.array(outcomes, float)
        for fold in folds:
            held = counts[:, fold.start - 1 : fold.stop - 1].sum(axis=1)
            seen = counts.sum(axis=1) - held + 0.5
            score += held @ np.log(seen / seen.sum())
    return float(score)
