"""Feature templates, such as `lower[-1]+col2[0]`: the last word with this part of speech.

A view (the word in lower case, its suffix, a column) is worked out once for each distinct token
and given a code. A feature's key then holds the codes that its template reads, as the digits of
one number, so no text is built for any token and a key can be read back as a name.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, count, repeat
from typing import Any

import numpy as np

from margem import CompositionError, InputError, Ints, compiled, limits
from margem_labels.sequence.features.token_rows import ONES, TokenRows
from margem_labels.sequence.sentence import FORMS, Sentence, blocks, lengths_of

Token = tuple[str, ...]

_WORD = (
    "word[0] lower[-2] lower[-1] lower[0] lower[1] lower[2] lower[-1]+lower[0] lower[0]+lower[1] "
    "prefix1[0] prefix2[0] prefix3[0] suffix1[0] suffix2[0] suffix3[0] suffix4[0] "
    "suffix2[-1] suffix2[1] shape[-1] shape[0] shape[1]"
)
_COLUMN = (
    "#[-2] #[-1] #[0] #[1] #[2] #[-2]+#[-1] #[-1]+#[0] #[0]+#[1] #[1]+#[2] "
    "#[-2]+#[-1]+#[0] #[-1]+#[0]+#[1] #[0]+#[1]+#[2] "
    "lower[0]+#[-1] lower[0]+#[0] lower[0]+#[1] lower[-1]+#[0] lower[1]+#[0]"
)
_TERM = re.compile(r"(word|lower|shape|(?:prefix|suffix|col)[1-9]\d{0,2})\[([-+]?\d{1,4})\]")

_MARKS = ["(unknown)", "(start)", "(end)"]
_UNKNOWN, _BEFORE, _AFTER = range(3)


def built_in(width: int) -> str:
    """Return the templates for tokens of `width` columns, the first of which is the word."""
    return " ".join([_WORD, *(_COLUMN.replace("#", f"col{n + 1}") for n in range(1, width))])


class Templates:
    """Parsed templates, with the `values` that their views take on `batches` of tokens."""

    def __init__(
        self,
        text: str,
        width: int,
        values: dict[str, list[str]] | None = None,
        batches: Iterable[Sequence[Token]] = (),
        composes: bool = False,
    ) -> None:
        """With `composes`, an accent reads the same whether or not it is a character of its own."""
        self.composes = composes
        text = re.sub(r"\s*\+\s*", "+", text.replace("built-in", built_in(width)))
        self.names = list(dict.fromkeys(re.findall(r"[^\s,]+", text)))
        self.width, self.terms = width, [_parse(name, width) for name in self.names]
        if not self.terms:
            raise CompositionError("templates is empty; give some, such as 'word[0] word[-1]'")
        self.views = list(dict.fromkeys(view for terms in self.terms for view, _ in terms))
        self.values = values or {view: [] for view in self.views}
        for tokens in map(self._composed, batches):
            for view, known in self.values.items():
                known[:] = dict.fromkeys(chain(known, _seen(view, tokens)))
        self._lay_out()

    def saved(self) -> dict[str, Any]:
        """Return the arguments that make these templates again."""
        text = " ".join(self.names)
        return {"text": text, "width": self.width, "values": self.values, "composes": self.composes}

    def extract(
        self,
        sentences: Sequence[Sentence],
        tokens: Sequence[Token],
        places: Ints,
        number: Callable[[Ints], np.ndarray],
    ) -> TokenRows:
        """Return the rows of all tokens, from `distinct_tokens` and a numbering of the keys."""
        each, lengths = len(self.terms), lengths_of(sentences)
        limits.check(len(places) * each, limits.ARRAY_VALUES, "token features", "Split the data.")
        tokens, codes = self._composed(tokens), np.empty((len(self.views), len(tokens)), np.int64)
        for row, view in zip(codes, self.views, strict=True):
            row[:] = list(map(self._codes[view].get, _seen(view, tokens), repeat(_UNKNOWN)))
        columns, begin = np.empty(len(places) * each, np.int32), 0
        for first, last in blocks(lengths):
            end = begin + int(lengths[first:last].sum())
            keys = _keys(codes, places[begin:end], lengths[first:last], self._table, self._firsts)
            columns[begin * each : end * each], begin = number(keys), end
        return TokenRows(np.arange(len(places) + 1) * each, columns, ONES)

    def name(self, key: int) -> str:
        number = int(np.searchsorted(self._firsts, key, "right")) - 1
        rest, parts = key - int(self._firsts[number]), []
        for view, _ in self.terms[number]:
            rest, code = divmod(rest, len(_MARKS) + len(self.values[view]))
            parts.append(self.values[view][code - len(_MARKS)] if code > _AFTER else _MARKS[code])
        return f"{self.names[number]}={' '.join(parts)}"

    def _composed(self, tokens: Sequence[Token]) -> Sequence[Token]:
        if not self.composes or unicodedata.is_normalized("NFC", " ".join(chain(*tokens))):
            return tokens
        return [tuple(unicodedata.normalize("NFC", text) for text in token) for token in tokens]

    def _lay_out(self) -> None:
        """Give each value a code, and each template a range of keys."""
        values = self.values
        self._codes = {view: dict(zip(values[view], count(len(_MARKS)))) for view in self.views}
        sizes = [[len(_MARKS) + len(values[view]) for view, _ in terms] for terms in self.terms]
        firsts = [0, *accumulate(map(math.prod, sizes))]
        if firsts[-1] >= 2**63:
            widest = self.names[sizes.index(max(sizes, key=math.prod))]
            raise CompositionError(f"template {widest} joins too many words; use fewer terms")
        self._firsts = np.array(firsts[:-1])
        self._table = np.array(
            [
                (number, self.views.index(view), offset, math.prod(sizes[number][:place]))
                for number, terms in enumerate(self.terms)
                for place, (view, offset) in enumerate(terms)
            ]
        )


def distinct_tokens(sentences: Sequence[Sentence], width: int) -> tuple[list[Any], Ints]:
    """Return the distinct tokens as tuples, and the place of every token among them."""
    places: dict[Any, int] = defaultdict(count().__next__)
    everything = chain.from_iterable(x.tokens for x in sentences)
    try:
        numbers = np.fromiter(map(places.__getitem__, everything), np.int64)
        tokens = [(token,) if isinstance(token, str) else token for token in places]
        if all(_fits(token, width) for token in tokens):
            return tokens, numbers
    except TypeError:  # A dict or a list has no hash.
        pass
    raise InputError(
        next(
            f"sentence {number}, token {place} is {token!r:.40}, but this model takes "
            f"{FORMS['words']}, with {width} for each token"
            for number, x in enumerate(sentences, 1)
            for place, token in enumerate(x.tokens, 1)
            if not _fits((token,) if isinstance(token, str) else token, width)
        )
    )


def _fits(token: Any, width: int) -> bool:
    whole = isinstance(token, tuple) and len(token) == width
    return whole and all(map(isinstance, token, repeat(str)))


def _parse(name: str, width: int) -> list[tuple[str, int]]:
    terms = []
    for term in re.split(r"(?<=\])\+", name):
        if not (found := _TERM.fullmatch(term)):
            raise CompositionError(
                f"cannot read the template {name!r}. Write terms such as lower[-1], joined by +; "
                "the views are word, lower, shape, prefixN, suffixN and colN"
            )
        if found[1].startswith("col") and int(found[1][3:]) > width:
            raise CompositionError(f"template {name} reads {found[1]}, but tokens have {width}")
        terms.append((found[1], int(found[2])))
    return terms


def _seen(view: str, tokens: Sequence[Token]) -> list[str]:
    """Return a view's value for each token."""
    kind = view.rstrip("0123456789")
    size = int(view.removeprefix(kind) or 1)
    if kind == "prefix":
        return [token[0][:size].lower() for token in tokens]
    if kind == "suffix":
        return [token[0][-size:].lower() for token in tokens]
    change: Callable[[str], str] = (
        _shape if kind == "shape" else str.lower if kind == "lower" else str
    )
    return [change(token[size - 1]) for token in tokens]


def _shape(word: str) -> str:
    """Write each run of capitals as A, of other letters as a, and of digits as 0."""
    if word.isalpha() and word.islower():
        return "a"
    shape = ""
    for char in word:
        kind = "A" if char.isupper() else "a" if char.isalpha() else "0" if char.isdigit() else char
        if not shape.endswith(kind):
            shape += kind
    return shape


@compiled
def _keys(codes: Ints, tokens: Ints, lengths: Ints, table: Ints, firsts: Ints) -> Ints:
    width, begin = len(firsts), 0
    keys = np.empty(len(tokens) * width, np.int64)
    for t in range(len(tokens)):
        for template in range(width):
            keys[t * width + template] = firsts[template]
    for length in lengths:
        end = begin + length
        for term in range(len(table)):
            template, view = table[term, 0], table[term, 1]
            offset, place_value = table[term, 2], table[term, 3]
            for t in range(begin, end):
                at = t + offset
                code = _BEFORE if at < begin else _AFTER if at >= end else codes[view, tokens[at]]
                keys[t * width + template] += code * place_value
        begin = end
    return keys
