"""Build one grid from the layer files of a map, and say how each was read."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from margem import InputError, tables
from margem_planning.formats.rasters import legends, meanings
from margem_planning.formats.rasters.alignment import aligned, frame_of
from margem_planning.formats.rasters.bands import GREY, Band, check_size, distinct
from margem_planning.formats.rasters.files import read_bands
from margem_planning.formats.rasters.layers import Layer, in_feet, layers_of, metres_in, prepared
from margem_planning.formats.rasters.meanings import KINDS, Meaning
from margem_planning.formats.rasters.readings import Reading, matched, restored
from margem_planning.maps.grid import Grid
from margem_planning.maps.moves import Metric

type Legends = dict[Path, dict[str, str]]


def read_rasters(
    task: Any, sources: Sequence[Path | tables.Table], layout: dict[str, Any]
) -> tuple[Grid, list[str]]:
    """Read layer files, each perhaps followed by its legend. The first map fills in `layout`.

    Return the grid, and a line for each layer on how it was read.
    """
    readings = restored(layout)
    first, format_1 = not readings, layout.get("format 1", False)
    bands, named = _read_files(sources, format_1)
    if first:
        readings, reasons = _first_readings(task, bands, named)
    else:
        bands, reasons = matched(readings, bands, format_1), ["the model"] * len(readings)
    bands = [
        prepared(band, reading, _colours(band, named.get(band.path, {}), format_1), format_1)
        for band, reading in zip(bands, readings, strict=True)
    ]
    frame = frame_of(bands)
    metric, blocked = frame.metric(rough=format_1), np.zeros(frame.values.shape, bool)
    layers, lines = [], []
    for band, reading, reason in zip(bands, readings, reasons, strict=True):
        band = aligned(band, frame, reading.commonest)
        layers += (own := layers_of(band, reading, metric))
        _name_classes(own[0], reading, named.get(band.path), task.classes)
        lines.append(_report(band, reading, reason, own[0]))
        if band.missing is not None:
            _warn_of_gaps(band, frame, blocked)
            blocked |= band.missing
    legends.check_class_names(task.classes, layers, frame.path)
    blocked |= legends.barriers(task.barriers, layers, frame.path, first)
    check_size(frame.path, len(blocked), blocked.shape[1], len(layers))
    layout["layers"] = [attrs.asdict(reading) for reading in readings]
    grid = Grid(
        _stacked(layers, bands, blocked),
        task.moves,
        names=_distinct_names(layers),
        categories={layer.name: layer.labels for layer in layers if layer.labels is not None},
        elevation=next((layer.values for layer in layers if layer.name == "elevation"), None),
        spacing=metric,
        geo=frame.geo,
    )
    return grid, [extent(frame, metric, grid.blocked), *lines]


def _read_files(
    sources: Sequence[Path | tables.Table], format_1: bool
) -> tuple[list[Band], Legends]:
    bands: list[Band] = []
    named: Legends = {}
    for source in sources:
        if isinstance(source, Path):
            bands += read_bands(source, format_1)
        else:
            named[bands[-1].path] = legends.read_legend(source, bands[-1].coloured)
    return bands, named


def _first_readings(
    task: Any, bands: Sequence[Band], named: Legends
) -> tuple[list[Reading], list[str]]:
    """Decide how each band of the first training map is read, and say what decided it."""
    alone = len({band.path for band in bands}) == 1
    names = [_name(band, alone) for band in bands]
    wishes = [wished(task.layers, band, name) for band, name in zip(bands, names, strict=True)]
    if isinstance(task.layers, Mapping):
        known = {*names, *(band.path.stem for band in bands), *map(_name, bands)}
        if unknown := task.layers.keys() - known - {band.path.name for band in bands}:
            raise InputError(f"layers names {unknown.pop()!r}; use {', '.join(sorted(known))}")
    found = [
        Meaning(wish[0], "the setting layers") if wish else _stated(task, band, name, named, alone)
        for band, name, wish in zip(bands, names, wishes, strict=True)
    ]
    has_elevation = any(meaning and meaning.kind == "elevation" for meaning in found)
    readings, reasons = [], []
    for band, name, wish, meaning in zip(bands, names, wishes, found, strict=True):
        kind, reason = meaning or meanings.inferred(band, has_elevation)
        if alone and name == band.path.stem:
            name = {"classes": "class", "numbers": "value"}.get(kind, name)
        place = band.path.stem, band.description, band.index, band.count
        readings.append(Reading(name, kind, *place, kind == "classes", band.unit))
        readings[-1].height_unit = (in_feet(band), wish[1]) if wish and wish[1] else None
        reasons.append(reason)
    return readings, reasons


def _name(band: Band, alone: bool = False) -> str:
    return meanings.title(band) or f"{'layer' if alone else band.path.stem} {band.index}"


def wished(setting: Any, band: Band, name: str) -> tuple[str, float | None] | None:
    """Return the kind that the setting `layers` gives a band, and any unit of its heights."""
    if isinstance(setting, Mapping):
        keys = name, band.description, _name(band), band.path.stem, band.path.name
        setting = next((setting[key] for key in keys if key in setting), None)
    if setting is None:
        return None
    heights = re.fullmatch("elevation in (.+)", str(setting))
    if heights and (size := metres_in(heights[1])):
        return "elevation", size
    if setting not in KINDS:
        raise InputError(
            f"layers cannot read {name} as {setting!r}; use {', '.join(KINDS)} or elevation in feet"
        )
    return setting, None


def _stated(task: Any, band: Band, name: str, named: Legends, alone: bool) -> Meaning | None:
    """Return the meaning that a legend, the names of classes or the file itself gives a band."""
    if band.count == 1 and band.path in named and not _names_cover(named[band.path], band):
        return Meaning("classes", "its legend")
    if (meaning := meanings.declared(band)) or band.lossy or band.tinted:
        return meaning
    for setting in ("classes", "barriers"):
        given = getattr(task, setting)
        by_name = isinstance(given, Mapping) and name in given
        if by_name or (alone and band.count == 1 and given and meanings.whole(band.values)):
            return Meaning("classes", f"the setting {setting}")
    return None


def _names_cover(legend: Mapping[str, str], band: Band) -> bool:
    """Say whether a legend has numbers for an image of colours, as one for a photo's cover does."""
    return band.coloured and not any(code.startswith("#") for code in legend)


