"""Pictures as Ohta's three planes, and the maps of classes that go with them."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.apps.answers import smallest_type
from relaxmpi.formats.images import grey_or_colour, open_raster, read_image
from relaxmpi.model.checks import real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import whole
from relaxmpi.vector.keyed import keyed_uniform

Planes = NDArray[np.float32]  # (3, rows, columns), or one plane for grey
MAX_CLASSES = 64
_LARGEST = 1e12  # squares of larger values would overflow float32
_BAND = 1 << 15  # pixels converted at a time


def _ohta_planes(rgb: NDArray[Any]) -> list[NDArray[Any]]:
    red, green, blue = np.moveaxis(rgb, -1, 0).astype(np.result_type(rgb.dtype, np.float32), order="C")
    return [(red + green + blue) / 3, (red - blue) / 2, (2 * green - red - blue) / 4]


def ohta(rgb: ArrayLike) -> NDArray[Any]:
    """(R + G + B) / 3, (R - B) / 2 and (2G - R - B) / 4 along the last axis, in the units given."""
    return np.stack(_ohta_planes(real_array(rgb, "rgb")), axis=-1)


def named_pixels(image: Any) -> tuple[NDArray[Any], str]:
    """(rows, columns, 1 or 3) from a file or an array, without alpha; and what messages call it."""
    if isinstance(image, str | PathLike):
        return np.atleast_3d(read_image(Path(image))), str(image)
    return np.atleast_3d(grey_or_colour(real_array(image, "image"), "image")), "image"


def picture(image: Any) -> NDArray[Any]:
    """(rows, columns, 1 or 3) from a file or an array. Alpha is dropped, and equal channels count as grey."""
    array, name = named_pixels(image)
    value_range(array, (-_LARGEST, _LARGEST), name)
    return (
        array[..., :1] if all(np.array_equal(array[..., 0], other) for other in np.moveaxis(array, 2, 0)[1:]) else array
    )


def planes_of(pixels: NDArray[Any]) -> Planes:
    if pixels.shape[2] == 1:
        return np.ascontiguousarray(np.moveaxis(pixels, 2, 0), np.float32)
    planes = np.empty((3, *pixels.shape[:2]), np.float32)
    step = _BAND // pixels.shape[1] + 1
    for top in range(0, len(pixels), step):
        np.stack(_ohta_planes(pixels[top : top + step]), out=planes[:, top : top + step])
    return planes


def spread_sample(count: int, most: int) -> NDArray[np.int64]:
    """All of range(count), or one number from each of `most` equal stretches: a fixed stride could hit a pattern."""
    if count <= most:
        return np.arange(count)
    limits = np.arange(most + 1) * count // most
    return np.asarray(limits[:-1] + (keyed_uniform(np.arange(most)) * np.diff(limits)).astype(np.int64))


def class_map(given: Any, shape: tuple[int, ...], what: str) -> NDArray[Any]:
    """A whole number per pixel, from a file or an array. Of a palette picture, the indices."""
    raster = open_raster(given, what)
    values = np.asarray(raster.values[whole(raster.values.shape)])
    if values.shape[:2] != shape or values.shape[2:] > (4,) or values.ndim > 3:
        raise InputError(f"{raster.name} has shape {values.shape}, but the image has {shape[0]} x {shape[1]} pixels")
    if values.ndim == 3:
        if (values[..., : 3 if values.shape[2] > 2 else 1] != values[..., :1]).any():
            raise InputError(f"{raster.name} is in colour, but classes are numbers: save it as grey or with a palette")
        values = values[..., 0]
    value_range(values, (-(2**31), 2**31 - 1), raster.name)
    if values.dtype.kind == "f" and (values % 1).any():
        raise InputError(f"{raster.name} holds {values[values % 1 != 0][0]:g}, but classes are whole numbers")
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def classes_among(values: NDArray[Any], what: str) -> NDArray[Any]:
    flat = values.reshape(-1)
    classes = np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]]))  # maps have long runs
    if not 1 <= len(classes) <= MAX_CLASSES:
        hint = ": JPEG or soft brushes blend the values, so use PNG and hard edges" if len(classes) else ""
        raise InputError(f"{what} must hold 1 to {MAX_CLASSES} classes, not {len(classes)}{hint}")
    return classes.astype(smallest_type(classes.tolist()))
