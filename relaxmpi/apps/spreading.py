"""Labels for a whole network from a few known nodes.

Evidence spreads from the known nodes by a linear rule, which reaches far and favours no class. It gives the initial
probabilities for a few rounds of the product rule, which sharpen them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.affinity import learn_affinity, with_margins
from relaxmpi.apps.answers import in_label_numbers, one_thread, smallest_type, world_in
from relaxmpi.apps.calibration import Planes, Softening, chance_right, fit_confidence, fit_softening, odds_of
from relaxmpi.formats.known import KnownLabels
from relaxmpi.formats.listing import FileGraph
from relaxmpi.model.checks import NON_NEGATIVE, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.named import Names
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.rules.processor import Node
from relaxmpi.rules.product import product
from relaxmpi.rules.rule import Row, rule
from relaxmpi.solvers.solve import solve
from relaxmpi.solvers.stages import with_arrays
from relaxmpi.vector.code import Value
from relaxmpi.vector.keyed import keyed_uniform
from relaxmpi.vector.ops import largest, where

MAX_CLASSES = 1000
_SPREAD_ROUNDS = (6, 32)  # the least and the most that may be allowed
_SHARPENING_ROUNDS = 4  # many more let one class take over a dense network
_DAMPING = 0.9
_FREE = 1.0  # marks an entry that is not fixed; those that are hold 0 or more than 1
_FEWEST_HELD, _MOST_HELD = 8, 500
_PLACEMENT = ("comm", "ranks", "partition")  # the user's options that apply to the spreading
_TRIED = ("rule", "max_rounds", "tol", "schedule", "seed", "dtype", *_PLACEMENT)  # and to the trial


def _clamped(node: Node, otherwise: Value) -> Value:
    return where(node.unary == _FREE, otherwise, node.unary)


def _count_reached(node: Node) -> None:
    node.count("reached", largest(abs(node.state)) > 0)


def _all_reached(rows: Sequence[Row], tol: float) -> str | None:
    """A few rounds after the front has all but stopped, so that the last nodes hear more than one known node."""
    return "converged" if len(rows) > 3 and rows[-3]["reached"] >= (1 - tol) * rows[-1]["reached"] else None


@rule(
    form="correlation", start=lambda node: _clamped(node, 0.0), observe=_count_reached, settled=_all_reached, tol=0.02
)
def spread(node: Node) -> Value:
    return _clamped(node, node.support())


@dataclass(repr=False, eq=False)
class NetworkLabels(Result):
    """`labels` holds the classes themselves if they are whole numbers, and otherwise their places in `classes`."""

    classes: tuple[Hashable, ...] = ()
    places: Any = None  # per node, the place of its label in `classes`
    known: Any = None  # the same for the labels given, and -1 elsewhere
    confidence: Any = None  # the estimated chance that a node's label is right

    def label_names(self) -> Iterator[Hashable]:
        return map(self.classes.__getitem__, self.places.tolist())

    @property
    def named_labels(self) -> dict[Hashable, Hashable]:
        return dict(zip(self._names()[0], self.label_names(), strict=True))


def _numbered(classes: tuple[Any, ...]) -> bool:
    return all(type(name) is int and abs(name) < 1 << 63 for name in classes)


def _known_labels(graph: Graph, known: Any) -> tuple[tuple[Any, ...], NDArray[np.int16]]:
    """The classes in order, and each node's place among them, or -1."""
    places: NDArray[Any]
    if isinstance(known, KnownLabels) and known.graph is graph:
        nodes = np.flatnonzero(known.places >= 0)
        classes, places = known.classes, known.places[nodes]
    elif isinstance(known, Mapping) or hasattr(known, "to_dict"):
        given = {node: label for node, label in known.items() if label is not None and label == label}
        nodes = np.fromiter(map(Names(graph, None).node, given), np.int64, len(given))
        labels = [label.item() if isinstance(label, np.generic) else label for label in given.values()]
        classes = sorted(set(labels), key=None if len({*map(type, labels)}) == 1 else str)
        place_of = {name: place for place, name in enumerate(classes)}
        places = np.array([place_of[label] for label in labels], np.int64)
    else:
        array = real_array(known, "known")
        nodes = np.flatnonzero(array >= 0)
        if array.shape != (graph.num_nodes,) or (array.dtype.kind == "f" and (array[nodes] % 1 != 0).any()):
            raise InputError(
                f"known must be a dict from nodes to labels, or a whole number for each of the {graph.num_nodes} nodes"
                f" with -1 for unknown, not {array.dtype} values of shape {array.shape}"
            )
        values, places = np.unique(array[nodes].astype(np.int64), return_inverse=True)
        classes = values.tolist()
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"the known nodes must have 2 to {MAX_CLASSES} different labels, not {len(classes)}")
    numbers = np.full(graph.num_nodes, -1, np.int16)
    numbers[nodes] = places
    return tuple(classes), numbers


