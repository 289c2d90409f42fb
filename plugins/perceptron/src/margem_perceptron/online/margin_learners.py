"""The fixed-margin and incremental-margin perceptrons (Coelho 2015, §1.2, §1.3, §4.3 and §4.4).

The first finds w with w·d ≥ γ‖w‖ for every difference d. Where one falls short,
w ← (1 - ηγ/‖w‖)·w + η·d, which ends after at most (R² - γ²)/(γ* - γ)² updates if the largest
margin γ* is above γ. The second maximises γ, by running the first at growing margins.
"""

from typing import Any

from margem import Floats, Report, setting
from margem_perceptron.online.margin_search import MarginSearch


class FixedMargin(MarginSearch):
    """Keep every example at least a given distance from the boundary."""

    margin: float = setting(
        0.1, "The distance to keep. If the data has no such margin, its largest is kept.", low=0
    )

    def target(self, reached: float, failed: float, most: float) -> float:
        return float(self.margin) if self.margin < most else super().target(reached, most, most)

    def satisfied(self, reached: Floats, failed: Floats, most: Floats) -> Any:
        enough = (reached > 0) & (reached >= self.margin * (1 - 1e-9))
        return enough | ((most <= self.margin) & super().satisfied(reached, most, most))

    def conclude(self, report: Report, reached: float, proved: bool) -> None:
        report.converged = bool(reached >= self.margin * (1 - 1e-9))
        if not report.converged:
            found = "has no margin" if self.bounds[:, 2].min() < self.margin else "gave no margin"
            report.reason = f"the data {found} of {self.margin:g}; reached {reached:.6g}"


class IncrementalMargin(MarginSearch):
    """Find the largest margin through a series of fixed-margin perceptrons."""
