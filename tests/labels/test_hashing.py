"""The compiled reader of Python tokens, against the same hash in plain Python."""

import sys
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margem_labels.sequence.features.hashing import Feature, hashed


def key_of(name):
    """Model files store these keys."""
    key = 0
    for piece in name.encode().split(b":"):
        for start in range(0, len(piece) + 1, 8):
            key = ((key ^ int.from_bytes(piece[start : start + 8], "little")) + 1) % 2**64
            for factor in 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D:
                key = key * factor % 2**64
                key ^= key >> 32
    return key - 2**64 * (key >= 2**63)


TEXT = st.text(":ab\1é€\U0001f600", max_size=20)
VALUES = TEXT | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9).map(np.float32)


@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=4), max_size=4))
def test_dicts_lists_and_pairs_give_the_keys_of_their_full_names(tokens):
    pairs = [item for token in tokens for item in token.items()]
    names = [f"{name}:{value}" if isinstance(value, str) else name for name, value in pairs]
    for form in tokens, [tuple(Feature(*item) for item in token.items()) for token in tokens]:
        starts, keys, values = hashed(form)
        assert np.diff(starts, prepend=0).tolist() == [0, *map(len, tokens)]
        assert keys.tolist() == list(map(key_of, names)) == hashed([names])[1].tolist()
        assert values.tolist() == [1 if isinstance(value, str) else value for _, value in pairs]


@pytest.mark.parametrize(
    "token",
    [
        *(None, "word", {"a"}, OrderedDict(a=1), [1], [("a", 1)], [None], ["a\0"], ["\ud800"]),
        *({1: 1}, {"a": None}, {"a": [1]}, {"a": 10**400}, {"a": np.nan}, {"a": "\ud800"}),
        *({Feature("a", 1): 1}, [Feature(1, 1)], [tuple.__new__(Feature, ["a"])]),
    ],
)
def test_anything_else_is_declined_and_leaves_no_error_behind(token):
    assert hashed([["fine"], token]) is None
    assert hashed([{"a": -1}])[2].tolist() == [-1]


def test_no_reference_is_gained_or_lost():
    name, value = "".join(["na", "mé"]), np.float64(2.5)
    tokens = [{name: value}, [Feature(name, value)]]
    watched = name, value, Feature, *tokens
    before = list(map(sys.getrefcount, watched))
    for _ in range(50):
        hashed(tokens)
    assert list(map(sys.getrefcount, watched)) == before
