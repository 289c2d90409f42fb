"""Let long work say how far it is. The library only logs that; the command line draws a bar."""

import logging

log = logging.getLogger("margem.progress")


def report_progress(what: str, done: int, total: int | None = None) -> None:
    """Say that `done` of `total` items are finished, as in `("matching tracks", 200, 5000)`."""
    log.debug("%s: %s of %s", what, done, total)
