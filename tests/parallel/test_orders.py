"""Indexing against NumPy, and orders and ports against plain Python."""

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel import indexing
from relaxmpi.parallel.deal import deal
from relaxmpi.parallel.orders import orders_of
from relaxmpi.parallel.world import World

from support import random_graph


@pytest.mark.parametrize("size", [0, 1, 70_001])
@pytest.mark.parametrize(("limit", "dtype"), [(5, np.uint8), (1000, np.int32), (2**62, np.int64)])
def test_indexing(size, limit, dtype):
    keys = np.random.default_rng(0).integers(0, limit, size, dtype)
    order = indexing.stable_order(keys)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(indexing.taken(keys[order], indexing.inverse(order, np.int32)), keys)
    np.testing.assert_array_equal(indexing.counts_of(keys % 5, 6), np.bincount(keys % 5, minlength=6))


@pytest.mark.parametrize("edges", [150, 900])
def test_each_component_is_searched_from_its_far_end(edges):
    graph = random_graph(200, edges)
    linked, expected = nx.Graph(), []
    linked.add_nodes_from(range(200))
    linked.add_edges_from(graph.edges().tolist())
    for component in sorted(nx.connected_components(linked), key=min):
        expected += nx.bfs_tree(linked, list(nx.bfs_tree(linked, min(component)))[-1])
        assert set(orders_of(graph).traversal[1][list(component)]) == {min(component)}
    assert orders_of(graph).breadth_first.tolist() == expected


def test_ports_to_earlier_neighbours_come_first_then_incoming_ones_then_by_edge():
    graph = random_graph(60, 200)
    layout = deal(rx.Problem.from_costs(graph, np.zeros((60, 2)), rx.Potts()), "sweep", "blocks", World())
    position, found = np.argsort(orders_of(graph).sweep), layout.arguments
    for row, node in enumerate(layout.ids):
        ends = [(edge, side, graph.edges()[edge, 1 - side]) for edge, side in np.argwhere(graph.edges() == node)]
        ends.sort(key=lambda end: (position[end[2]] > position[node], -end[1]))
        ports = slice(*found["port_starts"][row : row + 2])
        assert layout.ids[found["neighbors"][ports]].tolist() == [other for *_, other in ends]
        assert found["ends"][ports].tolist() == [2 * layout.slot[edge] + side for edge, side, _ in ends]
        assert found["later_starts"][row] - ports.start == sum(position[end[2]] < position[node] for end in ends)
