"""Reading graph files, beside the fastest readers on PyPI."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import Row, adjacency, best_time, group


def _lines(form, *columns):
    return "".join(map(form.format, *(column.tolist() for column in columns)))


def _texts(nodes):
    """One random graph with five edges a node, in each format."""
    from scipy.sparse import triu

    rng = np.random.default_rng(0)
    pairs = rng.integers(0, nodes, (5 * nodes, 2))
    links = adjacency(rx.Graph(pairs[pairs[:, 0] != pairs[:, 1]], nodes))
    v, u = rng.permutation(np.array(triu(links).nonzero()), axis=1)
    weights, lists = rng.random(len(u)), np.split(links.indices + 1, links.indptr[1:-1])
    banner = f"%%MatrixMarket matrix coordinate real symmetric\n{nodes} {nodes} {len(u)}\n"
    return {
        "snap.txt": lambda: _lines("{}\t{}\n", u, v),
        "weighted.csv": lambda: _lines("{},{},{:.4f}\n", u, v, weights),
        "named.txt": lambda: _lines("user{} user{}\n", u, v),
        "a.mtx": lambda: banner + _lines("{} {} {}\n", u + 1, v + 1, weights + 1e-9),
        "a.graph": lambda: f"{nodes} {len(u)}\n" + "".join(" ".join(map(str, row.tolist())) + "\n" for row in lists),
        "a.col": lambda: f"p edge {nodes} {len(u)}\n" + _lines("e {} {}\n", u + 1, v + 1),
    }


def _peers():
    import igraph
    import networkit.graphio as nk
    import networkx
    import scipy.io

    def by_numpy(path, **options):
        return adjacency(rx.Graph(np.loadtxt(path, np.int64, **options)))

    return {
        "snap.txt": {
            "igraph": lambda path: igraph.Graph.Read_Edgelist(path, directed=False).simplify(),
            "NetworKit": nk.EdgeListReader("\t", 0).read,
            "NumPy and SciPy": by_numpy,
        },
        "weighted.csv": {"NetworKit": nk.EdgeListReader(",", 0).read},
        "named.txt": {
            "igraph": lambda path: igraph.Graph.Read_Ncol(path, directed=False).simplify(),
            "NetworKit": lambda path: nk.EdgeListReader(" ", 0, continuous=False).read(path),
        },
        "a.mtx": {"SciPy": lambda path: scipy.io.mmread(path).tocsr()},
        "a.graph": {"NetworKit": nk.METISGraphReader().read},
        "a.col": {"NumPy and SciPy": partial(by_numpy, skiprows=1, usecols=(1, 2))},
        "a.graphml": {"igraph": igraph.Graph.Read_GraphML},
        "a.gml": {"igraph": igraph.Graph.Read_GML},
    }, {"a.graphml": networkx.write_graphml, "a.gml": networkx.write_gml}


def _row(path, peers, faster):
    edges = rx.load_graph(path).num_edges
    times = {name: best_time(partial(read, str(path)), 2) for name, read in peers.items()}
    best = min(times, key=times.get)
    ours = best_time(partial(rx.load_graph, path), 2)
    return Row(f"`load_graph`, `{path.name}`, {edges:,} edges", ours, best, times[best], faster)


@group
def graph_files():
    """From a file to a graph without repeats. GraphML and GML go through NetworkX, and have no target."""
    import networkx

    peers, writers = _peers()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _texts(200_000).items():
            Path(folder, name).write_text(text())
            yield _row(Path(folder, name), peers[name], 2)
        for name, write in writers.items():
            write(networkx.gnm_random_graph(4000, 20_000, 0), Path(folder, name))
            yield _row(Path(folder, name), peers[name], None)
