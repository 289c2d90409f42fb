"""What this package registers. Each class is imported when its name is first used."""

import margem


@margem.hookimpl
def margem_tasks() -> dict[str, str]:
    return {"trees": "margem_trees.task:Trees"}


@margem.hookimpl
def margem_feature_maps() -> dict[str, str]:
    return {"arcs": "margem_trees.arcs:ArcFeatures"}


@margem.hookimpl
def margem_oracles() -> dict[str, str]:
    return {"spanning-tree": "margem_trees.arcs:SpanningTree"}


@margem.hookimpl
def margem_losses() -> dict[str, str]:
    return {"attachment": "margem_trees.arcs:Attachment"}


@margem.hookimpl
def margem_kernels() -> dict[str, str]:
    return {"laplacian": "margem_trees.general:Laplacian"}


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {"passive-aggressive": "margem_trees.general:PassiveAggressive"}
