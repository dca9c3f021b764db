"""`stereo`, `edges`, `match` and `color`, each on a small and a large input."""

from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks import scenes
from benchmarks.contest import File, Side, contest, ours, part
from benchmarks.harness import Row, best_time, group, shuffled_mesh
from relaxmpi.apps.match import Matching
from relaxmpi.parallel.world import World


@group
def app_stereo():
    """Plates before a wall. The peer starts from the cheapest matches, which is quicker than its own start."""
    from benchmarks.peers.stereo import stereo

    for shape, count in (((120, 160), 8), ((450, 600), 24)):
        pair = scenes.stereo_pair(shape, count)[:2]
        files = File("left.png", pair[0]), File("right.png", pair[1])
        own = ours(partial(rx.apps.stereo, *pair, count), ["stereo", *files, "--disparities", count])
        peer = Side("NumPy and bkgco", partial(stereo, *pair, count), ["stereo", *files, count])
        yield from contest(f"{shape[0]} x {shape[1]}, {count} disparities", own, peer)
        theirs = own.answer.problem.energy(peer.answer)
        yield Row("its energy", own.answer.energy, peer.name, theirs, within=1.0005, unit="")
        if 2 * own.seconds > peer.seconds:
            unpolished = best_time(partial(rx.apps.stereo, *pair, count, rule="trws"))
            yield Row("the call with `trws`, which neither polishes nor cuts", unpolished, peer.name, peer.seconds)


@group
def app_edges():
    """Coloured blobs. Ours estimates the contrast, and the peer is given it. With one contrast, both find the same.

    Canny is another method, with one pass and no directions.
    """
    from skimage.feature import canny

    from benchmarks.peers.edges import edges

    for shape in ((120, 160), (1500, 2000)):
        file = File("image.png", image := scenes.painted(shape, 5)[0])
        own = ours(partial(rx.apps.edges, image), ["edges", file])
        contrast = own.answer.details["contrast"]
        peer = Side("the same rounds in NumPy", partial(edges, image, contrast), ["edges", file, contrast])
        yield from contest(f"{shape[0]} x {shape[1]}", own, peer)
        assert (rx.apps.edges(image, contrast=contrast).labels == peer.answer).mean() > 0.999
        rounds = own.answer.history["seconds"].sum()
        yield Row("of the call, its 20 rounds", rounds, "all of the peer's call", peer.seconds)
        square = np.ones((1000, 1000), np.float32)
        least = 20 * 8 * 81 * shape[0] * shape[1] * best_time(partial(np.matmul, square, square)) / 1000**3
        yield Row("of those, the multiply-adds at the rate of BLAS", least, "all of the peer's call", peer.seconds)
        theirs = best_time(partial(canny, image.mean(axis=2, dtype=np.float32), 2, contrast / 2, contrast), 2)
        yield Row("the call", own.seconds, "scikit-image's Canny", theirs)


@group
def app_match():
    """Random points, turned, scaled and jittered, with a tenth replaced by clutter. The peer follows no bend."""
    from benchmarks.peers.match import match

    for count in (30, 20_000):
        model, scene, truth = scenes.landmarks(count)
        words = ["match", File("model.txt", model), File("scene.txt", scene)]
        own = ours(partial(rx.apps.match, model, scene), words)
        rounds = own.answer.rounds
        peer = Side("the same in NumPy and SciPy", partial(match, model, scene, rounds), [*words, rounds])
        yield from contest(f"{count:,} points", own, peer, truth)
        yield part("the pose, its bend and the tables", partial(Matching, World(), model, scene, None, True), peer)
        yield part(f"{rounds} rounds with their measurements", partial(rx.solve, own.answer.problem, "sum"), peer)


@group
def app_color():
    """Shuffled Delaunay meshes, each side starting from its own graph in memory. Both give one verdict."""
    import igraph

    from benchmarks.peers.color import color

    for nodes, colors, name in ((500, 3, "Glucose 4"), (500, 4, "Glucose 4"), (300_000, 6, "igraph's DSATUR")):
        file = File("mesh.txt", edges := shuffled_mesh(nodes).edges())
        own = ours(partial(rx.apps.color, rx.Graph(edges), colors), ["color", file, "--colors", colors])
        peer = Side(name, partial(color, igraph.Graph(nodes, edges.tolist()), colors), ["color", file, colors])
        yield from contest(f"{nodes:,} nodes, {colors} colours: {own.answer.verdict}", own, peer)
        if nodes < 1000:
            search = own.answer.measurements["serial_seconds"]
            yield Row("of the call, the search with its set-up", search, "all of the peer's call", peer.seconds)
        assert own.answer.verdict == ("no" if peer.answer is None else "yes")
