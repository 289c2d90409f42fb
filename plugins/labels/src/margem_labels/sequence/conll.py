"""CoNLL and CoNLL-U files: a token on each line, and an empty line after each sentence."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from margem import CompositionError, Data, InputError, files

_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_UNIVERSAL = re.compile(r"(\s*(#.*)?\n)*+(1|1-\d+|0\.1)(\t[^\t\n]*){9}$", re.MULTILINE)
_NOT_A_WORD = re.compile(r"#|\d+[-.]\d+\t")
_HEADER = re.compile(r"(?i)\s*(id\s+)?(word|token|form)s?(\s.*)?\s(tag|label|chunk|ner|u?pos)s?\s*")
_SPACED, _TABBED = re.compile(r"[^ \t]+"), re.compile(r"[^ \t](?:[^\t]*[^ \t])?")


class File(NamedTuple):
    """A file's lines. Each distinct line is parsed once, however often it stands there."""

    path: Path
    lines: list[str]
    cells: dict[str, list[str]]
    """The cells of each line that is a token."""
    cell: re.Pattern[str]
    universal: bool
    skipped: int
    """The lines at the top that name the columns."""

    @property
    def width(self) -> int:
        return len(next(iter(self.cells.values())))

    def sentences(self) -> Iterator[list[str]]:
        """Yield the token lines of each sentence."""
        sentence: list[str] = []
        cells, universal = self.cells, self.universal
        for line in [*self.lines[self.skipped :], ""]:
            if line in cells:
                sentence.append(line)
            elif sentence and not (universal and line.strip()):
                yield sentence
                sentence = []

    def refuse(self, line: str, message: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self.lines.index(line) + 1}: {message}")


def parse(path: Path) -> File:
    """Split a file into cells: at spaces and tabs, or at tabs alone where words hold spaces."""
    text = files.read_text(path)
    universal = files.suffix(path) == ".conllu" or bool(_UNIVERSAL.match(text))
    lines = text.removesuffix("\n").split("\n")
    skipped = int(len(lines) > 1 and bool(_HEADER.fullmatch(lines[0][:200])))
    kept = [
        line
        for line in dict.fromkeys(lines[skipped:])
        if line.strip(" \t")
        and not (_NOT_A_WORD.match(line) if universal else line.startswith("-DOCSTART-"))
    ]
    if not kept:
        raise InputError(f"{path} has no tokens; give one on each line")
    if all(line[0] == line[-1] == '"' and line.count('"') > 2 for line in kept):
        raise InputError(f"every cell of {path} is in quotes; save it again without quoting")
    patterns = [_SPACED, _TABBED] if "\t" in kept[0] else [_SPACED]
    for cell in [_TABBED] if universal else patterns:
        file = File(path, lines, {}, cell, universal, skipped)
        file.cells.update(zip(kept, map(cell.findall, kept), strict=True))
        widths = Counter(map(len, file.cells.values()))
        usual = len(_FIELDS) if universal else widths.most_common(1)[0][0]
        if widths.keys() == {usual}:
            return file
    line, cells = next(item for item in file.cells.items() if len(item[1]) != usual)
    file.refuse(
        line,
        f"{len(cells)} column{'s' * (len(cells) != 1)}, where "
        + (
            "CoNLL-U has 10; separate them by tabs, and write _ for an empty one"
            if universal
            else f"most lines have {usual}; give each token every column, and remove any title "
            "or comment. If words hold spaces, separate the columns by tabs"
        ),
    )


def choose(file: File, label: Any, columns: Any, known_width: int | None) -> dict[str, Any]:
    """Decide which column holds the tags and which the features, counting from 0.

    Columns after the tags are later layers of annotation, and those of CoNLL-U give each other
    away, so neither are features unless asked for. `known_width` is that of a model's tokens.
    """
    width = max(file.width, (known_width or 0) + 1)
    if width < 2:
        raise InputError(
            f"{file.path} has one column, but needs a word and its tag on each line, "
            "separated by spaces or a tab"
        )
    default = _FIELDS.index("upos") if file.universal else width - 1
    tag = default if label is None else _column(file, "label", label, width)
    if columns is not None:
        wanted = re.findall(r"\w+", str(columns))
        features = [_column(file, "columns", column, width) for column in wanted]
    elif file.universal:
        features = [_FIELDS.index("form")]
    else:
        features = _plain_features(file, tag)[:known_width]
    if tag in features or not features:
        raise CompositionError(
            f"the tags are in column {tag + 1} of {file.path}; "
            "set columns to one or more others, the word's first"
        )
    return {"universal": file.universal, "width": width, "tag": tag, "features": features}


