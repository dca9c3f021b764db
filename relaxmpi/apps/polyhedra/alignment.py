"""Turns a stored view to the pose of a scene's object, and measures how well their lines then agree.

Faces are flat, so a view fixes its solid up to an affine map. The x and the y of its vertices in any other
orthographic view therefore lie in one small linear space, and finding the pose is linear least squares.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Ids, Mask, Points, cross, distances
from relaxmpi.apps.polyhedra.walks import walks

_WALKS, _REFINED = 40, 3
_PARALLEL = np.sin(np.radians(1.5))
_SAMPLES = (np.arange(8)[:, None, None] + 0.5) / 8
_HIDDEN_COST = 0.15  # of a line that is missing behind another object, where one missing in plain view costs 1
_SAME_SHAPE = 0.01


def _closed_faces(view: Drawing) -> list[Ids]:
    """The darts of each face that is seen whole."""
    broken = set(view.faces[view.degrees[view.tails] == 1].tolist())
    return [np.flatnonzero(view.faces == face) for face in np.flatnonzero(view.face_areas > 0) if face not in broken]


def thinnest_face(view: Drawing) -> float:
    """A view with wide faces says most about its solid."""
    return float(min(view.face_areas[view.face_areas > 0], default=0) / view.size**2)


def shape_space(view: Drawing) -> Points:
    """Orthonormal columns that span every depth that the vertices could have. The first three span 1, x and y."""
    count, faces = len(view.points), _closed_faces(view)
    flat = np.column_stack([np.ones(count), (view.points - view.points.mean(0)) / view.size])
    rows = [np.zeros((count, count))]
    for corners in (view.tails[darts] for darts in faces):
        rows.append(np.zeros((max(0, len(corners) - 3), count)))
        rows[-1][:, corners] = np.linalg.svd(flat[corners])[0][:, 3:].T
    # A line on no whole face is tied to a line that looks parallel, as that is seldom an accident.
    spans, identity = view.vectors[::2], np.eye(count)
    tied = np.isin(np.arange(len(spans)), np.concatenate([[], *faces]) // 2)
    for edge in np.flatnonzero(~tied) if tied.any() else ():
        sines = np.where(tied, np.abs(cross(spans, spans[edge])) / view.lengths / view.lengths[edge], 1)
        if sines[twin := sines.argmin()] < _PARALLEL:
            ours, theirs = (identity[view.edges[e, 1]] - identity[view.edges[e, 0]] for e in (edge, twin))
            row = ours - theirs * (spans[edge] @ spans[twin]) / view.lengths[twin] ** 2
            rows.append(row[None] / np.linalg.norm(row))
    frame = np.linalg.svd(flat)[0]
    _, strains, depths = np.linalg.svd(np.concatenate(rows) @ frame[:, 3:], full_matrices=False)
    return np.column_stack([frame[:, :3], frame[:, 3:] @ depths[::-1][: max(1, (strains < 0.02).sum())].T])


def same_shape(view: Drawing, space: Points, other: Drawing) -> bool:
    """Whether two drawings have the same junctions in the same order, and could show the same solid."""
    fixed = view.degrees > 1
    for walk in walks(other, view, 12):
        partners = np.zeros(len(view.points), np.int64)
        partners[view.tails[walk[:, 1]]], partners[view.heads[walk[:, 1]]] = (
            other.tails[walk[:, 0]],
            other.heads[walk[:, 0]],
        )
        if walk.min() >= 0 and np.array_equal(partners[view.tails[walk[:, 1]]], other.tails[walk[:, 0]]):
            target = other.points[partners[fixed]]
            fitted = space[fixed] @ np.linalg.lstsq(space[fixed], target)[0]
            if np.abs(fitted - target).max() < _SAME_SHAPE * other.size:
                return True
    return False


@dataclass(frozen=True, eq=False)
class Target:
    """One object's lines in a scene, with the lines near it and the convex outlines of what lies in front."""

    part: Drawing
    nearby: Points  # (lines, 2, 2)
    covers: list[Points]  # counter-clockwise
    reach: float  # how far a line may be from where a view puts it

    @cached_property
    def lines(self) -> Points:
        return np.concatenate([self.part.points[self.part.edges], self.nearby])

    def hides(self, points: Points) -> Mask:
        hidden = np.zeros(points.shape[:-1], bool)
        for outline in self.covers:
            hidden |= (cross(np.roll(outline, -1, 0) - outline, points[..., None, :] - outline) >= 0).all(-1)
        return hidden


@dataclass(frozen=True, eq=False)
class Alignment:
    points: Points  # the view's vertices, in the scene
    lines: Points  # its edges, with loose ends drawn out
    explained: Mask  # the part's edges that lie along the view's
    precision: float  # their share of the part
    recall: float  # the share of the view's lines that the scene shows, or hides

    @property
    def score(self) -> float:
        return self.precision * self.recall


