"""The sequence task."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from margem import (
    Data,
    Demo,
    Floats,
    InputError,
    Ints,
    Model,
    Sparse,
    Task,
    learned,
    setting,
    sparse,
)
from margem_labels.sequence import chunks, conll, report, sentence
from margem_labels.sequence.sentence import Sentence, lengths_of, list_all_parts, list_parts
from margem_labels.sequence.tags import Tags, classes_of, declared, flattened, links, marked

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_ONES = np.ones(1024)


class Tagging(Task):
    """Give each token of a sentence a tag."""

    structure = "sequence"
    gives = {"labels"}
    defaults = {
        "features": "chain",
        "oracle": "viterbi",
        "loss": "hamming",
        "learner": "perceptron",
    }
    presets = {"perceptron": {"loss_augmented": True, "max_passes": 20}}
    packages = {"perceptron": "margem-perceptron"}

    tags: Any = setting(None, "Tags to keep even if the training data lacks them.")
    forbidden: Any = setting(
        None, "Pairs of tags that may not follow each other; None is a sentence's start or end."
    )
    chunk_rules: bool = setting(
        True, "With tags such as B-NP, forbid ill-formed chunks if the training data has none."
    )
    label: Any = setting(
        None, "The tags' column in files, from 1 or by CoNLL-U name; the last, or upos, if None."
    )
    columns: Any = setting(
        None, "The features' columns, the word's first; those before the tags, or form, if None."
    )

    classes_: np.ndarray = learned()
    banned: np.ndarray = learned()
    """The table of links, true where one is forbidden."""
    form: str = learned()
    width: int = learned(0)
    """The columns of a token, where its form has any."""

    @cached_property
    def barriers(self) -> Floats:
        return np.ascontiguousarray(np.where(self.banned, -np.inf, 0.0))

    def verify(self) -> None:
        square = self.banned.shape == (len(self.classes_) + 1,) * 2 and len(self.classes_)
        if not (square and self.form in sentence.FORMS and type(self.width) is int):
            raise ValueError("the tags do not fit their transitions")

    # Examples

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[list[Sentence], list[Ints]]:
        sentences = sentence.listed(X, "X")
        lengths = np.array(list(map(sentence.length_of, sentences)), np.int64)
        given = flattened(y, lengths.tolist())
        if not given.found:
            raise InputError("the training data has no tokens; give at least one tagged sentence")
        more = (declared(group, given.found) for group in (self.tags, classes))
        self.classes_ = classes_of(given.found, *more)
        self.form, self.width = sentence.form_of(sentences)
        self.banned = marked(self.forbidden or (), self.classes_)
        if self.chunk_rules and (scheme := chunks.scheme_of(self.classes_.tolist())):
            used = np.zeros_like(self.banned)
            used[links(given.numbered(self.classes_), lengths, len(self.classes_))] = True
            self.banned |= chunks.ruled_out(scheme, used)
        return self.inputs(sentences), self._outputs(given, lengths)

    def inputs(self, X: Any) -> list[Sentence]:
        form, width, barriers = self.form, self.width, self.barriers
        found = []
        for number, given in enumerate(sentence.listed(X, "X")):
            tokens = sentence.checked(given, number, form, width)
            found.append(Sentence(tokens, sentence.length_of(tokens), barriers))
        return found

    def outputs(self, inputs: Sequence[Sentence], y: Any) -> list[Ints]:
        lengths = lengths_of(inputs)
        return self._outputs(flattened(y, lengths.tolist()), lengths)

    def _outputs(self, given: Tags, lengths: Ints) -> list[Ints]:
        """Number the tags, refusing those that the oracle could never return."""
        flat, ends, names = given.numbered(self.classes_), lengths.cumsum(), self.part_labels()
        if (flat < 0).any():
            place = flat.argmin()
            raise InputError(
                f"sentence {ends.searchsorted(place, 'right') + 1} has the new tag "
                f"{given.found[given.places[place]]!r}; declare every tag in tags or classes"
            )
        earlier, later = links(flat, lengths, len(names))
        if (broken := self.banned[earlier, later]).any():
            place = broken.argmax()
            number = np.flatnonzero(lengths)[(later[:place] == len(names)).sum()]
            first, second = [*names, "(start)"][earlier[place]], [*names, "(end)"][later[place]]
            raise InputError(
                f"sentence {number + 1} has the forbidden transition {first!r} to {second!r}; "
                "correct its tags, or change forbidden or chunk_rules"
            )
        return [flat[end - size : end] for size, end in zip(lengths, ends, strict=True)]

    def answers(self, inputs: Sequence[Sentence], outputs: Sequence[Ints]) -> list[list[Any]]:
        names = np.fromiter(self.part_labels(), object)
        return [names[tags].tolist() for tags in outputs]

    # Parts

    def parts(self, x: Sentence, output: Ints) -> Sparse:
        parts = np.empty(2 * len(output) + 1, np.int64)
        count = list_parts(output, len(x.barriers) - 1, parts)
        return parts[:count], _ONES[:count] if count < len(_ONES) else np.ones(count)

    def parts_many(self, inputs: Sequence[Sentence], outputs: Sequence[Ints]) -> sparse.Rows:
        bounds = np.cumsum([0, *map(len, outputs)])
        starts, parts = list_all_parts(np.concatenate(outputs), bounds, len(self.classes_))
        return sparse.Rows(starts, parts, np.ones(len(parts)))

    def counted(self, x: Sentence, n_parts: int) -> int:
        return x.length * len(self.classes_)

    def part_labels(self) -> list[Any]:
        return list(self.classes_.tolist())

    def same(self, output: Ints, other: Ints) -> bool:
        return output.tobytes() == other.tobytes()

    def admits(self, x: Sentence, output: Ints) -> bool:
        return len(output) == x.length

    # Results

    def score(
        self, inputs: Sequence[Sentence], y: Any, predictions: Any, weights: Floats | None = None
    ) -> float:
        """Return the share of tokens with the right tag."""
        lengths = _some_tokens(inputs)
        _, true, predicted = report.compare(y, predictions, lengths)
        shares = None if weights is None else weights.repeat(lengths)
        return float(np.average(true == predicted, weights=shares))

    def evaluate(self, model: Model, data: Data, predictions: Any) -> dict[str, Any]:
        return report.evaluate(data.y, predictions, _some_tokens(self.inputs(data.X)))

    def describe(self, model: Model) -> dict[str, Any]:
        return report.describe(model)

    def draw(self, figure: FigureBase, model: Model, data: Data, predictions: Any) -> None:
        from margem_labels.sequence import picture

        picture.draw(figure, model, data, predictions)

    def demo(self) -> Demo:
        from margem_labels.sequence.demo import notes

        title = "Finding people, places and times in generated travel notes"
        return Demo(title, Data(*notes(300, seed=0)), Data(*notes(200, seed=1)))

    # Files

    def read(self, paths: Sequence[Path], layout: dict[str, Any] | None, answers: bool) -> Data:
        if self.form not in (None, "words"):
            raise InputError(
                f"this model takes each sentence as {sentence.FORMS[self.form]}, "
                "which a CoNLL file does not hold; pass X in Python"
            )
        parsed = [conll.parse(path) for path in paths]
        layout = layout or conll.choose(parsed[0], self.label, self.columns, self.width or None)
        return conll.read(parsed, layout, answers)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        conll.write(path, data, predictions)


def _some_tokens(inputs: Sequence[Sentence]) -> Ints:
    if not (lengths := lengths_of(inputs)).any():
        raise InputError("there are no tokens to score; give at least one")
    return lengths
