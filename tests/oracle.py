"""An independent model of the machine: one plain Python object per node of a NetworkX graph, with mailboxes."""

import itertools
import math
from dataclasses import dataclass, field

import networkx as nx


@dataclass
class Link:
    """One end of an edge. `table[a][b]` has this end's label first."""

    other: "Processor"
    table: list
    weight: float
    mailbox: object = None
    twin: "Link" = None


@dataclass
class Processor:
    id: int
    unary: list
    state: object = None
    links: list = field(default_factory=list)

    def post(self):
        for link in self.links:
            link.twin.mailbox = self.state


def wire(edges, unary, tables, weights=None, reverse=None):
    """`tables` and `reverse` have one table per edge."""
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((i, {"processor": Processor(i, row)}) for i, row in enumerate(unary.tolist()))
    graph.add_edges_from((u, v, {"number": number}) for number, (u, v) in enumerate(edges.tolist()))
    for u, v, number in graph.edges(data="number"):
        first, second = graph.nodes[u]["processor"], graph.nodes[v]["processor"]
        weight = 1.0 if weights is None else float(weights[number])
        back = tables[number].T if reverse is None else reverse[number]
        there, home = Link(second, tables[number].tolist(), weight), Link(first, back.tolist(), weight)
        there.twin, home.twin = home, there
        first.links.append(there)
        second.links.append(home)
    return [processor for _, processor in graph.nodes(data="processor")]


def run(processors, start, update, rounds, order=None):
    """Lockstep, or one node at a time in `order`."""
    for processor in processors:
        processor.state = start(processor)
        processor.post()
    for _ in range(rounds):
        for group in [processors] if order is None else [[processors[i]] for i in order]:
            for processor in group:
                processor.state = update(processor)
            for processor in group:
                processor.post()
    return [processor.state for processor in processors]


def norm(values):
    return [value / sum(values) for value in values]


def lowest(values):
    return values.index(min(values))


def support(link):
    return [sum(r * p for r, p in zip(row, link.mailbox, strict=True)) for row in link.table]


def rhz(node):
    scale = max(1.0, sum(link.weight for link in node.links))
    supports = [[link.weight / scale * value for value in support(link)] for link in node.links]
    grown = [p * (1 + sum(s[label] for s in supports)) for label, p in enumerate(node.state)]
    return norm(grown) if sum(grown) > 0 else node.state


def discrete(node):
    return {a for a in node.state if all(any(link.table[a][b] for b in link.mailbox) for link in node.links)}


def icm(node):
    costs = [
        u + sum(link.weight * link.table[a][link.mailbox] for link in node.links) for a, u in enumerate(node.unary)
    ]
    return lowest(costs) if min(costs) < costs[node.state] else node.state


def trws(processors, order, rounds):
    """Kolmogorov's algorithm with a message in each direction. Returns the labels and the bound."""
    labels_of = range(len(processors[0].unary))
    for processor in processors:
        for link in processor.links:
            link.mailbox = [0.0 for _ in labels_of]
    for sweep in [order, order[::-1]] * rounds:
        labels, bound = {}, 0.0
        for node in (processors[i] for i in sweep):
            ahead = [link for link in node.links if link.other.id not in labels]
            behind = [link for link in node.links if link.other.id in labels]
            chosen = [sum(link.weight * link.table[a][labels[link.other.id]] for link in behind) for a in labels_of]
            labels[node.id] = lowest([node.unary[a] + chosen[a] + sum(k.mailbox[a] for k in ahead) for a in labels_of])
            chains = max(len(ahead), len(behind), 1)
            share = [(node.unary[a] + sum(link.mailbox[a] for link in node.links)) / chains for a in labels_of]
            bound += (chains - len(ahead)) * min(share)
            for link in ahead:
                costs = [share[a] - link.mailbox[a] for a in labels_of]
                message = [min(costs[a] + link.weight * link.table[a][b] for a in labels_of) for b in labels_of]
                bound += min(message)
                link.twin.mailbox = [value - min(message) for value in message]
    return [labels[i] for i in range(len(processors))], bound


def energy(processors, labels):
    pairs = (link.weight * link.table[labels[p.id]][labels[link.other.id]] for p in processors for link in p.links)
    return math.fsum(p.unary[labels[p.id]] for p in processors) + math.fsum(pairs) / 2


def minimum_energy(processors):
    labelings = itertools.product(range(len(processors[0].unary)), repeat=len(processors))
    return min(energy(processors, labels) for labels in labelings)
