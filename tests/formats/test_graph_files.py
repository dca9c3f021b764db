"""Graph files in every format, against published counts, NetworkX and SciPy."""

import bz2
import csv
import gzip
import io
import lzma
import random

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import relaxmpi as rx
from relaxmpi.formats import text
from relaxmpi.formats.repeats import merged
from relaxmpi.formats.scan import Text
from relaxmpi.formats.table import Table

from support import data

PUBLISHED = {
    "graphs/4elt.graph.gz": (15606, 45878),
    "graphs/jagmesh7.mtx": (1138, 3156),
    "graphs/karate.mtx": (34, 78),
    "graphs/west0067.mtx": (67, 287),
    "graphs/ca-GrQc.txt.gz": (5242, 14484),
    "graphs/airlines.graphml": (235, 1297),
    "graphs/football.gml": (115, 613),
    "graphs/polbooks.gml": (105, 441),
    "graphs/cora_edgelist.txt": (2708, 5278),
    "coloring/myciel3.col": (11, 20),
    "coloring/myciel5.col": (47, 236),
    "coloring/queen5_5.col": (25, 160),
    "coloring/queen8_8.col": (64, 728),
    "coloring/anna.col": (138, 493),
    "coloring/homer.col": (561, 1628),
    "coloring/miles250.col": (128, 387),
    "coloring/le450_5a.col": (450, 5714),
    "coloring/le450_15a.col": (450, 8168),
    "coloring/mulsol.i.1.col": (197, 3925),
    "coloring/DSJC125.1.col": (125, 736),
    "coloring/DSJC125.5.col": (125, 3891),
    "maxcut/G1.txt": (800, 19176),
    "maxcut/G11.txt": (800, 1600),
    "maxcut/G14.txt": (800, 4694),
    "maxcut/G22.txt.gz": (2000, 19990),
    "maxcut/G48.txt": (3000, 6000),
    "maxcut/G55.txt": (5000, 12498),
}
MATRIX = "%%MatrixMarket matrix coordinate real general\n"


def listed(graph):
    names, weights = graph.node_names(), [None] * graph.num_edges if graph.weights is None else graph.weights.tolist()
    return [(names[u], names[v], w) for (u, v), w in zip(graph.edges().tolist(), weights, strict=True)]


def undirected(edges):
    return {frozenset((u, v)): w for u, v, w in edges}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_counts(name):
    graph = rx.load_graph(data(name))
    assert (graph.num_nodes, graph.num_edges) == PUBLISHED[name]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.txt", nx.write_edgelist),
        ("a.txt.gz", nx.write_weighted_edgelist),
        ("a.csv.bz2", lambda graph, path: nx.write_weighted_edgelist(graph, path, delimiter=",")),
        ("a.gml", nx.write_gml),
        ("a.graphml.gz", nx.write_graphml),
    ],
)
def test_what_networkx_writes(tmp_path, name, write, seed):
    network = nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed), lambda node: f"nöde{node}" if seed else 3 * node)
    for (_, _, attributes), weight in zip(
        network.edges.data(), np.random.default_rng(seed).normal(size=30), strict=True
    ):
        attributes["weight"] = float(weight)
    write(network, tmp_path / name)
    assert undirected(listed(rx.load_graph(tmp_path / name))) == undirected(network.edges.data("weight"))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetric", [False, True])
def test_what_scipy_writes(tmp_path, kind, symmetric):
    upper = np.triu(np.random.default_rng(0).integers(-2, 3, (9, 9)) / 4, 1)
    scipy.io.mmwrite(tmp_path / "a.mtx", kind(upper + upper.T * symmetric))
    expected = [(u + 1, v + 1, upper[u, v]) for u, v in np.argwhere(upper).tolist()]
    assert undirected(listed(rx.load_graph(tmp_path / "a.mtx"))) == undirected(expected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.col", "c a comment\np edge 4 2\ne 1 2 5\ne 2 4 -2\n"),
        ("dimacs.txt", "p sp 4 2\r\na 1 2 5\r\na 2 4 -2"),
        ("both.col", "p edge 4 2\ne 1 2 5\ne 2 1 5\ne 2 4 -2\ne 4 2 -2\n"),
        ("G0.txt", "4 2 \n1 2 5\n2 4 -2\n"),
        ("a.graph", "% a comment\n4 2 001\n2 5\n1 5 4 -2\n\n2 -2"),
        ("a.metis", "4 2 11 2\n7 7 2 5\n7 7 1 5 4 -2\n7 7\n7 7 2 -2\n\n"),
        ("matrix.txt", MATRIX + "4 4 4\n1 2 5\n2 4 -2\n3 3 1\n1 3 0\n"),
    ],
)
def test_numbered_formats_keep_a_node_on_no_edge(load, name, content):
    graph = load(name, content)
    assert (graph.names, listed(graph)) == ([1, 2, 3, 4], [(1, 2, 5), (2, 4, -2)])


