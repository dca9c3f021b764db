"""Edge enhancement (Diamond 1982, Example 2.5): eight directions and a no-edge label, on eight neighbours."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import with_own_labels, world_in
from relaxmpi.apps.colors import Planes, named_pixels
from relaxmpi.apps.filters import blurred, highest_around, highest_within
from relaxmpi.apps.layers import Box, rows_of, sample_boxes, slabs
from relaxmpi.model.checks import FINITE, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.solvers.solve import solve
from relaxmpi.solvers.stages import with_arrays
from relaxmpi.vector.native import native

NO_EDGE = 8
_ROUNDS = 20  # the labeling is at its best about here, and then slowly decays
_ANGLES = np.radians(45 * np.arange(8))  # of the gradient, with x to the right and y down
_LUMINANCE = (0.2126, 0.7152, 0.0722)
_REACH = 2  # of the search for the strongest response nearby
_CHUNK = 1 << 15  # pixels converted at a time
_BLUR, _SHADING_WIDTH = 1.5, 15  # pixels, in the search for typical edges
_CREST, _ABOVE_SHADING, _ABOVE_NOISE = (
    0.9,
    3,
    0.75,
)  # an edge reaches these multiples of the highest, the lowest, and noise
_LUCK = 5  # crests lie partly where noise helps, which adds one part in so many of it to their height
_SURE, _DOUBTFUL = 5, 2.2  # in noise deviations: a step that is always an edge, and one that never is
_FAINTER = 3  # how many times weaker than the typical edge one may be
_ALLOWANCE = 3  # noise deviations by which the strongest response nearby may be too high
_NO_EDGE_FIT, _DEAD_END = 0.2, -0.5  # the compatibility of no edge with itself, and with an edge that runs into it
_OPEN_MIND = 0.01  # the least initial probability of an edge, and of none
_MEDIAN_SIZE = 0.6745  # of Gaussian noise, in deviations


def _compatibility(offset: tuple[int, ...]) -> NDArray[np.float64]:
    """Edges that continue each other agree, opposed ones clash, and an edge does not like to run into nothing."""
    along = np.abs(np.sin(_ANGLES - math.atan2(*offset)))
    table = np.full((9, 9), _NO_EDGE_FIT)
    table[:8, :8] = np.cos(np.subtract.outer(_ANGLES, _ANGLES)) * np.outer(along, along)
    table[:8, 8] = table[8, :8] = _DEAD_END * along**2
    return table.round(12)


@native
def _respond(padded: Planes, sums: Planes, responses: Planes) -> None:
    """`sums` is room for one row: (4, channels, columns)."""
    third, colored = np.float32(3), len(padded) > 1
    red, green, blue = np.float32(_LUMINANCE[0]), np.float32(_LUMINANCE[1]), np.float32(_LUMINANCE[2])
    for y in range(responses.shape[1]):
        for c in range(len(padded)):
            above, level, below = padded[c, y], padded[c, y + 1], padded[c, y + 2]
            for k in range(4):
                for x in range(responses.shape[2]):
                    east, southeast = level[x + 2] - level[x], below[x + 2] - above[x]
                    south, southwest = below[x + 1] - above[x + 1], below[x] - above[x + 2]
                    first = east + southeast if k < 2 else southeast + south if k == 2 else south + southwest
                    sums[k, c, x] = first + (
                        -southwest if k == 0 else south if k == 1 else southwest if k == 2 else -east
                    )
        for k in range(4):
            for x in range(responses.shape[2]):
                if colored:  # two colours of one brightness also make an edge, so brightness gives only the sign
                    r, g, b = sums[k, 0, x], sums[k, 1, x], sums[k, 2, x]
                    size = np.sqrt((r * r + g * g + b * b) / third**3)
                    responses[k, y, x] = -size if red * r + green * g + blue * b < 0 else size
                else:
                    responses[k, y, x] = sums[k, 0, x] / third


def _responses(padded: Planes) -> Planes:
    """(4, rows, columns) from (channels, rows + 2, columns + 2). A unit step in direction k is 1, in k + 4 is -1."""
    channels, rows, columns = padded.shape
    responses = np.empty((4, rows - 2, columns - 2), np.float32)
    _respond(np.ascontiguousarray(padded), np.empty((4, channels, columns - 2), np.float32), responses)
    return responses


@native
def _share_out(around: Planes, edge: Planes, line: Planes, rows: Planes) -> None:
    """Each pixel's chance of an `edge` goes to the directions, by the squares of their responses."""
    zero, width = np.float32(0), edge.shape[1]
    for y in range(len(edge)):
        for k in range(NO_EDGE):
            signed, sign = around[k % 4, y + _REACH, _REACH:], np.float32(1 if k < 4 else -1)
            for x in range(width):
                line[k, x] = max(sign * signed[x], zero) ** 2 + np.float32(1e-30)
                line[NO_EDGE, x] = line[k, x] + (line[NO_EDGE, x] if k else zero)
        for x in range(width):
            scale, rows[y, x, NO_EDGE] = edge[y, x] / line[NO_EDGE, x], np.float32(1) - edge[y, x]
            for k in range(NO_EDGE):
                rows[y, x, k] = line[k, x] * scale


