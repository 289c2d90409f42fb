"""The incremental-margin perceptron (Coelho 2015, §1.3 and §4.4).

Maximise γ subject to w·d ≥ γ‖w‖ for every difference d, by running the fixed-margin perceptron
at growing margins, each from the weights of the last, and bisecting once one is out of reach.
"""

from margem import Report
from margem_perceptron.margin_search import MarginSearch


class IncrementalMargin(MarginSearch):
    """Find the largest margin through a series of fixed-margin perceptrons."""

    def conclude(self, report: Report, reached: float, proved: bool) -> None:
        report.converged = proved
        if not proved:
            report.reason = "found no larger margin, but did not prove that there is none"
