"""Whatever a user gives, as a drawing."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import Drawing, read_drawing
from relaxmpi.apps.polyhedra.levels import Grey
from relaxmpi.formats.images import open_raster
from relaxmpi.formats.text import plain_suffix
from relaxmpi.model.checks import FINITE, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import whole

MAX_PIXELS = 1 << 26
_LEAST_SIDE = 8


def _levels(given: Any) -> tuple[Grey, str]:
    """(rows, columns, 1 or 3), from 0 to 1. What is transparent becomes white, or black if the rest is white."""
    raster = open_raster(given, "the picture")
    shape = (*raster.values.shape, 1)[: max(3, len(raster.values.shape))]
    shape = (*shape[1:], shape[0]) if raster.axes == "CYX" else shape
    if len(shape) != 3 or shape[2] > 4 or min(shape[:2]) < _LEAST_SIDE or shape[0] * shape[1] > MAX_PIXELS:
        sizes = f"{_LEAST_SIDE} x {_LEAST_SIDE} to {MAX_PIXELS:,} pixels"
        raise InputError(f"{raster.name} must be a grey or colour picture of {sizes}, not {raster.values.shape}")
    values = np.atleast_3d(raster.values[whole(raster.values.shape)])
    values = np.moveaxis(values, 0, 2) if raster.axes == "CYX" else values
    if raster.palette is not None:
        values = np.dstack([raster.palette[values[..., 0]], np.uint8(255) * (values != raster.nodata)])
    low, high = value_range(values, FINITE, raster.name)
    top = 255 if values.dtype == np.uint8 else 1 if high <= 2 else 255 if high <= 300 else high
    if low < -top:
        raise InputError(f"{raster.name} has the value {low:g}, but grey levels start at 0")
    levels = np.divide(values, top, dtype=np.float32)
    if levels.shape[2] in (2, 4):
        levels, alpha = levels[..., :-1], levels[..., -1:]
        paper = float((levels * alpha).sum() < 0.85 * levels.shape[2] * alpha.sum())
        levels = paper + (levels - paper) * alpha
    return levels, raster.name


def load_input(given: Any) -> tuple[Drawing, NDArray[np.uint8] | None]:
    """The drawing, and the picture if there is one."""
    if isinstance(given, Drawing):
        return given, None
    if isinstance(given, Mapping):
        return Drawing.from_dict(given), None
    if isinstance(given, str | PathLike) and plain_suffix(given) == ".json":
        return read_drawing(Path(given)), None
    from relaxmpi.apps.polyhedra.extraction import extract

    levels, name = _levels(given)
    return extract(levels, name), (np.clip(levels.squeeze(), 0, 1) * 255 + 0.5).astype(np.uint8)


def drawing_of(given: Any) -> Drawing:
    """The line drawing in a picture (a file or an array), a .json file or a dict of `vertices` and `edges`.

    A picture's drawing is in pixels from its bottom left corner.
    """
    return load_input(given)[0]
