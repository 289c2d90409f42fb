"""Learned costs in the user's terms."""

from typing import Any

import margem


def describe(model: margem.Model) -> dict[str, Any]:
    return {}
