"""Diamond's algebra of networks as acceptors.

A relation is a set of strings, or of tuples, of one length. Its places are nodes, numbered from 0, and a coarse graph
is a list of tuples of places.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, node_ids
from relaxmpi.model.problem import Problem
from relaxmpi.solvers.exact import solutions
from relaxmpi.solvers.stages import check_fits_one_rank

Word = Sequence[Hashable]
Places = tuple[int, ...]
Labels = Iterable[Hashable] | None
MOST_WORDS = 1 << 20  # listed, or spanned by a relation whose order or minimal graphs are sought
_MOST_WORK = 1 << 35  # bits combined by an enumeration
_LEAST_STEP = 1 << 14  # what one of its steps counts for at least


class _Relation:
    def __init__(self, words: Iterable[Word], labels: Labels = None, length: int | None = None) -> None:
        given = list(words)
        if isinstance(words, str) or not all(isinstance(word, Sequence | np.ndarray) for word in given):
            raise InputError("a relation must be a collection of strings or of tuples")
        self.words = {tuple(word.tolist() if isinstance(word, np.ndarray) else word) for word in given}
        self.is_text = all(isinstance(word, str) for word in given)
        lengths = {len(word) for word in self.words} | ({length} if length is not None else set())
        if len(lengths) != 1 or min(lengths) < 1:
            raise InputError(f"a relation needs words of one length, 1 or more, not {sorted(lengths)}; or give length=")
        self.length, used = lengths.pop(), {label for word in self.words for label in word}
        self.labels = sorted(used, key=repr) or [""] if labels is None else list(labels)
        if strays := used - set(self.labels):
            raise InputError(f"the relation has the label {min(strays, key=repr)!r}, which is not one of labels")
        numbers = {label: number for number, label in enumerate(self.labels)}
        self.rows = np.array([[numbers[label] for label in word] for word in self.words], int).reshape(-1, self.length)

    def places(self, given: Iterable[int]) -> Places:
        places = tuple(node_ids(list(given), self.length, "places").tolist())
        if not places or len(set(places)) < len(places):
            raise InputError(f"{places} must name one or more places, each once")
        return places

    def table(self, places: Places) -> Any:
        if len(self.labels) ** len(places) > 16 * MOST_WORDS:
            raise InputError(f"a table over {len(places)} places and {len(self.labels)} labels is too large")
        table = np.zeros((len(self.labels),) * len(places), np.bool_)
        table[*self.rows[:, places].T] = True
        return table

    def network(self, edges: Iterable[Iterable[int]]) -> Problem:
        scopes, domains = [self.places(edge) for edge in edges], np.ones((self.length, len(self.labels)), np.bool_)
        for places in (places for places in scopes if len(places) == 1):
            domains[places] = self.table(places)
        pairs = [places for places in scopes if len(places) == 2]
        return Problem.from_constraints(
            Graph(pairs, self.length),
            domains,
            np.array([self.table(pair) for pair in pairs]) if pairs else None,
            hyperedges=[(list(places), self.table(places)) for places in scopes if len(places) > 2],
            label_names=self.labels,
        )

    def embedded(self, places: Places) -> int:
        """The embedding of a projection, with a bit for each possible word. `places` ascend."""
        m = len(self.labels)
        if m**self.length > MOST_WORDS:
            raise InputError(f"{m} labels in {self.length} places make more than {MOST_WORDS} words to enumerate")
        shape = [m if place in places else 1 for place in range(self.length)]
        table = self.table(places).reshape(shape) if places else np.True_
        return int.from_bytes(np.packbits(np.broadcast_to(table, (m,) * self.length)).tobytes())

    def spend(self, steps: int, what: str) -> None:
        if steps * max(len(self.labels) ** self.length, _LEAST_STEP) > _MOST_WORK:
            raise InputError(f"finding {what} would take {steps} steps, which is past the limit for this relation")

    def spelled(self, words: Iterable[Iterable[Any]]) -> set[Any]:
        return {"".join(word) if self.is_text else tuple(word) for word in words}


def fine_graph(problem: Problem) -> Any:
    """A NetworkX graph with a node (node, label) for each possible label, and an edge for each allowed pair."""
    import networkx

    check_fits_one_rank(problem, "the fine graph")
    if problem.hyperedges:
        raise InputError("the fine graph shows pairs, but this problem has hyperedges")
    terms, graph, m = problem.terms("constraints"), problem.graph, problem.num_labels
    nodes, labels = graph.node_names(), problem.names_of_labels()
    sets, pair = terms.unary.read_all().reshape(-1, m) > 0, terms.pair.dense(m)
    allowed: dict[tuple[int, int], Any] = {}
    for (u, v), number in zip(
        graph.edges().tolist(), pair.numbers(np.arange(graph.num_edges), graph.edge_starts), strict=True
    ):
        table, key = pair.values[number] & np.outer(sets[u], sets[v]), (min(u, v), max(u, v))
        allowed[key] = allowed.get(key, True) & (table if u < v else table.T)
    fine = networkx.Graph()
    fine.add_nodes_from((nodes[node], labels[label]) for node, label in np.argwhere(sets).tolist())
    for (u, v), table in allowed.items():
        fine.add_edges_from(((nodes[u], labels[a]), (nodes[v], labels[b])) for a, b in np.argwhere(table).tolist())
    return fine


def accepts(problem: Problem, words: str | Iterable[Word]) -> bool:
    """Whether no word of a relation, or a single string, breaks a constraint. Words use the problem's label names."""
    names = problem.names_of_labels()
    relation = _Relation([words] if isinstance(words, str) else words, names, problem.num_nodes)
    return all(problem.energy(row) < math.inf for row in relation.rows)


