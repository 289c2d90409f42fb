"""Turn observed tracks into trips and the routes that they took."""
