"""`smooth` on images, volumes and networks."""

import cProfile
import tempfile
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks import scenes
from benchmarks.contest import File, Side, contest, ours, part, peak_memory
from benchmarks.harness import Row, best_time, group
from relaxmpi.apps.affinity import learn_affinity


def _beside_cuts(shape, classes):
    from benchmarks.peers.smooth import smooth

    file = File("probabilities.npy", shares := scenes.classified(shape, classes)[0])
    own = ours(partial(rx.apps.smooth, shares), ["smooth", file])
    given = own.answer.details["strength"], own.answer.energy
    peer = Side("bkgco's expansion", partial(smooth, shares, *given), ["smooth", file, *given])
    yield from contest(f"{' x '.join(map(str, shape))}, {classes} classes", own, peer)
    yield Row("its energy", own.answer.energy, peer.name, own.answer.problem.energy(peer.answer), within=1.005, unit="")


@group
def app_smooth_image():
    """A noisy classifier's blobs. The peer runs until its energy is as low, or falls by under 0.01% a cycle."""
    yield from _beside_cuts((128, 128), 5)
    yield from _beside_cuts((900, 1100), 5)


@group
def app_smooth_volume():
    """The same in three dimensions."""
    yield from _beside_cuts((24, 32, 32), 4)
    yield from _beside_cuts((96, 112, 112), 4)


@group
def smooth_memory():
    """The peak of the whole command on a volume, beside that of a script that makes one expansion move."""
    with tempfile.TemporaryDirectory() as folder:
        path = File("probabilities.npy", scenes.classified((160, 160, 160), 4)[0]).written(folder)
        own = min(peak_memory("relaxmpi", "smooth", path, "--out", f"{folder}/run", "--force") for _ in range(2))
        theirs = peak_memory("benchmarks.peers.smooth", path, 1, 1e30, folder)
    yield Row("peak memory, `relaxmpi smooth`, 160^3, 4 classes", own, "bkgco's expansion", theirs, within=1, unit="MB")


def _seconds_solving(call):
    profile = cProfile.Profile()
    profile.runcall(call)
    return sum(entry.totaltime for entry in profile.getstats() if entry.code is rx.solve.__code__)


@group
def app_smooth_network():
    """Seven planted classes, six neighbours a node, and a tenth known. Each side starts from the list of edges.

    The peers assume that neighbours are alike. Ours learns how they are linked, and also fits a confidence.
    """
    import networkx as nx

    from benchmarks.peers.network import harmonic

    for nodes in (2000, 1_000_000):
        edges, truth = scenes.planted_network(nodes)
        known, seeds = np.full(nodes, -1), np.unique(edges)[::10]
        known[seeds] = truth[seeds]
        files = File("edges.txt", edges), File("known.txt", np.column_stack([seeds, truth[seeds]]))
        words = ["smooth", files[0], "--known", files[1]]
        own = ours(lambda edges=edges, known=known: rx.apps.smooth(rx.Graph(edges, len(known)), known), words)
        peer = Side("the harmonic function in SciPy", partial(harmonic, edges, known), ["network", *files])
        yield from contest(f"a network of {nodes:,} nodes", own, peer, truth)
        learning = edges, np.ones(len(edges), np.float32), np.bincount(edges.ravel(), minlength=nodes), known
        yield part("learning how the classes are linked", partial(learn_affinity, *learning), peer)
        yield Row("of the call, its three solves", _seconds_solving(own.call), "all of the peer's call", peer.seconds)
        if nodes < 10_000:
            graph = nx.Graph(edges.tolist())
            nx.set_node_attributes(graph, {seed: truth[seed] for seed in seeds.tolist()}, "label")
            theirs = best_time(partial(nx.node_classification.harmonic_function, graph))
            yield Row("the call", own.seconds, "NetworkX's `harmonic_function`", theirs, faster=2)
