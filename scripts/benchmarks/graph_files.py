"""Reading graph files, beside the fastest readers on PyPI, each on one thread."""

import gzip
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import Row, adjacency, best_time, group
from relaxmpi.formats.numbers import Numbers
from relaxmpi.formats.scan import Text

_GRAPHML = '<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'


def lines(form, *columns):
    return "".join(map(form.format, *(column.tolist() for column in columns)))


def _writers(edges):
    """Of one random graph with five edges a node. The plain GraphML and GML are laid out as NetworkX does it."""
    import igraph
    from scipy.sparse import triu

    rng, nodes = np.random.default_rng(0), max(edges // 5, 5)
    pairs, ids = rng.integers(0, nodes, (edges, 2)), np.arange(nodes)
    links = adjacency(rx.Graph(pairs[pairs[:, 0] != pairs[:, 1]], nodes))
    v, u = rng.permutation(np.array(triu(links).nonzero()), axis=1)
    weights, lists = rng.random(len(u)), np.split(links.indices + 1, links.indptr[1:-1])
    banner = f"%%MatrixMarket matrix coordinate real symmetric\n{nodes} {nodes} {len(u)}\n"
    texts = {
        "snap.txt": lambda: lines("{}\t{}\n", u, v),
        "both-ways.txt": lambda: lines("{}\t{}\r\n", *links.nonzero()),
        "weighted.csv": lambda: lines("{},{},{:.4f}\n", u, v, weights),
        "named.txt": lambda: lines("user{} user{}\n", u, v),
        "a.mtx": lambda: banner + lines("{} {} {}\n", u + 1, v + 1, weights + 1e-9),
        "general.mtx": lambda: (
            banner.replace("symmetric", "general").replace(f" {len(u)}\n", f" {2 * len(u)}\n")
            + lines("{0} {1} {2:.13e}\n{1} {0} {2:.13e}\n", u + 1, v + 1, weights - 0.5)
        ),
        "a.graph": lambda: f"{nodes} {len(u)}\n" + "".join(" ".join(map(str, row.tolist())) + "\n" for row in lists),
        "a.col": lambda: f"p edge {nodes} {len(u)}\n" + lines("e {} {}\n", u + 1, v + 1),
        "a.graphml": lambda: "{}  <graph edgedefault='undirected'>\n{}{}  </graph>\n</graphml>\n".format(
            _GRAPHML, lines('    <node id="{}" />\n', ids), lines('    <edge source="{}" target="{}" />\n', u, v)
        ),
        "a.gml": lambda: "graph [\n{}{}]\n".format(
            lines('  node [\n    id {0}\n    label "{0}"\n  ]\n', ids),
            lines("  edge [\n    source {}\n    target {}\n  ]\n", u, v),
        ),
    }

    def by_igraph(path):
        people = {"name": [f"user{node}" for node in range(nodes)], "age": (ids % 90).tolist()}
        ends = list(zip(u.tolist(), v.tolist(), strict=True))
        igraph.Graph(nodes, ends, vertex_attrs=people, edge_attrs={"weight": weights.tolist()}).write(str(path))

    writers = {name: lambda path, text=text: path.write_bytes(text().encode()) for name, text in texts.items()}
    writers["snap.txt.gz"] = lambda path: path.write_bytes(gzip.compress(texts["snap.txt"]().encode(), 6))
    return writers | {"weighted.graphml": by_igraph, "weighted.gml": by_igraph}


def _by_numpy(path, **options):
    """Each edge once, without self-loops."""
    from scipy.sparse import csr_array

    u, v = np.loadtxt(path, np.int32, **options).T
    return csr_array((u != v, (np.minimum(u, v), np.maximum(u, v))))


def _mmread(path):
    from scipy.io import _fast_matrix_market, mmread

    _fast_matrix_market.PARALLELISM = 1  # what threadpoolctl sets, whose own search for libraries is slow
    return mmread(path)


def _by_scipy(path):
    """The file's own triangle, with repeats merged."""
    from scipy.sparse import tril

    return tril(_mmread(path), -1, "csr")


def _general_by_scipy(path):
    """With the two ways of each edge added up."""
    from scipy.sparse import csr_array

    matrix = _mmread(path)
    return csr_array((matrix.data, (np.minimum(*matrix.coords), np.maximum(*matrix.coords))))


def _peers(name):
    import igraph
    import networkit.graphio as nk

    if name.endswith("ml"):
        return {"igraph": igraph.Graph.Read_GML if name.endswith(".gml") else igraph.Graph.Read_GraphML}
    numbered = {
        "igraph": lambda path: igraph.Graph.Read_Edgelist(path, directed=False).simplify(),
        "NetworKit": nk.EdgeListReader("\t", 0).read,
        "NumPy and SciPy": _by_numpy,
    }
    return {
        "weighted.csv": {"NetworKit": nk.EdgeListReader(",", 0).read},
        "named.txt": {
            "igraph": lambda path: igraph.Graph.Read_Ncol(path, directed=False).simplify(),
            "NetworKit": lambda path: nk.EdgeListReader(" ", 0, continuous=False).read(path),
        },
        "snap.txt.gz": {"NumPy and SciPy": _by_numpy},
        "a.mtx": {"SciPy": _by_scipy},
        "general.mtx": {"SciPy": _general_by_scipy},
        "a.graph": {"NetworKit": nk.METISGraphReader().read},
        "a.col": {"NumPy and SciPy": partial(_by_numpy, skiprows=1, usecols=(1, 2))},
    }.get(name, numbered)


def beside_fastest(work, read, peers, path, seconds=1.0):
    """A row. The two take turns for about so many seconds, as the machine's speed drifts."""
    tried = {
        name: best_time(partial(peer, str(path)), 1 if path.stat().st_size > 1e6 else 20)
        for name, peer in peers.items()
    }
    best, ours = min(tried, key=tried.get), best_time(partial(read, path))
    theirs = tried[best]
    for _ in range(min(round(seconds / theirs), 200)):
        ours = min(ours, best_time(partial(read, path), 2))
        theirs = min(theirs, best_time(partial(peers[best], str(path)), 2 if theirs < 0.01 else 1))
    return Row(work, ours, best, theirs, 2)


def _edges_of(graph):
    return graph.nnz if hasattr(graph, "nnz") else graph.ecount() if hasattr(graph, "ecount") else graph.numberOfEdges()


def least_time(what, read, path, row):
    """Under a row that misses, the time for a tiny file of its kind, which is Python's and not the text's."""
    return Row(f"the floor: {what}", best_time(partial(read, path), 500), f"{row.peer}, as above", row.theirs)


def _rows(edges, wanted):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, write in _writers(edges).items():
            if not wanted(name):
                continue
            write(path := Path(folder, name))
            peers, count = _peers(name), rx.load_graph(path).num_edges
            assert edges > 10**4 or {_edges_of(peer(str(path))) for peer in peers.values()} == {count}
            yield (row := beside_fastest(f"`load_graph`, `{name}`, {count:,} edges", rx.load_graph, peers, path))
            if row.theirs < 2 * row.ours and edges <= 10**4:
                _writers(10)[name](path)
                yield least_time("such a file of under 10 edges", rx.load_graph, path, row)
            elif row.theirs < 2 * row.ours and name.endswith(".mtx"):
                scan = best_time(lambda path=path: Numbers(Text.read(path), b"%"))
                yield Row("of that, from text to numbers", scan, "`mmread` alone", best_time(partial(_mmread, path)))
            elif row.theirs < 2 * row.ours and name.endswith(".gz"):
                unpacking = best_time(partial(gzip.decompress, path.read_bytes()))
                yield Row("the floor: zlib unpacking it", unpacking, f"{row.peer}, as above", row.theirs)
            path.unlink()


@group
def graph_files():
    """From a file of a million edges to a graph without repeats."""
    return _rows(10**6, lambda name: not name.endswith("ml"))


@group
def markup_files():
    """The same from GraphML and GML. igraph keeps any repeats; it wrote the files with names, ages and weights."""
    return _rows(10**6, lambda name: name.endswith("ml"))


@group
def small_graph_files():
    """All those kinds with a thousand edges."""
    return _rows(1000, lambda name: True)
