"""A classifier's output, of whatever kind, as a cost for each class."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.layers import FEW_VALUES, Box, Layer, sample_boxes, slabs, sums_to_whole
from relaxmpi.model.checks import MAX_LABELS
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import block_shape, whole
from relaxmpi.parallel.world import World

KINDS = ("probabilities", "scores", "logits", "labels")
FLOOR = 1e-3  # added to every probability, so that a score of 0 forbids nothing and no pixel is beyond doubt
_SLAB = 1 << 22  # values surveyed at a time
_ROUNDED_ONE = 1.001  # the most that a stored probability may be


def packed_colours(planes: NDArray[Any]) -> NDArray[Any]:
    """One plane of class values: 0xRRGGBB for a colour picture, or the value itself where it is grey."""
    if len(planes) < 3:
        return planes[:1]
    red, green, blue = planes[:3].astype(np.int32)
    return np.asarray(red << 16 | green << 8 | blue)[None]


@dataclass
class _Survey:
    low: float = math.inf
    high: float = -math.inf
    distinct: frozenset[float] | None = frozenset()  # None where the values cannot be those of classes

    def __add__(self, other: _Survey) -> _Survey:
        both = None if self.distinct is None or other.distinct is None else self.distinct | other.distinct
        few = both if both is not None and len(both) <= MAX_LABELS else None
        return _Survey(min(self.low, other.low), max(self.high, other.high), few)


class Scores:
    """Collective: the ranks share one pass over the values, which finds their kind, the classes and the gaps."""

    def __init__(self, layer: Layer, mask: Layer | None, kind: str | None, classes: Any, world: World) -> None:
        self.layer, self.name = layer, layer.raster.name
        with world.together():
            self._read_as_picture(kind)
            survey, gaps = self._survey(mask, world)
        survey = world.reduce(survey, _Survey.__add__)
        gaps = [gap for part in world.allgather(gaps) for gap in part]
        missing = np.zeros(layer.shape, np.bool_)
        for slab, bits in gaps:
            missing[slab] = np.unpackbits(bits, count=missing[slab].size).reshape(block_shape(slab))
        self.missing = missing if gaps else None
        with world.together():
            if survey.low > survey.high:
                raise InputError(f"{self.name}: every pixel is masked or holds no data")
            self.kind = self._checked_kind(kind or self._guessed_kind(survey), survey)
            self.certain = self._certain_score(survey.high)
            self.classes = self._classes(classes, survey)

    def _certain_score(self, high: float) -> int:
        """The score of a foreground that leaves nothing to the background: 1, 100%, or the top of 8 or 16 bits."""
        if high <= _ROUNDED_ONE:
            return 1
        if high <= 100 and self.layer.raster.values.dtype != np.uint8:
            return 100
        return 255 if high <= 255 else 65535

    def _read_as_picture(self, kind: str | None) -> None:
        """The channels of a picture may be scores, a grey value, or colours that stand for classes; and alpha."""
        layer, self.alpha, self.coloured = self.layer, False, False
        self.channels = layer.channels
        pictured = layer.raster.colour and layer.raster.values.dtype.kind == "u"
        if pictured and layer.channels <= 4 and not (sums_to_whole(layer) and kind != "labels"):
            parts = [layer.read(box).reshape(layer.channels, -1) for box in sample_boxes(layer.shape)]
            sample = np.concatenate(parts, axis=1)
            clear_or_opaque = np.isin(sample[-1], (0, np.iinfo(sample.dtype).max)).all()
            self.alpha = layer.channels in (2, 4) and (layer.raster.format == "png" or bool(clear_or_opaque))
            self.channels -= self.alpha
            if self.channels == 3 and (sample[:3] == sample[0]).all():
                self.channels = 1
            elif self.channels == 3 and sample.dtype == np.uint8 and kind in (None, "labels"):
                self.coloured = kind == "labels" or len(np.unique(packed_colours(sample))) <= FEW_VALUES

    def _values(self, planes: NDArray[Any]) -> NDArray[Any]:
        return packed_colours(planes) if self.coloured else planes[: self.channels]

    def _survey(self, mask: Layer | None, world: World) -> tuple[_Survey, list[tuple[Box, NDArray[np.uint8]]]]:
        survey, gaps = _Survey(), []
        parts = list(slabs(whole(self.layer.shape), _SLAB // self.layer.channels))
        for slab in parts[len(parts) * world.rank // world.size : len(parts) * (world.rank + 1) // world.size]:
            planes = self.layer.read(slab)
            complete = self.layer.raster.nodata is None and not np.isnan(planes.min())
            absent = np.zeros(planes.shape[1:], np.bool_) if complete else self.layer.absent(planes)
            if self.alpha:
                absent |= planes[-1] == 0
            if mask is not None:
                shown = mask.read(slab)
                absent |= mask.absent(shown) | ~shown[: 3 if len(shown) > 2 else 1].any(axis=0)
                absent |= len(shown) in (2, 4) and shown[-1] == 0
            values = self._values(planes)
            if absent.any():
                gaps.append((slab, np.packbits(absent)))
                values = values[:, ~absent]
            if values.size:
                whole_numbers = len(values) == 1 and (values.dtype.kind != "f" or (values == np.floor(values)).all())
                distinct = frozenset(np.unique(values)[: MAX_LABELS + 1].tolist()) if whole_numbers else None
                survey += _Survey(float(values.min()), float(values.max()), distinct)
        return survey, gaps

    def _guessed_kind(self, survey: _Survey) -> str:
        layer, real = self.layer, self.layer.raster.values.dtype.kind == "f"
        if survey.distinct is not None:
            if len(survey.distinct) <= FEW_VALUES or self.coloured or layer.raster.palette is not None:
                return "labels"
            top = 255 if survey.high <= 255 else 65535
            if survey.low >= 0 and sum(0.75 * top < value <= top for value in survey.distinct) >= FEW_VALUES // 4:
                return "scores"  # classes are numbered from the bottom of a type's range
            raise InputError(
                f"{self.name} holds {len(survey.distinct)} different whole numbers: give --kind labels if they are"
                " classes, or --kind scores if they are the scores of a foreground"
            )
        if survey.low < -FLOOR / 2:
            return "logits"
        if real and survey.high <= _ROUNDED_ONE:
            return "probabilities"
        if not real or sums_to_whole(layer):
            return "scores"
        raise InputError(
            f"{self.name} holds values from {survey.low:g} to {survey.high:g}: give --kind logits, or --kind scores if"
            " they are in proportion to probabilities"
        )

    def _checked_kind(self, kind: str, survey: _Survey) -> str:
        if kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        if survey.high > 1e30:
            raise InputError(f"{self.name} holds the value {survey.high:g}: mark missing data with NaN or a mask")
        if kind == "labels" and (survey.distinct is None or survey.low == -math.inf):
            raise InputError(f"{self.name} is no label map: that is one whole number a pixel, of {MAX_LABELS} at most")
        if kind in ("probabilities", "scores") and survey.low < -FLOOR / 2:
            raise InputError(f"{self.name} holds {survey.low:g}, but {kind} are 0 or more: for logits, --kind logits")
        if self.channels > MAX_LABELS:
            raise InputError(f"{self.name} has {self.channels} classes, but the limit is {MAX_LABELS}")
        return kind

    def _classes(self, given: Any, survey: _Survey) -> NDArray[np.int64]:
        found = sorted(survey.distinct or ()) if self.kind == "labels" else range(max(2, self.channels))
        classes = np.array(found, np.int64) if given is None else np.asarray(given)
        if classes.ndim != 1 or classes.dtype.kind not in "iu" or len(np.unique(classes)) != len(classes):
            raise InputError(f"classes must be different whole numbers, not {given}")
        if self.kind != "labels" and len(classes) != len(found):
            raise InputError(f"classes has {len(classes)} values, but {self.name} has {len(found)} classes")
        if self.kind == "labels" and (others := set(found) - set(classes.tolist())):
            raise InputError(f"{self.name} holds {min(others):g}, which is not in classes: is it --nodata?")
        return classes.astype(np.int64)

    def costs(self, box: Box) -> NDArray[np.float32]:
        """(classes, *box): minus the logarithm of each probability, and zero where there is no data."""
        values = self._values(self.layer.read(box))
        with np.errstate(all="ignore"):  # whatever a gap holds is overwritten below
            if self.kind == "labels":
                shares = (values == self.classes.reshape(-1, *[1] * len(box))).astype(np.float32)
            else:
                shares = values.astype(np.float32, order="C")
                if len(shares) == 1:
                    other = np.zeros_like(shares) if self.kind == "logits" else self.certain - shares
                    shares = np.concatenate([other, shares])
                if self.kind == "logits":
                    np.exp(shares - shares.max(axis=0), out=shares)
                np.fmax(shares, 0, out=shares)
                shares /= np.maximum(reduce(np.add, shares), 1e-37)  # in one order, whatever the box
            shares += FLOOR
            costs: NDArray[np.float32] = np.negative(np.log(shares, out=shares), out=shares)
        if self.missing is not None:
            costs[:, self.missing[box]] = 0
        return costs

    def present(self, box: Box) -> NDArray[np.bool_]:
        return np.ones(block_shape(box), np.bool_) if self.missing is None else ~self.missing[box]
