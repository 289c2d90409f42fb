"""Draw the step at which each of some pairs next changes state.

A pair changes when its hazard, summed over the steps, passes an exponential draw. The sum is
piecewise linear in time, so the step is found by inverting it and no step between is visited.
"""

import numpy as np

from margem import Floats, Ints, compiled
from margem_markov.graphs.pairs import Groups, Pairs
from margem_markov.simulation.hazard import AGES, Hazard
from margem_markov.simulation.schedule import FOREVER, Period


class Waits:
    """The waiting times of one hazard."""

    def __init__(self, pairs: Pairs, groups: Groups, period: Period, hazard: Hazard) -> None:
        self.hazard, self.nodes = hazard, len(pairs.nodes)
        self.of_node = groups.of_node
        self.between = np.ones((0, 0)) if hazard.groups is None else hazard.groups
        self.activity = np.atleast_2d(np.ones(0) if hazard.activity is None else hazard.activity)
        self.by_age = np.ones(1) if hazard.age is None else hazard.age
        self.age_ends = np.append(AGES[1 : len(self.by_age)], FOREVER)
        by_step = (
            [1.0] if hazard.period is None else hazard.period[period.slot(range(period.steps))]
        )
        self.clock = np.append(0, np.cumsum(by_step))
        """The period's factors, summed over the steps of one cycle before each."""

    def sample(
        self, codes: Ints, met: bool | np.ndarray, since: int, now: int, random: np.random.Generator
    ) -> np.ndarray:
        """Return the step of change, after `now`, of pairs that have not changed since a step."""
        budgets = random.standard_exponential(len(codes))
        if self.hazard.memory is not None:
            budgets /= np.where(met, self.hazard.memory, 1.0)
        if len(self.between) or self.activity.size:
            _divide(budgets, codes, self.nodes, self.of_node, self.between, self.activity)
        steps = np.empty(len(codes), np.int32)
        rate = self.hazard.rate
        _spend(budgets, rate, self.by_age, self.age_ends, self.clock, since, now, steps)
        return steps


@compiled(borrows=True)
def _divide(
    budgets: Floats, codes: Ints, nodes: int, of_node: Ints, between: Floats, activity: Floats
) -> None:
    """Divide each budget by its pair's factors of groups and activity."""
    for k in range(len(codes)):
        i, j = divmod(np.uint64(codes[k]), np.uint64(nodes))
        factor = between[of_node[i], of_node[j]] if len(between) else 1.0
        budgets[k] /= factor * activity[0, i] * activity[-1, j] if activity.size else factor


@compiled(borrows=True)
def _spend(
    budgets: Floats,
    rate: float,
    by_age: Floats,
    age_ends: Ints,
    clock: Floats,
    since: int,
    now: int,
    steps: np.ndarray,
) -> None:
    """Find the step in which each budget runs out. At step t a pair has the age t - since."""
    start = _reading(clock, now + 1)
    for k in range(len(budgets)):
        budget, reading, age = budgets[k], start, 0
        while age < len(by_age) - 1:
            end = max(reading, _reading(clock, since + age_ends[age]))
            spent = rate * by_age[age] * (end - reading)
            if budget < spent:
                break
            budget, reading, age = budget - spent, end, age + 1
        step = _step_at(clock, reading + budget / (rate * by_age[age]))
        steps[k] = max(now + 1, int(step)) if step < FOREVER else FOREVER


@compiled(inner=True, lean=True)
def _reading(clock: Floats, step: int) -> float:
    """Sum the period's factors over all steps before this one."""
    cycles, phase = divmod(step, len(clock) - 1)
    return cycles * clock[-1] + clock[phase]


@compiled(inner=True, lean=True)
def _step_at(clock: Floats, reading: float) -> float:
    """Return the step during which the sum of the period's factors passes a reading."""
    cycles = np.floor(reading / clock[-1])
    rest, phase, width = reading - cycles * clock[-1], 0, len(clock) - 1
    while width > 1:
        half = width // 2
        phase += half * (clock[phase + half] <= rest)
        width -= half
    return cycles * (len(clock) - 1) + phase
