"""Which model point or segment each one of a scene is. A pose gives the candidates, and relaxation picks among them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.answers import world_in
from relaxmpi.apps.correspondence import BESIDE_NIL, match_graph, matched_items
from relaxmpi.apps.nearest import Reals
from relaxmpi.apps.poses import Complex, Items, bent, find_pose, posed
from relaxmpi.formats.items import read_items
from relaxmpi.model.checks import real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.solvers.solve import steps
from relaxmpi.vector.native import native

MAX_ITEMS = 20_000
_CANDIDATES = 8  # model items for each scene item
_ANCHORS, _RIVALS = 4, 3  # an item's neighbours: the nearest that are probably matched, and the very nearest
_ALONG = 0.3  # how much a miss along a segment counts, since its ends are seldom found exactly
_CLASH = 1e-3  # of two claims to one item; not 0, so that the energy stays finite while rivals remain
_DOUBTFUL = (-3.0, 5.0)  # the evidence that unrelated sets of a few items reach


def _coordinates(given: Any, what: str) -> NDArray[np.float64]:
    """(n, 2) or (n, 4), from an array or a file."""
    what = str(given) if isinstance(given, str | PathLike) else what
    array = real_array(read_items(given) if isinstance(given, str | PathLike) else given, what)
    if array.shape[1:] not in ((2,), (4,), (2, 2), (1, 2), (1, 4)) or not len(array):
        raise InputError(f"{what} must hold points (n, 2) or segments (n, 4), not an array of shape {array.shape}")
    if len(array) > MAX_ITEMS:
        raise InputError(f"{what} has {len(array)} items, but the limit is {MAX_ITEMS}")
    value_range(array, (-1e100, 1e100), what)
    return np.array(array.reshape(len(array), -1), np.float64, order="C")


def _has_few(rows: NDArray[np.float64]) -> bool:
    """Whether the distinct rows hold under six numbers."""
    for _ in range(5 // rows.shape[1]):
        rows = rows[(rows != rows[:1]).any(axis=1)]
    return not len(rows)


def _centered(rows: NDArray[np.float64]) -> tuple[Items, complex, float]:
    """Items around 0 and about 1 across, with the centre and the size that undo that."""
    ends = rows.view(np.complex128)
    center = complex(np.median(ends.real), np.median(ends.imag))
    size = float(np.abs(ends - center).mean()) or 1.0
    ends = (ends - center) / size
    return Items(ends.mean(axis=1), (ends[:, -1] - ends[:, 0]) / 2), center, size


@dataclass
class _Terms:
    edges: Ids
    candidates: Ids
    initial: Reals
    priority: Reals
    compatibility: NDArray[np.float32]
    tolerance: float

    @staticmethod
    def all_clutter(count: int) -> _Terms:
        """No edges, and one candidate each, which is ruled out."""
        edges, candidates = np.zeros((0, 2), np.int64), np.zeros((count, 1), np.int64)
        return _Terms(edges, candidates, np.zeros((count, 1)), np.zeros((count, 1)), np.zeros((1, 1), np.float32), 0.0)


def _nearest_anchors(scene: Items, anchors: Ids) -> Ids:
    plain = scene.places
    return np.asarray(anchors[Items(plain.middles[anchors], plain.arms[anchors]).closest(plain, _ANCHORS + 1)[1]])


def _links(heard: Ids) -> Ids:
    own = np.arange(len(heard))[:, None]
    keys = np.sort((np.minimum(own, heard) * len(heard) + np.maximum(own, heard))[own != heard])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(heard)))


@native
def _agreement(edges: Ids, slack: Reals, x: Reals, y: Reals, turns: Reals, claims: Ids, tables: NDArray[Any]) -> None:
    """Shifts and turns are in tolerances. At a distance of one, matches suit each other as well as NIL suits any."""
    for edge in range(len(edges)):
        first, second, scale = edges[edge, 0], edges[edge, 1], 1 / slack[edge] ** 2
        for a in range(x.shape[1]):
            for b in range(x.shape[1]):
                apart = ((x[first, a] - x[second, b]) ** 2 + (y[first, a] - y[second, b]) ** 2) * scale
                fit = 1 / (1 + (apart + turns[first, a] ** 2 + turns[second, b] ** 2) * (1 / BESIDE_NIL - 1))
                tables[edge, a, b] = _CLASH if claims[first, a] == claims[second, b] else fit


def _terms(placed: Items, scene: Items, tolerance: float | None, unique: bool) -> _Terms:
    """Two matches agree if they miss the pose in the same way, so a shape may bend."""
    _, candidates, arms = placed.closest(scene, _CANDIDATES)
    shifts, turns = scene.middles[:, None] - placed.middles[candidates], scene.arms[:, None] - arms
    direction = arms / np.maximum(np.abs(arms), 1e-300)

    def discounted(misses: Complex) -> Complex:
        return np.asarray(misses - (1 - _ALONG) * (misses * direction.conj()).real * direction)

    shifts, turns = discounted(shifts), np.abs(discounted(turns))
    misses, room = np.hypot(np.abs(shifts), turns), np.sqrt(placed.room[candidates])
    mutual = scene.closest(placed)[1][candidates[:, 0], 0] == np.arange(len(scene))
    anchors = np.flatnonzero(mutual)
    # Each item hears the nearest that are probably matched, and its very nearest, which may want its partner.
    guides = _nearest_anchors(scene, anchors)
    edges = _links(np.hstack([guides, scene.nearest(_RIVALS)]))
    bend = np.median(shifts[guides, 0].real, axis=1) + 1j * np.median(shifts[guides, 0].imag, axis=1)
    first, second = edges.T
    spacing = float(np.median(room[anchors, 0]))
    slack = (np.abs(scene.middles[first] - scene.middles[second]) / spacing + 1) / 3  # far items bend apart more
    if tolerance is None:
        usual = (np.abs(shifts[first, 0] - shifts[second, 0]) / slack)[mutual[first] & mutual[second]]
        usual = np.hypot(np.quantile(usual, 0.4) if usual.size else 0.0, np.quantile(turns[anchors, 0], 0.4))
        # A pose fitted to few items hides their noise.
        tolerance = max(5 * float(usual), spacing * min(max(4 / len(anchors), 0.1), 0.5))
    reach = max(3 * tolerance, 6 * float(np.median(misses[anchors, 0])))  # from the pose itself
    initial = np.where(misses < reach, np.exp(-np.square(3 * np.minimum(misses / reach, 1))), 0)
    compatibility = np.empty((len(edges), *[candidates.shape[1]] * 2), np.float32)
    claims = candidates if unique else np.arange(candidates.size).reshape(candidates.shape)
    _agreement(edges, slack, shifts.real / tolerance, shifts.imag / tolerance, turns / tolerance, claims, compatibility)
    priority = -np.hypot(np.abs(shifts - bend[:, None]), turns)
    return _Terms(edges, candidates, initial, priority, compatibility, tolerance)


def _prepared(
    model: NDArray[np.float64], scene: NDArray[np.float64], tolerance: float | None, unique: bool
) -> tuple[_Terms, dict[str, Any]]:
    (shape, origin, unit), (seen, center, size) = _centered(model), _centered(scene)
    pose, evidence = find_pose(shape, seen) if scene.size >= 6 else (None, -math.inf)
    if pose is None or evidence < _DOUBTFUL[0]:
        return _Terms.all_clutter(len(scene)), {"found": "no: no pose of the model fits the scene better than chance"}
    terms = _terms(bent(posed(pose, shape), seen), seen, tolerance and tolerance / size, unique)
    a, b = pose[:2] * size / unit
    shift = center + size * pose[2] - a * origin - b * origin.conjugate()
    columns = np.array([a + b, 1j * (a - b), shift])
    return terms, {
        "found": "yes" if evidence > _DOUBTFUL[1] else "perhaps: unrelated items could fit as well",
        "evidence": evidence,
        "rotation_degrees": float(np.angle(a, deg=True)),
        "scale": float(abs(a)),
        "tolerance": terms.tolerance * size,
        "transform": [columns.real.tolist(), columns.imag.tolist()],
    }


class Matching:
    """Collective. The arguments are those of `match`."""

    def __init__(self, world: World, model: Any, scene: Any, tolerance: float | None, unique: bool) -> None:
        with world.together():
            self.model, self.scene = model, scene = _coordinates(model, "model"), _coordinates(scene, "scene")
            kinds = ["points" if rows.shape[1] == 2 else "segments" for rows in (model, scene)]
            if kinds[0] != kinds[1]:
                raise InputError(f"the model holds {kinds[0]}, but the scene holds {kinds[1]}")
            if _has_few(model):
                raise InputError("a model needs 3 different points or 2 segments: fewer would fit anywhere")
            if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
                raise InputError(f"tolerance must be a number above 0, not {tolerance!r}")
        self.unique = unique
        self.terms, self.details = world.on_root(lambda: _prepared(model, scene, tolerance, unique))

    def solve(self, **options: Any) -> Result:
        for name in ("truth", "init"):
            if not isinstance(options.get(name), Result | None):
                raise InputError(f"{name} labels do not apply to match, whose rule chooses among candidates")
        terms = self.terms
        result = match_graph(
            Graph(terms.edges, len(self.scene)),
            terms.initial,
            terms.compatibility,
            candidates=terms.candidates,
            unique=self.unique,
            priority=terms.priority,
            **{"rule": "sum", **options},
        )
        result.details |= self.details
        return result

    def replay(self, problem: Problem, rounds: Sequence[int]) -> Iterator[tuple[int, NDArray[np.int32]]]:
        """On this rank alone: the matches at the start and after these rounds of the default rule."""
        terms = self.terms.candidates, self.unique, self.terms.priority
        yield 0, matched_items(problem, problem.unary.argmax(axis=1), *terms)
        for step in steps(problem, "sum", comm=World(), max_rounds=max(rounds), tol=None):
            if step.rounds in rounds:
                yield step.rounds, matched_items(problem, step.labels, *terms)


def match(model: Any, scene: Any, *, tolerance: float | None = None, unique: bool = True, **options: Any) -> Result:
    """Find a model's points (n, 2) or segments (n, 4) in a scene, turned, scaled, moved and somewhat bent.

    Each is an array or the path of a table. `result.labels` is the model index of each scene item, or -1 for clutter.
    `result.details["transform"]` is the (2, 3) matrix that lays the model on the scene, if it was found.

    tolerance: how far an item may lie from where its neighbours put it, in the scene's units; by default estimated.
    unique: if false, several scene items may take one model item, as the pieces of a broken segment do.

    The other options are `solve`'s. Under mpirun, every rank calls this and gets all the labels.
    """
    return Matching(world_in(options), model, scene, tolerance, unique).solve(**options)
