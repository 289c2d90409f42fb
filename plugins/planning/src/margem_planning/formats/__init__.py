"""Read maps and routes from files, and write routes and cost surfaces."""

from margem_planning.formats.map_values import write_surface
from margem_planning.formats.reading import read
from margem_planning.formats.writing import write

__all__ = ["read", "write", "write_surface"]
