"""Where a set of points or segments lies in another: any rotation, scale and shift, and some shear.

Each pair of items near each other in one set, laid on a pair in the other, proposes a pose. The proposals that also
explain the items around them are grown outward and refitted. A pose is scored by how unlikely its near misses are
by chance, so no distance needs a unit. A glance at a few pairs comes first, and often leaves no doubt.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.nearest import Reals, Tree
from relaxmpi.model.graph import Ids
from relaxmpi.vector.keyed import keyed_uniform
from relaxmpi.vector.native import native

Complex = NDArray[np.complex128]
Singles = NDArray[np.float32]


class _Effort(NamedTuple):
    bases: int  # the most items of the smaller set around which poses are built
    partners: tuple[int, ...]  # which of a base's neighbours make pairs with it
    checked: int  # neighbours of a base, which test a pose
    searched: int  # neighbours of an item of the larger set
    grown: int  # poses


_GLANCE, _THOROUGH = _Effort(8, (2,), 8, 12, 16), _Effort(40, (2, 5, 9), 12, 40, 128)
_PROPOSALS, _FEWEST_BASES = 3_000_000, 12  # about how many poses are tried, unless that leaves too few bases
_FEWEST_GROWN, _GROWN_ITEMS = 8, 8192  # poses that are grown to the end; and before that, their items in all
_NEAR = 12  # the neighbours that make an item's surroundings
_ROOMMATES = 6  # the neighbours that measure an item's room
_BEYOND_DOUBT, _PER_ITEM = 20.0, 1.0  # the log odds that a glance must reach: in all, and for each item
_LEAP = 5  # the factor by which a glance's part grows
_RIVAL = 2 / 3  # of the best score
_DRIFT = 0.1  # the error of a pose that one item's surroundings gave, as a share of the distance from there
_ASKEW = 0.6  # the tangent of the angle by which a proposal may miss a segment's direction
_LOOSE, _TIGHT = 0.2, 0.02  # the two sharpnesses that score a proposal
_FALLOFF = 0.3  # the chance of a miss at which a match has half its say in a refit
_SHEAR_BRAKE = 0.5  # in items: holds the shear back where few show it
_PLANE_REACH, _PLANE_BRAKE = (
    8,
    0.5,
)  # of a warp's plane: the rooms within which a match counts, and a ridge on its slope
_SHARPNESS = (0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-5)  # typical chances of a true match's miss
_MISSING = 0.3  # the share of items that is expected to have no partner
_SURE = 0.12  # the chance of a miss so small
_CONVINCING = 60  # items
_SURE_SHARES = (0.45, 0.3)  # of neighbours that must be as close; lowered each time that growth stalls
_GROWTH = 1.005  # of the sure matches in one step, or it has stalled
_FEWEST_BENT = 100  # in a smaller set, a warp seldom moves an item past its candidates
_SHEAR = 0.15  # expected, beside the scale


@dataclass(frozen=True, eq=False)
class Items:
    """Points as complex numbers, or segments that reach from `middles - arms` to `middles + arms`."""

    middles: Complex
    arms: Complex

    def __len__(self) -> int:
        return len(self.middles)

    @property
    def features(self) -> Reals:
        """Their distance is the root mean square distance between ends."""
        return np.stack([self.middles, self.arms], axis=-1).view(np.float64)

    @cached_property
    def places(self) -> Items:
        """The middles alone."""
        return Items(self.middles, 0 * self.arms) if self.arms.any() else self

    def nearest(self, count: int) -> Ids:
        """The `count` nearest other items of each, by their middles."""
        return self._neighbors[1][:, :count] if count <= _NEAR else self._around(count)[1]

    def _around(self, count: int) -> tuple[Reals, Ids]:
        squares, ids = self.places._tree.query(self.places.features, count + 1)
        own = ids == np.arange(len(self))[:, None]
        own[~own.any(axis=1), -1] = True  # among many equal points, its own may not be listed
        return squares[~own].reshape(len(ids), -1), ids[~own].reshape(len(ids), -1)

    @cached_property
    def _neighbors(self) -> tuple[Reals, Ids]:
        return self._around(_NEAR)

    @cached_property
    def room(self) -> Reals:
        """The square of the radius of the area that each item has to itself."""
        rank = min(_ROOMMATES, len(self) - 1)
        return np.asarray(np.maximum(self._neighbors[0][:, rank - 1] / rank, 1e-12))

    @cached_property
    def _tree(self) -> Tree:
        turned = [Items(self.middles, -self.arms).features] if self.arms.any() else []
        return Tree(np.concatenate([self.features, *turned]))

    def closest(self, others: Items, count: int = 1) -> tuple[Any, Any, Any]:
        """For each of the others, `count` of these: the squared distance, the index, and the arm, either way round."""
        squares, ids = self._tree.query(others.features, count)
        turned, ids = np.divmod(ids, len(self))
        return squares, ids, self.arms[ids] * (1 - 2 * turned)


def posed(poses: Complex, items: Items) -> Items:
    """A pose (a, b, t) takes z to a z + b conj(z) + t. Several poses give a row of items each."""
    a, b, t = np.moveaxis(poses, -1, 0)[..., None]
    return Items(a * items.middles + b * items.middles.conj() + t, a * items.arms + b * items.arms.conj())


def _odds(chances: Reals, sharpness: Any) -> Reals:
    """How much likelier a miss is for a true match than by chance, under which `chances` are even in 0 to 1."""
    return np.asarray((1 - _MISSING) * sharpness * (1 + sharpness) / (chances + sharpness) ** 2)


@native
def _misses(large: Reals, i: int, j: int, others: Ids, probes: Singles, segments: int, work: Singles) -> None:
    """With pairs laid from item i to item j, `work[4]` gets each probe's squared distance to the nearest other."""
    dx, dy = np.float32(large[j, 0] - large[i, 0]), np.float32(large[j, 1] - large[i, 1])
    for row in range(0, 4 if segments else 2, 2):
        for t in range(probes.shape[1]):
            x, y = probes[row, t], probes[row + 1, t]
            work[row, t], work[row + 1, t], work[4, t] = dx * x - dy * y, dx * y + dy * x, np.inf
    for k in others:
        x, y = np.float32(large[k, 0] - large[i, 0]), np.float32(large[k, 1] - large[i, 1])
        u, v = np.float32(large[k, 2]), np.float32(large[k, 3])
        for t in range(probes.shape[1] if k != j else 0):
            miss = (work[0, t] - x) ** 2 + (work[1, t] - y) ** 2
            if segments:
                p, q = work[2, t], work[3, t]
                miss += min((p - u) ** 2 + (q - v) ** 2, (p + u) ** 2 + (q + v) ** 2)
            work[4, t] = min(work[4, t], miss)


