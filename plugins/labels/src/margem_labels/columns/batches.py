"""Work on data that comes in batches, which may be too large to hold together."""

from collections.abc import Callable, Iterable, Iterator

import attrs


def mapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterable[Result]:
    """Map so that the result can be passed over many times.

    A list is in memory already and is mapped once. Anything else is mapped anew on each pass.
    """
    return list(map(function, items)) if isinstance(items, list) else Lazy(function, items)


@attrs.frozen
class Lazy[Item, Result]:
    """A function of each item, worked out anew on each pass, so that one is held at a time."""

    function: Callable[[Item], Result]
    items: Iterable[Item]

    def __iter__(self) -> Iterator[Result]:
        return map(self.function, self.items)
