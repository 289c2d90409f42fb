"""Describe plugins, components and settings, from the components' own declarations."""

import inspect
from typing import Any

from margem.errors import CompositionError, nearest
from margem.plugins.hookspecs import HOOKS
from margem.registry import Registry


def overview(registry: Registry) -> dict[str, Any]:
    """List every plugin and component, and everything that is wrong with them."""
    components = [
        {
            "kind": kind,
            "name": name,
            "plugin": registry.plugin_of(kind, name).name,
            "summary": _summary(found),
        }
        for kind in HOOKS
        for name, found in registry.usable(kind).items()
    ]
    return {
        "plugins": [plugin._asdict() for plugin in registry.plugins],
        "components": components,
        "blocked": sorted(registry.blocked),
        "problems": registry.problems(),
    }


def details(registry: Registry, name: str) -> dict[str, Any]:
    """Describe the components called `name`; "problem" and "run" are the shared options."""
    from margem.plugins.kinds import BASES
    from margem.training.options import ProblemOptions, RunOptions

    shared = {"problem": ProblemOptions, "run": RunOptions}
    found = {
        f"{kind} {name}": registry.get(kind, name) for kind in BASES if name in registry.names(kind)
    }
    if name in shared:
        found[f"{name} options"] = shared[name]
    if not found:
        known = [*shared, *(known for kind in BASES for known in registry.names(kind))]
        raise CompositionError(f"no component is called {name!r}. {nearest(name, known)}")
    return {label: describe(component) for label, component in found.items()}


def describe(component: Any) -> dict[str, Any]:
    """Describe one component class."""
    from margem.contracts.capabilities import capabilities
    from margem.contracts.fields import rules

    default = component()
    return {
        "summary": _summary(component),
        "structure": component.structure,
        "needs": sorted(default.needed()),
        "gives": sorted(capabilities(default)),
        "refuses": sorted(component.refuses),
        "defaults": dict(getattr(component, "defaults", {})),
        "settings": [
            {
                "name": key,
                "default": repr(getattr(default, key)),
                "takes": str(rule),
                "help": rule.help,
            }
            for key, rule in rules(component).items()
        ],
    }


def _summary(component: Any) -> str:
    text = getattr(component, "help", None) or inspect.getdoc(component) or ""
    return " ".join(inspect.cleandoc(text).split("\n\n")[0].split())
