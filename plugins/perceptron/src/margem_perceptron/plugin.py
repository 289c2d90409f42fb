"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {
        "perceptron": "margem_perceptron.online.perceptron:Perceptron",
        "fixed-margin": "margem_perceptron.online.margin_learners:FixedMargin",
        "incremental-margin": "margem_perceptron.online.margin_learners:IncrementalMargin",
        "zero-margin": "margem_perceptron.online.zero_margin:ZeroMargin",
        "delta-rule": "margem_perceptron.online.delta_rule:DeltaRule",
        "perturbed": "margem_perceptron.perturbed:Perturbed",
        "boosting": "margem_perceptron.boosting:Boosting",
    }
