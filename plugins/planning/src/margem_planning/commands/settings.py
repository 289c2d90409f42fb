"""Read `--set` for a command that reads route files but learns nothing."""

from collections.abc import Collection, Sequence
from typing import Any

import margem
from margem import cli


class _NoLearner(margem.Learner):
    """Stands in for the default learner, whose package need not be installed."""


def route_task(
    registry: margem.Registry, assignments: Sequence[str], used: Collection[str], **given: Any
) -> Any:
    """Return the route task with these settings, and refuse any that is not among the `used`."""
    for name in {text.partition("=")[0].strip() for text in assignments} - set(used):
        raise margem.InputError(
            f"--set {name} has no effect here, as nothing is learned; this takes {', '.join(used)}"
        )
    return (
        cli.compose(registry, "route", assignments, learner=_NoLearner(), **given)
        .composition()
        .task
    )