def line_gaps(lines: Points, model: Points, reach: float) -> Points:
    """How far each line is from lying along each model line, in units of `reach`."""
    ours, theirs = lines[:, 1] - lines[:, 0], model[:, 1] - model[:, 0]
    slant = np.abs(cross(ours[:, None], theirs)) / np.maximum(np.hypot(*theirs.T), 1e-300)
    allowed = np.minimum(0.3 * reach + 0.15 * np.hypot(*ours.T), 2 * reach)[:, None]
    return np.maximum(distances(lines, model[:, 0], model[:, 1]).max(1) / reach, slant / allowed)


def _fit(target: Target, view: Drawing, space: Points, ours: Ids, theirs: Ids, trust: Points) -> tuple[Points, Points]:
    """For each row of paired edges, the pose that puts the view's ends on the scene's lines, and how many it does."""
    origin = target.part.points.mean(0)
    lines = (target.lines - origin) / target.reach
    spans = lines[:, 1] - lines[:, 0]
    lengths = np.maximum(np.hypot(*spans.T), 1e-300)
    normals = spans[:, ::-1] * [1, -1] / lengths[:, None]
    rows = (normals[ours][:, :, None, :, None] * space[view.edges[theirs]][..., None, :]).reshape(
        len(ours), -1, 2 * space.shape[1]
    )
    offsets = (normals * lines[:, 0]).sum(1)[ours].repeat(2, 1)
    sure = (trust > 0) * np.minimum(1, lengths[ours] / 5) ** 2  # a short line's direction is uncertain
    weights, ridge = sure * trust, np.diag(np.tile(np.where(np.arange(space.shape[1]) < 3, 1e-8, 1e-5), 2))
    for scale in (3, 1.5, 0.7, 0.5, 0.5):
        weighted = (rows * weights.repeat(2, 1)[..., None]).swapaxes(1, 2)
        pose = np.linalg.solve(weighted @ rows + ridge, weighted @ offsets[..., None])
        misses = np.abs((rows @ pose)[..., 0] - offsets).reshape(*ours.shape, 2).max(2)
        weights = sure / (1 + (misses / scale) ** 2) ** 2
    points = space @ pose.reshape(len(ours), 2, -1).swapaxes(1, 2)
    ends = points[np.arange(len(ours))[:, None, None], view.edges[theirs]]
    along = ((ends - lines[ours][:, :, :1]) * spans[ours][:, :, None]).sum(-1) / lengths[ours][..., None] ** 2
    covered = np.clip(along.max(2), 0, 1) - np.clip(along.min(2), 0, 1)
    return points * target.reach + origin, (weights * covered).sum(1)


def _drawn_out(view: Drawing, points: Points) -> Points:
    """More of a half-hidden line may show in another pose."""
    ends = points[view.edges]
    return np.asarray(ends + (view.degrees[view.edges] == 1)[..., None] * 3 * (ends - ends[:, ::-1]))


def _measured(target: Target, view: Drawing, points: Points) -> Alignment:
    part, model, ends = target.part, _drawn_out(view, points), points[view.edges]
    along = line_gaps(target.lines, model, target.reach) < 1
    samples = ends[:, 0] + _SAMPLES * (ends[:, 1] - ends[:, 0])
    shown = ((distances(samples, target.lines[:, 0], target.lines[:, 1]) < target.reach) & along.T).any(-1)
    # Roots of lengths, so that a small feature counts, but a speck does not.
    worth = np.sqrt(np.hypot(*(ends[:, 1] - ends[:, 0]).T)) * np.where(view.degrees[view.edges].min(1) > 1, 1, 0.3)
    found, missed = (shown * worth).sum(), (~shown * np.where(target.hides(samples), _HIDDEN_COST, 1) * worth).sum()
    explained = along[: len(part.edges)].any(1)
    precision = np.average(explained, weights=np.sqrt(part.lengths))
    return Alignment(points, model, explained, float(precision), float(found / max(found + missed, 1e-300)))


def align(target: Target, view: Drawing, space: Points) -> Alignment | None:
    """The best of the poses that the walks suggest, each refitted to all the lines that it comes near."""
    steps = walks(target.part, view, _WALKS)
    if not len(steps):
        return None
    trust = (steps[..., 0] >= 0) * 0.8 ** np.arange(steps.shape[1])  # a walk may go astray, so its start counts most
    poses, support = _fit(target, view, space, steps[..., 0] // 2, steps[..., 1] // 2, trust + 1e-9 * (trust > 0))
    poses = poses[np.argsort(-support, kind="stable")[:_REFINED]]
    gaps = np.array([line_gaps(target.lines, _drawn_out(view, points), target.reach) for points in poses])
    everything = np.broadcast_to(np.arange(len(target.lines)), gaps.shape[:2])
    refitted = _fit(target, view, space, everything, gaps.argmin(2), (gaps.min(2) < 2) / (1 + gaps.min(2)))[0]
    return max((_measured(target, view, points) for points in refitted), key=lambda alignment: alignment.score)
