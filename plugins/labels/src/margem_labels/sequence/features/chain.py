"""The features of a linear chain: each token's features with its tag, and each pair of tags.

    score(tags) = Σₜ rowₜ · W[:, tagₜ] + Σₜ link[tagₜ₋₁, tagₜ]

The weights are W, feature by feature, and then the links. Every token has one link that leads
to it, so the links also hold each tag's bias.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from margem import (
    CompositionError,
    FeatureMap,
    Floats,
    Ints,
    Matrix,
    Problem,
    Sparse,
    Stored,
    learned,
    limits,
    setting,
    sparse,
)
from margem_labels.columns.batches import mapped
from margem_labels.sequence.features import names, token_rows
from margem_labels.sequence.features.hashing import hashed
from margem_labels.sequence.features.numbering import Numbering
from margem_labels.sequence.features.templates import Templates, distinct_tokens
from margem_labels.sequence.features.token_rows import TokenRows
from margem_labels.sequence.sentence import FORMS, Sentence, lengths_of

_PACKED_SCORES = 2**22
"""A batch with more scores than this is scored one sentence at a time, to save memory."""


class ChainFeatures(FeatureMap):
    """A weight for each feature with each tag, and one for each pair of neighbouring tags."""

    structure = "sequence"

    templates: str = setting(
        "built-in", "The features made from words, such as 'built-in suffix5[0] word[-1]+col2[0]'."
    )
    min_count: int = setting(1, "Drop named and template features seen fewer times.", low=1)

    form: str = learned("numbers")
    width: int = learned(0)
    """The number of features."""
    squares: float = learned(0.0)
    """The usual squared length of a token's row, with values cut to the median size, or to 1."""
    capped_squares: float = learned(0.0)
    """The same with each value cut to 1, as the perceptron rescales larger ones."""
    keys: Ints = learned()
    """The key of each named or template feature."""
    text: np.ndarray = learned()
    """The names of named features as UTF-8, each ended by a zero."""
    grammar: dict[str, Any] = learned()
    """The templates in full, the columns of a token, and the values of each view."""

    revision = 2

    @classmethod
    def upgrade(cls, stored: Stored) -> None:
        """Revision 1 hashed names in another way, so make the keys again from the names."""
        if stored.learned["form"] == "names":
            found = hashed([_decoded(stored.learned["text"])])
            assert found is not None
            stored.learned["keys"] = found[1]

    def fit(self, task: Any, inputs: Sequence[Sentence], outputs: Sequence[Any]) -> list[TokenRows]:
        encoded = token_rows.without_zeros(self._lay_out(task, [inputs]))
        self.squares, self.capped_squares = token_rows.mean_squares([encoded])
        return encoded

    def fit_batches(self, task: Any, batches: Iterable[tuple[Any, Any]]) -> None:
        inputs = mapped(itemgetter(0), batches)
        self._lay_out(task, inputs)
        self.squares, self.capped_squares = token_rows.mean_squares(map(self.encode, inputs))

    def encode(self, inputs: Sequence[Sentence]) -> list[TokenRows]:
        if self.form == "numbers":
            if any(x.tokens.shape != (x.length, self.width) for x in inputs):
                raise ValueError("the tokens do not fit the features")
            return token_rows.of_matrices([x.tokens for x in inputs], self.width)
        if self.form == "names":
            found, _ = names.extract(inputs, self._numbering, grow=False)
        else:
            tokens = distinct_tokens(inputs, self._templates.width)
            found = self._templates.extract(inputs, *tokens, self._numbering.find)
        found = found.keeping(found.columns)
        return [found] if len(inputs) == 1 else found.split(lengths_of(inputs))

    def scores(self, x: TokenRows, weights: Floats) -> Floats:
        starts, columns, values, _, full = x
        n_tags = self.channels
        if len(weights) != self.size:
            raise ValueError("the weights do not fit the features")
        if full or n_tags == 1:
            end = self.width * n_tags
            table = x.matrix(self.width).dot(weights[:end].reshape(self.width, n_tags))
            return np.concatenate((table.ravel(), weights[end:]))
        scores = np.empty((len(starts) - 1) * n_tags + (n_tags + 1) ** 2)
        token_rows.score(starts, columns, values, weights, n_tags, scores)
        return scores

    def scores_many(
        self, encoded: Sequence[TokenRows], chunk: Ints, weights: Floats
    ) -> Iterable[Floats]:
        if len(chunk) == 1:
            return [self.scores(encoded[chunk.item()], weights)]
        sentences, n_tags = [encoded[number] for number in chunk.tolist()], self.channels
        sizes = np.array([len(x[0]) - 1 for x in sentences]) * n_tags + (n_tags + 1) ** 2
        plain = type(self).scores is ChainFeatures.scores and len(weights) == self.size
        if not (plain and n_tags > 1 and 0 < sizes.sum() <= _PACKED_SCORES):
            return super().scores_many(encoded, chunk, weights)
        packed = sparse.Packed(np.append(0, sizes.cumsum()), np.empty(sizes.sum()))
        if sentences[0].full:
            end, table = self.width * n_tags, np.concatenate([x[3] for x in sentences])
            tokens = table.dot(weights[:end].reshape(self.width, n_tags))
            token_rows.follow_with_links(tokens.ravel(), weights[end:], *packed.arrays)
        else:
            joined, bounds = token_rows.batch(sentences)
            token_rows.score_all(*joined[:3], bounds, weights, n_tags, *packed.arrays)
        return packed

    def features(self, x: TokenRows, parts: Sparse) -> Sparse:
        index, amounts = parts
        return token_rows.features(x[0], x[1], x[2], index, amounts, self.channels, self.width)

    def features_many(self, encoded: Sequence[TokenRows], parts: sparse.Rows) -> sparse.Rows:
        joined, bounds = token_rows.batch(encoded)
        found = token_rows.features_all(*joined[:3], bounds, *parts, self.channels, self.width)
        return sparse.Rows(*found)

    def sites(self, x: TokenRows) -> Matrix:
        return x.matrix(self.width)

    def natural_rate(self, problem: Problem) -> float:
        """Let one step move a token's score, with its two links, by about a unit of loss."""
        return 1 / (2 + self.capped_squares)

    def natural_slack_cost(self, problem: Problem) -> float:
        """Let an example move a token's score by a few units of loss at most."""
        return 1.0 if problem.kernel and not problem.kernel.linear else 3 / (2 + self.squares)

    def attributes(self, weights: Floats) -> dict[str, Any]:
        end = self.width * self.channels
        links = weights[end : self.size].reshape(self.channels + 1, -1)
        return {"coef_": weights[:end].reshape(self.width, self.channels).T, "transitions_": links}

    def feature_names(self, numbers: Ints | None = None) -> list[str]:
        """Name some of the columns of `coef_`, or all."""
        numbers = np.arange(self.width) if numbers is None else numbers
        if self.form == "names":
            return [self._names[number] for number in numbers.tolist()]
        if self.form == "words":
            return [self._templates.name(key) for key in self.keys[numbers].tolist()]
        return [f"column {number}" for number in numbers.tolist()]

    def verify(self) -> None:
        whole = type(self.width) is type(self.channels) is int
        if not (whole and self.form in FORMS and self.width >= 0 and self.channels > 0):
            raise ValueError("the chain's shape is not valid")
        if self.size != self.width * self.channels + (self.channels + 1) ** 2:
            raise ValueError("the chain does not fit its weights")
        if self.form != "numbers" and (self.keys.dtype, self.keys.shape) != (int, (self.width,)):
            raise ValueError("the chain does not fit its features")
        if self.form == "names" and np.count_nonzero(self.text == 0) != self.width:
            raise ValueError("the features do not fit their names")
        if self.form == "words":
            _ = self._templates

    def _lay_out(self, task: Any, batches: Iterable[Sequence[Sentence]]) -> list[TokenRows]:
        """Settle the features and the number of weights, and return one batch encoded."""
        self.form, self.width, self.channels = task.form, task.width, len(task.classes_)
        if self.form != "words" and self.templates != "built-in":
            raise CompositionError(f"templates need sentences that are each {FORMS['words']}")
        if self.form == "numbers":
            encoded = self.encode(next(iter(batches)))
        else:
            encoded = self._number_features(batches, task.width)
        self.size = self.width * self.channels + (self.channels + 1) ** 2
        what = f"weights for {self.width:,} features and {self.channels:,} tags"
        limits.check(
            self.size, limits.MODEL_BYTES // 8, what, "Check the tags, or raise min_count."
        )
        return encoded

    def _number_features(
        self, batches: Iterable[Sequence[Sentence]], columns: int
    ) -> list[TokenRows]:
        """Number the features that are seen often enough, and return the last batch's rows."""
        numbering, counts, seen = Numbering(np.empty(0, np.int64)), np.zeros(0, int), list[str]()
        parsed: Iterable[Any] = ((inputs, None) for inputs in batches)
        if self.form == "words":
            parsed = mapped(lambda inputs: (inputs, distinct_tokens(inputs, columns)), batches)
            distinct = (tokens for _, (tokens, _) in parsed)
            self._templates = Templates(self.templates, columns, batches=distinct, composes=True)
            self.grammar = self._templates.saved()
        for inputs, tokens in parsed:
            if tokens:
                found = self._templates.extract(inputs, tokens[0], tokens[1], numbering.add)
            else:
                found, new = names.extract(inputs, numbering, grow=True)
                seen += new
            if self.min_count > 1:
                earlier, counts = counts, np.bincount(found.columns, minlength=numbering.count)
                counts[: len(earlier)] += earlier
        kept = np.ones(numbering.count, bool)
        if self.min_count > 1:
            kept = counts >= self.min_count
            numbers = np.where(kept, kept.cumsum(dtype=np.int32) - 1, -1)
            found = found.keeping(numbers[found.columns])
        self.keys, self.width = numbering.keys[kept], int(kept.sum())
        if self.form == "names":
            self.text = np.frombuffer("\0".join([*compress(seen, kept), ""]).encode(), np.uint8)
        return found.split(lengths_of(inputs))

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(self.keys)

    @cached_property
    def _templates(self) -> Templates:
        return Templates(**self.grammar)

    @cached_property
    def _names(self) -> list[str]:
        return _decoded(self.text)


def _decoded(text: np.ndarray) -> list[str]:
    return text.tobytes().decode(errors="replace").split("\0")[:-1]
