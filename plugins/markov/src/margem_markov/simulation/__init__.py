"""The models, from plain p and q to chances that vary, and how each is run."""
