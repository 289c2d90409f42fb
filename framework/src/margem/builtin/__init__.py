"""The core's own components, registered as any plugin's are."""

from margem.hookspecs import hookimpl


@hookimpl
def margem_losses() -> dict[str, str]:
    return {
        "hamming": "margem.builtin.losses:Hamming",
        "weighted-hamming": "margem.builtin.losses:WeightedHamming",
        "zero-one": "margem.builtin.losses:ZeroOne",
        "length": "margem.builtin.losses:Length",
    }
