"""CoNLL and CoNLL-U files: a token on each line, and an empty line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from margem import Data, InputError, files
from margem_labels.columns import words
from margem_labels.sequence.sentence import NamedSentences

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_UNIVERSAL = re.compile(r"(\s*(#.*)?\n)*+(1|1-\d+|0\.1)(\t[^\t\n]*){9}$", re.MULTILINE)
_NOT_A_WORD = re.compile(r"#|\d+[-.]\d+\t")
WORD_NAME = re.compile(r"(word|token|form)s?")
TAG_NAME = re.compile(r"((pos|chunk|ner)_?)?(tag|label)s?|(chunk|ner|u?pos)s?")
_TITLE_LINES = 4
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
    """The lines at the top: any title, and last the names of the columns."""

    @property
    def names(self) -> list[str] | None:
        """The names in the header, in lower case."""
        return _names(self.lines[self.skipped - 1], self.cell) if self.skipped else None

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


def parse(path: Path, known: Sequence[str] | None = None) -> File:
    """Split a file into cells: at spaces and tabs, or at tabs alone where words hold spaces.

    A header is one of the first lines that names a word and a tag, or has the `known` names.
    """
    text = files.read_text(path)
    universal = files.suffix(path) == ".conllu" or bool(_UNIVERSAL.match(text))
    lines = text.removesuffix("\n").split("\n")
    top = () if universal else lines[:_TITLE_LINES]
    skipped = next((n for n, line in enumerate(top, 1) if _is_header(line, known)), 0)
    kept = [
        line
        for line in dict.fromkeys(lines[skipped:])
        if line.strip()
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
        usual = len(FIELDS) if universal else widths.most_common(1)[0][0]
        if widths.keys() == {usual}:
            if len(names := file.names or ()) not in (0, usual):
                file.refuse(
                    lines[skipped - 1], f"{len(names)} names for {usual} columns; give one each"
                )
            for line in filterfalse(str.isascii, kept):  # Trim non-breaking spaces.
                file.cells[line] = [text.strip() or text for text in file.cells[line]]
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


def read(
    parsed: Sequence[File],
    layout: dict[str, Any],
    answers: bool,
    known: list[Any],
    ignore_case: bool | None,
) -> Data:
    """Return the tokens of files, as words or tuples, and their tags if every file has them.

    A tag that is spelled much like one of the `known` tags is read as that one.
    """
    X: list[list[Any]] = []
    if names := layout.get("names"):
        X = NamedSentences()
        X.names = [names[place] for place in layout["features"]]
    y: list[list[str]] = []
    sources = []
    for file in parsed:
        tag, features = places(file, layout, answers)
        sources.append((file, tag))
        sentences, pick = list(file.sentences()), itemgetter(*features)
        tokens = {line: pick(cells) for line, cells in file.cells.items()}
        X += (list(map(tokens.__getitem__, sentence)) for sentence in sentences)
        tags = {line: cells[tag] for line, cells in file.cells.items() if tag < len(cells)}
        if (spellings := list(set(tags.values()))) not in ([], ["_"]):
            meant = words.as_classes(spellings, known, False, ignore_case)
            if meant != spellings:
                tags = {line: meant[spellings.index(text)] for line, text in tags.items()}
            y += (list(map(tags.__getitem__, sentence)) for sentence in sentences)
        elif answers:
            raise InputError(
                f"column {tag + 1} of {file.path} holds only _; set label to one that has tags"
            )
    titles = FIELDS if layout["universal"] else names or range(1, layout["width"] + 1)
    notes = {
        "feature_columns": ", ".join(str(titles[place]) for place in layout["features"]),
    } | ({"tag_column": str(titles[layout["tag"]])} if answers else {})
    return Data(X, y if len(y) == len(X) else None, layout, sources, notes=notes)


def write(path: Path, data: Data, predictions: Sequence[Sequence[Any]]) -> None:
    """Write the files again with the predicted tags in the tags' column, and nothing else new."""
    tags = iter([str(tag) for sentence in predictions for tag in sentence])
    lines: list[str] = []
    for file, column in data.source:
        around = {line: _around(file, line, column) for line in file.cells}
        if lines and lines[-1].strip():
            lines.append("")
        elif file.skipped and not lines:
            *title, header = file.lines[: file.skipped]
            name = (data.layout or {}).get("tag_name", "tag")
            lines += [
                *title,
                header if column < file.width else name.join(_around(file, header, column)),
            ]
        for line in file.lines[file.skipped :]:
            lines.append(next(tags).join(around[line]) if line in around else line)
    files.write_text(path, "\n".join([*lines, ""]))


def _around(file: File, line: str, column: int) -> tuple[str, str]:
    """Return the text before and after a line's tag, which may be a new last column."""
    cells = list(file.cell.finditer(line))
    if column < len(cells):
        return line[: cells[column].start()], line[cells[column].end() :]
    return line.rstrip(" \t") + (" " if len(cells) > 1 and "\t" not in line else "\t"), ""


def _names(line: str, cell: re.Pattern[str]) -> list[str]:
    return [words.tidy(name).lower() for name in cell.findall(line[:2000])]


def _is_header(line: str, known: Sequence[str] | None) -> bool:
    names = _names(line, _TABBED if "\t" in line else _SPACED)
    if known and len(known) > 1 and {name.lower() for name in known} <= set(names):
        return True
    has_word = any(map(WORD_NAME.fullmatch, names))
    return has_word and (
        any(map(TAG_NAME.fullmatch, names)) or bool(known and names == [known[0].lower()])
    )


def places(file: File, layout: dict[str, Any], answers: bool) -> tuple[int, list[int]]:
    """Return the columns of a file's tags and features, if it is laid out as in training."""
    tag, features, most = layout["tag"], layout["features"], layout["width"]
    if (own := file.names) and (names := layout.get("names")):
        wanted = [names[place].lower() for place in (*features, tag)]
        if missing := [name for name in wanted[: None if answers else -1] if name not in own]:
            raise InputError(f"{file.path} lacks the column {missing[0]!r}, which training had")
        *features, tag = (own.index(name) if name in own else len(own) for name in wanted)
        return tag, features
    if layout["universal"] and not file.universal and features == [FIELDS.index("form")]:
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
