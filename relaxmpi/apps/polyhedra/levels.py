"""What a picture is like: its channels, its noise, and any strokes drawn along its edges."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.filters import highest_around
from relaxmpi.apps.polyhedra.drawing import Mask

Grey = NDArray[np.float32]
_LEAST_NOISE = 0.006  # so that rounding in a clean picture does not count as faces
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.25, 0, -0.25], [0.15, -0.3, 0.15]], np.float32)
_WIDEST_STROKE = 0.025  # of the picture's side
_BLOCK = 16
_LEAST_INK, _INK_NOISES = 0.04, 6  # a stroke's depth: in grey levels, plus so many deviations of the noise
_INK_SHARE = 0.35  # of the depth of the darkest strokes
_MUCH = 0.4  # the share of the edges that strokes must explain, and of the ink that a width must


def reduced(levels: Grey, factor: int) -> Grey:
    """Means of squares, with the bottom left corner kept."""
    rows, columns = len(levels) // factor, levels.shape[1] // factor
    bands = levels[len(levels) - rows * factor :].reshape(rows, factor, *levels.shape[1:]).mean(1)
    return np.asarray(sum(bands[:, k : columns * factor : factor] for k in range(factor)) / np.float32(factor))


def channels_of(levels: Grey) -> Grey:
    """(channels, rows, columns): brightness, and two of colour if there is any. A faint picture is stretched."""
    planes = np.moveaxis(levels, 2, 0)
    if len(planes) == 3:
        planes = np.tensordot(_OPPONENTS, planes, 1)
        planes = planes if np.abs(planes[1:]).max() > _LEAST_NOISE else planes[:1]
    contrast = np.ptp(planes, axis=(1, 2)).max()
    return np.ascontiguousarray(planes * np.float32(min(8, max(1, 0.5 / (contrast + 1e-6)))))


def noise_of(grey: Grey) -> float:
    """From differences two pixels apart. Blocks that are flat or clipped, as a background often is, do not count."""
    side = min(_BLOCK, min(grey.shape) // 2)
    rows, columns = (size // side for size in grey.shape)
    grid = grey[: rows * side, : columns * side].reshape(rows, side, columns, side)
    blocks = grid.swapaxes(1, 2).reshape(-1, side, side)
    steps = np.abs(blocks[:, ::2, 2:] - blocks[:, ::2, :-2]).reshape(len(blocks), -1)
    free = ((blocks == grey.min()) | (blocks == grey.max())).mean((1, 2)) < 0.05
    free = free if free.sum() >= 8 else np.ones_like(free)
    return max(_LEAST_NOISE, float(np.median(np.quantile(steps[free], 0.5, axis=1))) / (0.6745 * 2**0.5))


def _ink(grey: Grey, noise: float, width: int) -> Mask:
    """Pixels in valleys narrower than `width`, if they are well on the way down to the deepest."""
    paper = -highest_around(-highest_around(grey, width), width)
    depth = paper - grey
    deep = depth > _LEAST_INK + _INK_NOISES * noise
    return np.asarray(deep & (depth > _INK_SHARE * (paper - np.quantile(grey[deep], 0.05))) if deep.any() else deep)


def strokes(grey: Grey, edges: Mask, noise: float) -> tuple[Mask, int]:
    """Dark or light lines, if much of the `edges` are theirs; and about how wide they are."""
    widest = max(7, round(_WIDEST_STROKE * max(grey.shape)) | 1)
    options = []
    for levels in (grey, -grey):
        ink = _ink(levels, noise, widest)
        options.append(((highest_around(ink, 5) & edges).sum(), ink, levels))
    covered, ink, levels = max(options, key=lambda option: option[0])
    if covered <= _MUCH * edges.sum():
        return np.zeros_like(ink), 0
    width = 1
    while width < widest and highest_around(~highest_around(~ink, width + 1), width + 1).sum() > _MUCH * ink.sum():
        width += 1
    return _ink(levels, noise, (width + 3 + width // 2) | 1), width