def _edge_weights(graph: Graph, weights: Any) -> NDArray[np.float32] | None:
    """With a mean of 1, so that their unit does not matter."""
    if weights is None:
        return None
    array = real_array(weights, "weights")
    if array.shape != (graph.num_edges,):
        raise InputError(f"weights must have a value for each of the {graph.num_edges} edges, not shape {array.shape}")
    names = graph.node_names()
    value_range(array, NON_NEGATIVE, "the weight of the edge ", lambda at: [names[i] for i in graph.edges()[at]])
    return (array / array.mean(dtype=np.float64)).astype(np.float32) if array.any() else np.zeros(len(array), "f4")


def _held_back(known: NDArray[np.int16]) -> NDArray[np.int64]:
    """A fifth of each class, up to a limit."""
    seeds = np.flatnonzero(known >= 0)
    seeds = seeds[np.argsort(known[seeds] + keyed_uniform(1, seeds))]
    sizes = np.bincount(known[seeds])
    places = np.arange(len(seeds)) - (np.cumsum(sizes) - sizes)[known[seeds]]
    held = seeds[places % 5 == 3]
    return np.sort(held[:: len(held) // _MOST_HELD + 1]) if len(held) >= _FEWEST_HELD else held[:0]


class _Network:
    """Collective. Rounds run on all ranks; the fits between them run on rank 0, on one thread."""

    def __init__(self, graph: Graph, weights: Any, known: Any, options: dict[str, Any]) -> None:
        self.graph, self.world = graph, world_in(options)
        usual = {} if "rule" in options else {"rule": product, "max_rounds": _SHARPENING_ROUNDS}
        self.options = {**usual, **options, "gather": True}
        # Nobody reads the history of the trial on held-back nodes.
        self.trial = self.chosen(_TRIED) | ({"rule": replace(product, observe=None)} if usual else {})
        with self.world.together():
            self.classes, self.known = _known_labels(graph, known)
            self.weights, ends = _edge_weights(graph, weights), graph.edges()
            strengths = np.ones(graph.num_edges, np.float32) if self.weights is None else self.weights
            self.degrees = np.add(*(np.bincount(side, self.weights, graph.num_nodes) for side in ends.T), dtype="f4")
            scale = 1 / np.sqrt(np.where(self.degrees > 0, self.degrees, np.float32(1)))
            self.balanced_weights = strengths * scale.take(ends[:, 0]) * scale.take(ends[:, 1])
        self.held = _held_back(self.known)
        self.joint, self.paths = self.fitted(learn_affinity, ends, strengths, self.degrees, self.known)

    def fitted(self, function: Any, *arguments: Any) -> Any:
        with one_thread():
            return self.world.on_root(partial(function, *arguments))

    def chosen(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def evidence(self, *starts: NDArray[np.int16]) -> list[Planes]:
        """From each set of known labels: for or against each class, at most 1 in size, and 0 where no path leads.

        The sets share one run, side by side in each vector, since a round's time goes to reaching the neighbours.
        """
        n, m = len(self.known), len(self.classes)
        roots = [np.sqrt(_shares(known)).astype(np.float32) for known in starts]
        tables = [self.fitted(self._spreading_table, _shares(known)) for known in starts]
        sources, joined = np.full((n, len(starts), m), _FREE, np.float32), np.zeros((len(starts), m) * 2)
        for part, known in enumerate(starts):
            seeds = np.flatnonzero(known >= 0)
            sources[seeds, part] = np.diag(1 / roots[part])[known[seeds]]
            joined[part, :, part] = _DAMPING * tables[part]
        table = joined.reshape(len(starts) * m, -1)
        problem = Problem.from_probabilities(self.graph, sources.reshape(n, -1), table, weights=self.balanced_weights)
        # A walk of r steps covers about r^2 nodes even on a mesh, and should meet several known ones.
        rounds = int(np.clip(2.5 * np.sqrt(n / np.count_nonzero(self.known >= 0)), *_SPREAD_ROUNDS))
        run = solve(problem, spread, max_rounds=rounds, measure_every=2, **self.chosen(_PLACEMENT))
        self.rounds = run.rounds

        def scaled(part: int) -> Planes:
            return self._scaled(run.state[:, part * m :][:, :m], tables[part], roots[part], starts[part] < 0)

        return [self.fitted(scaled, part) for part in range(len(starts))]

    def _spreading_table(self, shares: NDArray[Any]) -> NDArray[np.float64]:
        """It sends a mix of the known nodes in their own shares to zero, and keeps the strongest contrast whole."""
        chance = np.outer(shares, shares)
        table = (with_margins(self.joint, shares) - chance) / np.sqrt(chance)
        return np.asarray(table / max(np.abs(np.linalg.eigvalsh(table)).max(), 1e-9))

    def _scaled(self, state: NDArray[Any], table: NDArray[Any], roots: NDArray[Any], unknown: NDArray[Any]) -> Planes:
        planes = np.ascontiguousarray(state.T)
        _reach_the_rest(planes, table, self.graph.edges(), self.balanced_weights)
        planes *= roots[:, None]
        sizes = np.maximum(np.maximum(planes.max(axis=0), -planes.min(axis=0)), np.float32(1e-37))
        usual = max(float(sizes.mean(where=unknown, dtype=np.float64)), 1e-37) if unknown.any() else 1.0
        planes /= sizes
        planes *= np.clip(np.sqrt(np.minimum(sizes, 4 * usual) / np.float32(4 * usual)), 0.1, None)
        return planes

    def sharpened(self, initial: Planes, known: NDArray[np.int16], **options: Any) -> tuple[Result, Planes]:
        """The relaxation, and what predicts whether each of its labels is right."""
        seeds, nodes = np.flatnonzero(known >= 0), np.arange(len(known))
        initial[:, seeds] = np.arange(len(initial))[:, None] == known[seeds]
        # Ratios to the shares that edges now see, so that an average neighbour favours no class.
        seen = np.array([(plane * self.degrees).sum(dtype=np.float64) for plane in initial]) + 1e-6
        seen /= seen.sum()
        ratios = self.fitted(with_margins, self.joint, seen) / np.outer(seen, seen)
        more = {"kind": "ratio", "weights": self.weights, "label_names": self.classes}
        result = solve(Problem.from_probabilities(self.graph, initial.T.copy(), ratios, **more), **options)

        def odds() -> Planes:
            before, state = initial[result.labels, nodes], result.state
            soft = state.ndim == 2 and state.dtype.kind == "f" and abs(state[0].sum() - 1) < 1e-3
            return odds_of(before, state[nodes, result.labels] if soft else before)

        return result, self.world.on_root(odds)


def _shares(known: NDArray[np.int16]) -> NDArray[np.float64]:
    sizes = np.bincount(known[known >= 0])
    return np.asarray(sizes / sizes.sum())


def _reach_the_rest(planes: Planes, table: NDArray[Any], ends: NDArray[np.int64], weights: NDArray[Any]) -> None:
    """Nodes that the rounds did not reach take the evidence of the nearest that they did."""
    reached = np.asarray(planes.any(axis=0))
    both = reached.take(ends)
    ends = ends[np.flatnonzero(~(both[:, 0] & both[:, 1]) & (weights > 0))]
    if (front := ends[reached[ends]]).size:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        links = csr_array((np.ones(len(ends)), ends.T.astype(np.int32)), shape=(len(reached),) * 2)
        hops, _, nearest = dijkstra(links, False, np.unique(front), True, True, min_only=True)
        far = np.flatnonzero(~reached & (nearest >= 0))
        taken = planes[:, nearest[far]]
        planes[:, far] = np.where(hops[far] % 2, table @ taken, taken)  # where classes alternate, parity matters


def label_network(graph: Graph, known: Any, weights: Any, options: dict[str, Any]) -> NetworkLabels:
    """Collective. See `smooth`."""
    network = _Network(graph, weights, known, options)
    known, held, classes, shares = network.known, network.held, network.classes, _shares(network.known)
    details: dict[str, Any] = {"known_nodes": int(np.count_nonzero(known >= 0)), "classes": list(classes)}
    if isinstance(graph, FileGraph):
        details = {"graph": graph.describe(), **details}
    softening, confident, rest = Softening(), chance_right, known.copy()
    rest[held] = -1
    if not len(held):
        (evidence,) = network.evidence(known)
    else:
        evidence, tried = network.evidence(known, rest)
        softening = network.fitted(fit_softening, tried[:, held], shares, known[held])
        trial, odds = network.sharpened(network.fitted(softening, tried, shares), rest, **network.trial)
        right = trial.labels[held] == known[held]
        confident = partial(chance_right, coefficients=network.fitted(fit_confidence, odds[:, held], right))
        details |= {"held_back_nodes": len(held), "held_back_accuracy": float(right.mean())}
    values = np.array(classes if _numbered(classes) else range(len(classes)))
    with network.world.together():
        own = in_label_numbers(network.options, values)
    result, odds = network.sharpened(network.fitted(softening, evidence, shares), known, **own)
    labels, confidence, unreached = result.labels.copy(), confident(odds), ~evidence.any(axis=0) & (known < 0)
    labels[unreached], confidence[unreached] = shares.argmax(), shares.max()
    labels[known >= 0], confidence[known >= 0] = known[known >= 0], 1
    margins = network.joint.sum(axis=1)
    result.details |= details | {
        "unreached_nodes": int(unreached.sum()),
        "spreading_rounds": network.rounds,
        "paths_learned_from": network.paths,
        "links_within_classes": float(np.trace(network.joint)),
        "compatibility": (network.joint / np.outer(margins, margins)).round(3).tolist(),
    }
    result = with_arrays(result, labels=values.astype(smallest_type(values.tolist()))[labels])
    shared = {field.name: getattr(result, field.name) for field in fields(Result)}
    return NetworkLabels(**shared, classes=classes, places=labels, known=known, confidence=confidence)
