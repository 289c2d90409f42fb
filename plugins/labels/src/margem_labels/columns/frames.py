"""Data frames as `Columns`. A column's type says whether it holds numbers or categories."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from margem import InputError
from margem_labels.columns import matrices
from margem_labels.columns.raw import NUMBER_LIKE, Columns, Roles, listed
from margem_labels.columns.words import Words, is_missing


def as_frame(X: Any) -> Any:
    """Return a pandas or polars frame, or None if X is not a table with named columns."""
    if isinstance(X, np.ndarray):
        convertible = X.dtype.names is not None
    elif hasattr(type(X), "columns") and hasattr(type(X), "dtypes"):
        return X
    else:
        convertible = hasattr(type(X), "columns") and hasattr(X, "__arrow_c_stream__")
    if not convertible:
        return None
    import polars as pl

    return pl.DataFrame(X)


def column_keys(frame: Any, what: str = "X") -> dict[str, Any]:
    """Map the name of each column, as text, to the key that the frame knows it by."""
    labels = list(frame.columns)
    keys = dict(zip(map(str, labels), labels, strict=True))
    if len(keys) < len(labels):
        ((name, _),) = Counter(map(str, labels)).most_common(1)
        raise InputError(f"{what} has two columns named {name!r}; rename one")
    return keys


def is_unnamed(keys: Mapping[str, Any]) -> bool:
    """Say whether the columns are only numbered from 0, as pandas numbers those of an array."""
    return list(keys.values()) == list(range(len(keys)))


def find(wanted: Collection[str], names: Collection[str], what: str) -> list[str]:
    """Return the name that each wanted column has here, in any case or spacing."""
    if missing := [name for name in wanted if name not in names]:
        from margem.tables import name_key

        spare = [name for name in names if name not in wanted]
        others = {}
        for name in missing:
            alike = [other for other in spare if name_key(other) == name_key(name)]
            if len(alike) != 1:
                raise InputError(f"{what} lacks the column {name!r}, which training had; add it")
            others[name] = alike[0]
        return [others.get(name, name) for name in wanted]
    return list(wanted)


def feature_columns(frame: Any, roles: Roles, what: str) -> tuple[list[str], list[str]]:
    """Return the names of a training frame's features, and of those that are categories."""
    keys = column_keys(frame, what)
    ignored, declared = _named(roles.ignore, keys, what), _named(roles.categorical, keys, what)
    ignored |= set(listed(roles.label))
    names, text = [], []
    for (name, key), dtype in zip(keys.items(), frame.dtypes, strict=True):
        if name not in ignored:
            names.append(name)
            kind = str(dtype).lower()
            if kind.startswith(("float", "int", "uint", "bool")) and "interval" not in kind:
                text += [name] * (name in declared)
            elif name in declared or _holds_categories(frame[key], kind, name, what):
                text.append(name)
    return names, text


def columns_of(frame: Any, keys: Mapping[str, Any], text: Collection[str], what: str) -> Columns:
    """Return the columns with these keys, under their names. All but `text` must be numbers."""
    names, wanted = list(keys), list(keys.values())
    if not text:
        numbers = matrices.numbers(frame if wanted == list(frame.columns) else frame[wanted])
        if numbers is not None:
            return Columns(numbers.reshape(len(frame), len(names)), {}, names)
    numeric = [name for name in names if name not in text]
    numbers = np.empty((len(frame), len(numeric)))
    for place, name in enumerate(numeric):
        cells = np.asarray(frame[keys[name]])
        if cells.dtype == object:
            cells = np.fromiter((np.nan if is_missing(cell) else cell for cell in cells), object)
        try:
            numbers[:, place] = cells
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the column {name!r} of {what} must hold numbers ({error}); "
                "correct it, or make it a Categorical in training"
            ) from error
    texts = {name: _words(frame[keys[name]], name, what) for name in names if name in text}
    return Columns(numbers, texts, names)


def _named(setting: Any, names: Collection[str], what: str) -> set[str]:
    """Return the columns that a setting names; `first..last` stands for a run of them."""
    order, found = list(names), set()
    for name in [setting] if isinstance(setting, str) and setting in names else listed(setting):
        ends = [name] if name in names else name.split("..", 1)
        if unknown := [end for end in ends if end not in names]:
            raise InputError(f"{what} has no column named {unknown[0]!r}; it has {order[:20]}")
        places = sorted(map(order.index, ends))
        found.update(order[places[0] : places[-1] + 1])
    return found


def _words(column: Any, name: str, what: str) -> Words:
    try:
        return Words.of(column.to_list())
    except TypeError as error:
        raise InputError(
            f"the column {name!r} of {what} holds lists or dicts; give one value in each cell"
        ) from error


def _holds_categories(column: Any, kind: str, name: str, what: str) -> bool:
    """Judge a column whose type is not a number's. Ask where it could be either."""
    if kind.startswith(("categor", "enum", "interval")):
        return True
    remedy = "convert it to numbers or to a Categorical, or leave it out"
    if kind.startswith(("date", "time", "duration", "period")):
        raise InputError(f"the column {name!r} of {what} holds dates or times; {remedy}")
    cells = column.to_list()
    if not any(issubclass(each, str | bytes) for each in set(map(type, cells))):
        return not all(hasattr(cell, "__float__") or is_missing(cell) for cell in cells)
    import polars as pl

    spellings = pl.Series(_words(column, name, what).spellings).str.strip_chars()
    if len(numbers := spellings.filter(spellings.str.contains(NUMBER_LIKE))):
        raise InputError(
            f"the column {name!r} of {what} is text, but has numbers such as {numbers[0]!r}; "
            + remedy
        )
    return True
