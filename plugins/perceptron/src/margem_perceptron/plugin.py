"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {
        "perceptron": "margem_perceptron.perceptron:Perceptron",
        "fixed-margin": "margem_perceptron.fixed_margin:FixedMargin",
        "incremental-margin": "margem_perceptron.incremental_margin:IncrementalMargin",
        "zero-margin": "margem_perceptron.zero_margin:ZeroMargin",
        "delta-rule": "margem_perceptron.delta_rule:DeltaRule",
        "perturbed": "margem_perceptron.perturbed:Perturbed",
        "boosting": "margem_perceptron.boosting:Boosting",
    }
