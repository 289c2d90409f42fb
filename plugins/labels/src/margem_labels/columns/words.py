"""Text that names something: a category, a class or an id.

Two spellings are the same word if they differ only in ways that nobody means, such as a
non-breaking space or a code saved as `7.0`. Letter case and a final full stop may or may not be
meant, so the setting `ignore_case` decides, and training asks for it where it matters.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from margem import InputError, Ints

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
"""How tables write a missing value, in lower case."""

_INVISIBLE = dict.fromkeys([0x00AD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLAIN = _INVISIBLE | _FULL_WIDTH
_WHOLE_AS_FLOAT = re.compile(r"(-?\d+)[.,]00?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


class Words(NamedTuple):
    """A column of text. Cell i holds `spellings[codes[i]]`, and an empty cell holds ""."""

    codes: Ints
    spellings: list[str]

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Self:
        """Encode Python values of any hashable type."""
        places: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
        return cls(codes, list(map(spelling, places)))

    @classmethod
    def of_series(cls, series: Any) -> Self:
        """Encode a polars series of text."""
        import polars as pl

        cells = series.fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        return cls(codes, distinct.to_list())

    @classmethod
    def joined(cls, parts: Sequence[Words]) -> Self:
        """Put columns one under another."""
        shared = cls.of([word for part in parts for word in part.spellings])
        starts = np.cumsum([0, *(len(part.spellings) for part in parts[:-1])])
        places = [part.codes + start for part, start in zip(parts, starts, strict=True)]
        return shared.take(np.concatenate(places))

    def take(self, rows: Any) -> Self:
        return self._replace(codes=self.codes[rows])

    def counts(self) -> Counter[str]:
        """Count the cells of each word."""
        totals, found = np.bincount(self.codes), Counter[str]()
        for place in np.flatnonzero(totals).tolist():
            found[tidy(self.spellings[place])] += totals.item(place)
        return found


def is_missing(value: Any) -> bool:
    """Say whether a Python value is None, NaN or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal.
        return True


def spelling(value: Any) -> str:
    """Write a Python value as text. A whole number is written alike whatever its type."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if is_missing(value) else str(value)


def tidy(text: str) -> str:
    """Return the one spelling of a word: plain single spaces, composed accents, 7 for 7.0."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_PLAIN))
    text = " ".join(text.split())
    return whole[1] if (whole := _WHOLE_AS_FLOAT.fullmatch(text)) else text


def as_number(word: str) -> Decimal | None:
    """Return the exact number that a tidy word spells, if it spells one."""
    word = word.replace("−", "-")
    return Decimal(word) if _NUMBER.fullmatch(word) else None


def vocabulary(counts: Mapping[str, int], ignore_case: bool | None, source: str) -> list[str]:
    """Sort the distinct words. Of those that differ only in case, the commonest may be kept."""
    if ignore_case is False:
        return sorted(counts)
    kept: dict[str, str] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        if (first := kept.setdefault(_folded(word), word)) != word and ignore_case is None:
            raise InputError(
                f"{source} has both {first!r} and {word!r}; train with --set ignore_case=true "
                "if they are the same, or ignore_case=false if they are not"
            )
    return sorted(kept.values())


def places_in(known: Sequence[str], spellings: Sequence[str], ignore_case: bool | None) -> Ints:
    """Return the place of each spelling among the known words, or -1.

    A spelling that is not known stands for the one known word, if there is just one, that it
    could have been before a program saved it again: 7 for 007, or an empty cell for NA.
    """
    exact = {word: place for place, word in enumerate(known)}
    places = [exact[word] if word in exact else exact.get(tidy(word), -1) for word in spellings]
    if -1 in places:
        fold = ignore_case is not False
        similar: dict[object, int] = {}
        for word, place in exact.items():
            key = _meaning(word, fold)
            similar[key] = -1 if key in similar else place
        for number, word in enumerate(spellings):
            if places[number] < 0:
                places[number] = similar.get(_meaning(word, fold), -1)
    return np.array(places, np.int64)


def whole_number(word: str) -> int | None:
    """Return the whole number that a tidy word spells, as `+1` and `1.0` do, if it spells one."""
    number = as_number(word)
    return int(number) if number is not None and abs(number) < 2**63 and not number % 1 else None


def as_classes(
    spellings: Sequence[str], classes: Sequence[Any], whole: bool, ignore_case: bool | None
) -> list[Any]:
    """Return the class that each word stands for. A new one is a number if `whole` allows."""
    places = places_in(list(map(str, classes)), spellings, ignore_case).tolist()
    found = []
    for word, place in zip(map(tidy, spellings), places, strict=True):
        number = whole_number(word) if whole and place < 0 else None
        found.append(classes[place] if place >= 0 else word if number is None else number)
    return found


def _folded(word: str) -> str:
    return word.casefold().removesuffix(".") or word


def _meaning(text: str, fold_case: bool) -> object:
    word = tidy(text)
    if (number := as_number(word)) is not None:
        return number
    return "" if word.lower() in MISSING else _folded(word) if fold_case else word
