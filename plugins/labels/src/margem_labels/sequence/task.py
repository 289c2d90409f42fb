"""The sequence task."""

from collections.abc import Iterable, Sequence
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
    Stored,
    Task,
    learned,
    setting,
    sparse,
)
from margem_labels.columns import coding
from margem_labels.columns.batches import Lazy, mapped
from margem_labels.columns.coding import Coding
from margem_labels.sequence import chunks, report, sentence, tags, token_frames
from margem_labels.sequence.files import conll
from margem_labels.sequence.files.layout import plan
from margem_labels.sequence.sentence import Sentence, lengths_of, list_all_parts, list_parts
from margem_labels.sequence.tags import Tags, flattened

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

_ONES = np.ones(1024)


class Tagging(Task):
    """Give each token of a sentence a tag."""

    structure = "sequence"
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
        True,
        "With tags such as B-NP, forbid ill-formed chunks if most in training are well formed.",
    )
    label: Any = setting(
        None, "The tags' column in files, from 1 or by name; the last, or upos, if None."
    )
    columns: Any = setting(
        None, "The features' columns, the word's first; those before the tags, or form, if None."
    )
    ignore_case: bool | None = setting(
        None,
        "Whether tags in files that differ only in case are the same. If None, training asks "
        "where it meets two.",
        kind=bool,
    )

    classes_: np.ndarray = learned()
    rules: Sequence[str] = learned(())
    """The rules of chunking that are enforced, and that training tags are mended to follow."""
    banned: np.ndarray = learned()
    """The table of links, true where one is forbidden."""
    form: str = learned()
    width: int = learned(0)
    """The columns of a token, where its form has any."""
    names: list[str] | None = learned()
    """The names of a token's columns, if the training data had any."""
    coding: Coding | None = learned()
    """The categories of data frames that hold numbers too."""

    revision = 2

    @classmethod
    def upgrade(cls, stored: Stored) -> None:
        stored.settings["ignore_case"] = False

    @cached_property
    def barriers(self) -> Floats:
        return np.ascontiguousarray(np.where(self.banned, -np.inf, 0.0))

    def verify(self) -> None:
        square = self.banned.shape == (len(self.classes_) + 1,) * 2 and len(self.classes_)
        if not (square and self.form in sentence.FORMS and type(self.width) is int):
            raise ValueError("the tags do not fit their transitions")
        if self.names and coding.coded_width(self.coding, len(self.names)) != self.width:
            raise ValueError("the names do not fit the columns")

    # Examples

    def fit(self, X: Any, y: Any, classes: Any = None) -> tuple[list[Sentence], list[Ints]]:
        sentences = sentence.listed(X, "X")
        given = _tags_of(Data(sentences, y))
        self._learn(sentences, [given], classes)
        return self.inputs(sentences), self._outputs(given)

    def fit_batches(self, batches: Iterable[Data], classes: Any = None) -> None:
        self._learn(next(iter(batches)).X, mapped(_tags_of, batches), classes)

    def _learn(self, sentences: list[Any], given: Iterable[Tags], classes: Any) -> None:
        """Learn the tags from all batches, and the form of a token from some sentences."""
        self.classes_, self.rules = tags.learn(given, (self.tags, classes), self.chunk_rules)
        self.banned = tags.marked(self.forbidden or (), self.classes_)
        if self.rules and (scheme := chunks.scheme_of(self.classes_.tolist())):
            self.banned |= np.any([scheme.rules()[name] for name in self.rules], axis=0)
        self.form, self.width, self.names, self.coding = token_frames.learn(sentences)

    def inputs(self, X: Any) -> list[Sentence]:
        form, width, barriers, sentences = (
            self.form,
            self.width,
            self.barriers,
            sentence.listed(X, "X"),
        )
        if form != "names":
            sentences = token_frames.by_name(sentences, form, width, self.names, self.coding)
        found = []
        for number, given in enumerate(sentences):
            tokens = sentence.checked(given, number, form, width)
            found.append(Sentence(tokens, sentence.length_of(tokens), barriers))
        return found

    def outputs(self, inputs: Sequence[Sentence], y: Any) -> list[Ints]:
        return self._outputs(flattened(y, lengths_of(inputs).tolist()))

    def _outputs(self, given: Tags, mend: bool = True) -> list[Ints]:
        """Number the tags, refusing those that the oracle could never return."""
        flat, lengths, names = given.numbered(self.classes_), given.lengths, self.part_labels()
        if (flat < 0).any():
            place = int(flat.argmin())
            raise InputError(
                f"sentence {given.sentence_of(place)} has the new tag "
                f"{given.found[given.places[place]]!r}; declare every tag in tags or classes"
            )
        ends, (earlier, later) = lengths.cumsum(), tags.links(flat, lengths, len(names))
        if (broken := self.banned[earlier, later]).any():
            if mend and self.rules:
                return self._outputs(given.mended(self.classes_, self.rules), mend=False)
            place = int(broken.argmax())
            number = np.flatnonzero(lengths)[(later[:place] == len(names)).sum()]
            first, second = [*names, "(start)"][earlier[place]], [*names, "(end)"][later[place]]
            raise InputError(
                f"sentence {number + 1} has the forbidden transition {first!r} to {second!r}; "
                "correct its tags, or change forbidden or chunk_rules"
            )
        return [flat[end - size : end] for size, end in zip(lengths, ends, strict=True)]

    def answers(self, inputs: Sequence[Sentence], outputs: Sequence[Ints]) -> list[list[Any]]:
        return [self._tag_objects[output].tolist() for output in outputs]

    @cached_property
    def _tag_objects(self) -> np.ndarray:
        return np.fromiter(self.part_labels(), object)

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
        from margem_labels.sequence import pictures

        pictures.draw(figure, model, data, predictions)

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
        parsed = [conll.parse(path, self.names) for path in paths]
        layout = layout or self._layout_of(parsed)
        known = layout.get("tags", []) if self.classes_ is None else self.classes_.tolist()
        return conll.read(parsed, layout, answers, known, self.ignore_case)

    def plan_layout(self, groups: Sequence[Sequence[Path]]) -> dict[str, Any]:
        return self._layout_of(Lazy(conll.parse, [path for group in groups for path in group]))

    def _layout_of(self, parsed: Iterable[conll.File]) -> dict[str, Any]:
        known = self.width, self.names
        return plan(parsed, self.label, self.columns, *known, self.ignore_case)

    def write(self, path: Path, data: Data, predictions: Any) -> None:
        conll.write(path, data, predictions)


def _tags_of(data: Data) -> Tags:
    return flattened(data.y, list(map(sentence.length_of, data.X)))


def _some_tokens(inputs: Sequence[Sentence]) -> Ints:
    if not (lengths := lengths_of(inputs)).any():
        raise InputError("there are no tokens to score; give at least one")
    return lengths
