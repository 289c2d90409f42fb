"""The size limits that plugins share. Input past one is refused before the memory is allocated."""

from margem.errors import InputError

FILE_BYTES = 4 * 2**30
"""One text file, after decompression."""

MODEL_BYTES = 8 * 2**30
"""The arrays of one model file or checkpoint, unpacked."""

MODEL_JSON_BYTES = 2**30
"""The JSON part of one model file."""

ARRAY_VALUES = 2_000_000_000
"""The numbers in one array built from input, such as a map's layers or a model's weights."""

FEATURES = 100_000_000
"""The columns of one data set, and so the largest index in a LIBSVM file."""

CLASSES = 10_000
"""The distinct labels or tags of one data set."""

NODES = 200_000_000
"""The nodes of one network or graph."""

EDGES = 500_000_000
"""The edges of one network or graph, and the turns of one network."""


def check(count: float, limit: int, what: str, remedy: str) -> None:
    """Refuse a `count` of `what` (such as "cells in map.png") that is over `limit`."""
    if count > limit:
        raise InputError(f"too many {what}: {count:,.0f}, and the limit is {limit:,}. {remedy}")