def projection(relation: Iterable[Word], places: Iterable[int]) -> set[Any]:
    """The relation's words, cut down to these places."""
    if not (words := relation if isinstance(relation, str) else list(relation)):
        return set()
    given = _Relation(words)
    kept = given.places(places)
    return given.spelled([word[place] for place in kept] for word in given.words)


def network_projection(
    relation: Iterable[Word], edges: Iterable[Iterable[int]], *, labels: Labels = None, length: int | None = None
) -> Problem:
    """The network whose edges and hyperedges allow the relation's projections. `labels` defaults to those it uses."""
    return _Relation(relation, labels, length).network(edges)


def _accepted(problem: Problem) -> list[list[Hashable]]:
    names = problem.names_of_labels()
    words = [[names[label] for label in found.reshape(-1).tolist()] for found in solutions(problem, MOST_WORDS + 1)]
    if len(words) > MOST_WORDS:
        raise InputError(f"the network accepts more than {MOST_WORDS} words: use solutions() or count_solutions()")
    return words


def reconstruction(problem: Problem) -> set[Any]:
    """All words that a network accepts: strings if its labels are named by single characters, or else tuples."""
    is_text = all(isinstance(name, str) and len(name) == 1 for name in problem.label_names or [None])
    return {"".join(map(str, word)) if is_text else tuple(word) for word in _accepted(problem)}


def closure(
    relation: Iterable[Word], edges: Iterable[Iterable[int]], *, labels: Labels = None, length: int | None = None
) -> set[Any]:
    """The reconstruction of the network projection. A place on no edge may take any label."""
    given = _Relation(relation, labels, length)
    return given.spelled(_accepted(given.network(edges)))


def is_closed(
    relation: Iterable[Word], edges: Iterable[Iterable[int]], *, labels: Labels = None, length: int | None = None
) -> bool:
    """Whether the network projection accepts nothing but the relation."""
    given = _Relation(relation, labels, length)
    return sum(1 for _ in solutions(given.network(edges), len(given.words) + 1)) == len(given.words)


def order(relation: Iterable[Word], *, length: int | None = None) -> int:
    """The least k for which the relation is closed on the hypergraph of all sets of k places."""
    given = _Relation(relation, None, length)
    for k in range(1, given.length):
        given.spend(64 * math.comb(given.length, k), "the order")
        embeddings = map(given.embedded, itertools.combinations(range(given.length), k))
        if functools.reduce(operator.and_, embeddings).bit_count() == len(given.words):
            return k
    return given.length


def minimal_graphs(relation: Iterable[Word], *, labels: Labels = None, length: int | None = None) -> list[list[Places]]:
    """The coarse graphs with the fewest edges on which the relation is closed. Above order 2 there are none."""
    given = _Relation(relation, labels, length)
    everything = given.embedded(())
    masks: dict[Places, int] = {pair: given.embedded(pair) for pair in itertools.combinations(range(given.length), 2)}

    def closes(edges: Iterable[Places]) -> bool:
        accepted = functools.reduce(operator.and_, map(masks.__getitem__, edges), everything)
        return accepted.bit_count() == len(given.words)

    if not closes(masks):
        return []
    needed = [pair for pair in masks if not closes(masks.keys() - {pair})]
    optional = [pair for pair in masks if pair not in needed and masks[pair] != everything]
    for more in itertools.count():
        given.spend(math.comb(len(optional), more), "the minimal graphs")
        graphs = (sorted([*needed, *extra]) for extra in itertools.combinations(optional, more))
        if found := list(filter(closes, graphs)):
            break
    return found
