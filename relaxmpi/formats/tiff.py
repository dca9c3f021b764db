"""TIFF files: read a box at a time, with what their tags say; and label maps written with the same tags."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.raster import Raster
from relaxmpi.model.errors import InputError

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _NODATA = 33550, 33922, 34264, 42113
_KEYS, _REAL_KEYS, _TEXT_KEYS = 34735, 34736, 34737  # which name the coordinate system
_GEO_TAGS = {_PIXEL_SCALE: "d", _TIE_POINTS: "d", _TRANSFORMATION: "d", _KEYS: "H", _REAL_KEYS: "d", _TEXT_KEYS: "s"}
_CACHE_BYTES = 1 << 27  # of decoded tiles, since consecutive boxes often share a row of them
_LARGEST_TILE = 1 << 26  # values, unless the picture is about as large


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each codec has an error type of its own
        raise InputError(
            f"{path}: {getattr(error, 'strerror', None) or f'not a readable TIFF ({error!s:.120})'}"
        ) from None


class Tiles:
    """A series of pages as an array. Indexing it with a box decodes only the tiles or strips that the box meets."""

    def __init__(self, path: Path, series: Any) -> None:
        key = series.keyframe
        self.path, self.shape, self.dtype = path, tuple(series.shape), np.dtype(series.dtype)
        self._pages = [(page.dataoffsets, page.databytecounts) for page in series]
        self._decode, self._tables, self._fill = key.decode, key.jpegtables, key.nodata
        self._page_shape = key.shaped  # planes, depth, rows, columns, samples
        tile = (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else (1, key.rowsperstrip, key.imagewidth)
        self._tile = (1, *tile, key.shaped[4])
        self._grid = [-(-size // step) for size, step in zip(key.shaped, self._tile, strict=True)]
        if (listed := min(len(column) for page in self._pages for column in page)) < math.prod(self._grid):
            raise ValueError(f"a page lists {listed} of its {math.prod(self._grid)} tiles")
        if math.prod(self._tile) > max(_LARGEST_TILE, 4 * math.prod(key.shaped)):
            raise ValueError(f"tiles of {' x '.join(map(str, tile))} are far larger than the picture")
        self._segment = lru_cache(max(1, _CACHE_BYTES // (math.prod(self._tile) * self.dtype.itemsize)))(self._decoded)

    @staticmethod
    def fits(series: Any) -> bool:
        """Whether the series is whole pages of this file, stacked along its leading axes."""
        sizes, inner = ([size for size in shape if size > 1] for shape in (series.shape, series.keyframe.shaped))
        leading = len(sizes) - len(inner)
        stacked = leading >= 0 and sizes[leading:] == inner and math.prod(sizes[:leading]) == len(series)
        return stacked and not series.is_multifile and all(page is not None for page in series)

    def _decoded(self, page: int, index: int) -> Any:
        offset, count = (column[index] for column in self._pages[page])
        if not count:  # a sparse file leaves out tiles that hold no data
            return np.full(self._tile, self._fill, self.dtype)
        try:
            with open(self.path, "rb") as file:
                if count > self.path.stat().st_size:
                    raise ValueError(f"its {count} bytes are more than the file has")
                file.seek(offset)
                return self._decode(file.read(count), index, jpegtables=self._tables)[0][None]
        except (ValueError, RuntimeError, NotImplementedError) as error:
            raise InputError(f"{self.path}: tile {index} of page {page} cannot be read ({error})") from None

    def __getitem__(self, box: tuple[slice, ...]) -> NDArray[Any]:
        spans = [range(axis.start, axis.stop) for axis in box]
        # Axes of length 1 aside, the last axes are those of a page, and the ones before them choose the pages.
        long = [(span, size) for span, size in zip(spans, self.shape, strict=True) if size > 1]
        inner = [long.pop()[0] if size > 1 else range(1) for size in reversed(self._page_shape)][::-1]
        pages = [0]
        for span, size in long:
            pages = [page * size + position for page in pages for position in span]
        values = np.empty((len(pages), *map(len, inner)), self.dtype)
        met = [range(span.start // step, -(-span.stop // step)) for span, step in zip(inner, self._tile, strict=True)]
        for place in itertools.product(*met):
            index, source, target = int(np.ravel_multi_index(place, self._grid)), [], []
            for position, step, span in zip(place, self._tile, inner, strict=True):
                low, high = max(span.start, position * step), min(span.stop, (position + 1) * step)
                source.append(slice(low - position * step, high - position * step))
                target.append(slice(low - span.start, high - span.start))
            for page, into in zip(pages, values, strict=True):
                into[tuple(target)] = self._segment(page, index)[tuple(source)]
        return values.reshape([len(span) for span in spans])


def _spacing(file: Any) -> dict[str, float]:
    """Voxel sizes as OME or ImageJ states them. Only their ratios matter."""
    if file.is_ome:
        from xml.etree import ElementTree

        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        if len({stated.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"}) > 1:
            return {}
        return {axis: float(stated[f"PhysicalSize{axis}"]) for axis in "ZYX" if f"PhysicalSize{axis}" in stated}
    if "spacing" not in (file.imagej_metadata or {}):
        return {}
    across, down = file.pages.first.get_resolution()
    return {"Z": abs(float(file.imagej_metadata["spacing"])), "Y": 1 / down, "X": 1 / across}


def _palette(page: Any) -> NDArray[np.uint8] | None:
    """The format asks for 16-bit colours, but some programs write 8."""
    if page.photometric.name != "PALETTE":
        return None
    return np.asarray(page.colormap.T >> (8 if page.colormap.max() > 255 else 0), np.uint8)


def open_tiff(path: Path) -> Raster:
    with _opened(path) as file:
        series = file.series[0]
        key = series.keyframe
        if len(file.series) > 1 and all((s.shape, s.dtype) == (series.shape, series.dtype) for s in file.series):
            values, axes = _appended(path, file.series), "?" + series.axes
        elif series.dataoffset is not None and not series.is_multifile:
            stored = np.dtype(series.dtype).newbyteorder(file.byteorder)
            values, axes = np.memmap(path, stored, "r", series.dataoffset, series.shape), series.axes
        else:
            values, axes = Tiles(path, series) if Tiles.fits(series) else series.asarray(), series.axes
        nodata = key.tags.valueof(_NODATA)
        return Raster(
            values,
            str(path),
            axes="".join("C" if axis in "CS" else axis if axis in "ZYX" else "?" for axis in axes),
            nodata=None if nodata is None else float(nodata),
            spacing=_spacing(file),
            palette=_palette(key),
            colour=key.photometric.name in ("RGB", "YCBCR"),
            format="tif",
            georeferencing={code: key.tags.valueof(code) for code in _GEO_TAGS if code in key.tags},
        )


def _appended(path: Path, planes: list[Any]) -> Any:
    """A volume written a plane at a time has a series for each."""
    import tifffile

    shape, first = (len(planes), *planes[0].shape), planes[0]
    series = tifffile.TiffPageSeries([page for plane in planes for page in plane], shape, first.dtype, "Q" + first.axes)
    return Tiles(path, series) if Tiles.fits(series) else np.stack([plane.asarray() for plane in planes])


def _moved(tags: dict[int, Any], row: int, column: int) -> dict[int, Any]:
    """Georeferencing for a picture whose first pixel is at (row, column) of the original."""
    tags = dict(tags)
    if _TRANSFORMATION in tags:
        matrix = np.reshape(tags[_TRANSFORMATION], (4, 4))
        matrix[:, 3] = matrix @ (column, row, 0, 1)
        tags[_TRANSFORMATION] = matrix.reshape(-1).tolist()
    if _TIE_POINTS in tags:
        points = np.reshape(tags[_TIE_POINTS], (-1, 6))
        if _PIXEL_SCALE in tags:
            points[:, 3:5] += np.multiply(tags[_PIXEL_SCALE][:2], (column, -row))
        else:
            points[:, :2] -= column, row
        tags[_TIE_POINTS] = points.reshape(-1).tolist()
    return tags


def write_tiff(
    path: Path,
    labels: NDArray[Any],
    like: Raster,
    corner: tuple[int, ...],
    nodata: int | None,
    *,
    palette: NDArray[Any] | None = None,
    colour: bool = False,
) -> None:
    """A label map, with the spacing and georeferencing of `like`, in which its first pixel is at `corner`."""
    import tifffile

    tags = _moved(like.georeferencing, *(0, *corner)[-2:])
    extra = [(code, _GEO_TAGS[code], 0 if isinstance(v, str) else len(v), v, True) for code, v in tags.items()]
    axes = "ZYX"[colour - labels.ndim :] if labels.ndim > 1 else "YX"
    options: dict[str, Any] = {"photometric": "rgb" if colour else "minisblack"}
    options["metadata"] = {"axes": axes + "S" * colour}
    if palette is not None and labels.itemsize <= 2:
        colormap = np.zeros((3, 1 << 8 * labels.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette[: colormap.shape[1]].T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": colormap}
    if colour and labels.shape[-1] == 4:
        options["extrasamples"] = ["unassalpha"]
    if len(like.spacing) == len(axes) == 3 and labels.dtype in (np.uint8, np.uint16) and labels.nbytes < 1 << 31:
        options |= {"imagej": True, "resolution": (1 / like.spacing["X"], 1 / like.spacing["Y"])}
        options["metadata"]["spacing"] = like.spacing["Z"]
    tifffile.imwrite(
        path,
        np.atleast_2d(labels),
        bigtiff=labels.nbytes >= 1 << 31,
        compression="zlib",
        compressionargs={"level": 1},
        extratags=extra + ([] if nodata is None else [(_NODATA, "s", 0, str(nodata), True)]),
        **options,
    )
