"""From scores of parts to outputs. Nothing here knows of weights."""
