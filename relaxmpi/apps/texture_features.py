"""What describes the texture around a pixel. The windows are small: joining the evidence is left to the graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.colors import planes_of
from relaxmpi.apps.filters import blurred

Box = tuple[slice, slice]
TILE = 256
_PATCH = 2  # pixels on each side of the centre
_BACKGROUND, _SCALES, _POOLING = 4, (0, 1, 3), 1.5  # sigmas
_HALO = 17  # what the widest filter reaches: 9 of blur, a step of 3, and 5 of pooling
_LEAST_ENERGY = 0.005  # of the contrast
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
GREY_FEATURES, COLOR_FEATURES = (2 * _PATCH + 1) ** 2 + len(_SCALES) * len(_DIRECTIONS) + 1, 4
LEVEL = GREY_FEATURES - 1  # the feature that holds the local brightness


def tiles(shape: tuple[int, ...], block: Box) -> Iterator[Box]:
    """Those that touch a block. They are fixed, so that a pixel's bits do not depend on who asks for it."""
    rows, columns = (
        [slice(start, min(start + TILE, size)) for start in range(axis.start // TILE * TILE, axis.stop, TILE)]
        for axis, size in zip(block, shape, strict=False)
    )
    return ((down, along) for down in rows for along in columns)


def full_scale(pixels: NDArray[Any]) -> int:
    """White, so that a model trained on 8 bits applies to 16, and to floats from 0 to 1."""
    return int(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" and pixels.itemsize <= 2 else 1


def _mirrored(axis: slice, size: int) -> NDArray[np.int64]:
    period = max(2 * size - 2, 1)
    places = np.arange(axis.start - _HALO, axis.stop + _HALO) % period
    return np.asarray(np.minimum(places, period - places))


def _shifted(plane: NDArray[Any], margin: int, down: int = 0, along: int = 0) -> NDArray[Any]:
    return plane[margin + down : len(plane) - margin + down, margin + along : plane.shape[1] - margin + along]


def features(pixels: NDArray[Any], tile: Box, contrast: float, colored: bool) -> NDArray[np.float32]:
    """(features, rows, columns): a patch less its background, curvature in four directions at three scales, the
    background itself, and colour. `contrast` is the spread of brightness in the training pixels.
    """
    rows, columns = map(_mirrored, tile, pixels.shape)
    around = pixels[rows, columns.min() : columns.max() + 1].take(columns - columns.min(), axis=1)
    grey, *chroma = planes_of(around) / np.float32(contrast * full_scale(pixels))
    background, offsets = _shifted(blurred(grey, _BACKGROUND), _HALO), range(-_PATCH, _PATCH + 1)
    found = [_shifted(grey, _HALO, down, along) - background for down in offsets for along in offsets]
    for scale in _SCALES:
        smooth, step = blurred(grey, scale), max(scale, 1)
        for down, along in _DIRECTIONS:
            ends = (_shifted(smooth, step, sign * step * down, sign * step * along) for sign in (-1, 1))
            energy = blurred(abs(np.add(*ends) - 2 * _shifted(smooth, step)), _POOLING)
            found.append(np.log(_shifted(energy, _HALO - step) + _LEAST_ENERGY))
    found.append(background)
    for plane in (chroma or [0 * grey] * 2) if colored else ():
        found += [_shifted(plane, _HALO), _shifted(blurred(plane, _POOLING), _HALO)]
    return np.array(found)
