"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_tasks() -> dict[str, str]:
    return {"markov": "margem_markov.learning.task:Markov"}


@margem.hookimpl
def margem_feature_maps() -> dict[str, str]:
    return {"graph-statistics": "margem_markov.learning.features:GraphStatistics"}


@margem.hookimpl
def margem_oracles() -> dict[str, str]:
    return {"simulator": "margem_markov.learning.components:Simulator"}


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {"likelihood": "margem_markov.learning.components:Likelihood"}


@margem.hookimpl
def margem_commands() -> dict[str, str]:
    return {"markov": "margem_markov.commands:markov"}
