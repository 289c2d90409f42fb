"""Tagging: a label for each token, with scores on the links between neighbours."""
