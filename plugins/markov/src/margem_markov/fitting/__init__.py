"""Maximum-likelihood fits of the models to a history."""
