"""The `margem` command, and the helpers that a plugin's commands share.

Importing this loads no NumPy. A command finds the registry with `click.pass_obj`.
"""

from margem.cli.app import main
from margem.cli.display import progress, save_picture, show
from margem.cli.models import compose, open_model
from margem.cli.options import PATH, PICTURE, check_outputs, json_option, picture_option, set_option

__all__ = [
    "PATH",
    "PICTURE",
    "check_outputs",
    "compose",
    "json_option",
    "main",
    "open_model",
    "picture_option",
    "progress",
    "save_picture",
    "set_option",
    "show",
]
