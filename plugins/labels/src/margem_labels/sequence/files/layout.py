"""Settle which column of CoNLL files holds the tags, and which hold the features."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

from margem import CompositionError, InputError
from margem_labels.columns import words
from margem_labels.sequence.files import conll
from margem_labels.sequence.files.conll import FIELDS, TAG_NAME, WORD_NAME, File

_PLAIN_TAG_NAMES = {"tag", "tags", "label", "labels"}


def plan(
    parsed: Iterable[File],
    label: Any,
    columns: Any,
    known_width: int,
    known_names: list[str] | None,
    ignore_case: bool | None,
) -> dict[str, Any]:
    """Return the layout of training files, or of files for a model that was fitted in Python.

    It has the places, from 0, of the `tag` and the `features` among the first file's `width`
    columns, and the `names` of all if there is a header. Columns after the tags are later layers
    of annotation, and those of CoNLL-U give each other away, so neither are features unless asked
    for. Nor is a count of the tokens, or a copy of the tags.
    """
    layout: dict[str, Any] = {}
    counts, useful = Counter[str](), set[int]()
    for file in parsed:
        own = _of(file, label, columns, known_width, known_names)
        if not layout:
            first, layout = file, own
        elif file.names and first.names and own["tag_name"] != layout["tag_name"]:
            raise InputError(
                f"{first.path} and {file.path} end in different columns; "
                "name the tags' column with --set label=NAME"
            )
        tag, features = conll.places(file, layout, answers=False)
        if tag < file.width:
            for line, count in Counter(file.lines).items():
                if cells := file.cells.get(line):
                    counts[cells[tag]] += count
        pairs = zip(layout["features"], features, strict=True)
        useful.update(ours for ours, place in pairs if _is_useful(file, place, tag))
    if columns is None and not (known_names and first.names):
        kept = [place for place in layout["features"] if place in useful]
        for place in set(layout["features"][1:]) - useful - {0}:
            message = f"column {place + 1} of {first.path} repeats the tags, so it is not used"
            warnings.warn(message, stacklevel=2)
        layout["features"] = (kept or layout["features"][:1])[: known_width or None]
    if not known_width:
        tidy = Counter[str]()
        for spelling, count in counts.items():
            tidy[words.tidy(spelling)] += count
        layout["tags"] = words.vocabulary(tidy, ignore_case, "the column of tags")
    return layout


def _of(
    file: File, label: Any, columns: Any, known_width: int, known_names: list[str] | None
) -> dict[str, Any]:
    """Return the layout that one file's header and the settings give."""
    width, names = max(file.width, known_width + 1), file.names
    if width < 2:
        raise InputError(
            f"{file.path} has one column, but needs a word and its tag on each line, "
            "separated by spaces or a tab"
        )
    if names and known_names:
        known = [name.lower() for name in known_names]
        if missing := [name for name in known if name not in names]:
            raise InputError(f"{file.path} lacks the column {missing[0]!r}, which training had")
        others = [name for name in names if name not in known] or ["tag"]
        tag_name = others[-1] if label is None else names[_column(file, "label", label, width)]
        names = [*names, tag_name] if tag_name not in names else names
        tag, features = names.index(tag_name), list(map(names.index, known))
    else:
        tag = _last(file, width) if label is None else _column(file, "label", label, width)
        features = _features(file, columns, tag, width)
        names = names and [*names, "tag"][:width]
    if tag in features or not features:
        raise CompositionError(
            f"the tags are in column {tag + 1} of {file.path}; "
            "set columns to one or more others, the word's first"
        )
    layout = {"universal": file.universal, "width": width, "tag": tag, "features": features}
    return layout | ({"names": names, "tag_name": names[tag]} if names else {})


def _last(file: File, width: int) -> int:
    """Take the last column for the tags, unless the header casts doubt on it."""
    if file.universal:
        return FIELDS.index("upos")
    if (names := file.names) and len(names) == width:
        rivals = _PLAIN_TAG_NAMES.intersection(names)
        if not TAG_NAME.fullmatch(names[-1]) or (rivals and names[-1] not in rivals):
            raise InputError(
                f"cannot tell whether the last column of {file.path}, {names[-1]!r}, holds the "
                f"tags; name the one that does, as in --set label={min(rivals, default='NAME')}"
            )
    return width - 1


def _features(file: File, columns: Any, tag: int, width: int) -> list[int]:
    if columns is not None:
        wanted = re.findall(r"[\w-]+", str(columns))
        return [_column(file, "columns", column, width) for column in wanted]
    if file.universal:
        return [FIELDS.index("form")]
    word = [place for place, name in enumerate(file.names or ()) if WORD_NAME.fullmatch(name)][:1]
    return word + [place for place in range(tag) if place not in word]


def _column(file: File, setting: str, given: Any, width: int) -> int:
    word, names = str(given).lower(), FIELDS if file.universal else file.names or ()
    if word in names:
        return names.index(word)
    if word.isdecimal() and 1 <= int(word) <= width:
        return int(word) - 1
    choices = f", or one of {', '.join(names)}" if names else ""
    raise CompositionError(
        f"{setting} names {given!r}, but give a column of {file.path} from 1 to {width}{choices}"
    )


def _is_useful(file: File, column: int, tag: int) -> bool:
    """Say whether a column is more than a count of each sentence's tokens, or the tags again."""
    if column == 0:
        numbered = (pair for sentence in file.sentences() for pair in enumerate(sentence, 1))
        return any(file.cells[line][0] != str(place) for place, line in numbered)
    return tag >= file.width or any(cells[column] != cells[tag] for cells in file.cells.values())
