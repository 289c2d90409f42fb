"""The work of `margem plan`."""

from margem_planning.plans.request import Request, run

__all__ = ["Request", "run"]
