"""GraphML and GML, against NetworkX, igraph and the standard library's XML parser."""

import random
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.formats.listing import Fault
from relaxmpi.formats.scan import Text
from relaxmpi.formats.tree import ATTRIBUTE, KIND, NAME
from relaxmpi.formats.xmltree import MOST_NAMES, read_xml

from support import data

LETTERS = [*"ab7 &<>\"'#[]é中😀", "&amp;", "]]>", "a long run of letters"]
GRAPH = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}<graph edgedefault="directed">{}</graph></graphml>'
WEIGHT = '<key id="w" for="edge" attr.name="weight" attr.type="{}"/>'
EDGE = '<edge source="a" target="b"><data key="w">{}</data></edge>'


def assert_as_networkx(graph, network):
    """Nodes, attributes, and the edges in order with their mean weights."""
    ids = list(network)
    assert list(map(str, graph.node_data.get("id") or graph.names)) == list(map(str, ids))
    names = {name for _, attributes in network.nodes(data=True) for name in attributes}
    expected = {name: [value for _, value in network.nodes(data=name)] for name in names}
    assert repr([graph.node_data[name] for name in names]) == repr(list(expected.values()))
    assert graph.node_data.keys() - {"id"} == names
    listed, default = {}, network.graph.get("edge_default", {}).get("weight", 1)
    for u, v, weight in network.edges(data="weight", default=default):
        if u != v:
            listed.setdefault(frozenset((u, v)), ([u, v], []))[1].append(weight)
    assert [[ids[u], ids[v]] for u, v in graph.edges()] == [ends for ends, _ in listed.values()]
    assert graph.repeats + graph.self_loops + graph.num_edges == network.number_of_edges()
    if any("weight" in attributes for *_, attributes in network.edges(data=True)):
        assert graph.weights == pytest.approx([np.mean(weights) for _, weights in listed.values()], rel=1e-12)


def random_network(rng, kind, values):
    def word():
        return "x" + "".join(rng.choices(LETTERS, k=rng.randrange(4)))

    network, ids = kind(), rng.choice([rng.sample(range(99), 12), [f"{word()}{n}" for n in range(12)]])
    for node in ids:
        choices = {"text": word(), "whole": rng.randrange(-9, 10**12), "real": rng.choice([2.0, rng.gauss()]), **values}
        network.add_node(node, **dict(rng.sample(sorted(choices.items()), rng.randrange(4))))
    for _ in range(30):
        weight = rng.choice(
            [{}, {"weight": rng.randrange(9)}, {"weight": rng.random() * 10.0 ** rng.randrange(-9, 20)}]
        )
        network.add_edge(*rng.choices(ids[1:], k=2), **weight, note=word())
    return network


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_random_graphml(tmp_path, kind):
    for seed in range(12):
        network = random_network(rng := random.Random(seed), kind, {"flag": seed % 2 == 0, "empty": ""})
        network.graph["edge_default"] = rng.choice([{}, {"weight": 7}])
        encoding = rng.choice(["utf-8", "utf-16", "iso-8859-1", "ascii"])
        nx.write_graphml_xml(network, path := tmp_path / "a.graphml", encoding, prettyprint=seed % 2)
        assert_as_networkx(graph := rx.load_graph(path), nx.read_graphml(path, force_multigraph=True))
        assert graph.oriented == network.is_directed()


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiDiGraph])
def test_random_gml(tmp_path, kind):
    nested = {
        "graphics": {"x": 1.5, "Line": {"point": [{"y": 1}, {"y": 2.0}]}},
        "one": [3],
        "none": [],
        "two": [1, "a"],
    }
    for seed in range(12):
        nx.write_gml(random_network(random.Random(seed), kind, nested), path := tmp_path / "a.gml")
        assert_as_networkx(rx.load_graph(path), nx.read_gml(path, label=None))


@pytest.mark.parametrize("suffix", ["graphml", "gml"])
def test_what_igraph_writes(tmp_path, suffix):
    igraph, rng = pytest.importorskip("igraph"), np.random.default_rng(0)
    network = igraph.Graph(40, sorted(nx.gnm_random_graph(39, 90, 0).edges), directed=True)
    network.vs["name"] = [f"R&D {node}" for node in range(40)]
    network.es["weight"] = [1e-5, 1e20, *rng.normal(size=88).round(6).tolist()]  # it writes 1e-05, with no point
    network.write(str(tmp_path / f"a.{suffix}"))
    graph = rx.load_graph(tmp_path / f"a.{suffix}")
    assert (graph.names, graph.weights.tolist()) == (network.vs["name"], network.es["weight"])
    assert list(map(tuple, graph.edges().tolist())) == network.get_edgelist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_styles_of_other_programs(load, scripts, tmp_path):
    from fuzz_samples import MARKUP

    public = {name: data(f"graphs/{name}").read_text() for name in ("airlines.graphml", "football.gml", "polbooks.gml")}
    for name, content in (MARKUP | public).items():
        for line_end in ("\n", "\r\n", "\r"):
            graph = load(name, content.replace("\n", line_end))
            if name.endswith(".gml"):
                assert_as_networkx(graph, nx.parse_gml(content.replace("[", "[ directed 1", 1), label=None))
            else:
                assert_as_networkx(graph, nx.read_graphml(tmp_path / name, force_multigraph=True))


