"""Pictures of a comparison and of a run."""

from typing import TYPE_CHECKING

import numpy as np

from margem_markov.reports import effects
from margem_markov.reports.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase

_MOST_BARS = 10


def draw_comparison(figure: FigureBase, comparison: Comparison) -> None:
    """Draw eight statistics of each history. Two stand in where there is no period or no group."""
    if figure.figure is figure:
        figure.figure.set_size_inches(15, 7.5)
    dynamics, profiles = comparison.dynamics, comparison.profiles
    panels = figure.subplots(2, 4).ravel()
    contacts, pairs, period, mixing, lengths, gaps, triangles, reach = panels
    periodic, grouped = dynamics.period.slots > 1, len(dynamics.groups) > 1
    for name, profile in profiles.items():
        _line(contacts, profile.contacts, name)
        _line(pairs, np.cumsum(profile.new_pairs), name)
        _line(triangles, np.cumsum(profile.triangles), name)
        _line(reach, profile.reach, name)
        _tail(lengths, profile.lengths, "Lengths of spells", "steps")
        _tail(gaps, profile.gaps, "Gaps between a pair's spells", "steps")
        if periodic:
            period.plot(profile.by_slot, linewidth=1.2)
        else:
            _tail(period, profile.by_node, "Contacts of a node", "contacts")
        if not grouped:
            _tail(mixing, profile.by_pair, "Contacts of a pair", "contacts")
    contacts.set(title="Contacts in a step", xlabel="step")
    pairs.set(title="Distinct pairs so far", xlabel="step")
    triangles.set(title="Triangles so far", xlabel="step")
    reach.set(title="Reach of a contagion", xlabel="steps since it began", ylabel="share of nodes")
    for axes in contacts, pairs, triangles, reach:
        axes.set_ylim(bottom=0)
        axes.locator_params("x", nbins=5, integer=True)
    if periodic:
        names = effects.slot_names(dynamics)
        ticks = range(0, len(names), -(-len(names) // 7))
        period.set_xticks(ticks, [names[at] for at in ticks], rotation=30, ha="right")
        period.set(title="Contacts over the period", ylabel="mean in a step", ylim=(0, None))
    if grouped:
        _mixing(mixing, comparison)
    pairs.legend()
    figure.supxlabel(" ".join(comparison.notes), fontsize="medium")


def draw_run(figure: Figure, edges: np.ndarray, expected: np.ndarray | None) -> None:
    """Draw a simulation's edge count, beside its exact expectation where that is known."""
    figure.set_size_inches(7, 4)
    axes = figure.subplots()
    _line(axes, edges, "simulated")
    if expected is not None:
        _line(axes, expected, "expected")
    axes.set(title="Edges", xlabel="step")
    axes.legend()


def _mixing(axes: Axes, comparison: Comparison) -> None:
    """Draw the share of the contacts between the pairs of groups that have the most."""
    dynamics, profiles = comparison.dynamics, comparison.profiles.values()
    shares = np.array([p.mixing.ravel() / (p.mixing.sum() or 1) for p in profiles])
    possible = np.flatnonzero(dynamics.groups.possible_edges(dynamics.pairs))
    cells = possible[np.argsort(-shares.max(axis=0)[possible], kind="stable")[:_MOST_BARS]]
    rows, height = np.arange(len(cells)), 0.8 / len(shares)
    for number, share in enumerate(shares):
        axes.barh(rows - 0.4 + (number + 0.5) * height, share[cells], height)
    names = [str(name)[:16] for name in dynamics.groups.names]
    link = "→" if dynamics.pairs.ordered else "–"
    ends = zip(*np.divmod(cells, len(names)), strict=True)
    axes.set_yticks(rows, [f"{names[a]} {link} {names[b]}" for a, b in ends])
    axes.invert_yaxis()
    part = f" (top {len(cells)})" * (len(cells) < len(possible))
    axes.set(title=f"Mixing of groups{part}", xlabel="share of contacts")


def _tail(axes: Axes, values: np.ndarray, title: str, unit: str) -> None:
    """Plot the share of the values that are at least each size, on logarithmic axes."""
    sizes, counts = np.unique(values[values > 0], return_counts=True)
    shares = np.cumsum(counts[::-1])[::-1] / max(1, len(values))
    axes.plot(sizes, shares, linewidth=1.2, marker="." if len(sizes) < 30 else "")
    axes.set(title=title, xlabel=unit, ylabel="share with at least this many")
    if len(sizes):
        # Within one decade a logarithmic axis might have no label at all.
        wide = axes.dataLim.x1 >= 10 * axes.dataLim.x0
        axes.set(xscale="log" if wide else "linear", yscale="log")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")


def _line(axes: Axes, values: np.ndarray, label: str) -> None:
    """Plot at most 300 points, each the mean of a block of steps."""
    starts = np.arange(0, len(values), -(-len(values) // 300))
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    axes.plot(starts, means, label=label, linewidth=1.2)
