"""Split a graph so that the edges between its sides weigh most: python max_cut.py [GRAPH]."""

import sys

import networkx as nx
import numpy as np

import relaxmpi as rx


def max_cut(graph, weights=None):
    """A cut edge costs minus its weight, so the cut is minus the energy."""
    return rx.Problem.from_costs(graph, np.zeros((graph.num_nodes, 2)), rx.Potts(-1), weights)


if __name__ == "__main__":
    graph = rx.load_graph(sys.argv[1]) if sys.argv[1:] else rx.Graph.from_networkx(nx.petersen_graph())
    result = rx.solve(max_cut(graph, getattr(graph, "weights", None)))
    print(f"a cut of {-result.energy:g}, and none is above {-result.lower_bound:g} ({result.details['plan']})")
