"""Turn the feature names of Python tokens into keys, in one compiled pass over the objects.

A key is a 64-bit hash; the chance that any two of a million names share one is 3 in 100 million,
and they would then only share their weights. Model files store keys, so a change of the hash
needs a new revision of `ChainFeatures`.

Copying the names out in Python would cost more than tagging does, so the loop reads them in place
through CPython's stable C API. It holds the GIL, checks each object's type before it uses it, and
calls nothing that could run Python code, so no object can change under it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from margem import Floats, Ints, compiled


class Feature(NamedTuple):
    """An item of a token's list that has a value, as an item of a dict does."""

    name: str
    value: str | float


LARGEST = 1e150
"""The largest value whose square is surely finite."""

_NUMBERS = float, bool, int, np.float64, np.float32, np.bool_, np.int64, np.int32
_TYPES = np.array(list(map(id, (str, np.str_, list, tuple, dict, Feature, *_NUMBERS))), np.intp)
_STR, _NUMPY_STR, _LIST, _TUPLE, _DICT, _FEATURE, _NUMBER = range(7)
_COLON = ord(":")


def _api(name: str, result: Any, arguments: int) -> Any:
    """Declare a function of the C API whose arguments are addresses or sizes."""
    return types.ExternalFunction(name, result(*[types.intp] * arguments))


_take_gil = _api("PyGILState_Ensure", types.intc, 0)
_release_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_type_of = _api("PyObject_Type", types.intp, 1)
_release = _api("Py_DecRef", types.void, 1)
_size = _api("PyObject_Size", types.intp, 1)
_list_item = _api("PyList_GetItem", types.intp, 2)
_tuple_item = _api("PyTuple_GetItem", types.intp, 2)
_dict_next = _api("PyDict_Next", types.intc, 4)
_as_utf8 = _api("PyUnicode_AsUTF8AndSize", types.CPointer(types.uint8), 2)
_as_float = _api("PyFloat_AsDouble", types.float64, 1)
_has_error = _api("PyErr_Occurred", types.intp, 0)
_clear_error = _api("PyErr_Clear", types.void, 0)


def hashed(tokens: list[Any]) -> tuple[Ints, Ints, Floats] | None:
    """Return where each token's features start, their keys, and their values.

    Each token is a dict, or a list or tuple of names and of `Feature`. A value is a number, or
    text that is joined to its name by a colon. The result is None if anything else is met.
    """
    try:
        count = sum(map(len, tokens))
    except TypeError:
        return None
    starts, keys, values = (
        np.empty(len(tokens) + 4, np.int64),
        np.empty(count, np.int64),
        np.empty(count),
    )
    if type(tokens) is list and _read(id(tokens), _TYPES, starts, keys, values):
        return starts[:-3], keys, values
    return None


@compiled(borrows=True)
def _read(tokens: int, kinds: Ints, starts: Ints, keys: Ints, values: Floats) -> bool:
    """Fill the arrays. The last three places of `starts` are room for the C API's results."""
    state, room = _take_gil(), starts[len(starts) - 3 :]
    starts[0], count = 0, len(starts) - 4
    done = _size(tokens) == count
    for t in range(count):
        if done:
            starts[t + 1] = _read_token(_list_item(tokens, t), kinds, room, starts[t], keys, values)
            done = starts[t + 1] >= 0
    _clear_error()
    _release_gil(state)
    return done and starts[count] == len(keys)


@compiled(inner=True)
def _read_token(token: int, kinds: Ints, room: Any, first: int, keys: Ints, values: Floats) -> int:
    """Read a token's features into the arrays from `first` on; return where they end, or -1."""
    kind, address, position = _kind(token, kinds), np.intp(room.ctypes.data), 0
    if kind < _LIST or kind > _DICT:
        return -1
    end = first + _size(token)
    if end > len(keys):
        return -1
    for place in range(first, end):
        if kind == _DICT:
            room[0] = position
            _dict_next(token, address, address + 8, address + 16)
            position, name, value = room[0], room[1], room[2]
        else:
            item = place - first
            name, value = _list_item(token, item) if kind == _LIST else _tuple_item(token, item), 0
        name_kind = _kind(name, kinds)
        if name_kind == _FEATURE and kind != _DICT and _size(name) == 2:
            name, value = _tuple_item(name, 0), _tuple_item(name, 1)
            name_kind = _kind(name, kinds)
        keys[place], values[place] = 0, 1.0
        if not (_is_text(name_kind) and _mix_text(name, room, keys, place)):
            return -1
        if value and not _read_value(value, kinds, room, keys, values, place):
            return -1
    return end


@compiled(inner=True, lean=True)
def _read_value(value: int, kinds: Ints, room: Any, keys: Ints, values: Floats, place: int) -> bool:
    kind = _kind(value, kinds)
    if kind < _NUMBER:
        return _is_text(kind) and _mix_text(value, room, keys, place)
    values[place] = number = _as_float(value)
    return abs(number) < LARGEST and (number != -1 or _has_error() == 0)


@compiled(inner=True, lean=True)
def _is_text(kind: int) -> bool:
    return kind in (_STR, _NUMPY_STR)


@compiled(inner=True, lean=True)
def _kind(thing: int, kinds: Ints) -> int:
    """Return the place of an object's exact type among the `kinds`, or -1."""
    address = _type_of(thing)
    _release(address)
    for kind in range(len(kinds)):
        if kinds[kind] == address:
            return kind
    return -1


@compiled(inner=True, lean=True)
def _mix_text(text: int, room: Any, keys: Ints, place: int) -> bool:
    """Mix text into a key, eight bytes at a time. Mixing "a" and then "b" is mixing "a:b"."""
    characters = _as_utf8(text, np.intp(room.ctypes.data))
    size, key, word, shift = room[0], keys[place], 0, 0
    for at in range(size):
        byte: Any = np.int64(characters[at])
        if byte == 0:
            return False
        if byte != _COLON:
            word, shift = word | byte << shift, shift + 8
        if byte == _COLON or shift == 64:
            key, word, shift = _mix(key, word), 0, 0
    keys[place] = _mix(key, word)
    return size >= 0


@compiled(inner=True, lean=True)
def _mix(key: int, word: int) -> int:
    """The arithmetic is unsigned, since the compiler may assume that signed products fit."""
    half, mixed = np.uint64(32), np.uint64(key ^ word) + np.uint64(1)
    mixed *= np.uint64(0x5851F42D4C957F2D)
    mixed = (mixed ^ mixed >> half) * np.uint64(0x2545F4914F6CDD1D)
    return np.int64(mixed ^ mixed >> half)  # type: ignore[return-value]
