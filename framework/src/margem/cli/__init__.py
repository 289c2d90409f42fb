"""The `margem` command, and the helpers that a plugin's commands share.

Importing this loads no NumPy. A command finds the registry with `click.pass_obj`.
"""

from margem.cli.app import main
from margem.cli.display import json_option, progress, save_picture, show
from margem.cli.models import compose, open_model, set_option

__all__ = [
    "compose",
    "json_option",
    "main",
    "open_model",
    "progress",
    "save_picture",
    "set_option",
    "show",
]
