"""Draw maps beside their costs, with the observed, planned and shortest routes."""

from margem_planning.pictures.scenes import Scene, draw, draw_scenes

__all__ = ["Scene", "draw", "draw_scenes"]
