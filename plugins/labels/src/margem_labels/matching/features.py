"""Each pair's own numbers as its features."""

from collections.abc import Sequence
from typing import Any

from margem_labels.common.candidate_features import CandidateFeatures


class PairFeatures(CandidateFeatures):
    """One weight for each feature. All assignments have equally many pairs, so there is no bias."""

    structure = "pairs"

    def encode(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return [x.features for x in inputs]
