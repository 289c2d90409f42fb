"""Settle what each column of the training tables is for. Where that is in doubt, ask."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from margem import InputError
from margem.tables import Table, name_key
from margem_labels.columns.raw import NUMBER_LIKE, Roles, listed
from margem_labels.columns.schema import Schema
from margem_labels.reading import sheets
from margem_labels.reading.sheets import Layout

type Finder = Callable[[Table, list[str]], list[str]]
"""Picks the keys or the labels from the columns of a table that are still free."""

_LABEL_NAMES = {"label", "labels", "class", "target"}
_NOTE_NAMES = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}
_ROW_NAMES = {"id", "index", "rowid", "rownames", "unnamed:0"}


def named(table: Table, names: Any) -> list[str]:
    """Return the columns that a setting names; `first..last` stands for a run of them."""
    if isinstance(names, str) and (whole := table.find(names)):
        return [whole]
    found = []
    for name in listed(names):
        ends = [name] if table.find(name) else name.split("..", 1)
        places = sorted(table.names.index(table.need(end)) for end in ends)
        found += table.names[places[0] : places[-1] + 1]
    return list(dict.fromkeys(found))


def last_column(table: Table, free: list[str]) -> list[str]:
    """Take the last free column for the answers, unless a column's name casts doubt on it."""
    if not free:
        raise InputError(f"{table.path} has no column for the answers; add one at the end")
    last = free[-1]
    rivals = [name for name in free if name_key(name) in _LABEL_NAMES]
    if name_key(last) in _NOTE_NAMES | _ROW_NAMES or (rivals and last not in rivals):
        raise InputError(
            f"cannot tell whether the last column of {table.path}, {last!r}, holds the answers; "
            f"name the one that does, as in --set label={rivals[0] if rivals else 'NAME'}, "
            f"and leave out notes with --set ignore={last}"
        )
    return [last]


def plan(
    roles: Roles,
    tables: Iterable[Table],
    find_labels: Finder,
    fitted: Schema | None = None,
    answers: bool = True,
    find_keys: Finder = lambda table, free: [],
) -> Layout:
    """Return the layout of tables: for training, or else for a model `fitted` in Python.

    It lists the first table's `columns`, and among them the `keys`, the `labels` and the
    `features`, of which `text` are categories. `header` says whether files have these names, and
    `named` whether the model has them.
    """
    layout: Layout = {}
    numeric: set[str] = set()
    repeating: set[str] = set()
    for table in tables:
        if not layout:
            first, layout = table.path, _of(table, roles, find_keys, find_labels, fitted, answers)
        elif table.has_header and layout["header"] and not fitted:
            _check_alike(first, layout, table, _of(table, roles, find_keys, find_labels))
        if not fitted:
            _check_header(table, roles, layout)
            frame = sheets.aligned(table, layout, answers).frame
            unknown = (name for name in layout["features"] if name not in numeric)
            numeric.update([name for name in unknown if _has_number(frame[name])])
            repeating.update(n for n in _row_names(layout) if frame[n].n_unique() < len(frame))
    if not fitted:
        left_out = set(_row_names(layout)) - repeating - set(layout["text"])
        layout["features"] = features = [n for n in layout["features"] if n not in left_out]
        layout["text"] = [n for n in features if n in layout["text"] or n not in numeric]
    if not layout["features"]:
        raise InputError(f"{first} has no column of features beside the answers; add one")
    return layout


def notes(layout: Layout, answers: bool) -> dict[str, Any]:
    """Say how the columns were read."""
    used = {*layout["keys"], *layout["labels"], *layout["features"]}
    groups = {
        "keys": layout["keys"],
        "answers": layout["labels"] if answers else [],
        "numbers": [name for name in layout["features"] if name not in layout["text"]],
        "categories": layout["text"],
        "left_out": [name for name in layout["columns"] if name not in used],
    }
    return {role: _shortened(names) for role, names in groups.items() if names}


def _of(
    table: Table,
    roles: Roles,
    find_keys: Finder,
    find_labels: Finder,
    fitted: Schema | None = None,
    answers: bool = True,
) -> Layout:
    """Return the layout that one table's names and the settings give."""
    known = fitted.names if fitted and table.has_header else None
    own = {table.need(name): name for name in known or ()}
    present = [name for name in listed(roles.ignore) if table.find(name)]
    ignored = named(table, present if known else roles.ignore)
    taken = {*own, *ignored}
    free = [name for name in table.names if name not in taken]
    keys = find_keys(table, free)
    free = [name for name in free if name not in keys]
    if not fitted or known or len(free) <= fitted.width:
        has_labels = answers or not fitted
    else:
        free = [name for name in free if name_key(name) not in _ROW_NAMES]
        has_labels = answers or len(free) > fitted.width
    labels = (named(table, roles.label) or find_labels(table, free)) if has_labels else []
    features = [name for name in free if name not in labels]
    if fitted and fitted.names and not known and len(features) == fitted.width:
        own = dict(zip(features, fitted.names, strict=True))
    return {
        "format": "table",
        "columns": [own.get(name, name) for name in table.names],
        "header": table.has_header,
        "named": bool(own) or not fitted,
        "keys": keys,
        "labels": labels,
        "features": list(own.values()) or features,
        "text": list(fitted.text if own else ()) if fitted else named(table, roles.categorical),
    }


def _check_alike(first: str, layout: Layout, table: Table, own: Layout) -> None:
    """Refuse training files whose order would decide which columns are used."""
    for role, remedy in (
        ("keys", "name them with --set keys=NAME,NAME"),
        ("labels", "name the answers with --set label=NAME"),
        ("features", "give all files the same columns"),
    ):
        names = {name_key(name): name for name in (*layout[role], *own[role])}
        ours, theirs = (list(map(name_key, side[role])) for side in (layout, own))
        differing = set(ours) ^ set(theirs) if role != "keys" or ours == theirs else set(names)
        if differing:
            raise InputError(
                f"{first} and {table.path} differ in whether {names[min(differing)]!r} is among "
                f"the {role}; {remedy}"
            )


def _check_header(table: Table, roles: Roles, layout: Layout) -> None:
    """Ask about a first row that was taken for data but looks like names, or the reverse."""
    if roles.header is not None or len(table) < 4:
        return
    if table.has_header:
        labels = filter(None, map(table.find, layout["labels"]))
        recurs = any(100 * (table.frame[name] == name).sum() > len(table) for name in labels)
        doubt = recurs and not any(map(_has_number, table.frame))
    else:
        top = pl.Series(table.frame.row(0), dtype=pl.String)
        columns = [table.frame[:, place] for place in sheets.is_word(top).arg_true()]
        doubt = all(map(sheets.stands_out, columns)) and any(
            2 * column[1:].n_unique() <= len(column) for column in columns
        )
    if doubt:
        raise InputError(
            f"cannot tell whether the first row of {table.path} names the columns; "
            "say so with --set header=true or header=false"
        )


def _row_names(layout: Layout) -> list[str]:
    """List the features that are called like row names. pandas and R leave theirs unnamed."""
    if not layout["header"]:
        return []
    unnamed = {"1"} if layout["columns"][0] == "1" and "2" not in layout["columns"] else set()
    return [name for name in layout["features"] if name_key(name) in _ROW_NAMES | unnamed]


def _has_number(column: pl.Series) -> bool:
    return any(cells.str.contains(NUMBER_LIKE).any() for cells in (column[:8], column))


def _shortened(names: Sequence[str]) -> str:
    if len(names) <= 12:
        return ", ".join(names)
    return f"{', '.join(names[:3])}, ..., {names[-1]} ({len(names):,} columns)"
