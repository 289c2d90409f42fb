"""Edge-Markov graphs: simulate them and learn their dynamics. Names load on first use."""

from typing import TYPE_CHECKING

import margem

if TYPE_CHECKING:
    from margem_markov.fitting.estimation import Estimate as Estimate
    from margem_markov.fitting.estimation import estimate as estimate
    from margem_markov.formats.logs import read_edges as read_edges
    from margem_markov.formats.logs import read_log as read_log
    from margem_markov.formats.writing import write_edges as write_edges
    from margem_markov.formats.writing import write_log as write_log
    from margem_markov.graphs.graph import Graph as Graph
    from margem_markov.graphs.graph import as_graph as as_graph
    from margem_markov.graphs.history import History as History
    from margem_markov.graphs.measures import clustering as clustering
    from margem_markov.graphs.measures import degree as degree
    from margem_markov.graphs.measures import local_clustering as local_clustering
    from margem_markov.graphs.pairs import Groups as Groups
    from margem_markov.graphs.pairs import Pairs as Pairs
    from margem_markov.learning.features import GraphStatistics as GraphStatistics
    from margem_markov.learning.histories import fit_history as fit_history
    from margem_markov.reports.comparison import compare as compare
    from margem_markov.simulation.chain import random_graph as random_graph
    from margem_markov.simulation.chain import simulate as simulate
    from margem_markov.simulation.chain import stationary_density as stationary_density
    from margem_markov.simulation.dynamics import Dynamics as Dynamics
    from margem_markov.simulation.hazard import Hazard as Hazard
    from margem_markov.simulation.schedule import Attendance as Attendance
    from margem_markov.simulation.schedule import Period as Period
else:
    __all__, __getattr__, __dir__ = margem.lazy_names(
        __name__,
        {
            "reports.comparison": "compare",
            "fitting.estimation": "Estimate estimate",
            "learning.features": "GraphStatistics",
            "graphs.graph": "Graph as_graph",
            "graphs.history": "History",
            "graphs.pairs": "Groups Pairs",
            "simulation.dynamics": "Dynamics",
            "simulation.hazard": "Hazard",
            "simulation.schedule": "Attendance Period",
            "learning.histories": "fit_history",
            "formats.logs": "read_edges read_log",
            "formats.writing": "write_edges write_log",
            "graphs.measures": "clustering degree local_clustering",
            "simulation.chain": "random_graph simulate stationary_density",
        },
    )
