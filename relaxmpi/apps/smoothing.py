"""The Potts model that cleans up a classifier's image or volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import in_label_numbers, positions_in, smallest_type, with_own_labels
from relaxmpi.apps.layers import Box, oriented, rows_of, sample_boxes, slabs
from relaxmpi.apps.scores import Scores, packed_colours
from relaxmpi.apps.strength import estimate_strength
from relaxmpi.formats.images import open_raster
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import ArraySource, Source, block_shape, whole
from relaxmpi.model.tables import Potts
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row
from relaxmpi.rules.trws import gap_is_closed, trws
from relaxmpi.solvers.solve import solve

_CHUNK = 1 << 18  # values converted at a time, which then stay in the processor's cache
_ACROSS_EDGES = 0.05  # the share of the strength that is left across the sharpest edge of a guide


def _energy_settled(rows: Sequence[Row], tol: float) -> str | None:
    """The labels stop improving long before the bound does, and only they are wanted here."""
    last = rows[-1]
    if gap_is_closed(last["energy"], last["lower_bound"]):
        return "optimal"
    before = next((row for row in reversed(rows) if row["round"] <= last["round"] - 4 and "energy" in row), None)
    still = before is not None and abs(before["energy"] - last["energy"]) <= tol * abs(last["energy"])
    return "converged" if still else None


SMOOTHER = replace(trws(boost=0.15), settled=_energy_settled, tol=1e-3, max_rounds=100)


class _ByDirection(Source):
    """Edge weights of a lattice, from one source per direction, so that a rank computes only its own."""

    def __init__(self, lattice: Lattice, parts: list[Source]) -> None:
        super().__init__(self._by_id, (lattice.num_edges,), (), np.dtype(np.float32), by_id=True)
        self._parts = list(zip(lattice.edge_starts, parts, strict=False))

    def _by_id(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        weights = np.zeros(len(ids), np.float32)
        for start, part in self._parts:
            inside = (ids >= start) & (ids < start + math.prod(part.shape))
            weights[inside] = part.read(ids[inside] - start)
        return weights

    def part(self, start: int, shape: tuple[int, ...]) -> Source:
        found = (part for first, part in self._parts if (first, part.shape) == (start, shape))
        return next(found, None) or super().part(start, shape)


def _shifted(box: Box, offset: Sequence[int]) -> Box:
    return tuple(slice(axis.start + step, axis.stop + step) for axis, step in zip(box, offset, strict=True))


class Smoothing:
    """Collective. The arguments are those of `smooth`."""

    def __init__(
        self,
        world: World,
        scores: Any,
        *,
        kind: str | None = None,
        axes: str | None = None,
        classes: Any = None,
        nodata: float | None = None,
        strength: float | None = None,
        guide: Any = None,
        mask: Any = None,
        known: Any = None,
        spacing: Any = None,
        window: Any = None,
        neighbors: int | None = None,
    ) -> None:
        self.world = world
        with world.together():
            if strength is not None and not (isinstance(strength, Real) and 0 <= strength < 1e20):
                raise InputError(f"strength must be a number, 0 or more, not {strength!r}")
            raster = open_raster(scores, "scores")
            layer = oriented(raster if nodata is None else replace(raster, nodata=float(nodata)), axes, kind)
            self.layer = layer = layer if window is None else layer.cropped(window)
            self.guide = None if guide is None else layer.beside(open_raster(guide, "guide"), channels=True)
            self.known = None if known is None else layer.beside(open_raster(known, "known"))
            shown = None if mask is None else layer.beside(open_raster(mask, "mask"))
            self.lattice = Lattice(layer.shape, 8 if neighbors is None and len(layer.shape) == 2 else neighbors)
            self.steps = self._steps(spacing)
        self.scores = Scores(layer, shown, kind, classes, world)
        self.closeness = [1 / math.hypot(*np.multiply(offset, self.steps)) for offset in self.lattice.directions]
        self.estimated = strength is None
        self.strength = world.on_root(self._estimate) if strength is None else float(strength)
        self.guide_scales = None if self.guide is None else world.on_root(self._guide_scales)
        self.values, self.nodata = self._class_values()
        if self.known is not None:
            world.on_root(self._check_some_unknown)

    def _steps(self, spacing: Any) -> NDArray[np.float64]:
        """Distances along the axes, as multiples of the shortest."""
        layer, stated = self.layer, self.layer.raster.spacing
        if spacing is None:
            spacing = [stated[axis] if stated.keys() >= set(layer.space) else 1.0 for axis in layer.space]
        steps = np.asarray(spacing)
        if (
            steps.shape != (len(layer.space),)
            or steps.dtype.kind not in "iuf"
            or not all(0 < s < np.inf for s in steps)
        ):
            raise InputError(f"spacing needs a positive number for each of {', '.join(layer.space)}, not {spacing}")
        return np.asarray(steps / steps.min(), np.float64)

    def _estimate(self) -> float:
        """From the finely spaced axes, and scaled from four neighbours to the pull of this lattice's."""
        fine = [axis for axis, step in enumerate(self.steps) if step < 1.5]
        pull = sum(c for c, shape in zip(self.closeness, self.lattice.edge_shapes, strict=True) if math.prod(shape))
        return float(f"{estimate_strength(self.scores, fine) * 2 / max(pull, 1.5):.3g}")

    def _class_values(self) -> tuple[NDArray[Any], int | None]:
        """What to write for each label, in the smallest type, and for no data: the file's own value if it can be."""
        classes, stated = self.scores.classes.tolist(), self.layer.raster.nodata
        nodata = None
        if self.scores.missing is not None or stated is not None:
            own = [int(stated)] if stated is not None and float(stated).is_integer() and abs(stated) < 1 << 31 else []
            spare = (value for value in (255, 65535, max(classes) + 1) if value > max(classes))
            nodata = next(value for value in (*own, *spare) if value not in classes)
        return np.array(classes, smallest_type(classes if nodata is None else [*classes, nodata])), nodata

    def _guide_values(self, box: Box) -> NDArray[np.float32]:
        assert self.guide is not None
        planes, palette = self.guide.read(box), self.guide.raster.palette
        absent = self.guide.absent(planes)
        planes = planes if palette is None else np.moveaxis(palette[planes[0]], -1, 0)
        return np.where(absent | np.isinf(planes).any(axis=0), np.float32(np.nan), planes).astype(np.float32)

    def _guide_scales(self) -> NDArray[np.float32]:
        """Per channel, the factor that gives squared differences between neighbours a mean of 1/2 in all."""
        squares = [
            np.square(np.diff(planes, axis=axis), dtype=np.float64).reshape(len(planes), -1)
            for planes in map(self._guide_values, sample_boxes(self.layer.shape))
            for axis in range(1, planes.ndim)
        ]
        totals = sum(np.nansum(part, axis=1) for part in squares)
        count = sum(np.count_nonzero(~np.isnan(part[0])) for part in squares)
        varying = int(np.count_nonzero(totals))
        return np.asarray(np.sqrt(count / (2 * max(varying, 1)) / np.where(totals, totals, np.inf)), np.float32)

    def _weights(self, direction: int, box: Box) -> NDArray[np.float32]:
        weights = np.full(block_shape(box), self.closeness[direction], np.float32)
        if self.guide is None and self.scores.missing is None:
            return weights
        for slab in slabs(box, _CHUNK):
            first = _shifted(slab, [axis.start for axis in self.lattice.edge_blocks[direction]])
            second = _shifted(first, self.lattice.directions[direction])
            part = weights[rows_of(slab, box)]
            part *= self.scores.present(first) & self.scores.present(second)
            if self.guide_scales is not None:
                steps = zip(self._guide_values(first) - self._guide_values(second), self.guide_scales, strict=True)
                distance = np.nan_to_num(reduce(np.add, (np.square(step * scale) for step, scale in steps)))
                part *= _ACROSS_EDGES + (1 - _ACROSS_EDGES) * np.exp(-distance)
        return weights

    def _known_labels(self, box: Box) -> NDArray[np.int16]:
        """The place of each known value among the classes, and -1 elsewhere."""
        assert self.known is not None
        planes, classes = self.known.read(box), self.scores.classes
        coloured = len(planes) > 2 and (self.scores.coloured or (planes[:3] != planes[0]).any())
        given = (packed_colours(planes) if coloured else planes)[0]
        unknown = self.known.absent(planes) | (len(planes) in (2, 4) and planes[-1] == 0)
        places = np.where(unknown, np.int16(-1), positions_in(classes, given))
        blank = (given <= 0) | (given == 255) | (given == 65535) | (given == 0xFFFFFF)
        if (strange := (places < 0) & ~(unknown | blank)).any():
            where = np.argwhere(strange)[0]
            place = [int(at + part.start + w.start) for at, part, w in zip(where, box, self.layer.window, strict=True)]
            raise InputError(
                f"{self.known.raster.name}{place} is {given[tuple(where)]}, but the classes are {classes.tolist()}:"
                " name them with --classes, and mark unknown pixels with -1 or 255"
            )
        return places

    def _check_some_unknown(self) -> None:
        """Scribbles on a background of 0 would otherwise fix that background as a class."""
        assert self.known is not None
        if not any((self._known_labels(slab) < 0).any() for slab in slabs(whole(self.layer.shape), _CHUNK)):
            raise InputError(
                f"{self.known.raster.name} fixes every pixel, as the classes are {self.scores.classes.tolist()}:"
                " mark unknown pixels with -1 or 255, or number the classes from 1 with --classes"
            )

    def _costs(self, box: Box) -> NDArray[np.float32]:
        m = len(self.values)
        rows = np.empty((*block_shape(box), m), np.float32)
        for slab in slabs(box, _CHUNK // m):
            costs = self.scores.costs(slab)
            if self.known is not None:
                places = self._known_labels(slab)
                costs[(places >= 0) & (places != np.arange(m).reshape(-1, *[1] * len(box)))] = np.inf
            np.stack(list(costs), axis=-1, out=rows[rows_of(slab, box)])
        return rows

    def problem(self) -> Problem:
        lattice, real = self.lattice, np.dtype(np.float32)
        weights = None
        if self.guide is not None or self.scores.missing is not None or set(self.closeness) != {1.0}:
            parts = [Source(partial(self._weights, d), shape, (), real) for d, shape in enumerate(lattice.edge_shapes)]
            weights = _ByDirection(lattice, parts)
        unary = Source(self._costs, lattice.shape, (len(self.values),), real)
        return Problem.from_costs(lattice, unary, Potts(self.strength), weights)

    def solve(self, **options: Any) -> Result:
        with self.world.together():
            options = in_label_numbers(options, self.values)
        # A modelled machine cannot sweep, and the rules of other schedules are chosen by `solve`.
        sweeps = not options.get("hardware") and options.get("schedule") in (None, "sweep")
        usual = sweeps and not options.get("rule")
        defaults: dict[str, Any] = {"rule": SMOOTHER, "measure_every": 4} if usual else {}
        result = solve(self.problem(), **defaults | options)
        if usual and result.stop_reason != "optimal":  # the boost leaves the bound too loose to tell
            history = {name: column for name, column in result.history.items() if name != "lower_bound"}
            result = replace(result, lower_bound=None, history=history)
        piece, missing = result.pieces["labels"](), self.scores.missing
        labels = piece.rows if np.array_equal(self.values, range(len(self.values))) else self.values[piece.rows]
        labels = labels.astype(self.values.dtype, copy=False)
        if missing is not None:
            gaps = ArraySource(missing, missing.ndim).read(piece.block)
            labels = np.where(gaps, self.values.dtype.type(self.nodata), labels)
        result.details |= {
            "read_as": f"{self.scores.kind}, axes {self.layer.axes.replace('-', '')}, {len(self.values)} classes",
            "strength": self.strength,
            "strength_from": "the data" if self.estimated else "the user",
            "classes": self.values.tolist(),
            "nodata": self.nodata,
            "window": [[axis.start, axis.stop] for axis in self.layer.window],
        }
        return with_own_labels(result, labels)
