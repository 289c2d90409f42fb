"""Build one grid from the layer files of a MAP."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem import InputError, tables
from margem_planning.formats.rasters.blends import unblended
from margem_planning.formats.rasters.files import Raster, check_size, read_raster
from margem_planning.formats.rasters.layers import Layer, distinct, first_reading, layers_of
from margem_planning.maps.grid import Grid

CODE = ("code", "value", "class", "colour", "color", "id")
LABEL = ("name", "label", "class name", "description", "class")
_NOT_GROUND = re.compile(r"(?i)slope|aspect|cost|dist|rough|temp|rainfall|precip|snow|dens|shade")
_MUCH_FINER, _MOST_REFINED = 3, 25_000_000

_log = logging.getLogger("margem")


def read_grid(task: Any, sources: Sequence[Path | tables.Table], layout: dict[str, Any]) -> Grid:
    """Read layer files, each perhaps followed by its legend. The first MAP fills in `layout`."""
    rasters, legends, first = [], {}, "files" not in layout
    colours = [colour for reading in layout.get("files", ()) for colour in reading["codes"]]
    for source in sources:
        if isinstance(source, Path):
            rasters.append(unblended(read_raster(source), colours))
        else:
            legends[rasters[-1].path] = _legend(source)
    if first:
        layout["files"] = _first_readings(rasters, task.layers)
    rasters = _in_order(rasters, layout["files"])
    frame = _frame(rasters, layout["files"])
    rasters = [frame if raster.path == frame.path else raster for raster in rasters]
    height, width = frame.values.shape[:2]
    spacing = frame.place.spacing(height, width) if frame.place else (1.0, 1.0)
    layers, blocked = [], np.zeros((height, width), bool)
    for raster, reading in zip(rasters, layout["files"], strict=True):
        names = legends.get(raster.path) or reading.get("legend", {})
        reading.setdefault("legend", names)
        raster = _on(frame, raster, "classes" in reading["kinds"])
        if raster.missing is not None:
            _report_gaps(raster, frame)
            blocked |= raster.missing
        for layer in layers_of(raster, reading, spacing):
            if layer.labels is not None:
                layer.labels |= {layer.code(code): label for code, label in names.items()}
                layer.labels |= _wished(task.classes, layer, dict)
            layers.append(layer)
    blocked |= _barriers(task.barriers, layers, rasters[0].path, first)
    check_size(frame.path, height, width, len(layers))
    whole = len(rasters) == 1 and set(layout["files"][0]["kinds"]) == {"numbers"}
    return Grid(
        frame.values if whole and not blocked.any() else _stacked(layers, blocked),
        task.moves,
        names=_distinct_names(layers),
        categories={layer.name: layer.labels for layer in layers if layer.labels is not None},
        elevation=next((layer.values for layer in layers if layer.name == "elevation"), None),
        spacing=spacing,
        geo=frame.place,
    )


def _first_readings(rasters: Sequence[Raster], wishes: Any) -> list[dict[str, Any]]:
    readings = [first_reading(raster, len(rasters) == 1, wishes) for raster in rasters]
    if isinstance(wishes, Mapping):
        known = {name for reading in readings for name in (reading["file"], *reading["names"])}
        if unknown := wishes.keys() - known:
            raise InputError(f"layers names {unknown.pop()!r}; use {', '.join(sorted(known))}")
    if wishes is None and not any("elevation" in reading["kinds"] for reading in readings):
        tall = [
            reading
            for raster, reading in zip(rasters, readings, strict=True)
            if raster.place and reading["kinds"] == ["numbers"] and _like_ground(raster)
            if not _NOT_GROUND.search(raster.path.stem)
        ]
        if len(tall) == 1:
            tall[0]["kinds"] = ["elevation"]
    for raster, reading in zip(rasters, readings, strict=True):
        if wishes is None and (raster.place or len(rasters) > 1 or "photo" in reading["kinds"]):
            kinds = ", ".join(dict.fromkeys(reading["kinds"]))
            _log.info("%s is read as %s; the setting layers changes that", raster.path, kinds)
    return readings


def _like_ground(raster: Raster) -> bool:
    """Say whether values could be heights: smooth, and spanning at least 50 metres on Earth."""
    rows = raster.values[:: len(raster.values) // 64 + 1, :, 0].astype(float)
    low, high = rows.min(), rows.max()
    smooth = rows.shape[1] > 1 and np.median(np.abs(np.diff(rows))) < (high - low) / 10
    return bool(smooth and -500 < low <= high - 50 and high < 9000)


def _in_order(rasters: list[Raster], readings: Sequence[dict[str, Any]]) -> list[Raster]:
    """Match files to those of the first MAP: by name if they have the same names."""
    names = [reading["file"] for reading in readings]
    if len(rasters) != len(names):
        raise InputError(
            f"mismatched layers: the map {rasters[0].path} has {len(rasters)} files, but the "
            f"model reads {len(names)}, like {', '.join(names)}"
        )
    by_name = {raster.path.stem: raster for raster in rasters}
    return [by_name[name] for name in names] if sorted(by_name) == sorted(names) else rasters


def _on(frame: Raster, raster: Raster, classes: bool) -> Raster:
    """Put a raster on the grid of the map's first layer."""
    shapes = [" x ".join(map(str, each.values.shape[:2])) for each in (frame, raster)]
    if shapes[0] == shapes[1] and raster.place in (None, frame.place):
        return raster
    if raster.place is None:
        raise InputError(
            f"mismatched layers: {raster.path} has {shapes[1]} cells, but {frame.path} has "
            f"{shapes[0]}. Layers of one map share a size; another map follows this one's routes"
        )
    from margem_planning.formats.rasters.geotiff import aligned

    return aligned(raster, frame, classes)


