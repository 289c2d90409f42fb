"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_kernels() -> dict[str, str]:
    return {
        "linear": "margem_kernels.standard:Linear",
        "polynomial": "margem_kernels.standard:Polynomial",
        "poly": "margem_kernels.standard:Polynomial",
        "rbf": "margem_kernels.standard:RBF",
        "sigmoid": "margem_kernels.standard:Sigmoid",
        "precomputed": "margem_kernels.precomputed:Precomputed",
        "product": "margem_kernels.product:Product",
    }