@pytest.mark.parametrize(
    "content",
    [
        "source,target,weight\nZoë,New York,1.5\nBob,Zoë,1200\n",
        "\ufeffMy network\n\nFrom;To;Weight;\r\nZoë ; New York;1,5;\r\n;;;\r\nBob;Zoë;1 200;\r\n",
        "Weight\tyear\tTarget\tSource\n1.5\t1999\tNew York\tZoë\n1.2e3\t2001\tZoë\tBob\n".encode("utf-16"),
        'Zoë "New York" 1.5 # a remark\n% more\n  Bob   Zoe\u0308  1200',
        "Who,,How much\nsource,target,weight\n,,[kg]\nZoë,New\xa0York,1.5\nBob,Zoë,1200\nTotal,,1201.5\n",
        ',who,whom,calls\n0,"Zoë","New York",1.5\n1,Bob,Zoë,"1,200.0"\n',
    ],
)
def test_one_table_as_people_save_it(load, content):
    assert listed(load("a.csv", content)) == [("Zoë", "New York", 1.5), ("Bob", "Zoë", 1200)]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("2 0\n1 2\n", None),
        ("# ids\n30\t10\n20\t30\n", [10, 20, 30]),
        ("3.000000000000000000e+01 1.000000000000000000e+01\n", [10, 30]),
        ("My report\t\n\t\nfrom\tto\n-\t-\n1\t2\n2\t3\n3\t1\n", [1, 2, 3]),
        ("007 7\n7 8\n", ["007", "7", "8"]),
        ("1 99999999999999999999\n", ["1", "99999999999999999999"]),
        ("a b\nb c\nstart end\n", ["a", "b", "c", "start", "end"]),
        ("x,#py\n#py,#rs\n", ["x", "#py", "#rs"]),
        ("4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n", [1, 2, 3, 4]),
    ],
)
def test_names(load, content, names):
    assert load("a.txt", content).names == names


def test_a_guessed_header_is_reported_and_can_be_overruled(load):
    content = "person,friend\nAl,Bo\nBo,Cy\n"
    assert load("a.csv", content).notes == ["line 1, 'person,friend', taken for a header"]
    assert load("a.csv", content, header=False).num_edges == 3
    assert load("a.csv", "Cy,Di\nAl,Bo\nBo,Cy\n").num_edges == 3
    assert load("a.csv", "Al,Bo\nbo,Al\n").notes == ["'Bo' and 'bo' taken for two nodes"]


@pytest.mark.parametrize(("repeats", "weight"), [("mean", 3), ("sum", 9), ("max", 6), ("first", 2)])
def test_repeats_and_self_loops(load, repeats, weight):
    graph = load("a.txt", "b c 7\nb a 2\na a 9\na b 6\nb a 1\n", repeats=repeats)
    assert (listed(graph), graph.repeats, graph.self_loops) == ([("b", "c", 7), ("b", "a", weight)], 2, 1)
    assert "2 repeated edges merged" in repr(graph)
    assert "1 self-loop left out" in repr(graph)


