"""The markov task and its components, which connect the models to margem's learners."""
