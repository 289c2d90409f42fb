"""What the tasks on rows of a table share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margem import InputError, Task, learned
from margem_labels import matrices


class RowTask(Task):
    """A task whose input is one row of an array, sparse matrix or data frame."""

    n_features_in_: int = learned(0)
    names: list[str] | None = learned()

    @property
    def feature_names_in_(self) -> np.ndarray | None:
        return None if self.names is None else np.array(self.names, object)

    def fit_inputs(self, X: Any) -> matrices.Rows:
        matrix = matrices.checked(X)
        names = list(getattr(X, "columns", ()))
        self.names = names if names and all(isinstance(name, str) for name in names) else None
        self.n_features_in_ = matrix.shape[1]
        return matrices.Rows(matrix)

    def inputs(self, X: Any) -> Sequence[Any]:
        matrix = matrices.checked(X)
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but Model is expecting "
                f"{self.n_features_in_} features as input"
            )
        return matrices.Rows(matrix)

    def estimator_tags(self, tags: Any) -> None:
        from sklearn.utils import ClassifierTags

        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
