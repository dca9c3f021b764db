"""Disparity from a rectified stereo pair: Birchfield-Tomasi costs and contrast-sensitive smoothness."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.formats.images import grey_or_colour
from relaxmpi.model.checks import MAX_LABELS, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.model.tables import TruncatedLinear
from relaxmpi.solvers.solve import solve
from relaxmpi.vector.native import native

Pixels = NDArray[np.int16]
WORST_MATCH = 3 * 255
_LOW_CONTRAST = 192  # squared RGB distance below which two neighbours probably lie on one surface


def _white(image: NDArray[Any], what: str) -> float:
    """The top of the usual range that the values lie in, or their highest if they overshoot it, as resampling does."""
    if image.dtype == np.uint8:
        return 255
    high = value_range(image, (0, 65535), what)[1]
    return next(max(high, usual) for usual in (1, 255, 1023, 4095, 16383, 65535) if high <= 2 * usual)


def _channels(image: NDArray[Any], white: float) -> Pixels:
    """(3, rows, columns) in 0 to 255. Grey counts as three equal channels."""
    levels = image if image.dtype == np.uint8 else np.rint(image * (255 / white))
    planes = np.moveaxis(np.atleast_3d(levels), 2, 0)
    return np.broadcast_to(planes, (3, *image.shape[:2])).astype(np.int16, order="C")


def _pair(left: ArrayLike, right: ArrayLike) -> tuple[Pixels, Pixels]:
    """The channels of both images. Two of one type share a scale, so that equal values stay equal."""
    one, other = grey_or_colour(real_array(left, "left"), "left"), grey_or_colour(real_array(right, "right"), "right")
    whites = [_white(one, "left"), _white(other, "right")]
    if one.dtype == other.dtype:
        whites = [max(whites)] * 2
    return _channels(one, whites[0]), _channels(other, whites[1])


def _intervals(image: Pixels) -> Pixels:
    """Each pixel, and the least and greatest of it and its averages with its neighbours in the row."""
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1)], "edge")
    before, after = (image + padded[..., :-2]) >> 1, (image + padded[..., 2:]) >> 1
    return np.stack([image, np.minimum(image, np.minimum(before, after)), np.maximum(image, np.maximum(before, after))])


@native
def _match(left: Pixels, mirrored: Pixels, first_column: int, cap: int, costs: NDArray[np.uint16]) -> None:
    """The right image is mirrored, so that rising disparities read it forward."""
    width, disparities = left.shape[3], costs.shape[2]
    for y in range(costs.shape[0]):
        for column in range(costs.shape[1]):
            x = first_column + column
            row, start, inside = costs[y, column], width - 1 - x, min(disparities, x + 1)
            for d in range(disparities):
                row[d] = 0 if d < inside else cap
            for channel in range(3):
                value, low, high = left[0, channel, y, x], left[1, channel, y, x], left[2, channel, y, x]
                values, lows, highs = (
                    mirrored[0, channel, y, start:],
                    mirrored[1, channel, y, start:],
                    mirrored[2, channel, y, start:],
                )
                for d in range(inside):
                    one_way = max(np.int16(value - highs[d]), np.int16(lows[d] - value))
                    other_way = max(np.int16(values[d] - high), np.int16(low - values[d]))
                    total = np.int16(row[d] + max(min(one_way, other_way), np.int16(0)))
                    row[d] = min(total, np.int16(cap))


def stereo_problem(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int,
    *,
    smoothness: float = 20,
    cap: float = 2,
    match_cap: int = WORST_MATCH,
) -> Problem:
    """Label d matches left pixel (x, y) with right pixel (x - d, y). Each rank computes only its own costs.

    Neighbours pay `smoothness * min(|d - d'|, cap)`, twice that where their colours are close. A match costs at most
    `match_cap`, as does one off the image. The defaults are the Tsukuba model of the Middlebury MRF benchmark.
    """
    import xxhash

    one, other = _pair(left, right)
    if one.shape != other.shape:
        raise InputError(f"the two images must have one size, not {one.shape[1:]} and {other.shape[1:]}")
    most = min(one.shape[2], MAX_LABELS)
    if not isinstance(disparities, int | np.integer) or not 1 <= disparities <= most:
        raise InputError(f"disparities must be a whole number from 1 to {most}, not {disparities!r}")
    if not (smoothness >= 0 and 0 < match_cap <= WORST_MATCH):
        raise InputError(
            f"smoothness must be 0 or more and match_cap 1 to {WORST_MATCH}, not {smoothness} and {match_cap}"
        )

    def costs(block: tuple[slice, slice]) -> NDArray[np.uint16]:
        rows = np.empty((*block_shape(block), disparities), np.uint16)
        _match(_intervals(one[:, block[0]]), _intervals(other[:, block[0], ::-1]), block[1].start, int(match_cap), rows)
        return rows

    lattice = Lattice(one.shape[1:])
    distances = [np.square(np.diff(one, axis=axis), dtype=np.int32).sum(axis=0, dtype=np.int32) for axis in (2, 1)]
    weights = [(distance < _LOW_CONTRAST) + np.float32(1) for distance in distances]
    token = f"{xxhash.xxh3_128_hexdigest(one.data)} {xxhash.xxh3_128_hexdigest(other.data)} {match_cap}"
    unary = Source(costs, lattice.shape, (int(disparities),), np.dtype(np.uint16), token=token)
    return Problem.from_costs(lattice, unary, TruncatedLinear(smoothness, cap), weights)


def stereo(
    left: ArrayLike,
    right: ArrayLike,
    disparities: int,
    *,
    smoothness: float = 20,
    cap: float = 2,
    match_cap: int = WORST_MATCH,
    **options: Any,
) -> Result:
    """`result.labels` is the left image's disparity. The model is `stereo_problem`'s and the options are `solve`'s."""
    return solve(
        stereo_problem(left, right, disparities, smoothness=smoothness, cap=cap, match_cap=match_cap), **options
    )
