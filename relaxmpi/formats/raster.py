"""An image or volume, with what its file says about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Raster:
    values: Any  # has a shape and a dtype, and gives an array for a tuple of slices with explicit limits
    name: str  # for messages
    axes: str | None = None  # a letter for each: Z, Y, X, C for classes or channels, or ? where the file does not say
    nodata: float | None = None
    spacing: dict[str, float] = field(default_factory=dict)  # by axis letter
    palette: NDArray[Any] | None = None  # (entries, 3) colours, which the values index
    colour: bool = False  # the channels are stored as those of a picture, so the last may be alpha
    format: str | None = None  # "png" for any picture but a TIFF, or "tif"
    georeferencing: dict[int, Any] = field(default_factory=dict)  # GeoTIFF tags by code
