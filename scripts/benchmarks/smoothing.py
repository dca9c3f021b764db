"""`smooth` on a large volume and on a large network."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import Row, best_time, group

_PEAK = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
"""
_OURS = "from relaxmpi.cli.main import main; main()"
# The energy of `smooth`, in whole thousandths. Each peer stops as soon as it is as low as ours, or stops falling.
_PEER = """
import numpy as np
folder, strength, goal = sys.argv[1], round(1000 * float(sys.argv[2])), 1000 * float(sys.argv[3])
shares = np.load(folder + "/probabilities.npy", mmap_mode="r")
costs, shape, m = np.empty(shares.shape, np.int32), shares.shape[:-1], shares.shape[-1]
for plane, into in zip(shares, costs):
    into[...] = np.rint(-1000 * np.log(plane + 1e-3))
table, labels = (strength * (1 - np.eye(m))).astype(np.int32), costs.argmin(axis=-1).astype(np.int8)
{start}
energies = [np.inf] * (m + 1)
while energies[-1] > goal and (len(energies) < 2 * m or energies[-1] < energies[-1 - m] * (1 - 1e-4)):
    energies.append(expand(len(energies) % m))
np.save(folder + "/peer.npy", found())
"""
_PEERS = {
    "PyMaxflow": """
import maxflow
costs, table = costs.astype(np.int64), table.astype(np.int64)
def expand(label):
    return maxflow.fastmin.aexpansion_grid_step(label, costs, table, labels)[0]
found = lambda: labels
""",
    "bkgco": """
from bkgco import GCO
ids = np.arange(labels.size, dtype=np.int32).reshape(shape)
ends = [np.concatenate([ids[(slice(None),) * axis + (part,)].ravel() for axis in range(3)])
        for part in (slice(-1), slice(1, None))]
cut = GCO(labels.size, m).set_data_cost(costs.reshape(-1, m)).set_smooth_cost(table).set_neighbors(tuple(ends))
del ids, ends
cut.set_labeling(labels.ravel().astype(np.int32))
def expand(label):
    cut.alpha_expansion(label)
    return cut.compute_energy()
found = lambda: cut.get_labeling().astype(np.uint8).reshape(shape)
""",
}


def _process(program, *arguments):
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    line = [sys.executable, "-c", _PEAK + program, *map(str, arguments)]
    errors = subprocess.run(line, check=True, capture_output=True, text=True).stderr
    return time.perf_counter() - start, int(errors.split()[-1]) / 1024


def noisy_volume(side, classes=4, seed=0):
    """Smooth blobs, and the probabilities of a classifier that is wrong on about a quarter of the voxels."""
    from scipy.ndimage import zoom

    rng = np.random.default_rng(seed)
    truth = np.argmax(
        [zoom(rng.standard_normal((side // 16,) * 3, np.float32), 16, order=1) for _ in range(classes)], 0
    )
    shares = np.empty((*truth.shape, classes), np.float32)
    for plane, into in zip(truth, shares, strict=True):
        odds = np.exp(1.6 * (1.6 * (plane[..., None] == np.arange(classes)) + rng.standard_normal(into.shape)))
        into[...] = odds / odds.sum(axis=-1, keepdims=True)
    return shares, truth.astype(np.uint8)


def volume_rows(peer, side=256):
    with tempfile.TemporaryDirectory() as name:
        folder, (shares, _) = Path(name), noisy_volume(side)
        np.save(folder / "probabilities.npy", shares)
        np.save(folder / "corner.npy", shares[:64, :64, :64])
        del shares
        _process(_OURS, "smooth", folder / "corner.npy", "--out", folder / "warm")
        ours = _process(_OURS, "smooth", folder / "probabilities.npy", "--out", folder / "run")
        summary = json.loads((folder / "run" / "summary.json").read_text())
        theirs = _process(_PEER.format(start=_PEERS[peer]), folder, summary["strength"], summary["energy"])
        labels, shares = np.load(folder / "peer.npy"), np.load(folder / "probabilities.npy")
        energy = -np.log(np.take_along_axis(shares, labels[..., None], -1) + 1e-3).sum(dtype=np.float64)
        energy += summary["strength"] * sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in range(3))
    work, beside = f"smooth, {side}^3 with 4 classes, whole command", f"{peer}, expansion"
    yield Row(work, ours[0], beside, theirs[0], faster=3)
    yield Row("its peak memory", ours[1], beside, theirs[1], within=1, unit="MB")
    yield Row("its energy", summary["energy"] / 1e6, beside, energy / 1e6, within=1.005, unit="million")


@group
def smooth_volume():
    """One rank, from a .npy file. The peer runs until its energy is as low, or falls by under 0.01% a cycle.

    It needs about 9 GB.
    """
    yield from volume_rows("bkgco")


@group
def smooth_volume_maxflow():
    """The same beside PyMaxflow, which takes minutes and about 7 GB."""
    yield from volume_rows("PyMaxflow")


def planted_network(nodes, classes=7, degree=6, alike=0.8, seed=0):
    """Random edges, of which a share `alike` stay inside a class, and the true classes."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, nodes // classes * classes, (2, nodes * degree // 2))
    second = np.where(rng.random(len(first)) < alike, second - second % classes + first % classes, second)
    order = rng.permutation(nodes)
    pairs = np.unique(np.sort(order[np.column_stack([first, second])[first != second]], axis=1) @ [nodes, 1])
    return np.column_stack(np.divmod(pairs, nodes)), np.argsort(order) % classes


@group
def smooth_network():
    """A million nodes, 3 million edges, 7 classes. Each side starts from its own graph in memory.

    Only 140 nodes are known, as `harmonic_function` takes 8 MB for each: with a tenth known it asks for 741 GiB.
    """
    import networkx as nx

    edges, truth = planted_network(10**6)
    known, found = np.where(np.arange(len(truth)) < 140, truth, -1), []
    ours = best_time(lambda: found.append(rx.apps.smooth(rx.Graph(edges, len(truth)), known).labels), 2)
    graph = nx.empty_graph(len(truth))
    graph.add_edges_from(edges.tolist())
    nx.set_node_attributes(graph, dict(enumerate(truth[:140].tolist())), "label")
    theirs = best_time(lambda: found.append(nx.node_classification.harmonic_function(graph)), 1)
    graph.clear()
    yield Row("smooth, a network of a million nodes", ours, "NetworkX harmonic_function", theirs, faster=5)
    wrong = [100 * (labels != truth).mean() for labels in found[-2:]]
    yield Row("its errors", wrong[0], "NetworkX harmonic_function", wrong[1], within=1, unit="%")
    with tempfile.TemporaryDirectory() as name:
        files, linked = [Path(name, file) for file in ("edges.txt", "known.txt", "run")], np.unique(edges)[::10]
        np.savetxt(files[0], edges, "%d")
        np.savetxt(files[1], np.column_stack([linked, truth[linked]]), "%d")
        command = _process(_OURS, "smooth", files[0], "--known", files[1], "--out", files[2])[0]
    yield Row("a tenth known, whole command from text files", command, "the harmonic_function call above", theirs)
