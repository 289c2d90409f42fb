"""A customizable contraction hierarchy: the order of its nodes, its arcs and its queries."""
