"""The pictures of a segmentation's run folder, and what those of other applications share with them."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.images import write_image
from relaxmpi.report.pictures import class_colors

_LINE = (255, 235, 0)
_PIXELS_PER_LINE_WIDTH = 1200


def eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """For a preview. Values of any other type are stretched from black to white."""
    if pixels.dtype == np.uint8:
        return pixels
    levels = pixels.astype(np.result_type(pixels.dtype, np.float32))
    levels -= levels.min()
    levels /= levels.max() or 1
    return np.asarray(np.rint(255 * levels), np.uint8)


@cache
def font(size: int) -> Any:
    """Pillow would read it again for each text."""
    from PIL import ImageFont

    return ImageFont.load_default(size)


def write_regions(folder: Path, pixels: NDArray[Any], labels: NDArray[Any], classes: NDArray[Any]) -> None:
    """input.png; overlay.png, with the boundaries; and labels.png, whose pixel values are the labels."""
    shown, width = eight_bits(pixels), 1 + max(labels.shape) // _PIXELS_PER_LINE_WIDTH
    write_image(folder / "input.png", shown if shown.shape[2] == 3 else shown[..., 0])
    overlay = np.broadcast_to(shown, (*labels.shape, 3)).copy()
    overlay[width:][labels[width:] != labels[:-width]] = _LINE
    overlay[:, width:][labels[:, width:] != labels[:, :-width]] = _LINE
    write_image(folder / "overlay.png", overlay)
    if labels.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[classes] = class_colors(len(classes))[:-1]
        write_image(folder / "labels.png", labels, palette)
    elif labels.dtype == np.uint16:
        write_image(folder / "labels.png", labels)
