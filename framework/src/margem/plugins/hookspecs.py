"""The hooks that a plugin implements. These docstrings are the reference.

Each hook returns a mapping from a name to a class, or to a `"module:Class"` string. A string is
imported only when its name is used, which keeps start-up quick.
"""

from collections.abc import Mapping
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("margem")
hookimpl = pluggy.HookimplMarker("margem")


@hookspec
def margem_tasks() -> Mapping[str, Any] | None:
    """Name `margem.Task` classes: a kind of output with its defaults, files, metrics, picture."""


@hookspec
def margem_feature_maps() -> Mapping[str, Any] | None:
    """Name `margem.FeatureMap` classes: from weights and an input to a score per part."""


@hookspec
def margem_losses() -> Mapping[str, Any] | None:
    """Name `margem.Loss` classes: what each wrong part costs during training."""


@hookspec
def margem_oracles() -> Mapping[str, Any] | None:
    """Name `margem.Oracle` classes: from a score per part to the best output."""


@hookspec
def margem_learners() -> Mapping[str, Any] | None:
    """Name `margem.Learner` classes: from a composed problem to weights."""


@hookspec
def margem_kernels() -> Mapping[str, Any] | None:
    """Name `margem.Kernel` classes: inner products between rows."""


@hookspec
def margem_commands() -> Mapping[str, Any] | None:
    """Name `click.Command` objects, which become `margem NAME`.

    `margem --help` imports each one, so its module should import NumPy only inside the command.
    """


HOOKS = {
    "task": "margem_tasks",
    "features": "margem_feature_maps",
    "loss": "margem_losses",
    "oracle": "margem_oracles",
    "learner": "margem_learners",
    "kernel": "margem_kernels",
    "command": "margem_commands",
}