def as_element(tree, row):
    """Like `plain`, from a `Tree`."""
    name, space = (tree.names[number] for number in tree.items[row, [NAME, KIND]])
    attributes = tree.inside(np.array([row]), kind=ATTRIBUTE)[0]
    names = [tree.names[name] for name in tree.items[attributes, NAME]]
    values = [
        value for name, value in zip(names, tree.strings(attributes), strict=True) if name.split(":")[0] != "xmlns"
    ]
    children = [as_element(tree, child) for child in tree.inside(np.array([row]))[0]]
    return f"{{{space}}}{name}" if space else name, values, *tree.strings(np.array([row])), children


def plain(element):
    return element.tag, list(element.attrib.values()), element.text or "", list(map(plain, element))


def test_damaged_xml_is_read_or_refused_as_expat_does(scripts):
    from fuzz_files import damaged
    from fuzz_samples import MARKUP

    rng, read = random.Random(0), 0
    samples = [content.encode() for name, content in MARKUP.items() if not name.endswith(".gml")]
    for _ in range(3000):
        content = damaged(rng.choice(samples), rng).lstrip()
        if not content.isascii() or b"\0" in content or b"}" in content:  # ElementTree marks namespaces with a brace
            continue
        try:
            expected = plain(ElementTree.fromstring(content, ElementTree.XMLParser(encoding="utf-8")))
        except ElementTree.ParseError:
            with pytest.raises(Fault):
                read_xml(Text.of(content), "XML")
        else:
            assert as_element(read_xml(Text.of(content), "XML"), 1) == expected, content
            read += 1
    assert read > 300


def test_a_default_for_all_and_a_further_graph(load):
    key = '<key id="w" attr.name="weight" attr.type="double"><default>4</default></key>'
    content = GRAPH.format(key, EDGE.format(2) + '<edge source="b" target="c"/></graph><graph><node id="d"/>')
    graph = load("a.graphml", content)
    assert (graph.names, graph.weights.tolist(), graph.notes) == (["a", "b", "c"], [2, 4], ["1 further graph left out"])


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "bomb.xml",
            f'<!DOCTYPE graphml [<!ENTITY e0 "{"x" * 99}">{BOMB}]>' + GRAPH.format("", "&e9;"),
            "amplification",
        ),
        ("outside.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]>' + GRAPH.format("", "&e;"), "undefined entity"),
        ("tags.xml", GRAPH.format("", "\n<node id='a'></edge>"), "mismatched tag: line 2"),
        ("deep.xml", GRAPH.format("", "<a>" * MOST_NAMES), "levels of nesting"),
        ("names.xml", GRAPH.format("", "".join(f"<a{n}/>" for n in range(MOST_NAMES))), "names of elements"),
        (
            "groups.xml",
            GRAPH.format("", '<node id="a" yfiles.foldertype="group"><graph>' * 300 + "</graph></node>" * 300),
            "nested",
        ),
        ("hyper.xml", GRAPH.format("", "<hyperedge/>"), "hyperedge"),
        ("mixed.xml", GRAPH.format("", '<edge source="a" target="b" directed="false"/>'), "both directed and"),
        ("end.xml", GRAPH.format("", '<edge source="a"/>'), "<edge> number 1 has no target"),
        ("key.xml", GRAPH.format("", EDGE.format(1)), "the key 'w', which it does not declare"),
        ("type.xml", GRAPH.format(WEIGHT.format("int"), EDGE.format(1.5)), "type int, but the value '1.5'"),
        ("nan.xml", GRAPH.format(WEIGHT.format("double"), EDGE.format("NaN")), "from a to b has weight 'nan'"),
        ("other.xml", "<svg><graph/></svg>", "no graph in it"),
        ("twice.gml", "graph [ node [ id 1 ] node [ id 1.0 ] ]", "two nodes have the id '1'"),
        ("end.gml", 'graph [ node [ id 1 ] edge [ source 1 target "1" ] ]', "names the node '1'"),
        ("id.gml", "graph [ node [ id 1 ] node [ label 2 ] ]", "node number 2 needs one id"),
        ("two.gml", "graph [ ] graph [ ]", "more than one graph"),
        ("quote.gml", 'graph [\nnode [ id 1 label "a ]\nnode [ id 2 label "b" ] ]', "line 2: .* out of place"),
        ("word.gml", "graph [ node [ id 1 kind red ] ]", "'red' is no number"),
        ("deep.gml", "graph [ " + "a [ " * 200 + "] " * 201, "nested over 100"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_refusals(load, name, content, message):
    with pytest.raises(rx.InputError, match=f"{name}.*{message}"):
        load(name, content)