def _without_specks(planes: Planes) -> Planes:
    """No pixel is left beyond the range of its four neighbours, so a dead or hot one sets no scale."""
    padded = np.pad(planes, [(0, 0), (1, 1), (1, 1)], "reflect")
    beside = [padded[:, 1:-1, :-2], padded[:, 1:-1, 2:], padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]]
    return np.asarray(planes.clip(np.minimum.reduce(beside), np.maximum.reduce(beside)))


@dataclass
class _Picture:
    pixels: NDArray[Any]  # (rows, columns, channels)
    low: float
    span: float

    def around(self, box: Box, margin: int) -> Planes:
        """(channels, rows, columns) in 0 to 1, with the border repeated."""
        wanted = np.array([[axis.start - margin, axis.stop + margin] for axis in box])
        held = wanted.clip(0, np.array(self.pixels.shape[:2])[:, None])
        planes = np.moveaxis(self.pixels[tuple(map(slice, *held.T))], 2, 0)
        scaled = (np.subtract(planes, np.float64(self.low), order="C") / self.span).astype(np.float32)
        return np.pad(scaled, [(0, 0), *abs(wanted - held)], "edge")

    def noise_and_contrast(self) -> tuple[float, float]:
        """The deviation of the noise, and the typical response across the edges that stand out of it."""
        parts = [self.around(box, 1 + _REACH) for box in sample_boxes(self.pixels.shape[:2])]
        inner: Any = (..., *[slice(_REACH, -_REACH)] * 2)
        # Second differences both ways cancel straight edges and shading, and multiply white noise by 6.
        rough = [np.diff(np.diff(part[inner], 2, axis=1), 2, axis=2) for part in parts]
        sizes = np.abs(np.concatenate([r.reshape(len(r), -1) for r in rough], axis=1))
        noise = math.sqrt(np.square(np.median(sizes, axis=1), dtype=np.float64).mean()) / (6 * _MEDIAN_SIZE)
        heights, weights = [], []
        for part in parts:
            soft = _responses(blurred(_without_specks(part), _BLUR, truncate=4))
            size = np.abs(soft).max(axis=0)
            lowest = -highest_around(-size[inner], _SHADING_WIDTH)
            shading = np.maximum(_ABOVE_SHADING * lowest, _ABOVE_NOISE * noise + 1e-6)
            crest = size[inner] >= np.maximum(_CREST * highest_within(size, 2 * _REACH + 1), shading)
            y, x = (axis + _REACH for axis in np.nonzero(crest))
            best = np.abs(soft[:, y, x]).argmax(axis=0)
            heights.append(_responses(part)[best, y, x] * np.sign(soft[best, y, x]))
            weights.append(np.square(size[inner][crest], dtype=np.float64))
        height, weight = np.concatenate(heights), np.concatenate(weights)
        if len(weight) < 4:
            return noise, 0.0
        return noise, max(float((height * weight).sum() / weight.sum()) - noise / _LUCK, 0.0)

    def faintest_edge(self) -> tuple[float, float]:
        """The least step that is surely an edge, and the noise."""
        noise, typical = self.noise_and_contrast()
        sure = _SURE * noise
        least = max(min(typical, sure), typical / _FAINTER, _DOUBTFUL * noise) if typical else max(sure, 0.1)
        rounding = min(4 / self.span, 0.25) if self.pixels.dtype.kind in "iu" else 0.0  # shading moves in steps of 1
        return max(least, rounding), noise