def read(parsed: Sequence[File], layout: dict[str, Any], answers: bool) -> Data:
    """Return the tokens of files, as words or tuples, and their tags if every file has them."""
    X: list[list[Any]] = []
    y: list[list[str]] = []
    sources = []
    for file in parsed:
        tag, features = _places(file, layout, answers)
        sources.append((file, tag))
        sentences, pick = list(file.sentences()), itemgetter(*features)
        tokens = {line: pick(cells) for line, cells in file.cells.items()}
        X += (list(map(tokens.__getitem__, sentence)) for sentence in sentences)
        tags = {line: cells[tag] for line, cells in file.cells.items() if tag < len(cells)}
        if set(tags.values()) - {"_"}:
            y += (list(map(tags.__getitem__, sentence)) for sentence in sentences)
        elif answers:
            raise InputError(
                f"column {tag + 1} of {file.path} holds only _; set label to one that has tags"
            )
    return Data(X, y if len(y) == len(X) else None, layout, sources)


def write(path: Path, data: Data, predictions: Sequence[Sequence[Any]]) -> None:
    """Write the files again with the predicted tags in the tags' column, and nothing else new."""
    tags = iter([str(tag) for sentence in predictions for tag in sentence])
    lines: list[str] = []
    for file, column in data.source:
        around = {line: _around(file, line, column) for line in file.cells}
        if lines and lines[-1].strip():
            lines.append("")
        elif file.skipped and not lines:
            header = file.lines[0]
            lines.append(
                header if column < file.width else "tag".join(_around(file, header, column))
            )
        for line in file.lines[file.skipped :]:
            lines.append(next(tags).join(around[line]) if line in around else line)
    files.write_text(path, "\n".join([*lines, ""]))


def _around(file: File, line: str, column: int) -> tuple[str, str]:
    """Return the text before and after a line's tag, which may be a new last column."""
    cells = list(file.cell.finditer(line))
    if column < len(cells):
        return line[: cells[column].start()], line[cells[column].end() :]
    return line.rstrip(" \t") + (" " if len(cells) > 1 and "\t" not in line else "\t"), ""


def _column(file: File, name: str, given: Any, width: int) -> int:
    word = str(given).lower()
    if file.universal and word in _FIELDS:
        return _FIELDS.index(word)
    if word.isdecimal() and 1 <= int(word) <= width:
        return int(word) - 1
    names = f", or one of {', '.join(_FIELDS[1:])}" if file.universal else ""
    raise CompositionError(
        f"{name} names {given!r}, but give a column of {file.path} from 1 to {width}{names}"
    )


def _plain_features(file: File, tag: int) -> list[int]:
    """List the columns before the tags, less a count of the tokens and any copy of the tags."""
    rows = file.cells.values()
    counted = tag > 1 and all(
        file.cells[line][0] == str(place)
        for sentence in file.sentences()
        for place, line in enumerate(sentence, 1)
    )
    features = list(range(counted, tag))
    for column in features[1:] if tag < file.width else ():
        if all(cells[column] == cells[tag] for cells in rows):
            message = f"column {column + 1} of {file.path} repeats the tags, so it is not used"
            warnings.warn(message, stacklevel=2)
            features.remove(column)
    return features


def _places(file: File, layout: dict[str, Any], answers: bool) -> tuple[int, list[int]]:
    """Return the columns of a file's tags and features, if it is laid out as in training."""
    tag, features, most = layout["tag"], layout["features"], layout["width"]
    if layout["universal"] and not file.universal and features == [_FIELDS.index("form")]:
        tag, features, most = 1, [0], 2
    elif layout["universal"] != file.universal:
        kinds = ("plain CoNLL", "CoNLL-U")
        raise InputError(
            f"{file.path} is {kinds[file.universal]}, but the training file was "
            f"{kinds[layout['universal']]}; give files of one kind"
        )
    fewest = 1 + max([*features, tag] if answers else features)
    if not fewest <= file.width <= most:
        raise InputError(
            f"{file.path} has {file.width} column{'s' * (file.width != 1)}; give it the {most} of "
            f"the training file, with the tags in column {tag + 1}"
            + ("" if answers or tag < fewest else " or left out")
        )
    return tag, features
