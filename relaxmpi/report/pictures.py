"""Labelings as pictures, made without importing Matplotlib, which takes longer than many runs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_RAMP = [(20, 14, 70), (44, 92, 168), (38, 166, 160), (150, 208, 84), (250, 200, 50), (255, 250, 220)]


def ordered_colors(labels: NDArray[Any], count: int) -> NDArray[np.uint8]:
    """RGB that grows lighter with the label."""
    positions = np.linspace(0, len(_RAMP) - 1, count)
    palette = np.column_stack([np.interp(positions, range(len(_RAMP)), channel) for channel in np.transpose(_RAMP)])
    return palette.round().astype(np.uint8).take(labels, axis=0)