@native
def _propose(
    large: Reals,
    near: Ids,
    probes: Singles,
    arms: Complex,
    segments: int,
    work: Singles,
    scores: Singles,
    partners: Ids,
) -> None:
    """For each item i and each pair (a, b), the best j on which to lay b. Rows of `large` are x, y, arm and room.

    Probes are the neighbours of a, and like its `arms` are in units of b - a. Their rows are those of `large`; their
    columns run over the pairs fastest, so that one instruction tests many poses.
    """
    pairs, missing = len(arms), np.float32(_MISSING)
    loose, tight = np.float32(_LOOSE), np.float32(_TIGHT)
    loose_gain, tight_gain = (
        np.float32((1 - missing) * loose * (1 + loose)),
        np.float32((1 - missing) * tight * (1 + tight)),
    )
    for i in range(len(large)):
        for j in near[i]:
            span = complex(large[j, 0] - large[i, 0], large[j, 1] - large[i, 1])
            area, room = np.float32(span.real**2 + span.imag**2), np.float32(large[i, 4])
            _misses(large, i, j, near[i], probes, segments, work)
            for t in range(probes.shape[1]):
                chance = work[4, t] / min(room, area * probes[4, t])
                work[0, t] = missing + loose_gain / (chance + loose) ** 2
                work[1, t] = missing + tight_gain / (chance + tight) ** 2
            for pair in range(pairs if area else 0):
                one = other = np.float32(1)
                for t in range(pair, probes.shape[1], pairs):
                    one, other = one * work[0, np.uint64(t)], other * work[1, np.uint64(t)]
                if one + other > scores[i, pair]:
                    turn = span * arms[pair] * complex(large[i, 2], -large[i, 3])
                    if abs(turn.imag) <= _ASKEW * abs(turn.real):
                        scores[i, pair], partners[i, pair] = one + other, j


