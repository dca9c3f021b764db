"""`lines`, `index` and `recognize`, and the lookup among many views."""

import itertools
import json
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks import scenes
from benchmarks.contest import File, Side, contest, ours, part
from benchmarks.harness import Row, best_time, group
from relaxmpi.apps.polyhedra.database import Index
from relaxmpi.apps.polyhedra.render import scene_of, view_of
from relaxmpi.apps.polyhedra.sweep import sweep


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
    index, entries = Index(), {}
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
    own, theirs = (best_time(lambda way=way: list(map(way, queries))) / len(queries) for way in (index.votes, scan))
    yield Row(f"lookup among {count:,} distinct views", own, "a NumPy scan of their stored keys", theirs, faster=20)


def _filtered(drawing, **options):
    """From a new drawing, which has derived nothing yet."""
    return rx.apps.lines(rx.apps.Drawing(drawing.points, drawing.edges), count=False, **options)


@group
def app_lines():
    """Rows of overlapping blocks, without the count. Both leave the same entries. Only ours checks the drawing."""
    from benchmarks.peers.lines import lines

    for junctions in (200, 500_000):
        drawing = scenes.rows_of_blocks(junctions)
        file = File("drawing.json", drawing.save)
        own = ours(partial(_filtered, drawing), ["lines", file, "--no-count"])
        peer = Side("filtering in NumPy", partial(lines, drawing.points, drawing.edges), ["lines", file])
        yield from contest(f"{junctions:,} junctions", own, peer)
        yield part("the check that no lines cross", partial(sweep, drawing), peer)
        yield part(
            "four rounds and their set-up", partial(rx.solve, own.answer.problem, "discrete", max_rounds=4), peer
        )
        assert np.array_equal(np.packbits(own.answer.state, 1, "little")[:, 0], peer.answer[0])


_SOLIDS = ("cube", "prism3", "prism5", "prism8", "l-block", "t-block")


def _views(count):
    return {name: [view_of(name, [77, seed]).drawing().to_dict() for seed in range(count)] for name in _SOLIDS}


def _save_views(views, folder):
    for name, drawings in views.items():
        (folder / name).mkdir(parents=True)
        for number, drawing in enumerate(drawings):
            (folder / name / f"{number}.json").write_text(json.dumps(drawing))


@group
def app_index():
    """Drawings of six solids in random poses. The baseline is ours with NumPy's fitting; both keep the same views."""
    from benchmarks.peers.polyhedra import fitted_by_numpy

    for count in (5, 200):
        words = ["index", File("views", partial(_save_views, views := _views(count)))]
        own = ours(partial(rx.apps.index, views), words)
        peer = Side("the fitting in NumPy", fitted_by_numpy()(own.call), ["polyhedra", words[1]])
        yield from contest(f"{count * len(views):,} views", own, peer)
        assert [view.sources for view in own.answer.views] == [view.sources for view in peer.answer.views]


def _heaps(count):
    """Pairs of solids that overlap, side by side."""
    pairs = itertools.islice(itertools.cycle(itertools.permutations(_SOLIDS, 2)), count)
    drawings = [scene_of(*pair, seed=[78, seed]).drawing() for seed, pair in enumerate(pairs)]
    firsts, step = np.cumsum([0] + [len(each.points) for each in drawings]), 3 * drawings[0].size
    points = [each.points + step * np.array(divmod(number, 10)) for number, each in enumerate(drawings)]
    edges = [each.edges + first for each, first in zip(drawings, firsts, strict=False)]
    return rx.apps.Drawing(np.concatenate(points), np.concatenate(edges), straight=drawings[0].straight)


@group
def app_recognize():
    """Drawings, against an index of 40 poses of each of those solids. The same baseline; both give the same names."""
    from benchmarks.peers.polyhedra import fitted_by_numpy

    index = rx.apps.index(_views(40))
    for count in (1, 30):
        files = File("scene.json", (scene := _heaps(count)).save), File("index", index.save)
        own = ours(partial(rx.apps.recognize, scene.to_dict(), index), ["recognize", files[0], "--index", files[1]])
        peer = Side("the fitting in NumPy", fitted_by_numpy()(own.call), ["polyhedra", *files])
        yield from contest(f"{2 * count} solids", own, peer)
        assert own.answer.details["found"] == peer.answer.details["found"]
