"""Pictures of histories."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from margem_markov.comparison.comparison import clustering_over_time
from margem_markov.graphs.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase


def draw_histories(figure: FigureBase, histories: Mapping[str, History]) -> None:
    """Draw each history's density, edge lifetimes and clustering."""
    if figure.figure is figure:
        figure.figure.set_size_inches(13, 4)
    density, lifetime, clustering = figure.subplots(1, 3)
    for name, history in histories.items():
        _line(density, history.densities(), name)
        counts = np.bincount(history.lifetimes(), minlength=2)[1:]
        lasting = np.cumsum(counts[::-1])[::-1] / max(1, counts.sum())
        lifetime.plot(np.arange(1, len(counts) + 1), lasting, marker=".")
        clustering.plot(*clustering_over_time(history), linewidth=1)
    density.set(title="Density", xlabel="step", ylim=(0, None))
    lifetime.set(title="Edge lifetimes", xlabel="steps", ylabel="share that last this long")
    if any(len(history.codes) for history in histories.values()):
        lifetime.set_yscale("log")
        lifetime.yaxis.set_major_formatter("{x:g}")
        lifetime.yaxis.set_minor_formatter("")
    clustering.set(title="Clustering", xlabel="step")
    for axes in density, lifetime, clustering:
        axes.locator_params("x", nbins=5, integer=True)
    density.legend()


def draw_run(figure: Figure, edges: np.ndarray, expected: np.ndarray) -> None:
    """Draw a simulation's edge count beside its exact expectation."""
    figure.set_size_inches(7, 4)
    axes = figure.subplots()
    _line(axes, edges, "simulated")
    _line(axes, expected, "expected")
    axes.set(title="Edges", xlabel="step")
    axes.legend()


def _line(axes: Axes, values: np.ndarray, label: str) -> None:
    """Plot at most 400 points, each the mean of a block of steps."""
    starts = np.arange(0, len(values), -(-len(values) // 400))
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    axes.plot(starts, means, label=label, linewidth=1.2)
