"""Feature maps for cells, edges and turns."""
