"""The core's own components, registered as any plugin's are."""

from margem.plugins.hookspecs import hookimpl


@hookimpl
def margem_losses() -> dict[str, str]:
    return {
        "hamming": "margem.inference.losses:Hamming",
        "weighted-hamming": "margem.inference.losses:WeightedHamming",
        "zero-one": "margem.inference.losses:ZeroOne",
        "length": "margem.inference.losses:Length",
    }
