"""CoNLL and CoNLL-U files."""
