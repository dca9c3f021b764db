"""Where a set of points or segments lies in another: any rotation, scale and shift, and some shear.

Each pair of items near each other in one set, laid on a pair in the other, proposes a pose. The proposals that also
explain the items around them are grown outward and refitted. A pose is scored by how unlikely its near misses are
by chance, so no distance needs a unit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

Complex = NDArray[np.complex128]
Reals = NDArray[np.float64]
_CHECKED, _SEARCHED = 12, 40  # neighbours of a proposal's first item, in the smaller set and in the larger
_PROPOSALS, _GROWN = 3_000_000, 128  # about how many poses are tried, and how many of them are grown
_SHARPNESS = (0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-5)  # typical chances of a true match's miss
_MISSING = 0.3  # the share of items that is expected to have no partner
_SURE = 0.12  # the chance of a miss so small
_CONVINCING = 60  # items
_SURE_SHARES = (0.45, 0.3)  # of neighbours that must be as close; lowered each time that growth stalls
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

    def nearest(self, count: int) -> Ids:
        """The `count` nearest other items of each, by their middles."""
        return self._neighbors[1][:, :count]

    @cached_property
    def _neighbors(self) -> tuple[Reals, Ids]:
        from scipy.spatial import KDTree

        places = self.features[:, :2]
        distances, ids = KDTree(places).query(places, range(1, min(len(self), _SEARCHED + 1) + 1))
        own = ids == np.arange(len(self))[:, None]
        own[~own.any(axis=1), -1] = True  # among many equal points, its own may not be listed
        return distances[~own].reshape(len(self), -1), ids[~own].reshape(len(self), -1)

    @cached_property
    def room(self) -> Reals:
        """The square of the radius of the area that each item has to itself."""
        rank = min(6, len(self) - 1)
        return np.asarray(np.maximum(self._neighbors[0][:, rank - 1] ** 2 / rank, 1e-12))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        turned = [Items(self.middles, -self.arms).features] if self.arms.any() else []
        return KDTree(np.concatenate([self.features, *turned]))

    def closest(self, others: Items, count: int = 1) -> tuple[Any, Any, Any]:
        """For each of the others, `count` of these: the squared distance, the index, and the arm, either way round."""
        distances, ids = self._tree.query(others.features, range(1, min(count, self._tree.n) + 1))
        turned, ids = np.divmod(ids, len(self))
        return distances**2, ids, self.arms[ids] * (1 - 2 * turned)


def posed(poses: Complex, items: Items) -> Items:
    """A pose (a, b, t) takes z to a z + b conj(z) + t. Several poses give a row of items each."""
    a, b, t = np.moveaxis(poses, -1, 0)[..., None]
    return Items(a * items.middles + b * items.middles.conj() + t, a * items.arms + b * items.arms.conj())


@native
def _propose(
    small: Reals, large: Reals, near_small: Ids, near_large: Ids, pairs: Ids, scores: Reals, partners: Ids
) -> None:
    """Rows are x, y, the arm and the room. For a pair (a, b) and an item i, the best j on which to lay b."""
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        origin, arm = complex(small[a, 0], small[a, 1]), complex(small[a, 2], small[a, 3])
        dx, dy = small[b, 0] - small[a, 0], small[b, 1] - small[a, 1]
        inverse = complex(dx / (dx * dx + dy * dy), -dy / (dx * dx + dy * dy))  # a complex division could raise
        for i in range(len(large)):
            target = complex(large[i, 0], large[i, 1])
            for j in near_large[i]:
                z = (complex(large[j, 0], large[j, 1]) - target) * inverse
                turn = z * arm * complex(large[i, 2], -large[i, 3])
                if z == 0 or abs(turn.imag) > 0.6 * abs(turn.real):
                    continue
                loose, tight, area = 1.0, 1.0, z.real**2 + z.imag**2
                for c in near_small[a]:
                    if c == b:
                        continue
                    at = target + z * (complex(small[c, 0], small[c, 1]) - origin)
                    reach = z * complex(small[c, 2], small[c, 3])
                    miss = 1e300
                    for k in near_large[i]:
                        apart = (large[k, 0] - at.real) ** 2 + (large[k, 1] - at.imag) ** 2
                        if apart < miss and k != j:
                            along = abs(large[k, 2] * reach.real + large[k, 3] * reach.imag)
                            arms = large[k, 2] ** 2 + large[k, 3] ** 2 + reach.real**2 + reach.imag**2 - 2 * along
                            miss = min(miss, apart + arms)
                    chance = miss / min(large[i, 4], area * small[c, 4])
                    # `_odds` at a sharpness of 0.2, and of 0.02.
                    loose *= _MISSING + (1 - _MISSING) * 0.24 / (chance + 0.2) ** 2
                    tight *= _MISSING + (1 - _MISSING) * 0.0204 / (chance + 0.02) ** 2
                    if loose + tight < 0.1:
                        break
                if loose + tight > scores[pair, i]:
                    scores[pair, i], partners[pair, i] = loose + tight, j


def _proposals(small: Items, large: Items) -> tuple[Complex, Ids]:
    """The best poses, and the item of the smaller set that each was built around."""
    near, searched = np.ascontiguousarray(small.nearest(_CHECKED)), np.ascontiguousarray(large.nearest(_SEARCHED))
    ranks = np.arange(near.shape[1]) if near.shape[1] < _CHECKED else np.array([2, 5, 9])
    bases = np.random.default_rng(0).permutation(len(small))[: max(12, _PROPOSALS // (3 * searched.size))][:40]
    pairs = np.column_stack([bases.repeat(len(ranks)), near[bases][:, ranks].reshape(-1)])
    pairs = pairs[small.middles[pairs[:, 0]] != small.middles[pairs[:, 1]]]
    scores, partners = np.zeros((len(pairs), len(large))), np.zeros((len(pairs), len(large)), np.int64)
    rows = (np.column_stack([items.features, items.room]) for items in (small, large))
    _propose(*rows, near, searched, pairs, scores, partners)
    best = np.argsort(-scores, axis=None, kind="stable")[: min(_GROWN, np.count_nonzero(scores))]
    (a, b), i, j = pairs[best // len(large)].T, best % len(large), partners.flat[best]
    z = (large.middles[j] - large.middles[i]) / (small.middles[b] - small.middles[a])
    return np.column_stack([z, 0 * z, large.middles[i] - z * small.middles[a]]), a


def _odds(chances: Reals, sharpness: Any) -> Reals:
    """How much likelier a miss is for a true match than by chance, under which `chances` are even in 0 to 1."""
    return np.asarray((1 - _MISSING) * sharpness * (1 + sharpness) / (chances + sharpness) ** 2)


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
    odds = _odds(chances, np.take(_SHARPNESS, gains.argmax(axis=0)).clip(0.02)[:, None])
    weights = odds / (odds + _MISSING) / (1 + chances / 0.3) + 1e-9
    total = weights.sum(axis=1)
    centers = [(weights * z).sum(axis=1) / total for z in (part.middles, large.middles[ids])]
    z, w = part.middles - centers[0][:, None], large.middles[ids] - centers[1][:, None]

    def moment(first: Complex, second: Complex, first_arms: Complex, second_arms: Complex) -> Complex:
        return np.asarray((weights * (first * second + first_arms * second_arms)).sum(axis=1))

    size, skew = moment(z, z.conj(), part.arms, part.arms.conj()).real + 1e-12, moment(z, z, part.arms, part.arms)
    direct, mirrored = moment(w, z.conj(), arms, part.arms.conj()), moment(w, z, arms, part.arms)
    stiff = size * (1 + 0.5 / total)  # holds the shear back where few items show it
    a = (direct * stiff - mirrored * skew.conj()) / (size * stiff - np.abs(skew) ** 2)
    b = (mirrored - a * skew) / stiff
    shear = np.abs(poses[:, 1]) / np.maximum(np.abs(poses[:, 0]), 1e-12)
    # Among the poses of a symmetric shape, the one that keeps segments' directions and turns least wins.
    preference = (arms == large.arms[ids]).mean(axis=1) + np.cos(np.angle(poses[:, 0])) / 10
    scores = gains.max(axis=0) - (shear / _SHEAR) ** 2 / 2 + preference / 2
    return np.column_stack([a, b, centers[1] - a * centers[0] - b * centers[0].conj()]), scores


def _search(small: Items, large: Items) -> tuple[Complex, float]:
    poses, bases = _proposals(small, large)
    poses, bases = np.vstack([poses, [1, 0, 0]]), np.append(bases, 0)
    order = np.argsort(np.abs(small.middles - small.middles[bases][:, None]), axis=1, kind="stable")
    count, best = _CHECKED + 1, (poses[-1], -math.inf)
    while True:
        ids = order[:, :count]
        part = Items(small.middles[ids], small.arms[ids])
        for _ in range(3 if count < len(small) else 8):
            before, (poses, scores) = poses, _refitted(poses, part, small.room[ids], large)
        # Under a warp, one pose fits only a part. A part of few items may fit by chance.
        if count >= min(len(small), _CONVINCING) and scores.max() > best[1]:
            best = before[scores.argmax()], float(scores.max())
        if count >= len(small):
            return best
        kept = np.argsort(-scores, kind="stable")[: max(8, _GROWN * 64 // count)]
        poses, order, count = poses[kept], order[kept], count * 3 // 2


def bent(placed: Items, scene: Items) -> Items:
    """Follows a warp outward from where the pose fits, by a plane through the misses of the nearest sure matches."""
    from scipy.spatial import KDTree

    near, moved, places, count = placed.nearest(_CHECKED), placed, placed.features[:, :2], 0
    shares = list(_SURE_SHARES) if len(placed) > _FEWEST_BENT else []
    while shares:
        misses, ids, _ = scene.closest(moved)
        close = misses[:, 0] < _SURE * np.minimum(placed.room, scene.room[ids[:, 0]])
        sure = np.flatnonzero(close & (close[near].mean(axis=1) > shares[0]))
        if len(sure) <= max(1.005 * count, _CHECKED):
            del shares[0]
            continue
        count, guides = len(sure), KDTree(places[sure]).query(places, _CHECKED)[1]
        shifts = (scene.middles[ids[sure, 0]] - placed.middles[sure])[guides]
        steps = (places[sure][guides] - places[:, None]) / np.sqrt(placed.room)[:, None, None]
        terms = np.concatenate([np.ones((*guides.shape, 1)), steps], axis=-1)
        weighted = terms / (1 + np.square(steps).sum(axis=-1, keepdims=True) / 8)
        normal = np.einsum("nki,nkj->nij", weighted, terms) + np.diag([0, 0.5, 0.5])
        plane = np.linalg.solve(normal, np.einsum("nki,nk->ni", weighted, shifts)[..., None])
        moved = Items(placed.middles + plane[:, 0, 0], placed.arms)
    return moved


def find_pose(model: Items, scene: Items) -> tuple[Complex, float]:
    """The pose of the model in the scene, and its log odds beyond what so wide a search finds by chance."""
    swapped = len(scene) < len(model)
    small, large = (scene, model) if swapped else (model, scene)
    pose, score = _search(small, large)
    if swapped:
        a, b, t = pose
        a, b = np.array([a.conjugate(), -b]) / (abs(a) ** 2 - abs(b) ** 2 or 1.0)
        pose = np.array([a, b, -a * t - b * t.conjugate()])
    return pose, score - math.log(len(small) * len(large) * min(len(large) - 1, _SEARCHED))
