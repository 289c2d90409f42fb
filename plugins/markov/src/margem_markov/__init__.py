"""Edge-Markov graphs: simulate them and learn their dynamics. Names load on first use."""

from typing import TYPE_CHECKING

import margem

if TYPE_CHECKING:
    from margem_markov.comparison import compare as compare
    from margem_markov.estimation import Estimate as Estimate
    from margem_markov.estimation import estimate as estimate
    from margem_markov.features import GraphStatistics as GraphStatistics
    from margem_markov.graph import Graph as Graph
    from margem_markov.graph import as_graph as as_graph
    from margem_markov.history import History as History
    from margem_markov.logs import read_edges as read_edges
    from margem_markov.logs import read_log as read_log
    from margem_markov.logs import write_edges as write_edges
    from margem_markov.logs import write_log as write_log
    from margem_markov.measures import clustering as clustering
    from margem_markov.measures import degree as degree
    from margem_markov.measures import local_clustering as local_clustering
    from margem_markov.simulation import random_graph as random_graph
    from margem_markov.simulation import simulate as simulate
    from margem_markov.simulation import stationary_density as stationary_density
else:
    __all__, __getattr__, __dir__ = margem.lazy_names(
        __name__,
        {
            "comparison": "compare",
            "estimation": "Estimate estimate",
            "features": "GraphStatistics",
            "graph": "Graph as_graph",
            "history": "History",
            "logs": "read_edges read_log write_edges write_log",
            "measures": "clustering degree local_clustering",
            "simulation": "random_graph simulate stationary_density",
        },
    )
