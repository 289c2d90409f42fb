"""What this package registers with margem."""