def edges_problem(image: Any, contrast: float | None = None) -> tuple[Problem, float]:
    """The problem, and the contrast that it assumes."""
    pixels, name = named_pixels(image)
    if contrast is not None and not (isinstance(contrast, Real) and 0 < contrast < math.inf):
        raise InputError(f"contrast must be a number above 0, not {contrast!r}")
    low, high = value_range(pixels, FINITE, name)
    picture = _Picture(pixels, low, high - low or 1.0)
    if contrast is None:
        least, noise = picture.faintest_edge()
        allowance = _ALLOWANCE * noise
    else:
        least, allowance = contrast / picture.span, math.inf

    def initial(block: Box) -> Planes:
        rows = np.empty((*block_shape(block), 9), np.float32)
        for slab in slabs(block, _CHUNK):
            around = _responses(picture.around(slab, 1 + _REACH))
            sizes = np.abs(around).max(axis=0)
            # A strong edge is measured against itself, which keeps it as thin as a faint one.
            local = np.maximum(highest_within(sizes, 2 * _REACH + 1) - np.float32(allowance), np.float32(least))
            edge = np.clip(
                np.square(np.minimum(sizes[_REACH:-_REACH, _REACH:-_REACH] / local, 1)), _OPEN_MIND, 1 - _OPEN_MIND
            )
            _share_out(around, edge, np.empty((9, edge.shape[1]), np.float32), rows[rows_of(slab, block)])
        return rows

    lattice = Lattice(pixels.shape[:2], 8)
    tables = [_compatibility(offset) for offset in lattice.directions]
    source = Source(initial, lattice.shape, (9,), np.dtype(np.float32))
    return Problem.from_probabilities(lattice, source, tables, kind="correlation"), least * picture.span


def _decided(state: NDArray[Any]) -> NDArray[np.uint8]:
    """The directions share an edge's probability, so together they may outweigh no edge when none does alone."""
    labels, edge = np.full(state.shape[:-1], NO_EDGE, np.uint8), state[..., NO_EDGE] < 0.5
    labels[edge] = state[edge][:, :NO_EDGE].argmax(axis=1)
    return labels


def edges(image: Any, *, contrast: float | None = None, **options: Any) -> Result:
    """Find the edges of a grey or colour image, given as an array or a path.

    `result.labels` is 8 where there is no edge, and otherwise k, where the image grows lighter in the direction of
    45 k degrees, with x to the right and y down.

    contrast: the height of a step that is surely an edge, in the image's own units. By default it follows the noise
        and the edges nearby.

    The other options are `solve`'s. Under mpirun, every rank calls this with the same arguments.
    """
    world = world_in(options)
    with world.together():
        problem, assumed = edges_problem(image, contrast)
    result = solve(problem, **{"rule": "rhz", "max_rounds": _ROUNDS, "measure_every": _ROUNDS // 2, **options})
    result.details |= {"contrast": assumed, "contrast_from": "the image" if contrast is None else "the user"}
    state = result.pieces["state"]()
    if state.row != (9,) or state.rows.dtype.kind != "f" or result.conversion == "correlation to costs":
        return result  # the rule keeps no probabilities, so its own labels stand
    if result.writers is not None:
        return with_own_labels(result, _decided(state.rows))
    labels = world.on_root(lambda: _decided(result.state))
    result.details["edge_pixels"] = int(np.count_nonzero(labels != NO_EDGE))
    return with_arrays(result, labels=labels.reshape(-1))
