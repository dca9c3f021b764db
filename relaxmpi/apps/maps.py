"""The files that `smooth` leaves beside the run's own: the labels in the input's format, and two previews."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import positions_in
from relaxmpi.apps.layers import slabs
from relaxmpi.apps.node_table import write_by_node
from relaxmpi.formats.images import write_image
from relaxmpi.formats.tiff import write_tiff
from relaxmpi.report.pictures import class_colors
from relaxmpi.report.views import field_view, view_of

if TYPE_CHECKING:
    from relaxmpi.apps.smoothing import Smoothing
    from relaxmpi.apps.spreading import NetworkLabels

_STEPS = 1000  # of a written confidence


def _unpacked(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.stack([(values.astype(np.int32) >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)


def write_label_map(folder: Path, smoothing: Smoothing, labels: NDArray[Any]) -> None:
    """labels.tif for a TIFF, and labels.png for another picture, unless PNG cannot hold the values."""
    layer, nodata, coloured = smoothing.layer, smoothing.nodata, smoothing.scores.coloured
    raster, pixels = layer.raster, labels
    if coloured:
        pixels = _unpacked(labels)
        if nodata is not None:
            pixels = np.concatenate([pixels, np.where(labels == nodata, 0, 255).astype(np.uint8)[..., None]], axis=-1)
    palette = raster.palette if smoothing.scores.kind == "labels" and labels.dtype.kind == "u" else None
    clear = None if coloured else nodata
    if raster.format == "png" and pixels.dtype in (np.uint8, np.uint16):
        write_image(folder / "labels.png", pixels, palette if pixels.dtype == np.uint8 else None, clear)
    elif raster.format is not None:
        corner = tuple(axis.start for axis in layer.window)
        write_tiff(folder / "labels.tif", pixels, raster, corner, clear, palette=palette, colour=coloured)


def write_previews(folder: Path, smoothing: Smoothing, labels: NDArray[Any]) -> None:
    """The classifier's own labels and the smoothed ones, in the same colours; of a volume, one slice."""
    scores, view = smoothing.scores, field_view(labels.shape)
    colors, palette = class_colors(len(scores.classes)), smoothing.layer.raster.palette
    if scores.coloured:
        colors[:-1] = _unpacked(scores.classes)
    elif palette is not None and scores.kind == "labels":
        colors[:-1] = palette.take(scores.classes, axis=0, mode="clip")
    places = np.unravel_index(view.ids, labels.shape)
    box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in places)
    before = np.full(view.ids.shape, -1)
    for slab in slabs(box, (1 << 22) // len(colors)):
        inside = (places[0] >= slab[0].start) & (places[0] < slab[0].stop)
        picked = tuple(axis[inside] - part.start for axis, part in zip(places, slab, strict=True))
        before[inside] = np.where(scores.present(slab)[picked], scores.costs(slab)[:, *picked].argmin(axis=0), -1)
    write_image(folder / "input.png", colors[before])
    write_image(folder / "answer.png", colors[positions_in(scores.classes, view.pick(labels))])


def write_network(folder: Path, result: NetworkLabels) -> None:
    """labels.csv, and a drawing of the known nodes and of all."""
    assert result.problem is not None
    graph = result.problem.graph
    steps = np.rint(_STEPS * np.nan_to_num(result.confidence).astype(float)).astype(np.intp)
    codes = result.places.astype(np.intp) * (_STEPS + 1) + steps

    def cells(code: int) -> tuple[Any, float]:
        place, step = divmod(code, _STEPS + 1)
        return result.classes[place], step / _STEPS

    write_by_node(folder / "labels.csv", ("node", "label", "confidence"), graph.node_names(), codes, cells)
    view, colors = view_of(graph), class_colors(len(result.classes))
    write_image(folder / "input.png", view.picture(colors[view.pick(result.known)]))
    write_image(folder / "answer.png", view.picture(colors[view.pick(result.places)]))