def _proposals(small: Items, large: Items, effort: _Effort) -> tuple[Complex, Ids]:
    """The best poses and the identity, and for each the smaller set's items, from the one that it was built around."""
    near, searched = (
        np.ascontiguousarray(ids) for ids in (small.nearest(effort.checked), large.nearest(effort.searched))
    )
    ranks = np.arange(near.shape[1]) if near.shape[1] < effort.checked else np.array(effort.partners)
    affordable = max(_FEWEST_BASES, _PROPOSALS // (len(effort.partners) * searched.size))
    bases = np.argsort(keyed_uniform(np.arange(len(small))))[: min(affordable, effort.bases)]
    a, rank = bases.repeat(len(ranks)), np.tile(ranks, len(bases))
    a, rank = (each[small.middles[a] != small.middles[near[a, rank]]] for each in (a, rank))
    b, places = near[a, rank], np.arange(near.shape[1] - 1)[:, None]
    checked, units = near[a, places + (places >= rank)], small.middles[b] - small.middles[a]
    probes = Items((small.middles[checked] - small.middles[a]) / units, small.arms[checked] / units).features
    rows = np.dstack([probes, small.room[checked] / np.abs(units) ** 2]).reshape(-1, 5).T.clip(-1e15, 1e15)
    scores, partners = np.zeros((len(large), len(a)), np.float32), np.zeros((len(large), len(a)), np.int64)
    columns, work = rows.astype(np.float32, order="C"), np.empty(rows.shape, np.float32)
    items, segments = np.column_stack([large.features, large.room]), int(small.arms.any() or large.arms.any())
    _propose(items, searched, columns, small.arms[a] / units, segments, work, scores, partners)
    best = np.argsort(-scores, axis=None, kind="stable")[: min(effort.grown, np.count_nonzero(scores))]
    (i, pair), j = np.unravel_index(best, scores.shape), partners.flat[best]
    a, b = a[pair], b[pair]
    z = (large.middles[j] - large.middles[i]) / (small.middles[b] - small.middles[a])
    poses = np.vstack([np.column_stack([z, 0 * z, large.middles[i] - z * small.middles[a]]), [1, 0, 0]])
    centres, rows = np.unique(np.append(a, 0), return_inverse=True)
    return poses, np.argsort(np.abs(small.middles - small.middles[centres, None]), axis=1, kind="stable")[rows]


def _refitted(poses: Complex, part: Items, room: Reals, large: Items) -> tuple[Complex, Reals]:
    """Better poses for a row of items each, and the log odds of each of the poses given."""
    moved = posed(poses, part)
    misses, ids, arms = (found[..., 0] for found in large.closest(moved))
    chances = misses / np.minimum(large.room[ids], np.abs(poses[:, :1]) ** 2 * room + 1e-300)
    if part.arms.any():  # a segment must also happen to point the right way
        chances *= np.minimum(1, np.sqrt(misses) / np.maximum(np.abs(moved.arms), 1e-12))
    # Only the nearest may claim an item.
    claims, least = ids + len(large) * np.arange(len(poses))[:, None], np.full(len(poses) * len(large), np.inf)
    misses += 1e-20 * np.arange(misses.shape[1])
    np.minimum.at(least, claims, misses)
    chances[misses > least[claims]] = np.inf
    gains = np.log(_MISSING + _odds(chances, np.reshape(_SHARPNESS, (-1, 1, 1))))
    # Two points or one segment fit any pose, so the best of them neither count nor choose the sharpness.
    gains = np.sort(gains, axis=-1)[..., : -1 if part.arms.any() else -2].sum(axis=-1)
    odds = _odds(chances, np.take(_SHARPNESS, gains.argmax(axis=0)).clip(_TIGHT)[:, None])
    weights = odds / (odds + _MISSING) / (1 + chances / _FALLOFF) + 1e-9
    total = weights.sum(axis=1)
    centers = [(weights * z).sum(axis=1) / total for z in (part.middles, large.middles[ids])]
    z, w = part.middles - centers[0][:, None], large.middles[ids] - centers[1][:, None]

    def moment(first: Complex, second: Complex, first_arms: Complex, second_arms: Complex) -> Complex:
        return np.asarray((weights * (first * second + first_arms * second_arms)).sum(axis=1))

    size, skew = moment(z, z.conj(), part.arms, part.arms.conj()).real + 1e-12, moment(z, z, part.arms, part.arms)
    direct, mirrored = moment(w, z.conj(), arms, part.arms.conj()), moment(w, z, arms, part.arms)
    stiff = size * (1 + _SHEAR_BRAKE / total)
    a = (direct * stiff - mirrored * skew.conj()) / (size * stiff - np.abs(skew) ** 2)
    b = (mirrored - a * skew) / stiff
    shear = np.abs(poses[:, 1]) / np.maximum(np.abs(poses[:, 0]), 1e-12)
    # Among the poses of a symmetric shape, the one that keeps segments' directions and turns least wins.
    preference = (arms == large.arms[ids]).mean(axis=1) + np.cos(np.angle(poses[:, 0])) / 10
    scores = gains.max(axis=0) - (shear / _SHEAR) ** 2 / 2 + preference / 2
    return np.column_stack([a, b, centers[1] - a * centers[0] - b * centers[0].conj()]), scores


def _settled(poses: Complex, ids: Ids, small: Items, large: Items, refits: int) -> tuple[Complex, Complex, Reals]:
    """On a row of items each: the refitted poses, and those of one refit less with their scores."""
    part = Items(small.middles[ids], small.arms[ids])
    for _ in range(refits):
        before, (poses, scores) = poses, _refitted(poses, part, small.room[ids], large)
    return poses, before, scores


def _disagree(poses: Complex, small: Items, bases: Ids) -> bool:
    """Whether any pose puts another's base elsewhere than that one does, by more than a short pose errs so far out."""
    around = Items(small.middles[bases], small.arms[bases])
    places, scales = posed(poses, around).middles, poses[:, :1]
    slack = np.sqrt(small.room[bases]) + _DRIFT * np.abs(around.middles - around.middles[:, None])
    turned = np.abs(scales - scales.T) > 2 * _DRIFT * np.abs(scales)
    return bool((turned | (np.abs(places - places.diagonal()) > np.abs(scales) * slack)).any())


def _glance(small: Items, large: Items) -> tuple[Complex, float] | None:
    """A pose that has no rival where it starts, as in a regular pattern it would, and then fits the whole set well."""
    (poses, order), count = _proposals(small, large, _GLANCE), _NEAR + 1
    poses, _, scores = _settled(poses, order[:, :count], small, large, 2)
    best, good = int(scores.argmax()), scores >= _RIVAL * scores.max()
    if _disagree(poses[good], small, order[good, 0]):
        return None
    poses, score = poses[best, None], float(scores[best])
    while count < len(small) and score >= _PER_ITEM * count:
        count = min(_LEAP * count, len(small))
        poses, _, (score,) = _settled(
            poses, order[best, None, :count], small, large, 2 if count < _CONVINCING**2 else 1
        )
    return (poses[0], score) if score >= _PER_ITEM * count + _BEYOND_DOUBT else None


def _search(small: Items, large: Items) -> tuple[Complex, float]:
    poses, order = _proposals(small, large, _THOROUGH)
    count, best = _NEAR + 1, (poses[-1], -math.inf)
    while True:
        poses, scored, scores = _settled(poses, order[:, :count], small, large, 3 if count < len(small) else 8)
        # Under a warp, one pose fits only a part. A part of few items may fit by chance.
        if count >= min(len(small), _CONVINCING) and scores.max() > best[1]:
            best = scored[scores.argmax()], float(scores.max())
        if count >= len(small):
            return best
        kept = np.argsort(-scores, kind="stable")[: max(_FEWEST_GROWN, _GROWN_ITEMS // count)]
        poses, order, count = poses[kept], order[kept], count * 3 // 2


@native
def _by_planes(places: Complex, room: Reals, known: Complex, shifts: Complex, guides: Ids, moved: Complex) -> None:
    """Moves each place as a plane through the `shifts` at its guides among the `known` places says."""
    for item in range(len(places)):
        total = x = y = xy = 0.0
        xx = yy = _PLANE_BRAKE
        level = by_x = by_y = 0j
        for guide in guides[item]:
            step = (known[guide] - places[item]) * room[item] ** -0.5
            weight = 1 / (1 + (step.real**2 + step.imag**2) / _PLANE_REACH)
            u, v = weight * step.real, weight * step.imag
            total, x, y = total + weight, x + u, y + v
            xx, xy, yy = xx + u * step.real, xy + u * step.imag, yy + v * step.imag
            level, by_x, by_y = level + weight * shifts[guide], by_x + u * shifts[guide], by_y + v * shifts[guide]
        first, second, third = xx * yy - xy * xy, xy * y - x * yy, x * xy - xx * y  # cofactors, for Cramer's rule
        scale = 1 / (total * first + x * second + y * third)
        moved[item] = places[item] + (level * first + by_x * second + by_y * third) * scale


def bent(placed: Items, scene: Items) -> Items:
    """Follows a warp outward from where the pose fits, by a plane through the misses of the nearest sure matches."""
    if len(placed) <= _FEWEST_BENT:
        return placed
    near, moved, count = placed.nearest(_NEAR), placed, 0
    misses, ids, _ = scene.closest(moved)
    for share in _SURE_SHARES:
        while True:
            close = misses[:, 0] < _SURE * np.minimum(placed.room, scene.room[ids[:, 0]])
            sure = np.flatnonzero(close & (close[near].mean(axis=1) > share))
            if len(sure) <= max(_GROWTH * count, _NEAR):
                break
            count, known = len(sure), Items(placed.middles[sure], 0 * placed.arms[sure])
            shifts, moved = scene.middles[ids[sure, 0]] - known.middles, Items(placed.middles.copy(), placed.arms)
            _by_planes(
                placed.middles,
                placed.room,
                known.middles,
                shifts,
                known.closest(placed.places, _NEAR)[1],
                moved.middles,
            )
            misses, ids, _ = scene.closest(moved)
    return moved


def find_pose(model: Items, scene: Items) -> tuple[Complex, float]:
    """The pose of the model in the scene, and its log odds beyond what so wide a search finds by chance."""
    swapped = len(scene) < len(model)
    small, large = (scene, model) if swapped else (model, scene)
    glanced = _glance(small, large) if _PER_ITEM * len(small) > _BEYOND_DOUBT else None
    pose, score = glanced or _search(small, large)
    if swapped:
        a, b, t = pose
        a, b = np.array([a.conjugate(), -b]) / (abs(a) ** 2 - abs(b) ** 2 or 1.0)
        pose = np.array([a, b, -a * t - b * t.conjugate()])
    return pose, score - math.log(len(small) * len(large) * min(len(large) - 1, _THOROUGH.searched))
