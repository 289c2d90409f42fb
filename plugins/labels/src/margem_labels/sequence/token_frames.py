"""Sentences given as data frames, whose columns are matched by name.

A frame of text alone holds words, and its first column in training is the word. Any other holds
numbers, and each of its categories becomes a 0/1 column.
"""

from typing import Any

from margem_labels.columns import coding, frames, schema
from margem_labels.columns.coding import Coding
from margem_labels.columns.raw import Roles
from margem_labels.columns.schema import Schema
from margem_labels.sequence.sentence import NamedSentences, form_of, length_of


def learn(sentences: list[Any]) -> tuple[str, int, list[str] | None, Coding | None]:
    """Return the form of training sentences, and their tokens' width, names and coding."""
    number, first = next((n, x) for n, x in enumerate(sentences) if length_of(x))
    if (frame := frames.as_frame(first)) is None:
        names = sentences.names if isinstance(sentences, NamedSentences) else None
        return *form_of(sentences), names, None
    keys = frames.column_keys(frame, f"X[{number}]")
    if all(isinstance(frame[key].to_list()[0], str) for key in keys.values()):
        return "words", len(keys), None if frames.is_unnamed(keys) else list(keys), None
    found, _ = schema.first_look(frame, Roles(), f"X[{number}]")
    learned = None
    if found.text:
        learned = coding.learn([found.joined(sentences)], False, False, ignore_case=False)
    return "numbers", coding.coded_width(learned, found.width), found.names, learned


def by_name(
    sentences: list[Any], form: str, width: int, names: list[str] | None, used: Coding | None
) -> list[Any]:
    """Return the sentences with the columns of training, in its order and coded as they were."""
    if isinstance(sentences, NamedSentences) and names and sentences.names != names:
        order = list(map(sentences.names.index, frames.find(names, sentences.names, "X")))
        rows = [[(token,) if isinstance(token, str) else token for token in x] for x in sentences]
        return [[tuple(token[place] for place in order) for token in x] for x in rows]
    if not schema.any_names(sentences):
        return sentences
    text = list(used["categories"]) if used else []
    known = Schema(len(names) if names else width, names, text, used, False, fillable=False)
    if form == "numbers":
        return known.encode_each(sentences, allow_empty=True)
    found = []
    for number, x in enumerate(sentences):
        if (frame := frames.as_frame(x)) is not None and len(frame):
            x = frame[list(known.keys_in(frame, f"X[{number}]").values())]
        found.append(x)
    return found
