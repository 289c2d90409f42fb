"""Name a layer's classes, from a legend or a setting, and find those that are barriers."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from margem import InputError, tables
from margem_planning.formats.rasters.bands import distinct
from margem_planning.formats.rasters.layers import Layer

CODE = ("code", "value", "class", "colour", "color", "id")
LABEL = ("name", "label", "class name", "description", "class")


def read_legend(table: tables.Table, coloured: bool) -> dict[str, str]:
    """Return the name of each class by its code or colour. An image of colours has no codes."""
    label = table.need(*LABEL)
    aliases = ("colour", "color") * coloured + CODE
    codes = table.text(table.need(*(name for name in aliases if table.find(name) != label)))
    labels = table.text(label, missing=True)
    names: dict[str, str] = {}
    for row, (text, name) in enumerate(zip(codes, labels, strict=True)):
        if not name:  # Exported attribute tables list the unused codes too.
            continue
        if not (code := re.fullmatch(r"(#[0-9a-f]{6})|\+?(-?[0-9]{1,18})([.,]0+)?", text.lower())):
            table.refuse(row, f"{text!r} is not a class; give a whole number or a colour, #rrggbb")
        if names.setdefault(key := code[1] or str(int(code[2])), name) != name:
            table.refuse(row, f"class {text} is both {names[key]!r} and {name!r}; keep one")
    return names


def by_layer(setting: Any) -> bool:
    """Say whether `classes` or `barriers` is given for each layer by its name."""
    nested = Mapping | list | tuple | set
    return isinstance(setting, Mapping) and any(isinstance(v, nested) for v in setting.values())


def class_names(setting: Any, layer: Layer) -> dict[int, str]:
    """Return the names that the setting `classes` gives to one layer's codes."""
    try:
        names = dict((setting.get(layer.name) if by_layer(setting) else setting) or {})
        return {layer.code(code): str(label) for code, label in names.items()}
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cannot use classes={setting!r}; write it like classes={{1: 'road', 2: 'grass'}}"
        ) from error


def check_class_names(setting: Any, layers: Sequence[Layer], path: Path) -> None:
    names = [layer.name for layer in layers if layer.labels is not None]
    if setting and not (setting.keys() <= set(names) if by_layer(setting) else names):
        raise InputError(
            f"the setting classes names the classes of a layer, and {path} has the class layers "
            f"{names}; write classes={{'LAYER': {{CODE: 'NAME'}}}}, or set layers"
        )


def barriers(setting: Any, layers: Sequence[Layer], path: Path, first: bool) -> Any:
    """Mark the cells of the impassable classes, given by code, name or colour."""
    if setting is None or (not np.isscalar(setting) and not len(setting)):
        return False
    classes = {layer.name: layer for layer in layers if layer.labels is not None}
    if not isinstance(setting, Mapping) and len(classes) == 1:
        setting = dict.fromkeys(classes, setting)
    if not (isinstance(setting, Mapping) and setting.keys() <= classes.keys()):
        raise InputError(
            f"barriers are classes of one layer, and {path} has the class layers {list(classes)}; "
            "write barriers={'LAYER': [CODE]}"
        )
    blocked = np.zeros(layers[0].values.shape, bool)
    for name, listed in setting.items():
        if isinstance(listed, str):
            listed = [word.strip() for word in listed.split(",")]
        for barrier in [listed] if np.isscalar(listed) else listed:
            cells = np.isin(classes[name].values, _codes(barrier, classes[name]))
            if first and not cells.any():
                message = "%s has no cell of the barrier class %s"
                logging.getLogger("margem").warning(message, path, barrier)
            blocked |= cells
    return blocked


def _codes(barrier: Any, layer: Layer) -> list[int]:
    """Return a class's codes on this map. A code means the class that it had in training."""
    labels = layer.labels or {}
    if barrier in labels.values() or barrier in layer.first_labels.values():
        return [code for code, label in labels.items() if label == barrier]
    try:
        code = layer.code(barrier)
    except (TypeError, ValueError) as error:
        known = list(labels.values()) or distinct(layer.values).tolist()
        raise InputError(f"the barrier {barrier!r} is not a class of {known}") from error
    name = layer.first_labels.get(code)
    if name is None or labels.get(code) == name:
        return [code]
    return [own for own, label in labels.items() if label == name] or [code]
