"""The errors and warnings that margem raises on purpose."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class MargemError(Exception):
    """The base of every deliberate error. The command line prints it as one line."""


class InputError(MargemError, ValueError):
    """Data that cannot be used. The message names the place and the remedy."""


class NotSeparableError(InputError):
    """A hard margin was asked of data that has none."""


class CompositionError(MargemError, ValueError):
    """Components or settings that do not exist or do not fit together."""


class PluginError(MargemError):
    """A plugin or extra that is missing, broken or in conflict with another."""


class OracleError(MargemError):
    """An oracle that claims to be exact returned less than a known output."""


class ModelFileError(MargemError, ValueError):
    """A model file or checkpoint that cannot be read or written."""


class WorkersLost(MargemError):
    """A cluster with no workers left. The model keeps the best weights so far."""


class TimeIsUp(Exception):
    """Raised through a learner's step when the time limit passes."""


class ConvergenceWarning(UserWarning):
    """A solver that certifies its answer stopped before it could."""


def is_interrupt(error: BaseException) -> bool:
    """Recognise Ctrl-C, which inside a compiled call can surface as a SystemError."""
    return isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt)


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or else lists them all."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    if close := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {', '.join(names.values())}." if names else "None is installed."


def require(module: str, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise PluginError(
            f"this needs the {extra} extra ({error.name} is missing). "
            f'In margem\'s source folder, run: pip install ".[{extra}]"'
        ) from error
