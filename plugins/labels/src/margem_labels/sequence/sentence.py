"""One input of the sequence task, and the numbering of its parts.

With T tokens and K tags, part `t * K + k` gives token t the tag k. The links follow as a square
table of side K + 1, from the earlier tag to the later, where K stands for the sentence's edge:
row K holds the starts and column K the ends.
"""

from typing import Any, NamedTuple

import numpy as np

from margem import Floats, Ints, Sparse, compiled


class Sentence(NamedTuple):
    """A stretch of `tokens`, which the sentences of one data set share."""

    tokens: Any
    first: int
    length: int
    barriers: Floats
    """For each link, 0 if it is allowed and -inf if not."""


@compiled
def used_parts(tags: Ints, n_tags: int) -> Sparse:
    """Return the token-tag pairs and the links of a tagging."""
    length = len(tags)
    parts = np.empty(2 * length + (length > 0), np.int64)
    amounts = np.empty(len(parts))
    previous = n_tags
    for t in range(len(parts) - length):
        tag = tags[t] if t < length else n_tags
        parts[length + t] = length * n_tags + previous * (n_tags + 1) + tag
        previous = tag
    for t in range(length):
        parts[t] = t * n_tags + tags[t]
    for k in range(len(parts)):
        amounts[k] = 1.0
    return parts, amounts
