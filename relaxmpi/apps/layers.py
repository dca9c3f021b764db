"""Rasters in one order of axes, space first and channels last, and the working out of which axis is which."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.raster import Raster
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import block_shape, whole

Box = tuple[slice, ...]
FEW_VALUES = 64  # whole numbers that take no more values than this are class values, not scores
_SAMPLE_SIDES = {1: 1 << 14, 2: 192, 3: 32}  # by the number of axes


@dataclass(frozen=True)
class Layer:
    """A window on a raster. `axes` has a letter for each of the raster's: Z, Y, X, C, or - for one of length 1."""

    raster: Raster
    axes: str
    window: Box

    @staticmethod
    def of(raster: Raster, axes: str) -> Layer:
        sizes = dict(zip(axes, raster.values.shape, strict=True))
        return Layer(raster, axes, whole(tuple(sizes[axis] for axis in "ZYX" if axis in sizes)))

    @property
    def shape(self) -> tuple[int, ...]:
        return block_shape(self.window)

    @property
    def channels(self) -> int:
        return int(self.raster.values.shape[self.axes.index("C")]) if "C" in self.axes else 1

    @property
    def space(self) -> list[str]:
        return [axis for axis in "ZYX" if axis in self.axes]

    def read(self, box: Box) -> NDArray[Any]:
        """(channels, *box): with the short axis first, NumPy's loops are long."""
        spans = {"C": slice(0, self.channels), "-": slice(0, 1)}
        for axis, part, window in zip(self.space, box, self.window, strict=True):
            spans[axis] = slice(window.start + part.start, window.start + part.stop)
        values = np.asarray(self.raster.values[tuple(spans[axis] for axis in self.axes)])
        order = sorted(range(values.ndim), key=lambda position: "-CZYX".index(self.axes[position]))
        return values.transpose(order).reshape(self.channels, *block_shape(box))

    def absent(self, planes: NDArray[Any]) -> NDArray[np.bool_]:
        """Where there is a NaN or the no-data value. One that could be a real score counts only in every channel."""
        absent = np.isnan(planes).any(axis=0) if planes.dtype.kind == "f" else np.zeros(planes.shape[1:], np.bool_)
        if (nodata := self.raster.nodata) is not None:
            with np.errstate(over="ignore"):
                marked = planes == nodata
            absent |= marked.all(axis=0) if 0 <= nodata <= 65535 else marked.any(axis=0)
        return np.asarray(absent)

    def cropped(self, window: Any) -> Layer:
        """`window` has a slice, or a start and a stop, for each axis."""
        try:
            parts = [part if isinstance(part, slice) else slice(*part) for part in window]
            spans = [range(size)[part] for part, size in zip(parts, self.shape, strict=True)]
        except (TypeError, ValueError):
            spans = []
        if not spans or any(not span or span.step != 1 for span in spans):
            raise InputError(f"window needs a start:stop inside each axis of {self.raster.name}, of shape {self.shape}")
        return replace(self, window=tuple(slice(span.start, span.stop) for span in spans))

    def beside(self, raster: Raster, *, channels: bool = False) -> Layer:
        """The same window on another raster of this one's extent, which may have `channels` too."""
        extent, shape, space = Layer.of(self.raster, self.axes).shape, raster.values.shape, "".join(self.space)
        stored = "".join(axis for axis in self.axes if axis in space)
        stated = [raster.axes.replace("?", "Z")] if raster.axes else []
        for axes in (*stated, space, stored, space + "C", "C" + space):
            if len(axes) == len(set(axes)) == len(shape):
                layer = Layer.of(raster, axes)
                if layer.shape == extent and (channels or raster.colour or layer.channels == 1):
                    return replace(layer, window=self.window)
        raise InputError(f"{raster.name} has shape {shape}, but {self.raster.name} covers {extent}")


