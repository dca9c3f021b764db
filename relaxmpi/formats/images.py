"""Pictures and volumes: .npy, TIFF, and PNG and the like."""

from __future__ import annotations

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.raster import Raster
from relaxmpi.formats.tiff import open_tiff
from relaxmpi.model.checks import real_array
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import whole
from relaxmpi.model.storage import read_array

_TIFF = (".tif", ".tiff", ".btf", ".tf8", ".gtif")
RASTER_SUFFIXES = (".npy", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm", *_TIFF)


def _open_picture(path: Path) -> Raster:
    from PIL import Image

    palette = nodata = None
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            if file.mode == "P":
                palette = np.zeros((256, 3), np.uint8)
                colours = np.reshape(file.getpalette() or [], (-1, 3))
                palette[: len(colours)] = colours
            if file.mode in ("P", "L", "I;16"):
                nodata = file.info.get("transparency")
                if isinstance(nodata, bytes):  # an opacity for each entry of the palette
                    nodata = nodata.index(0) if 0 in nodata else None
            if file.format == "PNG" and file.mode in ("RGB", "RGBA"):  # Pillow cuts 16-bit colour to 8 bits
                import imagecodecs

                pixels = imagecodecs.png_decode(path.read_bytes())
            else:
                plain = file.mode in ("1", "L", "LA", "P", "RGBA", "F") or file.mode.startswith("I")
                pixels = np.asarray(file if plain else file.convert("RGB"))
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the picture is too large to decode in one piece; save it as TIFF or .npy") from None
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable picture'}") from None
    pixels = (pixels != 0).astype(np.uint8) if pixels.dtype == np.bool_ else pixels
    return Raster(pixels, str(path), "YXC"[: pixels.ndim], nodata, {}, palette, pixels.ndim == 3, "png")


def open_raster(given: Any, what: str = "image") -> Raster:
    """From a path, or an array that messages call `what`. A .npy or TIFF file is read only where it is indexed."""
    if isinstance(given, Raster):
        return given
    if not isinstance(given, str | PathLike):
        raster = Raster(real_array(given, what), what)
    elif (path := Path(given)).suffix.lower() == ".npy":
        raster = Raster(read_array(path), str(path))
    else:
        raster = open_tiff(path) if path.suffix.lower() in _TIFF else _open_picture(path)
    if raster.values.dtype.kind not in "biuf":
        raise InputError(f"{raster.name} must hold real numbers, not {raster.values.dtype} values")
    if 0 in raster.values.shape or not raster.values.shape:
        raise InputError(f"{raster.name} has shape {raster.values.shape}, which is no image")
    return raster


def grey_or_colour(image: NDArray[Any], what: str) -> NDArray[Any]:
    """(rows, columns) or (rows, columns, 3), without alpha."""
    if not image.size or image.ndim not in (2, 3) or image.shape[2:] > (4,):
        raise InputError(f"{what} must be a grey or colour image, not an array of shape {image.shape}")
    return image if image.ndim == 2 else image[..., :3] if image.shape[2] > 2 else image[..., 0]


def read_image(path: Path) -> NDArray[Any]:
    """(rows, columns) for grey and (rows, columns, 3) for colour. A palette is applied and alpha is dropped."""
    raster = open_raster(path)
    shape = raster.values.shape
    planar = raster.axes == "CYX"
    if len(shape) != 2 and not (len(shape) == 3 and shape[0 if planar else 2] <= 4):
        raise InputError(f"{path}: expected one grey or colour picture, but its shape is {shape}")
    image = np.array(raster.values[whole(shape)], raster.values.dtype.newbyteorder("="))
    if raster.palette is not None:
        image = raster.palette[image.astype(np.intp)]
    image = np.moveaxis(image, 0, 2) if planar else image
    return grey_or_colour(image, str(path))


def write_image(
    path: Path, pixels: NDArray[Any], palette: NDArray[Any] | None = None, clear: int | None = None
) -> None:
    """With a `palette`, the pixels index it. The value `clear` is marked as transparent."""
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(pixels))
    if palette is not None:
        picture.putpalette(palette.tobytes())
    options: dict[str, Any] = {} if clear is None else {"transparency": clear}
    picture.save(path, compress_level=1, **options)