def _colours(band: Band, legend: Mapping[str, str], format_1: bool) -> list[int]:
    """Return the colours that a legend gives the classes of an image."""
    if format_1:
        return []
    if band.lossy and not band.tinted:
        return [int(code) * GREY for code in legend if code.isdigit() and int(code) < 256]
    return [int(code[1:], 16) for code in legend if code.startswith("#")]


def _name_classes(layer: Layer, reading: Reading, legend: Any, setting: Any) -> None:
    """Label a layer's classes. A later map without a legend takes the first map's."""
    if reading.legend is None:
        reading.legend = legend or {}
    if layer.labels is None:
        return
    given = legends.class_names(setting, layer)
    layer.first_labels = {layer.code(code): name for code, name in reading.legend.items()} | given
    if legend and legend != reading.legend:
        own = {layer.code(code, own=True): name for code, name in legend.items()}
        layer.labels |= own | given
    else:
        layer.labels |= layer.first_labels


def _report(band: Band, reading: Reading, reason: str, layer: Layer) -> str:
    if layer.labels is not None:
        held = f"{len(distinct(layer.values)):,} classes"
        held = f"a photo, sorted into {held}" if reading.kind == "photo" else held
    else:
        low, high = (end.reduce(layer.values, axis=None) for end in (np.fmin, np.fmax))
        held = f"{reading.kind} from {low:.4g} to {high:.4g}"
        held += " m" * (reading.kind == "elevation" and band.geo is not None)
    name = str(attrs.evolve(band, path=Path(band.path.name)))
    return "; ".join([f"{name}: {held}, by {reason}", *band.notes])


def extent(frame: Band, metric: Metric, blocked: np.ndarray) -> str:
    """Describe a grid's size, its cells and its barriers in one line."""
    line = f"{blocked.shape[0]:,} x {blocked.shape[1]:,} cells"
    if frame.geo:
        sizes = (dict.fromkeys(f"{end(size):.4g}" for end in (np.min, np.max)) for size in metric)
        height, width, _ = map(" to ".join, sizes)
        line += f", {height} m high and {width} m wide"
    return line + f", {(count := np.count_nonzero(blocked)):,} of them barriers" * bool(count)


def _warn_of_gaps(band: Band, frame: Band, blocked: np.ndarray) -> None:
    """Warn of a layer whose missing cells block much of the map."""
    assert band.missing is not None
    lost, own = (band.missing & ~blocked).mean(), band.path == frame.path
    if lost > (0.9 if own else 0.01):
        logging.getLogger("margem").warning(
            "%s has no data for %.0f%% of %s; those cells are barriers. If they are passable, "
            "give them a value of their own",
            *(band.path, 100 * lost, "its cells" if own else frame.path),
        )


def _stacked(layers: Sequence[Layer], bands: Sequence[Band], blocked: np.ndarray) -> np.ndarray:
    """Return height x width x layers, with NaN on barriers. A file's own stack is not copied."""
    stack = bands[0].stack
    if stack is not None and stack.shape[2] == len(layers) and not blocked.any():
        views = (stack[..., k].__array_interface__ for k in range(len(layers)))
        if all(layer.values.__array_interface__ == next(views) for layer in layers):
            return stack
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
