"""Learned costs in the user's terms, and what the routes left undetermined."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import margem
from margem import Floats
from margem_planning.costs import grids
from margem_planning.costs.edges import PER_EDGE
from margem_planning.costs.layout import CostLayout
from margem_planning.costs.networks import own_means
from margem_planning.costs.survey import BARELY_TRAVELLED
from margem_planning.costs.variables import Classes, Numbers
from margem_planning.maps.turns import TURNS

_GRADE = 0.1
_FEW_ROUTES = 3


class Cost(NamedTuple):
    """One learned cost, as a ratio and as a sentence."""

    of: str
    value: str
    ratio: float
    meaning: str
    lower_bound: bool = False
    """Whether the routes show only that the ratio is at least this."""


def describe(model: margem.Model) -> dict[str, Any]:
    """List costs as ratios, each with a sentence. Nonlinear costs have no such list."""
    layout, weights = model.composition_.features, model.composition_.learner.weights
    if not isinstance(layout, CostLayout):
        return {}
    result: dict[str, Any] = {"cell": model.cell_} if layout.kind == "grid" else {}
    if (found := costs(model)) is None:
        result["costs_are"] = "nonlinear; draw them with --picture, or call cost_surface"
    else:
        result["costs"] = [dict(zip(Cost._fields[:4], cost, strict=False)) for cost in found]
    if layout.networks:
        count = np.count_nonzero(weights[layout.first_own : layout.size])
        result["own_costs"] = f"{count:,} single edges and turns differ from their attributes' cost"
    if layout.regions:
        result["places"] = grids.describe_places(layout, weights)
    return result | {"not_determined": list(_undetermined(layout))}


def costs(model: margem.Model) -> list[Cost] | None:
    """Return the costs of a linear route model, or None for any other."""
    layout, weights = model.composition_.features, model.composition_.learner.weights
    linear = hasattr(model, "coef_") and len(weights) == layout.size
    if not (linear and isinstance(layout, CostLayout)):
        return None
    own = own_means(layout, weights)
    ground = layout.survey["mean"] @ weights[: layout.width] + own[0]
    links = layout.links * weights[layout.width :][: len(layout.links)]
    if layout.kind == "grid":
        return [*_site_costs(layout, weights, ground), *_slope_costs(links / ground)]
    turns = _turn_costs(layout, weights / ground, (links + own[1:]) / ground)
    return [*_site_costs(layout, weights, ground), *turns]


def _site_costs(layout: CostLayout, weights: Floats, ground: float) -> Iterator[Cost]:
    """Describe each variable. `ground` is the mean cost of a unit of length along the routes."""
    mean, alone = layout.survey["mean"], len(layout.variables) == 1
    for variable, span in zip(layout.variables, layout.spans, strict=True):
        if isinstance(variable, Classes):
            for cost in _class_costs(variable, layout.survey["classes"][variable.name], weights):
                yield cost if alone else cost._replace(meaning=f"{cost.of}: {cost.meaning}")
        elif variable.name not in layout.survey["flat"]:
            ends = variable.columns(np.array([variable.low, variable.high]))
            ends = np.hstack([ends, PER_EDGE * ends]) if layout.kind == "network" else ends
            yield _number_cost(variable, *(ground + (ends - mean[span]) @ weights[span]))


def _class_costs(classes: Classes, found: list[Any], weights: Floats) -> Iterator[Cost]:
    """Compare each class with the most travelled one."""
    shares = [share for share, _, _ in found]
    totals = [float(weights[index] @ value) for _, index, value in found]
    base = int(np.argmax(shares))
    for k in np.argsort(totals, kind="stable").tolist():
        label, ratio = classes.labels[k], totals[k] / totals[base]
        avoided = shares[k] < BARELY_TRAVELLED
        meaning = f"costs {'at least ' * avoided}{ratio:.2g} times {classes.labels[base]}"
        meaning = "is the most travelled" if k == base else meaning
        yield Cost(classes.name, label, ratio, f"{label} {meaning}", avoided)


def _number_cost(numbers: Numbers, low: float, high: float) -> Cost:
    ends, ratio = (f"{numbers.low:.3g}", f"{numbers.high:.3g}"), float(high / low)
    meaning = f"{numbers.name} at {ends[1]} costs {ratio:.2g} times what it does at {ends[0]}"
    return Cost(numbers.name, " to ".join(ends), ratio, meaning)


def _slope_costs(links: Floats) -> Iterator[Cost]:
    for way, cost in zip(("uphill", "downhill"), links[1:], strict=False):
        ratio, slope = float(1 + links[0] * _GRADE + cost * _GRADE**2), f"{_GRADE:.0%} {way}"
        yield Cost("slope", slope, ratio, f"going {slope} costs {ratio:.2f} times level ground")


def _turn_costs(layout: CostLayout, weights: Floats, kinds: Floats) -> Iterator[Cost]:
    """Compare turns in mean edges: each kind with going straight, then by their attributes."""

    def extra(cost: float) -> str:
        return (
            f"costs {abs(cost) * layout.unit:.3g} units of length {'less' if cost < 0 else 'more'}"
        )

    if layout.turn_spans:
        kinds = (
            kinds
            + layout.survey["turn_rows"] @ weights[layout.turn_spans[0].start : layout.first_own]
        )
    for turn, cost in zip(TURNS[1:], (kinds[1:] - kinds[0]).tolist(), strict=True):
        if layout.survey["turns"].get(turn):
            yield Cost("turn", turn, cost, f"a {_named(turn)} {extra(cost)} than going straight")
    for variable, span in zip(layout.turn_variables, layout.turn_spans, strict=True):
        if isinstance(variable, Classes):
            values, totals = variable.labels, weights[span]
        else:
            ends = np.unique([variable.low, variable.high])
            values, totals = [f"{end:.3g}" for end in ends], variable.columns(ends) @ weights[span]
        for value, cost in zip(values[1:], (totals[1:] - totals[0]).tolist(), strict=True):
            meaning = f"with {variable.name} {value}, a turn {extra(cost)} than with {values[0]}"
            yield Cost(f"turn {variable.name}", value, cost, meaning)


def _named(turn: str) -> str:
    return turn if turn.endswith("turn") else f"{turn} turn"


def _undetermined(layout: CostLayout) -> Iterator[str]:
    survey = layout.survey
    for classes in layout.variables:
        if isinstance(classes, Classes):
            yield from (f"{classes.name}: {note}" for note in _open_classes(classes, survey))
    for turn in TURNS[1:]:
        if survey["turns"].get(turn) is False:
            yield f"no route made a {_named(turn)}, so one may cost any amount more"
    for name in survey["flat"]:
        yield f"{name} does not vary near the routes, so its effect is unknown"
    for first, second in survey["twins"]:
        yield f"{first} and {second} vary together near the routes, so only their sum is known"


def _open_classes(classes: Classes, survey: dict[str, Any]) -> Iterator[str]:
    stand_in = "it gets the mean cost of the other classes"
    for label in sorted({label for _, label in classes.codes} - set(classes.labels)):
        yield f"no route came near {label}, or it is too rare; {stand_in}"
    for label in classes.absent:
        yield f"{label} was unseen in training; {stand_in}"
    entered = survey.get("entered", {}).get(classes.name)
    for k, (share, _, _) in enumerate(survey["classes"][classes.name]):
        if share < BARELY_TRAVELLED:
            yield f"routes kept off {classes.labels[k]}, so it may cost any amount more"
        elif entered and entered[k] < min(_FEW_ROUTES, survey["routes"] / 2):
            routes = f"{entered[k]} of the {survey['routes']:,} routes"
            yield f"only {routes} entered {classes.labels[k]}, too few to settle its cost"
