"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_tasks() -> dict[str, str]:
    return {
        "route": "margem_planning.task:RouteTask",
    }


@margem.hookimpl
def margem_feature_maps() -> dict[str, str]:
    return {
        "route": "margem_planning.costs.features:RouteFeatures",
    }


@margem.hookimpl
def margem_oracles() -> dict[str, str]:
    return {
        "astar": "margem_planning.oracles:AStar",
        "dijkstra": "margem_planning.oracles:Dijkstra",
        "bellman-ford": "margem_planning.oracles:BellmanFord",
        "bellman": "margem_planning.oracles:Bellman",
        "primal-lp": "margem_planning.oracles:PrimalProgram",
        "dual-lp": "margem_planning.oracles:DualProgram",
    }


@margem.hookimpl
def margem_commands() -> dict[str, str]:
    return {
        "plan": "margem_planning.commands.plan:plan",
        "trips": "margem_planning.commands.trips:trips",
        "trust": "margem_planning.commands.trust:trust",
    }
