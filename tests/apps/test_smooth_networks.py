"""Labeling a network from a few known nodes."""

import csv

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.formats.known import read_known

from support import command, data


def planted(links, nodes=900, seed=0):
    """Three classes, a tenth of the nodes known. A pair of classes gets edges in proportion to `links`."""
    rng = np.random.default_rng(seed)
    pairs, truth = rng.integers(0, nodes, (12 * nodes, 2)), rng.integers(0, 3, nodes)
    kept = (rng.random(len(pairs)) < np.array(links)[*truth[pairs.T]]) & (pairs[:, 0] != pairs[:, 1])
    return rx.Graph(pairs[kept], nodes), truth, np.where(np.arange(nodes) % 10 == 0, truth, -1)


@pytest.mark.parametrize(
    "links",
    [0.1 + 0.9 * np.eye(3), 0.6 - 0.6 * np.eye(3), [[0.05, 1, 0.05], [1, 0.05, 0.05], [0.05, 0.05, 1]]],
    ids=["alike", "unlike", "mixed"],
)
def test_compatibilities_are_learned_and_confidence_is_honest(links):
    graph, truth, known = planted(links)
    result = rx.apps.smooth(graph, known)
    right, confidence = (result.labels == truth)[known < 0], result.confidence[known < 0]
    assert right.mean() > 0.9
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.1)
    assert confidence[right].mean() > confidence[~right].mean()
    assert (result.labels == known)[known >= 0].all()
    np.testing.assert_array_equal(np.array(result.details["compatibility"]) > 1, links > np.mean(links))


def test_cora_beats_the_harmonic_function():
    graph = rx.load_graph(data("graphs/cora_edgelist.txt"))
    truth = np.array([label for _, label in sorted(read_known(data("graphs/cora_labels.txt"), graph).items())])
    known = np.where(np.arange(len(truth)) % 10 == 0, truth, -1)
    assert (rx.apps.smooth(graph, known).labels == truth)[known < 0].mean() > 0.719


def test_one_known_node_a_class_splits_the_karate_club():
    club = nx.karate_club_graph()
    named = rx.apps.smooth(club, {0: "Mr. Hi", 33: "Officer"}).named_labels
    assert sum(named[node] == side for node, side in club.nodes(data="club")) >= 32


def test_far_and_unconnected_nodes():
    graph = nx.path_graph(1000)
    graph.add_edge("lost", "alone")
    result = rx.apps.smooth(graph, {0: 5, 1: 5, 999: -7})
    assert result.labels.tolist()[:495] == [5] * 495
    assert result.labels.tolist()[505:] == [-7] * 495 + [5, 5]
    assert (result.details["unreached_nodes"], result.confidence[-1]) == (2, pytest.approx(2 / 3))


def test_a_lattice_is_a_network_too():
    labels = rx.apps.smooth(rx.Lattice((2, 6)), {0: 4, 6: 4, 5: 9, 11: 9}).labels
    assert labels.tolist() == [4, 4, 4, 9, 9, 9] * 2


def test_every_small_part_follows_its_own_known_node():
    """Even where that node was one of those held back."""
    truth = np.repeat(np.arange(300) % 3, 2)
    pairs = np.arange(len(truth)).reshape(-1, 2)
    result = rx.apps.smooth(rx.Graph(pairs), np.where(np.arange(len(truth)) % 2, -1, truth))
    np.testing.assert_array_equal(result.labels, truth)


@pytest.mark.parametrize("heavy", [0, 1])
def test_weights_decide(heavy):
    graph = nx.Graph([("a", "x", {"weight": 1 + 9 * (1 - heavy)}), ("x", "b", {"weight": 1 + 9 * heavy})])
    assert rx.apps.smooth(graph, {"a": 0, "b": 1}).named_labels["x"] == heavy
    assert rx.apps.smooth(nx.to_scipy_sparse_array(graph), [0, -1, 1]).labels[1] == heavy


@pytest.mark.parametrize(
    "text",
    [
        "1 red\n2 blue\n3 red\n",
        "\ufeffMy survey\r\n\r\nPerson;Team\r\n1;red\r\n2;blue\r\n;\r\n3;Red\r\n4;NA\r\n",
        ",Class,Node ID,note\n0,red,1.0,x\n1,blue,2.0,\n2,red,3.0,\n3,,4.0,y\n",
        "# known\n1\tred\n2\tblue\n3\tred\n1\tred",
    ],
)
def test_known_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "known.csv").write_text(text, newline="")
    assert read_known(tmp_path / "known.csv", rx.Graph([(1, 2), (3, 4)])) == {1: "red", 2: "blue", 3: "red"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9,a\n1,b\n", "line 1: the graph has no node '9'"),
        ("1,a\n2,b\n1,b\n", "line 3: node 1 has two labels"),
        ("1,a,x\n2,b,y\n", "3 columns"),
        ("0,-1\n1,0\n2,1\n", "if -1 stands for unknown"),
        ("1,a\n2,a\n", "2 to 1000 different labels, not 1"),
    ],
)
def test_bad_known_labels_are_named(tmp_path, text, message):
    (tmp_path / "known.csv").write_text(text)
    with pytest.raises(rx.InputError, match=message):
        rx.apps.smooth(rx.Graph([(0, 1), (1, 2)]), tmp_path / "known.csv")


def test_command_on_three_ranks_writes_the_users_names(tmp_path):
    graph, _, known = planted(0.1 + 0.9 * np.eye(3))
    teams, edges, labels = ["=1+1", "Côte, d'Or", "007"], tmp_path / "edges.csv", tmp_path / "known.csv"
    with open(edges, "w", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *((f"n {u}", f"n {v}") for u, v in graph.edges())])
    with open(labels, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows((f"n {node}", teams[known[node]]) for node in np.flatnonzero(known >= 0))
    run = command("smooth", edges, "--known", labels, "--out", tmp_path / "run", "-n", 3)
    assert run.returncode == 0, run.stderr
    alone = rx.apps.smooth(edges, labels)
    header, *rows = csv.reader((tmp_path / "run" / "labels.csv").read_text("utf-8").splitlines())
    assert (header, {row[1] for row in rows}) == (["node", "label", "confidence"], {"'=1+1", *teams[1:]})
    assert [float(row[2]) for row in rows] == alone.confidence.astype(float).round(3).tolist()
    assert read_known(tmp_path / "run" / "labels.csv", alone.problem.graph) == alone.named_labels
