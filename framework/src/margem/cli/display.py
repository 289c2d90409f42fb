"""Show results as text, JSON, progress bars and pictures. Users' text always stays text."""

import contextlib
import json
import logging
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from margem import files
from margem.progress import log as progress_log

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STDOUT_TAKEN = "margem.stdout_taken"
"""Marks a command whose output file is standard output, so that its summary goes elsewhere."""


def plain(text: str) -> str:
    """Spell out the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def show(result: Mapping[str, Any], as_json: bool = False, notes: Any = None) -> None:
    """Print scalars, nested dicts, lists of sentences, and lists of dicts as tables.

    `notes` are those of the data that the command read. They come first, under "read".
    """
    result = _jsonable({"read": notes, **result} if notes else result)
    text = json.dumps(result, indent=2) if as_json else "\n".join(_lines(result, "")).strip("\n")
    context = click.get_current_context(silent=True)
    click.echo(text, err=bool(context and context.meta.get(STDOUT_TAKEN)))


@contextlib.contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """Draw a bar on a terminal, and yield a function of the count done and a note."""
    if not sys.stderr.isatty():
        yield lambda done, note: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(plain(title), total=total, note="")

        def advance(record: logging.LogRecord) -> bool:
            what, done, of = cast("tuple[str, int, int | None]", record.args)
            note = f"{what}: {done:,}" + (f" of {of:,}" if of else "")
            bar.update(task, completed=done, total=of, note=plain(note))
            return False

        progress_log.setLevel(logging.DEBUG)
        progress_log.addFilter(advance)
        try:
            yield lambda done, note: bar.update(task, completed=done, total=total, note=note)
        finally:
            progress_log.removeFilter(advance)
            progress_log.setLevel(logging.NOTSET)


def check_picture(path: files.PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps"):
        raise click.UsageError(f"cannot draw {path}: name a .png, .svg or .pdf file")


def save_picture(path: files.PathLike, draw: Callable[[Figure], None]) -> None:
    """Call `draw` on a new figure, which it may resize, and save that in the path's format."""
    check_picture(path)
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(10, 6), dpi=110, layout="constrained")
        draw(figure)
        with files.replacing(path) as temporary:
            figure.savefig(temporary)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and 0.999 < value < 1 - 1e-10:  # What it lacks of 1 matters.
        return f"{value:.{2 - math.floor(math.log10(1 - value))}g}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "-" if value is None else plain(str(value))


def _lines(result: Mapping[str, Any], indent: str) -> Iterator[str]:
    shown = {key: value for key, value in result.items() if value not in (None, [], {})}
    blocks = {key for key, value in shown.items() if _is_block(value)}
    width = max((len(key) for key in shown.keys() - blocks), default=0)
    after_block = False
    for key, value in shown.items():
        label = plain(key.replace("_", " "))
        if not indent and (after_block or key in blocks):
            yield ""
        after_block = key in blocks
        if not after_block:
            yield f"{indent}{label:<{width}}  {_cell(value)}"
            continue
        yield f"{indent}{label}:"
        if isinstance(value, dict):
            yield from _lines(value, indent + "  ")
        else:
            rows = _table(value) if isinstance(value[0], dict) else map(_cell, value)
            yield from (f"{indent}  {row}" for row in rows)


def _is_block(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict | list) or " " in str(item) for item in value)
    return isinstance(value, dict)


def _table(rows: list[dict[str, Any]]) -> Iterator[str]:
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = [plain(key), *(_cell(row.get(key)) for row in rows)]
        text = any(isinstance(row.get(key), str | list) for row in rows)
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if text else cell.rjust(width) for cell in cells])
    return ("  ".join(line).rstrip() for line in zip(*columns, strict=True))
