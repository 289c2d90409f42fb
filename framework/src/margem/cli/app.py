"""The command group: plugins' commands, and errors as one line with a non-zero exit."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from margem.cli import commands, train
from margem.cli.display import plain
from margem.errors import MargemError, is_interrupt
from margem.registry import Registry


class _Group(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list({**self.commands, **_registry(context).usable("command")})

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name in self.commands or name not in _registry(context).names("command"):
            return self.commands.get(name)
        return _registry(context).get("command", name)


def _registry(context: click.Context) -> Registry:
    if context.obj is None:
        context.obj = Registry.discover(context.params.get("block") or ())
    return context.obj


@click.group(
    "margem",
    cls=_Group,
    commands=[train.demo, train.train, *commands.ALL],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--block", multiple=True, is_eager=True, metavar="PLUGIN", help="Leave a plugin out.")
@click.option("--debug", is_flag=True, help="Log each pass, and show tracebacks.")
@click.version_option(package_name="margem", message="margem %(version)s")
@click.pass_context
def group(context: click.Context, block: Sequence[str], debug: bool) -> None:
    """Learn route costs, tags, matchings and labels from examples. Start with `margem demo`."""
    logging.getLogger("margem").setLevel(logging.DEBUG if debug else logging.INFO)
    _registry(context)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("warning" if record.levelno >= logging.WARNING else "note", record.getMessage())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    log, notes = logging.getLogger("margem"), _Notes()
    log.addHandler(notes)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some label's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            sys.exit(group.main(arguments, "margem", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except Exception as error:
        if is_interrupt(error):
            _fail("interrupted", 130)
        if log.isEnabledFor(logging.DEBUG):
            raise
        _fail(_explain(error), 1)
    finally:
        log.removeHandler(notes)


def _explain(error: Exception) -> str:
    if isinstance(error, MargemError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; use less data or a coarser map"
    return f"{type(error).__name__}: {error} (margem --debug shows where)"


def _say(level: str, message: Any) -> None:
    click.echo(f"{level}: {plain(' '.join(str(message).split()))}", file=sys.stderr)


def _fail(message: str, status: int) -> NoReturn:
    _say("error", message)
    sys.exit(status)
