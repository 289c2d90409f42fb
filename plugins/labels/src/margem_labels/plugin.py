"""What this package registers with margem. Each component is imported on first use."""

import margem


@margem.hookimpl
def margem_tasks() -> dict[str, str]:
    return {
        "classify": "margem_labels.classify.task:Classify",
        "multilabel": "margem_labels.multilabel.task:Multilabel",
        "sequence": "margem_labels.sequence.task:Tagging",
        "matching": "margem_labels.matching.task:Matching",
        "choice": "margem_labels.choice.task:Choice",
    }


@margem.hookimpl
def margem_feature_maps() -> dict[str, str]:
    return {
        "classes": "margem_labels.classify.features:ClassFeatures",
        "labels": "margem_labels.multilabel.features:LabelFeatures",
        "chain": "margem_labels.sequence.features.chain:ChainFeatures",
        "pairs": "margem_labels.matching.features:PairFeatures",
        "candidates": "margem_labels.common.candidate_features:CandidateFeatures",
    }


@margem.hookimpl
def margem_oracles() -> dict[str, str]:
    return {
        "argmax": "margem_labels.common.argmax:Argmax",
        "label-tree": "margem_labels.multilabel.oracle:LabelTree",
        "viterbi": "margem_labels.sequence.viterbi:Viterbi",
        "assignment": "margem_labels.matching.oracle:Assignment",
    }


@margem.hookimpl
def margem_learners() -> dict[str, str]:
    return {
        "one-vs-rest": "margem_labels.multilabel.one_vs_rest:OneVsRest",
        "tree-svm": "margem_labels.multilabel.tree_svm:TreeSvm",
    }
