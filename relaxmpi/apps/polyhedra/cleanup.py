"""Horaud and Sossa's steps from a drawing to graphs: pruning, T cuts, fusion and components."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, cross, distances, is_straight
from relaxmpi.model.graph import Ids

TEE, FUSE = 5.0, 3.0  # degrees from a straight line
_TOUCHING = 0.012  # of the median length of a line
_ROUNDING = 0.0025  # of a drawing's size: how far a vertex may lie off a bar whose coordinates were rounded


def attached(drawing: Drawing) -> Drawing:
    """With each line divided where a loose end stops on it, as at a T whose bar was given whole."""
    loose = np.flatnonzero(drawing.degrees == 1)
    if not len(loose):
        return drawing
    loose, slack = loose[np.argsort(drawing.points[loose, 0])], _TOUCHING * np.median(drawing.lengths)
    ends = drawing.points[drawing.edges]
    edges: list[tuple[int, int]] = []
    spans = drawing.points[loose, 0].searchsorted(np.sort(ends[..., 0]) + np.array([-slack, slack]))
    for (a, b), (start, end), (first, stop) in zip(drawing.edges.tolist(), ends, spans, strict=True):
        near = loose[first:stop][distances(drawing.points[loose[first:stop]], start[None], end[None])[:, 0] < slack]
        along = (drawing.points[near] - start) @ (end - start) / ((end - start) @ (end - start))
        inner = np.abs(along - 0.5) < 0.5 - 1e-6
        edges += pairwise([a, *near[inner][np.unique(along[inner], return_index=True)[1]].tolist(), b])
    return drawing.with_edges(np.unique(np.sort(edges), axis=0))


def pruned(drawing: Drawing) -> Drawing:
    """Without isolated and dangling edges."""
    edges = drawing.edges
    while not (held := (np.bincount(edges.ravel())[edges] > 1).all(axis=1)).all():
        edges = edges[held]
    return drawing if edges is drawing.edges and drawing.degrees.all() else drawing.with_edges(edges)


def fused(drawing: Drawing, bars: Any = ()) -> Drawing:
    """Without the vertices at which a line merely goes on. Those in `bars` go too, if they have two edges."""
    darts = np.flatnonzero(drawing.degrees[drawing.tails] == 2)
    bend = drawing.straight if drawing.is_exact else FUSE
    straight = is_straight(drawing.vectors[darts], drawing.vectors[drawing.following[darts]], bend)
    through = darts[straight | np.isin(drawing.tails[darts], bars)]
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


def stems(drawing: Drawing, degrees: float, slack: float = 0.0) -> Ids:
    """The darts that leave a T along its stem. Its bar bends by at most `degrees`, or a little more within `slack`."""
    darts = np.flatnonzero(drawing.degrees[drawing.tails] == 3)
    one = drawing.following[darts]
    a, b = drawing.vectors[one], drawing.vectors[drawing.following[one]]
    near = is_straight(a, b, 2 * TEE) & (np.abs(cross(a, b)) <= slack * np.hypot(*(a - b).T))
    if not (tees := is_straight(a, b, degrees) | near).any():
        return darts[:0]
    darts, a, b = darts[tees], a[tees], b[tees]
    straightest = np.argsort((a * b).sum(1) / np.hypot(*a.T) / np.hypot(*b.T), kind="stable")
    return np.sort(darts[straightest][np.unique(drawing.tails[darts[straightest]], return_index=True)[1]])


def detached(drawing: Drawing, darts: Ids) -> Drawing:
    """Each of these darts gets a tail of its own, a loose end, named after the old one with a prime."""
    tails, old = drawing.tails.copy(), drawing.tails[darts]
    tails[darts] = len(drawing.points) + np.arange(len(darts))
    names = [*map(drawing.name, range(len(drawing.points))), *(f"{drawing.name(vertex)}'" for vertex in old)]
    points = np.concatenate([drawing.points, drawing.points[old]])
    return replace(drawing, points=points, edges=tails.reshape(-1, 2), names=names)


def readings(drawing: Drawing) -> Iterator[Drawing]:
    """A connected drawing cut at its clear Ts; then, where that differs, at all that are nearly so, and at none.

    A stem stays, with a loose end, as it still shows where a half-hidden line is heading.
    """
    slack, seen = _ROUNDING * drawing.size, set()
    for degrees in (drawing.straight, TEE, None):
        strict = drawing.is_exact and degrees != TEE
        darts = drawing.tails[:0] if degrees is None else stems(drawing, degrees, 0.0 if strict else slack)
        if darts.tobytes() not in seen:
            seen.add(darts.tobytes())
            yield fused(detached(drawing, darts), bars=drawing.tails[darts]) if len(darts) else drawing


def clusters(drawing: Drawing) -> list[Drawing]:
    """The connected pieces of a drawing, pruned and fused. Each may show several objects."""
    return components(fused(pruned(attached(drawing))))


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
