"""Looking up views of polyhedra, and filtering very large drawings."""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import Row, best_time, group


def random_view(seed, faces=24):
    """A convex solid cut by random planes. Its corners are the facets of the planes' hull."""
    from scipy.spatial import ConvexHull

    planes = np.random.default_rng(seed).normal(size=(faces, 3))
    hull = ConvexHull(planes / np.linalg.norm(planes, axis=1, keepdims=True))
    facing = planes[hull.simplices, 2] > 0
    corners, sides = np.nonzero(facing.sum(1, keepdims=True) > facing)
    edges = np.column_stack([corners, hull.neighbors[corners, sides]])
    whole = rx.apps.Drawing(-hull.equations[:, :2] / hull.equations[:, 3:], edges)
    return whole.with_edges(edges[edges[:, 0] < edges[:, 1]])


def distinct_views(count):
    """No two have the same keys, so none would be merged even if all showed one object."""
    index, entries = rx.apps.polyhedra.database.Index(), {}
    for seed in itertools.count():
        entry = index.entry(f"solid {seed}", "0", random_view(seed))
        entries.setdefault(np.sort(entry.keys[0]).tobytes(), entry)
        if len(entries) == count:
            index.add(entries.values())
            return index


def scanner(index):
    """The same votes from one vectorised pass over every stored key."""

    def votes(keys):
        overlap = 0
        for table, own in zip(index.tables[:2], keys, strict=False):
            wanted, counts = np.unique(own, return_counts=True)
            hits = np.flatnonzero(np.isin(table.hashes, wanted))
            shared = np.minimum(table.postings[hits, 1], counts[wanted.searchsorted(table.hashes[hits])])
            overlap += np.bincount(table.postings[hits, 0], shared, len(index.views))
        return overlap / (index.subgraphs + len(keys[0]))

    return votes


@group
def polyhedra_lookup(count=20_000):
    """The votes of all views for a query whose keys are given, as the mean of 50 queries. Both give equal votes."""
    index = distinct_views(count)
    queries, scan = [index.keys(view.drawing) for view in index.views[:: count // 50]], scanner(index)
    assert len(index.views) == count
    assert all(np.array_equal(index.votes(keys), scan(keys)) for keys in queries)
    ours, theirs = (best_time(lambda way=way: list(map(way, queries))) / len(queries) for way in (index.votes, scan))
    yield Row(f"lookup among {count:,} distinct views", ours, "a NumPy scan of their stored keys", theirs, faster=20)


def rows_of_blocks(junctions):
    """A square of rows, in which each block hides a corner of the next."""
    side = round((junctions / 8) ** 0.5)
    corners = np.array([(4, 0), (6, 2), (6, 6), (2, 6), (0, 4), (4, 4), (1, 0), (0, 3)])
    lines = np.array([(5, 0), (5, 2), (5, 4), (0, 1), (3, 4), (6, 0), (4, 7), (1, 14), (14, 2), (2, 15), (15, 3)])
    points = (corners + np.arange(side)[:, None, None] * [5, 3]).reshape(-1, 2)
    edges = (lines + 8 * np.arange(side)[:, None, None]).reshape(-1, 2)
    points[6] = 0, 0  # the first block is whole, and the last hides nothing
    edges[edges == 7] = 6
    edges = np.concatenate([edges[:-4], 8 * side - 8 + np.array([(1, 2), (2, 3)])])
    row = rx.apps.Drawing(points.astype(float), edges).with_edges(edges)
    rows = np.arange(side)[:, None, None]
    points, edges = row.points + rows * [0, 12], row.edges + rows * len(row.points)
    return rx.apps.Drawing(points.reshape(-1, 2), edges.reshape(-1, 2))


def seconds_to_filter(junctions):
    drawing = rows_of_blocks(junctions)
    return best_time(lambda: rx.apps.lines(rx.apps.Drawing(drawing.points, drawing.edges), count=False), 1)


def small_and_large():
    return [seconds_to_filter(junctions) for junctions in (1000, 100_000, 1_000_000)][1:]


@group
def polyhedra_lines():
    """`rx.apps.lines(count=False)` on rows of overlapping blocks: the checks, the network, and filtering to the end."""
    from relaxmpi.parallel.launch import call_on_ranks

    for ranks in (1, 2):
        small, large = call_on_ranks(ranks, small_and_large)
        work = f"filtering 1,000,000 junctions on {ranks} rank{'s' * (ranks > 1)}"
        yield Row(work, large, "ten times 100,000 junctions", 10 * small, within=1.5)


@group
def polyhedra_command():
    """`relaxmpi lines -n 2` from JSON to the run folder, with the count and the pictures."""
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        for junctions in (1000, 100_000, 1_000_000):
            rows_of_blocks(junctions).save(path := Path(name, "rows.json"))
            line = [
                sys.executable,
                "-m",
                "relaxmpi",
                "lines",
                path,
                "--boundary",
                "-n",
                "2",
                "--out",
                f"{name}/{junctions}",
            ]
            seconds.append(best_time(lambda line=line: subprocess.run(line, check=True, capture_output=True), 1))
            assert json.loads(Path(name, str(junctions), "summary.json").read_text())["solutions"] == 1
    yield Row("`relaxmpi lines`, 1,000,000 junctions", seconds[2], "ten times 100,000", 10 * seconds[1], within=1.5)
