"""Labelings as pictures, made without importing Matplotlib, which takes longer than many runs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RAMP = [(20, 14, 70), (44, 92, 168), (38, 166, 160), (150, 208, 84), (250, 200, 50), (255, 250, 220)]


def ordered_colors(labels: NDArray[Any], count: int) -> NDArray[np.uint8]:
    """RGB that grows lighter with the label."""
    positions = np.linspace(0, len(_RAMP) - 1, count)
    palette = np.column_stack([np.interp(positions, range(len(_RAMP)), channel) for channel in np.transpose(_RAMP)])
    return palette.round().astype(np.uint8).take(labels, axis=0)


def write_ordered(path: Path, labels: NDArray[Any], count: int) -> None:
    """A PNG in `ordered_colors`. With a palette there is a third as much to compress."""
    from relaxmpi.formats.images import write_image

    if count <= 256:
        write_image(path, labels.astype(np.uint8, copy=False), ordered_colors(np.arange(count), count))
    else:
        write_image(path, ordered_colors(labels, count))


_DISTINCT = "3b6fb6 f08a24 3a9d5d d1453b 8e63b5 8a5a44 e082c0 b5b82e 2cb5c9 1d3557 f6c85f 9fd8a3"
NO_LABEL = (200, 203, 208)


def class_colors(count: int, ordered: bool = False) -> NDArray[np.uint8]:
    """A colour per label, and grey as the last row, which -1 selects."""
    distinct = np.frombuffer(bytes.fromhex(_DISTINCT), np.uint8).reshape(-1, 3)
    colors = ordered_colors(np.arange(count), count) if ordered or count > len(distinct) else distinct[:count]
    return np.vstack([colors, np.array(NO_LABEL, np.uint8)])


def hex_color(color: NDArray[np.uint8]) -> str:
    return f"#{color.tobytes().hex()}"
