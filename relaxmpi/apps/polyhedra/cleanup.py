"""Horaud and Sossa's steps from a drawing to graphs: pruning, T cuts, fusion and components."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Ids, is_straight

TEE, FUSE = 2.5, 5.0  # degrees from a straight line


def pruned(drawing: Drawing) -> Drawing:
    """Without isolated and dangling edges."""
    edges = drawing.edges
    while not (held := (np.bincount(edges.ravel())[edges] > 1).all(axis=1)).all():
        edges = edges[held]
    return drawing if edges is drawing.edges and drawing.degrees.all() else drawing.with_edges(edges)


def fused(drawing: Drawing, degrees: float = FUSE) -> Drawing:
    """Without the vertices at which a line merely goes on."""
    darts = np.flatnonzero(drawing.degrees[drawing.tails] == 2)
    through = darts[is_straight(drawing.vectors[darts], drawing.vectors[drawing.following[darts]], degrees)]
    if not len(through):
        return drawing
    around: list[set[int]] = [set() for _ in drawing.points]
    for tail, head in zip(drawing.tails.tolist(), drawing.heads.tolist(), strict=True):
        around[tail].add(head)
    for vertex in np.unique(drawing.tails[through]).tolist():
        if len(around[vertex]) == 2:
            a, b = around[vertex]
            around[a], around[b], around[vertex] = around[a] - {vertex} | {b}, around[b] - {vertex} | {a}, set()
    return drawing.with_edges([(a, b) for a, others in enumerate(around) for b in sorted(others) if a < b])


def stems(drawing: Drawing, degrees: float = TEE) -> Ids:
    """The darts that leave a T along its stem."""
    darts = np.flatnonzero(drawing.degrees[drawing.tails] == 3)
    one = drawing.following[darts]
    a, b = drawing.vectors[one], drawing.vectors[drawing.following[one]]
    if not (tees := is_straight(a, b, degrees)).any():
        return darts[:0]
    darts, a, b = darts[tees], a[tees], b[tees]
    straightest = np.argsort((a * b).sum(1) / np.hypot(*a.T) / np.hypot(*b.T), kind="stable")
    return darts[straightest][np.unique(drawing.tails[darts[straightest]], return_index=True)[1]]


def detached(drawing: Drawing, darts: Ids) -> Drawing:
    """Each of these darts gets a tail of its own, a loose end, named after the old one with a prime."""
    tails, old = drawing.tails.copy(), drawing.tails[darts]
    tails[darts] = len(drawing.points) + np.arange(len(darts))
    names = [*map(drawing.name, range(len(drawing.points))), *(f"{drawing.name(vertex)}'" for vertex in old)]
    points = np.concatenate([drawing.points, drawing.points[old]])
    return replace(drawing, points=points, edges=tails.reshape(-1, 2), names=names)


def cut(drawing: Drawing) -> Drawing:
    """Cut at every T. A stem stays, with a loose end, as it still shows where a half-hidden line is heading."""
    drawing = fused(pruned(drawing))
    darts = stems(drawing, max(TEE, drawing.straight))
    return fused(detached(drawing, darts)) if len(darts) else drawing


def core(drawing: Drawing) -> Drawing:
    """What is indexed of a cut drawing: pruning and fusion, until nothing dangles."""
    while (drawing.degrees < 2).any():
        drawing = fused(pruned(drawing))
    return drawing


def components(drawing: Drawing) -> list[Drawing]:
    if len(drawing.edges) and not drawing.components.any():
        return [drawing]
    owners = drawing.components[drawing.edges[:, 0]]
    order = np.argsort(owners, kind="stable")
    parts = np.split(drawing.edges[order], np.flatnonzero(np.diff(owners[order])) + 1)
    return [drawing.with_edges(edges) for edges in parts if len(edges)]


def graphs(drawing: Drawing, least_mean_degree: float = 2.0) -> list[Drawing]:
    """The connected graphs of a drawing, as in the paper. A mean degree above 2 drops bare polygons."""
    parts = components(core(cut(drawing)))
    return [part for part in parts if 2 * len(part.edges) >= least_mean_degree * len(part.points)]