def _frame(rasters: Sequence[Raster], readings: Sequence[dict[str, Any]]) -> Raster:
    """Return the first georeferenced raster, with its cells divided if another is much finer."""
    placed = [raster for raster in rasters if raster.place]
    if len(placed) < len(rasters) or len(placed) < 2:
        return (placed or rasters)[0]
    first, finest = placed[0], min(placed, key=_cell_width)
    (height, width), ratio = first.values.shape[:2], _cell_width(first) / _cell_width(finest)
    split = min(round(ratio), int((_MOST_REFINED / (height * width)) ** 0.5))
    if split < _MUCH_FINER:
        return first
    message = "each cell of %s is divided %d x %d, to keep the detail of %s"
    _log.info(message, first.path, split, split, finest.path)
    place: Any = first.place
    transform = np.divide(place.transform, [split, split, 1] * 2)
    finer = attrs.evolve(
        first,
        values=np.broadcast_to(0, (height * split, width * split, 1)),
        place=attrs.evolve(place, transform=tuple(transform.tolist())),
    )
    return _on(finer, first, "classes" in readings[0]["kinds"])


def _cell_width(raster: Raster) -> float:
    assert raster.place
    return float(np.mean(raster.place.spacing(*raster.values.shape[:2])[1]))


def _report_gaps(raster: Raster, frame: Raster) -> None:
    """Warn of a layer whose missing cells block much of the map."""
    lost: Any = raster.missing
    if raster is not frame and frame.missing is not None:
        lost = lost & ~frame.missing
    if lost.mean() > (0.9 if raster is frame else 0.01):
        _log.warning(
            "%s has no data for %.0f%% of %s; those cells are barriers. If they are passable, "
            "give them a value of their own",
            *(raster.path, 100 * lost.mean(), "its cells" if raster is frame else frame.path),
        )


def _legend(table: tables.Table) -> dict[str, str]:
    """Return the name of each class, by its code or colour as the table spells it."""
    label = table.need(*LABEL)
    codes = table.text(table.need(*(name for name in CODE if table.find(name) != label)))
    for row, code in enumerate(codes):
        if not re.fullmatch(r"#[0-9a-fA-F]{6}|-?[0-9]{1,18}(\.0)?", code):
            table.refuse(row, f"{code!r} is not a class; give a whole number or a colour, #rrggbb")
    return dict(zip(codes, table.text(label), strict=True))


def _wished(wish: Any, layer: Layer, kind: type) -> Any:
    """Return a setting's value for one layer: it is given by layer name, or is for them all."""
    if isinstance(wish, Mapping) and any(isinstance(v, Mapping | list) for v in wish.values()):
        wish = wish.get(layer.name)
    try:
        if kind is dict:
            return {layer.code(code): str(label) for code, label in dict(wish or {}).items()}
        if isinstance(wish, str):
            return [word.strip() for word in wish.split(",")]
        return [] if wish is None else [wish] if np.isscalar(wish) else list(wish)
    except (TypeError, ValueError) as error:
        example = "classes={1: 'road', 2: 'grass'}" if kind is dict else "barriers=[3, 'water']"
        raise InputError(f"cannot use {wish!r}; write it like {example}") from error


def _barriers(wish: Any, layers: Sequence[Layer], path: Path, first: bool) -> Any:
    """Mark the cells of the impassable classes, given by code, name or colour."""
    if wish is None or wish in ((), []):
        return False
    classes = [layer for layer in layers if layer.labels is not None]
    if isinstance(wish, Mapping):
        wish = {name: _wished(codes, layers[0], list) for name, codes in wish.items()}
    names = [layer.name for layer in classes]
    if not (wish.keys() <= set(names) if isinstance(wish, Mapping) else len(names) == 1):
        raise InputError(
            f"barriers are classes of one layer, and {path} has the class layers {names}; "
            "write barriers={'LAYER': [CODE]}"
        )
    blocked = np.zeros(layers[0].values.shape, bool)
    for layer in classes:
        codes = {label: code for code, label in (layer.labels or {}).items()}
        for barrier in _wished(wish, layer, list):
            try:
                cells = layer.values == layer.code(codes.get(barrier, barrier))
            except (TypeError, ValueError) as error:
                known = list(codes) or distinct(layer.values).tolist()
                raise InputError(f"the barrier {barrier!r} is not a class of {known}") from error
            if first and not cells.any():
                _log.warning("%s has no cell of the barrier class %s", path, barrier)
            blocked |= cells
    return blocked


def _stacked(layers: Sequence[Layer], blocked: np.ndarray) -> np.ndarray:
    types = {layer.values.dtype for layer in layers}
    if blocked.any() or len(types) > 1:
        huge = any(layer.labels is not None and layer.values.max() > 2**24 for layer in layers)
        types = {np.dtype(np.float64 if huge else np.float32)}
    stack = np.stack([layer.values for layer in layers], 2, dtype=types.pop(), casting="unsafe")
    if blocked.any():
        stack[blocked] = np.nan
    return stack


def _distinct_names(layers: Sequence[Layer]) -> list[str]:
    names = [layer.name for layer in layers]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two layers are both {twice[0]!r}; rename a file, or read one as numbers with layers="
        )
    return names
