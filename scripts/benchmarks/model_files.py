"""Reading UAI and wcsp models, and tables of known labels."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.graph_files import beside_fastest, least_time, lines
from benchmarks.harness import DATA, Row, best_time, group
from relaxmpi.formats.known import read_known

_TOULBAR2 = """
import sys, time, pytoulbar2
model, start = pytoulbar2.CFN(), time.perf_counter()
model.CFN.read(sys.argv[1])
print(time.perf_counter() - start)
"""


def _toulbar2_time(path):
    """Of its compiled reader alone. That keeps global state, so each reading has a process of its own."""
    import pytoulbar2  # noqa: F401  (so that the group is skipped without it)

    read = partial(subprocess.check_output, [sys.executable, "-c", _TOULBAR2, path], text=True)
    return min(float(read().split()[-1]) for _ in range(2))


def _uai_by_numpy(path):
    """A scope and a table of costs for each factor. It neither checks, merges nor stacks them."""
    values = np.fromstring(Path(path).read_bytes().split(None, 1)[1], sep=" ")
    at = int(values[0]) + 2
    counts, scopes, tables = values[1 : at - 1].astype(int), [], []
    for _ in range(int(values[at - 1])):
        scopes.append(values[at + 1 : (at := at + 1 + int(values[at]))])
    with np.errstate(divide="ignore"):
        costs = -np.log(values)
    for _ in scopes:
        tables.append(costs[at + 1 : (at := at + 1 + int(values[at]))])
    assert at == len(values)
    return counts, scopes, tables


def _wcsp_by_numpy(path):
    """The same, with exceptions written into each table."""
    values = np.fromstring(Path(path).read_bytes().split(None, 1)[1], np.int64, sep=" ")
    at = values[0] + 4
    counts, functions = values[4:at], []
    for _ in range(values[2]):
        order = values[at]
        scope, (default, count) = values[at + 1 : at + 1 + order], values[at + 1 + order : at + 3 + order]
        table, at = np.full(counts[scope], default, float), at + 3 + order
        rows = values[at : (at := at + count * (order + 1))].reshape(count, order + 1).T
        table[tuple(rows[:-1])] = rows[-1]
        functions.append((scope, table))
    assert at == len(values)
    return functions


def _models(side, labels):
    """Of a grid with a random table on each node and edge."""
    rng, nodes, (u, v) = np.random.default_rng(0), np.arange(side**2), rx.Lattice((side, side)).edges().T
    sizes, total = f"{labels} " * len(nodes) + "\n", len(nodes) + len(u)
    uai = f"MARKOV\n{len(nodes)}\n{sizes}{total}\n" + lines("1 {}\n", nodes) + lines("2 {} {}\n", u, v)
    for size, count in ((labels, len(nodes)), (labels**2, len(u))):
        uai += lines(f"\n{size}\n" + " {:.6g}" * size + "\n", *rng.random((size, count)))
    wcsp = f"grid {len(nodes)} {labels} {total} 1000000000\n{sizes}"
    unary = f"1 {{}} 0 {labels}\n" + "".join(f"{a} {{}}\n" for a in range(labels))
    pair = f"2 {{}} {{}} 0 {labels**2}\n" + "".join(f"{a} {b} {{}}\n" for a, b in np.ndindex(labels, labels))
    wcsp += lines(unary, nodes, *rng.integers(0, 100, (labels, len(nodes))))
    return {"uai": uai, "wcsp": wcsp + lines(pair, u, v, *rng.integers(0, 100, (labels**2, len(u))))}


def _model_rows(name, path):
    peer = _uai_by_numpy if path.suffix == ".uai" else _wcsp_by_numpy
    row = beside_fastest(f"`load`, {name}, {path.stat().st_size / 1e6:.2g} MB", rx.load, {"NumPy": peer}, path)
    yield Row(row.work, row.ours, "toulbar2", _toulbar2_time(path), 2)
    yield row
    if (tables := rx.load(path).pair.values).nbytes > 100 * path.stat().st_size:
        floor = best_time(lambda: np.ones_like(tables).max())
        yield Row("its tables, padded to the most labels", row.ours, "filling and reading so much memory", floor)
    elif row.theirs < 2 * row.ours:
        with tempfile.TemporaryDirectory() as folder:
            (tiny := Path(folder, path.name)).write_text(_models(2, 2)[path.suffix[1:]])
            yield least_time("a model of four variables", rx.load, tiny, row)


@group
def model_files():
    """From a file to a problem, beside toulbar2 and a NumPy reader that only lists the tables."""
    for name in ("uai/Grids_15.uai", "uai/Promedus_11.uai", "uai/ObjectDetection_11.uai", "wcsp/cap131.wcsp"):
        yield from _model_rows(Path(name).name, DATA / name)
    with tempfile.TemporaryDirectory() as folder:
        for side, labels in ((200, 3), (40, 30)):
            for suffix, text in _models(side, labels).items():
                (path := Path(folder, f"grid.{suffix}")).write_text(text)
                yield from _model_rows(f"{side} x {side} with {labels} labels as `.{suffix}`", path)


def _known_by_numpy(graph, path):
    """The classes, and each node's place among them."""
    rows = np.loadtxt(path, [("node", object if graph.names else int), ("label", object)], delimiter=",", skiprows=1)
    nodes, labels = rows["node"], rows["label"].tolist()
    if graph.names:
        ids = dict(zip(graph.names, range(graph.num_nodes), strict=True))
        nodes = np.fromiter(map(ids.__getitem__, nodes), int, len(nodes))
    classes, places = {name: place for place, name in enumerate(sorted(set(labels)))}, np.full(graph.num_nodes, -1)
    places[nodes] = np.fromiter(map(classes.__getitem__, labels), int, len(labels))
    return list(classes), places


@group
def known_files():
    """From a CSV file that labels half of a graph's nodes to each node's class."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 500_000):
            for kind, prefix in (("numbered", ""), ("named", "user")):
                graph = rx.Graph([], 2 * count, names=[f"user{n}" for n in range(2 * count)] if prefix else None)
                nodes, labels = rng.permutation(2 * count)[:count], rng.integers(0, 7, count)
                (path := Path(folder, "known.csv")).write_text(
                    "node,label\n" + lines(prefix + "{},c{}\n", nodes, labels)
                )
                read, peer = partial(read_known, graph=graph), partial(_known_by_numpy, graph)
                np.testing.assert_equal((read(path).classes, read(path).places), peer(path))
                yield (row := beside_fastest(f"known labels of {count:,} {kind} nodes", read, {"NumPy": peer}, path))
                if row.theirs < 2 * row.ours:
                    path.write_text(f"node,label\n{prefix}0,a\n{prefix}1,b\n")
                    yield least_time("two labels for that graph", read, path, row)
