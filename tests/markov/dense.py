"""The model of `Dynamics` written out pair by pair and step by step, to check the quick code."""

import numpy as np

from margem_markov import Dynamics, Groups, Hazard, History, Period


class Dense:
    """Follow the state of every possible pair, and give each its chance of change."""

    def __init__(self, model):
        self.model, pairs = model, model.pairs
        self.count = len(pairs.nodes)
        i, j = np.indices((self.count, self.count)).reshape(2, -1)
        possible = (pairs.directed | (i <= j)) & (pairs.self_loops | (i != j))
        if pairs.first_side:
            possible = (i < pairs.first_side) & (j >= pairs.first_side)
        self.i, self.j = i[possible], j[possible]
        self.codes = self.i * self.count + self.j

    def states(self, history):
        table = np.zeros((len(history), len(self.codes)), bool)
        table[history.steps, self.codes.searchsorted(history.codes)] = True
        return table

    def begin(self, state):
        self.state, self.spells, self.age = state, state.astype(int), np.ones(len(state), int)

    def advance(self, state):
        self.spells += state & ~self.state
        self.age, self.state = np.where(state == self.state, self.age + 1, 1), state

    def chances(self, step):
        model, met = self.model, self.spells > self.state
        birth, death = (self._rates(h, step, met) for h in (model.birth, model.death))
        chances = -np.expm1(-np.where(self.state, death, birth))
        if model.attendance:
            present = model.attendance.present(step, self.count)
            chances = np.where(present[self.i] & present[self.j], chances, self.state)
        return chances

    def lull(self):
        return 0 if self.state.any() else self.model.birth.lull or 0

    def _rates(self, hazard, step, met):
        model, rates = self.model, np.full(len(self.codes), hazard.rate)
        if hazard.groups is not None:
            rates *= hazard.groups[model.groups.of_node[self.i], model.groups.of_node[self.j]]
        if hazard.activity is not None:
            activity = np.atleast_2d(hazard.activity)
            rates *= activity[0, self.i] * activity[-1, self.j]
        if hazard.period is not None:
            steps = model.period.steps
            rates *= hazard.period[step % steps * len(hazard.period) // steps]
        if hazard.memory is not None:
            rates[met] *= hazard.memory
        if hazard.age is not None:
            classes = np.minimum(np.log2(self.age).astype(int) // 2, len(hazard.age) - 1)
            rates *= np.where(self.spells > 0, hazard.age[classes], 1)
        return rates

    def simulate(self, length, seed):
        """Return a history that starts with no edges."""
        random, table = np.random.default_rng(seed), np.zeros((length, len(self.codes)), bool)
        self.begin(table[0])
        for step in range(1, length):
            if random.random() >= self.lull():
                table[step] = self.state ^ (random.random(len(self.codes)) < self.chances(step))
            self.advance(table[step])
        pair, steps = np.nonzero(table.T)
        names = [self.model.groups.names[group] for group in self.model.groups.of_node]
        groups = dict(zip(self.model.pairs.nodes, names, strict=True))
        return History(self.model.pairs, self.codes[pair], steps, length, groups)

    def log_likelihoods(self, history):
        """Return the log-probability of each step after the first, given those before it."""
        table, found = self.states(history), []
        self.begin(table[0])
        for step, state in enumerate(table[1:], 1):
            chances, lull = self.chances(step), self.lull()
            tried = np.log(np.where(state != self.state, chances, 1 - chances)).sum()
            tried += np.log1p(-lull)
            found.append(np.logaddexp(tried, np.log(lull)) if lull and not state.any() else tried)
            self.advance(state)
        return np.array(found)


def planted(seed, pairs, birth_rate=0.002, period=12):
    """Return a model with random factors of groups, activity, period, memory and age."""
    random, count = np.random.default_rng(seed), len(pairs.nodes)
    roles = (2, count) if pairs.directed else count

    def hazard(rate, spread, memory, age):
        between = random.normal(0, spread, (3, 3))
        between = between if pairs.ordered else np.triu(between) + np.triu(between, 1).T
        logs = between, random.normal(0, spread, roles), random.normal(0, spread, period)
        return Hazard(rate, *map(np.exp, logs), memory, age)

    return Dynamics(
        pairs=pairs,
        groups=Groups(["a", "b", "c"], np.arange(count) % 3),
        period=Period(period),
        birth=hazard(birth_rate, 0.5, 20, [1, 0.5, 0.2]),
        death=hazard(0.6, 0.3, 0.5, [1, 0.4]),
    )


def covered(truth, fitted):
    """Mark each true factor that lies in its fitted interval, after the same choice of units."""
    marks, possible = {}, truth.groups.possible_edges(truth.pairs) > 0
    for name in "birth", "death":
        true, best = getattr(truth, name), getattr(fitted, name)
        low, high = getattr(fitted, f"{name}_interval")
        values = {"rate": true.rate, "memory": true.memory, "activity": true.activity}
        values["age"] = true.age[np.minimum(np.arange(len(best.age)), len(true.age) - 1)]
        for effect in "groups", "period":
            unit = getattr(true, effect)[getattr(best, effect) == 1][0]
            values[effect], values["rate"] = getattr(true, effect) / unit, values["rate"] * unit
        for effect, value in values.items():
            lows, highs = np.asarray(getattr(low, effect)), np.asarray(getattr(high, effect))
            free = (lows < highs) & (possible if effect == "groups" else True)
            marks[f"{name} {effect}"] = ((lows <= value) & (value <= highs))[free]
    return marks