def test_gml_may_repeat_edges_and_lack_labels(load):
    edges = "edge [ source 5 target 1 value 2 ] " * 2
    graph = load("a.gml", f'graph [ node [ id 1 value "x" ] node [ id 5 value "y" ] {edges}]')
    assert (listed(graph), graph.repeats, graph.node_data) == ([(5, 1, 2)], 1, {"value": ["x", "y"]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.col", "p edge 3 3\ne 1 2\ne 2 3\n", "line 1: the header declares 3 edges, but the file has 2"),
        ("a.col", "p edge 3 2\ne 1 2\ne 2", "line 3: expected 2 numbers"),
        ("a.col", "p edge 3 1\ne 1 4\n", "line 2: there is no node 4"),
        ("a.col", "p edge 99999999999 1\ne 1 2\n", "line 1: the header declares 99999999999 nodes"),
        ("G1.txt", "3 99999999999\n1 2 1\n", "declares 99999999999 edges"),
        ("a.graph", "99999999999 1\n2\n1\n", "declares 99999999999 nodes"),
        ("a.graph", "3 1\n2\n3\n\n", "line 2: only one of nodes 1 and 2"),
        ("a.mtx", MATRIX + "3 3 99999999999\n1 2 1\n", "line 2: the header declares 99999999999 entries"),
        ("a.mtx", MATRIX + "3 3 1\n1 2 1,5\n", "line 3: expected 3 numbers"),
        ("a.mtx", MATRIX + "3 4 0\n", "must be square"),
        ("a.txt", "# Nodes: 9 Edges: 9\n1 2\n", "it may be cut off"),
        ("a.txt", "1 2\n2 3\n3", "line 3: an edge needs two nodes"),
        ("a.csv", "1,2\n2,3\n#REF!,4\n", "line 3: '#REF!' marks a missing value"),
        ("a.csv", "a,b,1\nb,c,2\nc,d,nan\n", "line 3: the weight 'nan'"),
        ("a.csv", "source,weight\na,1\nb,2\n", "line 1: an edge needs two columns of nodes"),
        ("a.csv", "a;b;1,234\n", "decimals or thousands"),
        ("a.csv", "a,b\nb,é\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("a.gml", "graph [ node [ id 1 ]", "not a whole GML file"),
        ("a.graphml", "<graphml><graph>", "not a whole GraphML file"),
        *(
            (f"a.txt.{suffix}", module.compress(b"1 2\n" * 99)[:-9], "cut off")
            for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma))
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_refusals_name_the_file_place_and_cause(load, name, content, message):
    with pytest.raises(rx.InputError, match=f"{name}.*{message}"):
        load(name, content)


def test_unpacking_stops_at_the_limit(load, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 1 << 20)
    with pytest.raises(rx.InputError, match="over 1 MiB"):
        load("a.txt.gz", gzip.compress(b"1 2\n" * (1 << 19)))


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.17e}", "{:.18e}", "{:.3E}", "{:.25f}"])
def test_numbers_are_rounded_as_python_does(load, form):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20000) * 10.0 ** rng.integers(-30, 12, 20000)
    values[:2000] *= 10.0 ** rng.integers(-290, 290, 2000)
    cells = [*map(form.format, values.tolist()), "9007199254740993", "9007199254740993.0", "1e23", "+1", "5.", "-.5"]
    rows = "".join(f"{n + 1} {n + 2} {cell}\n" for n, cell in enumerate(cells))
    for name, header in (("a.txt", ""), ("a.gset", f"{len(cells) + 1} {len(cells)}\n")):
        graph = load(name, header + rows)
        assert graph.weights.tolist() == list(map(float, cells))
        assert graph.edges().tolist() == [[n, n + 1] for n in range(len(cells))]


def test_a_large_file_of_names(load):
    pairs = [(f"Zoë {u}", f"b,{v}") for u, v in np.random.default_rng(0).integers(0, 9000, (40000, 2)).tolist()]
    content = "from,to\n" + "".join(f'{u},"{v}"\n' for u, v in pairs)
    assert listed(load("a.csv", content)) == [(u, v, None) for u, v in dict.fromkeys(pairs)]


def test_repeats_among_so_many_nodes_that_edges_are_hashed():
    pairs = np.random.default_rng(0).integers(0, 40, (900, 2)) << 25
    first = {frozenset(pair): pair for pair in pairs.tolist()[::-1] if pair[0] != pair[1]}
    expected = [
        list(pair) for pair in dict.fromkeys(map(tuple, pairs.tolist())) if first.get(frozenset(pair)) == list(pair)
    ]
    assert merged(pairs, 1 << 31, None, "first")[0].tolist() == expected


def test_metis_repeats_and_self_loops(load):
    for content, loops in (("3 3\n3 2 2\n1 1\n1\n", 0), ("3 4\n3 2 2\n1 1\n1 3 3\n", 2)):
        graph = load("a.graph", content)
        assert (listed(graph), graph.repeats, graph.self_loops) == ([(1, 3, None), (1, 2, None)], 1, loops)


@pytest.mark.parametrize(
    ("repeats", "merge"), [("mean", np.mean), ("sum", sum), ("max", max), ("first", lambda w: w[0])]
)
@pytest.mark.parametrize("spread", [1, 10**15])
def test_many_repeats_against_a_dict(load, repeats, merge, spread):
    rows, seen = (np.random.default_rng(0).integers(0, 90, (6000, 3)) * [spread, spread, 1]).tolist(), {}
    for u, v, weight in rows:
        seen.setdefault(frozenset((u, v)), (u, v, []))[2].append(weight)
    graph = load("a.txt", "".join("{} {} {}\r\n".format(*row) for row in rows), repeats=repeats)
    assert listed(graph) == [(u, v, merge(weights)) for u, v, weights in seen.values() if u != v]
    assert graph.self_loops == sum(u == v for u, v, _ in rows) == len(rows) - graph.num_edges - graph.repeats


@pytest.mark.parametrize("delimiter", ",;\t")
def test_cells_against_the_csv_module(delimiter):
    rng, file = random.Random(0), io.StringIO()
    pieces = ["a", "7", "0", "é", " ", "\u3000", '"', ",", ";", "\t", "\n", "1234567890"]
    rows = [["x", *("".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(3)), "y"] for _ in range(2000)]
    csv.writer(file, delimiter=delimiter).writerows(rows)
    table = Table.of(Text.of(file.getvalue().encode()), delimiter)
    assert [cells for _, cells in table.rows()] == [[cell.strip() for cell in row] for row in rows]
    assert table.lines[-1] == file.getvalue().count("\n")
