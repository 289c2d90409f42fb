"""Put the bands of one map on one grid."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from margem import InputError
from margem_planning.formats.rasters.bands import Band, packed, unpacked

_MUCH_FINER, _MOST_DIVIDED = 3, 25_000_000


def frame_of(bands: Sequence[Band]) -> Band:
    """Return a band with the map's grid: the first georeferenced, divided if another is finer."""
    placed = [band for band in bands if band.geo]
    if len(placed) < len(bands) or len({band.geo for band in placed}) < 2:
        return (placed or bands)[0]
    widths = [np.mean(band.metric(rough=True).width) for band in placed]
    first, finest = placed[0], placed[int(np.argmin(widths))]
    parts = min(round(widths[0] / min(widths)), int((_MOST_DIVIDED / first.values.size) ** 0.5))
    if parts < _MUCH_FINER:
        return first
    first.notes.append(f"cells divided {parts} x {parts} to keep the detail of {finest.path}")
    assert first.geo
    geo = first.geo.divided(parts)
    return Band(first.path, np.broadcast_to(0, geo.shape), geo=geo)


def aligned(band: Band, frame: Band, commonest: bool) -> Band:
    """Resample a band to the frame's grid: by the `commonest` value, or else smoothly."""
    if band.values.shape == frame.values.shape and band.geo in (None, frame.geo):
        return band
    if band.geo is None or frame.geo is None:
        own, wanted = (" x ".join(map(str, each.values.shape)) for each in (band, frame))
        raise InputError(
            f"mismatched layers: {band.path} has {own} cells, but {frame.path} has {wanted}. "
            "Layers of one map share a size; another map follows this one's routes"
        )
    if band.geo.crs is None or frame.geo.crs is None:
        raise InputError(
            f"mismatched layers: {band.path} and {frame.path} lie on different grids, and "
            f"{(frame if band.geo.crs else band).path} has no coordinate system; assign one"
        )
    from margem_planning.formats.rasters.geotiff import resampled

    by_channel = band.coloured and not commonest
    source = np.moveaxis(unpacked(band.values), 2, 0) if by_channel else band.values[None]
    floats = source.astype(np.result_type(source, np.float32))
    if band.missing is not None:
        floats[:, band.missing] = np.nan
    target = resampled(floats, band.geo, frame.geo, commonest)
    missing: Any = np.isnan(target).any(axis=0)
    if missing.all():
        raise InputError(f"mismatched layers: {band.path} does not overlap {frame.path}")
    target[:, missing] = source[:, :1, 0]
    if by_channel:
        values = packed(np.moveaxis(target, 0, 2))
    else:
        values = target[0].astype(source.dtype) if commonest else target[0]
    if band.path != frame.path:
        band.notes.append(f"resampled to the grid of {frame.path}")
    palette = band.palette if commonest else None
    return attrs.evolve(band, values=values, missing=missing, geo=frame.geo, palette=palette)
