"""Named features, in the dicts and lists that sklearn-crfsuite takes."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np

from margem import Floats, InputError, Ints
from margem_labels.sequence.features.hashing import LARGEST, Feature, hashed
from margem_labels.sequence.features.numbering import Numbering
from margem_labels.sequence.features.token_rows import ONES, TokenRows
from margem_labels.sequence.sentence import FORMS, Sentence, blocks, lengths_of


def extract(
    sentences: Sequence[Sentence], numbering: Numbering, grow: bool
) -> tuple[TokenRows, list[str]]:
    """Return the rows of all tokens, and the names that `grow` added; without it they are -1."""
    if len(sentences) == 1 and not grow:
        _, starts, keys, values = _read(sentences, 0)
        return TokenRows(starts, numbering.find(keys), values), []
    counts, columns, runs, new = [np.zeros(1, np.int64)], [], [], []
    for first, last in blocks(lengths_of(sentences)):
        (tokens, starts, keys, values), known = _read(sentences[first:last], first), numbering.count
        numbers = numbering.add(keys) if grow else numbering.find(keys)
        if numbering.count > known:
            added = np.arange(known, numbering.count, dtype=np.int32)
            new += _names(tokens, starts, np.maximum.accumulate(numbers).searchsorted(added))
        counts.append(np.diff(starts))
        columns.append(numbers)
        runs.append(np.broadcast_to(ONES, len(values)) if (values == 1).all() else values)
    all_ones = all(run.base is ONES for run in runs)
    values = ONES if all_ones else np.concatenate(runs)
    return TokenRows(np.concatenate(counts).cumsum(), np.concatenate(columns), values), new


def _read(sentences: Sequence[Sentence], first: int) -> tuple[list[Any], Ints, Ints, Floats]:
    """Return the tokens and what `hashed` makes of them. Those it cannot take are flattened."""
    tokens = list(chain.from_iterable([x.tokens for x in sentences]))
    if (found := hashed(tokens)) is None:
        tokens = []
        for number, x in enumerate(sentences, first + 1):
            for place, token in enumerate(x.tokens, 1):
                tokens.append([])
                try:
                    _flatten("", token, tokens[-1])
                except (TypeError, ValueError, OverflowError, RecursionError) as error:
                    raise InputError(f"sentence {number}, token {place}: {error}") from error
        found = hashed(tokens)
        assert found is not None
    return tokens, *found


def _names(tokens: list[Any], starts: Ints, places: Ints) -> list[str]:
    """Return the full names of the features at some places."""
    owners, found = starts.searchsorted(places, "right") - 1, []
    for owner, item in zip(owners.tolist(), (places - starts[owners]).tolist(), strict=True):
        token = tokens[owner]
        name = next(islice(token.items(), item, None)) if type(token) is dict else token[item]
        if isinstance(name, tuple):
            name = ":".join(name) if isinstance(name[1], str) else name[0]
        found.append(name)
    return found


def _flatten(prefix: str, features: Any, found: list[Feature]) -> None:
    """Add a dict or a list of features. The key of a nested one goes before its names."""
    if isinstance(features, Mapping):
        for key, value in features.items():
            name = prefix + _text(key)
            if isinstance(value, str | bytes):
                found.append(Feature(name, _text(value)))
            elif isinstance(value, Real | np.bool_):
                found.append(_number(name, value))
            else:
                _flatten(f"{name}:", value, found)
    elif isinstance(features, list | tuple | set | frozenset | np.ndarray):
        items = sorted(features, key=_text) if isinstance(features, set | frozenset) else features
        for place, item in enumerate(items):
            in_vector = prefix and isinstance(item, Real)
            found.append(
                _number(f"{prefix}{place}", item)
                if in_vector
                else Feature(prefix + _text(item), 1.0)
            )
    elif prefix:
        raise TypeError(f"{prefix[:-1]!r} is {features!r:.40}; give text, a number or a list")
    else:
        raise TypeError(f"found {features!r:.40}, but this model takes {FORMS['names']}")


def _number(name: str, value: Any) -> Feature:
    if not abs(number := float(value)) < LARGEST:
        raise ValueError(f"{name!r} is {number}; give a finite number of ordinary size")
    return Feature(name, number)


def _text(name: Any) -> str:
    """Return plain text that UTF-8 can encode."""
    if not isinstance(name, str | bytes):
        raise TypeError(f"the name of a feature must be text, not {name!r:.40}")
    encoded = name if isinstance(name, bytes) else str.encode(name)
    if 0 in encoded:
        raise ValueError("a feature holds a NUL character; remove it")
    return encoded.decode()
