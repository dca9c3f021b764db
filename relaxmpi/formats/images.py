"""Picture files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError


def read_image(path: Path) -> NDArray[Any]:
    """(rows, columns) for grey and (rows, columns, 3) for colour. A palette is applied and alpha is dropped."""
    import imageio.v3 as iio

    try:
        image = np.asarray(iio.imread(path, index=0))
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable picture'}") from None
    if image.ndim not in (2, 3) or (image.ndim == 3 and image.shape[2] > 4):
        raise InputError(f"{path}: expected one grey or colour picture, but its shape is {image.shape}")
    return image if image.ndim == 2 else image[..., :3] if image.shape[2] > 2 else image[..., 0]


def write_image(path: Path, pixels: NDArray[Any]) -> None:
    import imageio.v3 as iio

    iio.imwrite(path, pixels, compress_level=1)
