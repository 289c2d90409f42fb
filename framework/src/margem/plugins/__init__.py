"""Find components by name, and compose them."""
