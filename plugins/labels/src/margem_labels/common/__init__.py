"""Base classes and measures that several tasks share."""
