"""The arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from margem import files
from margem.cli.display import STDOUT_TAKEN, check_picture


class _Picture(click.Path):
    """A picture to write. A wrong format is refused before any work is done."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        check_picture(value)
        return super().convert(value, param, ctx)


PATH = click.Path(path_type=Path)
PICTURE = _Picture(path_type=Path)

model_argument = click.argument("model_path", metavar="MODEL", type=PATH)
data_argument = click.argument("paths", metavar="DATA...", nargs=-1, required=True, type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
picture_option = click.option(
    "--picture", type=PICTURE, help="Draw the result to a PNG, SVG or PDF file."
)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a setting; `margem plugins NAME` lists a component's.",
)


def run_options(command: Any) -> Any:
    """Add the options of every command that runs a model on data."""
    threads = click.option("--threads", type=int, help="Threads to use. [default: all processors]")
    scheduler = click.option(
        "--scheduler", "cluster", metavar="ADDRESS", help="Run oracle calls on a Dask cluster."
    )
    return picture_option(threads(scheduler(json_option(command))))


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse outputs that could not be written, or would overwrite an input or each other."""
    named = [path for path in outputs if path]
    if len({path.resolve() for path in named}) < len(named):
        raise click.UsageError("two outputs have the same name; give each its own")
    for path in named:
        files.check_output(path, *inputs)
        if files.descriptor(path) == 1:
            click.get_current_context().meta[STDOUT_TAKEN] = True