def slabs(box: Box, nodes: int) -> Iterator[Box]:
    """Parts of a box along its first axis, of about so many nodes."""
    step = max(1, nodes // math.prod(block_shape(box[1:])))
    for start in range(box[0].start, box[0].stop, step):
        yield slice(start, min(start + step, box[0].stop)), *box[1:]


def rows_of(slab: Box, box: Box) -> slice:
    """Where a slab lies in an array that covers its box."""
    return slice(slab[0].start - box[0].start, slab[0].stop - box[0].start)


def sample_boxes(shape: tuple[int, ...]) -> list[Box]:
    """Evenly spread boxes of under a million nodes in all, or everything. They depend on the shape alone."""
    side, count = _SAMPLE_SIDES[len(shape)], 3 if len(shape) == 3 else 4

    def parts(size: int) -> list[slice]:
        if size <= side * count:
            return [slice(0, size)]
        starts = [size * (2 * part + 1) // (2 * count) - side // 2 for part in range(count)]
        return [slice(start, start + side) for start in starts]

    return list(itertools.product(*map(parts, shape)))


def _glimpse(layer: Layer) -> NDArray[Any]:
    """(channels, n): small patches of a layer, without the places that hold no data."""
    found = []
    for box in sample_boxes(layer.shape):
        starts = [max(axis.start, (axis.start + axis.stop) // 2 - 12) for axis in box]
        planes = layer.read(tuple(slice(at, min(at + 24, axis.stop)) for at, axis in zip(starts, box, strict=True)))
        found.append(planes[:, ~layer.absent(planes)])
    return np.concatenate(found, axis=1)


def sums_to_whole(layer: Layer) -> bool:
    """Whether the channels add up to 1, to 100% or to their type's range, as probabilities do."""
    rounded = layer.raster.values.dtype.kind != "f"
    if not 2 <= layer.channels <= (FEW_VALUES if rounded else 4096):
        return False
    values = _glimpse(layer)
    sums = values.sum(axis=0, dtype=np.float64)
    if not values.size or values.min() < 0 or 2 * np.count_nonzero(sums) < len(sums):
        return False
    slack = {total: layer.channels * (total > 1) if rounded else total / 100 for total in (1, 100, 255, 10000, 65535)}
    return any((np.abs(sums[sums != 0] - total) <= slack[total]).mean() >= 0.99 for total in slack)


def _looks_like_labels(layer: Layer) -> bool:
    values = np.unique(_glimpse(layer))
    return len(values) <= FEW_VALUES and bool((values == np.floor(values)).all())


def _guessed_axes(raster: Raster, kind: str | None) -> str:
    shape = raster.values.shape
    before = "-" * (len(shape) > 3 and shape[0] == 1)  # a batch of one
    after = "-" * (len(shape) - len(before) > 2 and shape[-1] == 1)
    sizes = shape[len(before) : len(shape) - len(after)]
    readings = {1: ["X"], 2: ["YX", "XC"], 3: ["ZYX", "YXC", "CYX"], 4: ["ZYXC", "CZYX", "ZCYX"]}.get(len(sizes))
    if readings is None:
        raise InputError(f"{raster.name} has shape {shape}, but it must be an image or a volume, with its classes")
    layers = [Layer.of(raster, before + axes + after) for axes in readings]
    plain = [layer for layer in layers if "C" not in layer.axes]
    if kind == "labels" and plain:
        return plain[0].axes
    fitting = [layer for layer in layers if sums_to_whole(layer)]
    if len(sizes) < 3:
        fitting = plain + (fitting if raster.values.dtype.kind == "f" else [])
    elif not fitting:
        short = [layer for layer in layers if 1 < layer.channels <= min(FEW_VALUES, min(layer.shape) / 2)]
        if plain and kind is None and _looks_like_labels(plain[0]):
            fitting = plain if sizes[-1] > 4 else []
        else:  # a short first axis of three may as well be a thin stack of foreground scores
            short_first = any(layer.axes.strip("-")[0] == "C" for layer in short)
            fitting = (short or plain) + (plain if short_first else [])
    if len(fitting) != 1:
        choices = " or ".join(f"--axes {layer.axes.replace('-', '')}" for layer in layers)
        raise InputError(f"{raster.name} has the ambiguous shape {shape}: give {choices}, where C is the classes")
    return fitting[0].axes


def oriented(raster: Raster, axes: str | None, kind: str | None) -> Layer:
    """By the user's `axes`, else by the file's tags, else by what the values and the shape leave no doubt about."""
    shape = raster.values.shape
    if axes is not None:
        letters = list(str(axes).upper())
        if len(letters) == sum(size > 1 for size in shape):
            letters = [letters.pop(0) if size > 1 else "-" for size in shape]
        named = [letter for letter in letters if letter != "-"]
        if len(letters) != len(shape) or len(set(named) & set("ZYXC")) != len(named) or not set(named) - {"C"}:
            raise InputError(f"axes needs one of Z, Y, X, C for each axis of {raster.name}, of shape {shape}: {axes!r}")
        return Layer.of(raster, "".join(letters))
    stated = raster.axes or "?"
    stated = stated.replace("?", "Z") if "C" in stated else stated
    clear = "?" not in stated and len(set(stated)) == len(stated)
    return Layer.of(raster, stated if clear else _guessed_axes(raster, kind))
