"""What one view says about its solid.

Faces are flat, so a view fixes its solid up to an affine map. The x and the y of its vertices in any other
orthographic view therefore lie in one small linear space, and finding the pose is linear least squares.
"""

from __future__ import annotations

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Points, cross
from relaxmpi.model.graph import Ids

RIGID = 4  # dimensions: 1, x, y and depth
_MOST_DIMENSIONS = 12
_PARALLEL = np.sin(np.radians(1.5))
_FLAT = 0.02  # the strain up to which faces count as flat


def _whole_faces(view: Drawing, convex: bool) -> list[Ids]:
    """The corners of each face that nothing hides, or only of the convex ones."""
    spoiled = view.degrees[view.tails] == 1
    if convex:
        spoiled |= cross(view.vectors, view.vectors[view.following]) < -0.05 * (
            view.lengths.repeat(2) * view.lengths[view.following // 2]
        )
    broken = set(view.faces[spoiled].tolist())
    return [view.tails[view.faces == face] for face in np.flatnonzero(view.face_areas > 0) if face not in broken]


def thinnest_face(view: Drawing) -> float:
    """A view with wide faces says most about its solid."""
    return float(min(view.face_areas[view.face_areas > 0], default=0) / view.size**2)


def _depths(view: Drawing, convex: bool = False) -> tuple[Points, Points, Points]:
    """A basis of 1, x and y; one of all other depths; and how far each of those bends the faces, the least first."""
    count = len(view.points)
    flat = np.column_stack([np.ones(count), (view.points - view.points.mean(0)) / view.size])
    rows = [np.zeros((count, count))]
    for corners in _whole_faces(view, convex):
        rows.append(np.zeros((max(0, len(corners) - 3), count)))
        rows[-1][:, corners] = np.linalg.svd(flat[corners])[0][:, 3:].T
    frame = np.linalg.svd(flat)[0]
    _, strains, depths = np.linalg.svd(np.concatenate(rows) @ frame[:, 3:], full_matrices=False)
    return frame[:, :3], frame[:, 3:] @ depths[::-1].T, strains[::-1]


def has_flat_faces(view: Drawing) -> bool:
    return bool(_depths(view)[2][:1].sum() < _FLAT)


def shape_space(view: Drawing, measured: bool) -> Points:
    """Orthonormal columns that span every depth that the vertices could have. The first three span 1, x and y."""
    plane, depths, strains = _depths(view)
    if strains[:1].sum() >= _FLAT:  # parallel faces are equally grey, so one that hides another seems to continue it
        plane, depths, strains = _depths(view, convex=True)
    depths = depths[:, : max(1, (strains < _FLAT).sum())]
    # Where the faces leave more than one depth open, lines that look parallel are taken to be so.
    spans, (tails, heads) = view.vectors[::2], view.edges.T
    sines = np.abs(cross(spans[:, None], spans)) / np.outer(view.lengths, view.lengths)
    pairs = np.argwhere(np.triu(sines < _PARALLEL, 1))
    for one, other in pairs[np.argsort(sines[*pairs.T], kind="stable")] if depths.shape[1] > 1 else ():
        ratio, rises = spans[one] @ spans[other] / view.lengths[other] ** 2, depths[heads] - depths[tails]
        tie = (rises[one] - ratio * rises[other]) / np.hypot(1, ratio)
        if depths.shape[1] > 1 and np.linalg.norm(tie) > 5 * _FLAT:
            depths = depths @ np.linalg.svd(tie[None])[2][1:].T
    # Triangles leave depths open by nature. Otherwise a picture has lost lines, and would bend to fit anything.
    triangles = np.bincount(view.faces)[view.face_areas > 0] == 3
    most = RIGID if measured and 2 * triangles.sum() <= len(triangles) else _MOST_DIMENSIONS
    return np.ascontiguousarray(np.column_stack([plane, depths])[:, :most])
