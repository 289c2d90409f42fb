"""Lay a fitted model's effects out as tables."""

import datetime
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from margem_markov.formats.lengths import DAY
from margem_markov.simulation.dynamics import Dynamics
from margem_markov.simulation.hazard import AGES

_NODES_AT_EACH_END = 3
_MOST_GROUP_ROWS = 1000

type _Level = tuple[str, Any]
"""A name, and where its factor lies in the effect's array."""


def summary(dynamics: Dynamics) -> dict[str, Any]:
    """Return the factors with their intervals, and what each effect gained on held-out time."""
    held_out = dict(dynamics.held_out or {})
    gains = held_out.pop("gains", {})
    result: dict[str, Any] = {"effects": dynamics.effects or ["none"]}
    if dynamics.effects:
        result["factors"] = list(_factors(dynamics))
    if stays := dynamics.attendance:
        present = (stays.departures - stays.arrivals).sum() / stays.length
        result["attendance"] = {"stays": len(stays.nodes), "mean_nodes_present": present}
    rows = [
        {"effect": effect, "in": hazard, "gain": round(gain, 1)}
        | {"kept": effect in getattr(dynamics, hazard, dynamics).effects}
        for effect, found in gains.items()
        for hazard, gain in found.items()
    ]
    return result | {"held_out": held_out, "held_out_gains": rows}


def slot_names(dynamics: Dynamics) -> list[str]:
    """Name each slot by the time of day or week at which it starts, or else by its first step."""
    (window, unit, start), starts = dynamics.timing, dynamics.period.starts().tolist()
    forms = {DAY: "%H:%M", 7 * DAY: "%a %H:%M" if (window or 0) < DAY else "%a"}
    form = forms.get(round((window or 0) * dynamics.period.steps))
    if not (window and form and unit == "seconds" and isinstance(start, str)):
        return [f"step {step}" for step in starts]
    origin = datetime.datetime.fromisoformat(start)
    return [f"{origin + datetime.timedelta(seconds=step * window):{form}}" for step in starts]


def _factors(dynamics: Dynamics) -> Iterator[dict[str, Any]]:
    hazards = {
        "birth": (dynamics.birth, *(dynamics.birth_interval or ())),
        "death": (dynamics.death, *(dynamics.death_interval or ())),
    }
    for effect in "rate", "groups", "activity", "period", "memory", "age", "lull":
        if effect != "rate" and effect not in dynamics.effects:
            continue
        for level, index in _levels(dynamics, effect):
            row: dict[str, Any] = {"effect": effect, "level": level}
            for name, three in hazards.items():
                tables = [getattr(hazard, effect) for hazard in three]
                has = tables[0] is not None and (effect != "age" or index < len(tables[0]))
                values = [float(np.asarray(table)[index]) for table in tables] if has else [None]
                row |= {name: values[0], f"{name}_interval": values[1:] or None}
            yield row


def _levels(dynamics: Dynamics, effect: str) -> list[_Level]:
    pairs, names = dynamics.pairs, dynamics.groups.names
    arrays = [getattr(hazard, effect) for hazard in (dynamics.birth, dynamics.death)]
    arrays = [array for array in arrays if array is not None]
    match effect:
        case "groups":
            cells = np.argwhere(dynamics.groups.possible_edges(pairs)).tolist()
            if len(cells) > _MOST_GROUP_ROWS:
                within = [(f"within {names[a]}", (a, a)) for a, b in cells if a == b]
                return [*within, ("between any two", (0, 1))]
            link = "to" if pairs.ordered else "with"
            return [(f"{names[a]} {link} {names[b]}", (a, b)) for a, b in cells]
        case "activity":
            order = np.argsort(-arrays[0], axis=None).tolist()
            ends = dict.fromkeys(order[:_NODES_AT_EACH_END] + order[-_NODES_AT_EACH_END:])
            places = [np.unravel_index(at, arrays[0].shape) for at in ends]
            roles = ["from", "to"] if arrays[0].ndim == 2 else None
            return [
                (f"{roles[at[0]] if roles else 'node'} {pairs.nodes[int(at[-1])]}", at)
                for at in places
            ]
        case "period":
            return [(name, slot) for slot, name in enumerate(slot_names(dynamics))]
        case "age":
            bounds = itertools.pairwise(AGES[: max(map(len, arrays)) + 1].tolist())
            return [(f"{low} to {high - 1} steps", at) for at, (low, high) in enumerate(bounds)]
    words = {
        "rate": "where all factors are 1",
        "memory": "met before",
        "lull": "chance that it lasts",
    }
    return [(words[effect], ())]
