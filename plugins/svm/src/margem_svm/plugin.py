"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {
        "svm": "margem_svm.classify.svm:SVM",
        "max-margin": "margem_svm.structured.max_margin:MaxMargin",
        "cutting-plane": "margem_svm.structured.cutting_plane:CuttingPlane",
        "structured-smo": "margem_svm.structured.smo:StructuredSMO",
        "subgradient": "margem_svm.structured.subgradient:Subgradient",
    }
