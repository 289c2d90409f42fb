"""Whether a route model learned anything, by the trips that training held out."""

from typing import Any

import margem
from margem_planning.costs.baselines import SHORTEST

_HOW_TO_TEST = "`margem evaluate` on routes that it was not trained on gives that figure"


def verdict(model: margem.Model) -> dict[str, Any]:
    """Put the model beside the shortest route, and say in a sentence what that shows."""
    found = getattr(model, "held_out_", None)
    if not found or SHORTEST not in found["scores"]:
        return {
            "verdict": "No trips were held out, so nothing shows yet whether the model beats the "
            f"shortest route; {_HOW_TO_TEST}."
        }
    on_grids = getattr(model.composition_.features, "kind", None) == "grid"
    measure = "hausdorff_distance" if on_grids else "edge_f1"
    scores = {name: abs(score) for name, score in found["scores"].items()}
    if found["kept"] != "model":
        scores |= {"model": scores[found["kept"]], "rejected_costs": scores["model"]}
    return {"held_out_trips": found["examples"], measure: scores, "verdict": _sentence(found)}


def _sentence(found: dict[str, Any]) -> str:
    lead = f"{found['gain']:.3g} (standard error {found['error']:.2g})"
    if found["kept"] == SHORTEST:
        return (
            "Nothing was learned: no costs planned the held-out trips clearly better than the "
            "shortest route does, so the model's costs are uniform."
        )
    if found["kept"] != "model":
        return (
            f"Learned costs planned the held-out trips no better than the "
            f"{found['kept'].replace('_', ' ')}, so the model plans by that instead. It beats the "
            f"shortest route by {lead}."
        )
    if not found["clear"]:
        return (
            "The held-out trips are too few, or too mixed, to show that the model beats the "
            f"shortest route: its lead is {lead}. Give it more routes, or test it on others with "
            "`margem evaluate`."
        )
    return f"On held-out trips, the model beats the shortest route by {lead}."
