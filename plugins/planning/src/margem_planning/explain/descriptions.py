"""Learned costs in the user's terms, and what the routes left undetermined."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import margem
from margem import Floats
from margem_planning.costs.edges import PER_EDGE
from margem_planning.costs.features import RouteFeatures
from margem_planning.costs.sites import CONSTANT, OWN
from margem_planning.costs.variables import Classes, Numbers
from margem_planning.maps.network import TURNS

_GRADE = 0.1
_BARELY_TRAVELLED = 1e-3


def describe(model: margem.Model) -> dict[str, Any]:
    """List costs as ratios, each with a sentence. Nonlinear costs have no such list."""
    composition = model.composition_
    features, weights = composition.features, composition.learner.weights
    if not isinstance(features, RouteFeatures):
        return {}
    result: dict[str, Any] = {} if features.on_networks else {"cell": model.cell_}
    if hasattr(model, "coef_") and len(weights) == features.size:
        result["costs"] = [
            dict(zip(("of", "value", "ratio", "meaning"), row, strict=True))
            for row in _costs(features, weights)
        ]
    else:
        result["costs_are"] = "nonlinear; draw them with --picture, or call cost_surface"
    return result | {"not_determined": list(_undetermined(features))}


def _costs(features: RouteFeatures, weights: Floats) -> Iterator[tuple[str, str, float, str]]:
    mean, own = features.survey["mean"], features.own_means(weights)
    ground = mean @ weights[: len(mean)] + OWN * CONSTANT * own[0]
    for variable, span in zip(features.variables, features.spans, strict=True):
        if isinstance(variable, Classes):
            found, alone = features.survey["classes"][variable.name], len(features.variables) == 1
            for name, label, ratio, meaning in _class_costs(variable, found, weights):
                yield name, label, ratio, meaning if alone else f"{name}: {meaning}"
        elif variable.name not in features.survey["flat"]:
            ends = variable.columns(np.array([variable.low, variable.high]))
            ends = np.hstack([ends, PER_EDGE * ends]) if features.on_networks else ends
            yield _number_cost(variable, *(ground + (ends - mean[span]) @ weights[span]))
    links = features.links * weights[features.width :][: len(features.links)] / ground
    if features.on_networks:
        yield from _turn_costs(features, links + own[1:] / ground)
    elif len(links):
        for way, cost in zip(("uphill", "downhill"), links[1:], strict=True):
            ratio = float(1 + links[0] * _GRADE + cost * _GRADE**2)
            slope = f"{_GRADE:.0%} {way}"
            yield "slope", slope, ratio, f"going {slope} costs {ratio:.2f} times level ground"


def _turn_costs(features: RouteFeatures, costs: Floats) -> Iterator[Any]:
    """Compare each kind of turn that routes made with going straight."""
    for turn, cost in zip(TURNS[1:], (costs[1:] - costs[0]).tolist(), strict=True):
        if features.survey["turns"].get(turn):
            length = f"{abs(cost) * features.unit:.3g} units of length"
            meaning = f"costs {length} {'less' if cost < 0 else 'more'} than going straight"
            yield "turn", turn, cost, f"a {_named(turn)} {meaning}"


def _named(turn: str) -> str:
    return turn if turn.endswith("turn") else f"{turn} turn"


def _class_costs(classes: Classes, found: list[Any], weights: Floats) -> Iterator[Any]:
    """Compare each class with the most travelled one."""
    costs = [float(weights[index] @ value) for _, index, value in found]
    base = int(np.argmax([share for share, _, _ in found]))
    for k in np.argsort(costs, kind="stable").tolist():
        label, ratio = classes.labels[k], costs[k] / costs[base]
        bound = "at least " if found[k][0] < _BARELY_TRAVELLED else ""
        meaning = f"costs {bound}{ratio:.2g} times {classes.labels[base]}"
        yield (
            classes.name,
            label,
            ratio,
            f"{label} {'is the most travelled' if k == base else meaning}",
        )


def _number_cost(numbers: Numbers, low: float, high: float) -> tuple[str, str, float, str]:
    ends, ratio = (f"{numbers.low:.3g}", f"{numbers.high:.3g}"), float(high / low)
    meaning = f"{numbers.name} at {ends[1]} costs {ratio:.2g} times what it does at {ends[0]}"
    return numbers.name, " to ".join(ends), ratio, meaning


def _undetermined(features: RouteFeatures) -> Iterator[str]:
    survey, stand_in = features.survey, "it gets the mean cost of the other classes"
    for classes in features.variables:
        if not isinstance(classes, Classes):
            continue
        for label in sorted({label for _, label in classes.codes} - set(classes.labels)):
            yield f"{classes.name}: no route came near {label}, or it is too rare; {stand_in}"
        for label in classes.absent:
            yield f"{classes.name}: {label} was unseen in training; {stand_in}"
        for label, (share, _, _) in zip(
            classes.labels, survey["classes"][classes.name], strict=True
        ):
            if share < _BARELY_TRAVELLED:
                yield f"{classes.name}: routes kept off {label}, so it may cost any amount more"
    for turn in TURNS[1:]:
        if survey["turns"].get(turn) is False:
            yield f"no route made a {_named(turn)}, so one may cost any amount more"
    for name in survey["flat"]:
        yield f"{name} does not vary near the routes, so its effect is unknown"
    for first, second in survey["twins"]:
        yield f"{first} and {second} vary together near the routes, so only their sum is known"
