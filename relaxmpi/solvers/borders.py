"""Estimates, from noisy probabilities alone, the share of edges whose ends truly have different labels.

Neighbours are taken to copy each other's label or else to draw afresh, and the chance of a fresh draw is fitted by
maximum likelihood. Overconfident probabilities lower the chance of a copy by the same factor at any distance, whereas
the true chance is squared from one step to two. So pairs two steps apart give that factor.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.run import Run
from relaxmpi.model.graph import Graph, Ids, node_ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import Piece
from relaxmpi.parallel.pieces import fetch
from relaxmpi.vector.keyed import keyed_bits

Rows = NDArray[Any]
_MOST_PAIRS, _MOST_ENTRIES = 1 << 16, 1 << 20  # in a sample; entries are pairs times labels
_ENOUGH_PAIRS, _FAINT = 100, 0.05  # fewer pairs two steps apart, or a fainter likeness, tell nothing
_SHARES_SAMPLE = 1 << 13
_RUNS = 16  # stretches of a long edge list that are read


def _sampled_pairs(graph: Graph, labels: int) -> list[tuple[Ids, Ids]]:
    """For each direction, (K, 2) ids of nodes one step apart and of nodes two steps apart."""
    budget = min(_MOST_PAIRS, max(1024, _MOST_ENTRIES // labels))
    return _on_lattice(graph, budget) if isinstance(graph, Lattice) else [_on_graph(graph, budget)]


def _on_lattice(lattice: Lattice, budget: int) -> list[tuple[Ids, Ids]]:
    count, shape = max(256, budget // max(1, len(lattice.directions))), np.array(lattice.shape)[:, None]
    ids = np.arange(min(count, lattice.num_nodes))
    ids = ids if lattice.num_nodes <= count else (keyed_bits(ids) % lattice.num_nodes).astype(np.int64)
    places = np.array(np.unravel_index(ids, lattice.shape))

    def pairs(offset: tuple[int, ...], steps: int) -> Ids:
        beside = places + steps * np.array(offset)[:, None]
        inside = ((beside >= 0) & (beside < shape)).all(axis=0)
        return np.column_stack([ids[inside], np.ravel_multi_index(tuple(beside[:, inside]), lattice.shape)])

    return [(pairs(offset, 1), pairs(offset, 2)) for offset in lattice.directions]


def _on_graph(graph: Graph, budget: int) -> tuple[Ids, Ids]:
    starts = [graph.num_edges * run // _RUNS for run in range(_RUNS + 1)]
    runs = [slice(start, min(stop, start + budget // _RUNS)) for start, stop in itertools.pairwise(starts)]
    edges = node_ids(np.concatenate([graph.edge_source.read((run,)) for run in runs]), graph.num_nodes, "edges")
    ports = np.concatenate([edges, edges[:, ::-1]])
    ports = ports[np.lexsort((keyed_bits(*ports.T), ports[:, 0]))]
    around = np.column_stack([ports[:-1, 1], ports[1:, 1]])[ports[:-1, 0] == ports[1:, 0]]
    apart = (around[:, 0] != around[:, 1]) & ~np.isin(keyed_bits(*around.T), keyed_bits(*ports.T))
    return edges, around[apart][:budget]


def _label_shares(likelihoods: Rows) -> Rows:
    """The mixture of labels that best explains these rows, by expectation-maximisation."""
    shares = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(30):  # einsum, unlike BLAS, gives the same bits on any number of threads
        shares *= np.einsum("nl,n->l", likelihoods, 1 / np.einsum("nl,l->n", likelihoods, shares)) / len(likelihoods)
    return shares


def _fresh_draws(copied: Rows) -> float:
    """`copied` is how much likelier each pair's data are if its labels are one and the same than if unrelated."""
    low, high = 0.0, 1.0
    for _ in range(12):
        fresh = (low + high) / 2
        low, high = (fresh, high) if ((1 - copied) / ((1 - fresh) * copied + fresh)).sum() > 0 else (low, fresh)
    return low


def _border_share(samples: list[tuple[Ids, Ids]], likelihoods: Rows, shares: Rows) -> float:
    scaled = likelihoods / np.einsum("nl,l->n", likelihoods, shares)[:, None]

    def fresh_draws(pairs: Ids) -> float:
        first, second = scaled.take(pairs.T, axis=0)
        return _fresh_draws(np.einsum("nl,nl,l->n", first, second, shares))

    samples = [(near, far) for near, far in samples if len(near)]
    if not samples:
        return 0.0
    near = [1 - fresh_draws(pairs) for pairs, _ in samples]  # the chances of a copy
    far = [1 - fresh_draws(pairs) if len(pairs) >= _ENOUGH_PAIRS else 0.0 for _, pairs in samples]
    trusted = max(min(one * one / two, 1.0) if two > _FAINT else 1.0 for one, two in zip(near, far, strict=True))
    copies = float(np.average(near, weights=[len(pairs) for pairs, _ in samples]))
    return round(max(1 - copies / trusted, 0.0) * (1 - float((shares * shares).sum())), 4)


def _prior_in_ratios(problem: Problem) -> NDArray[np.float64] | None:
    """Peleg's ratios, weighted by the prior that they were divided by, sum to 1 in every row."""
    if problem.form != "ratio" or problem.pair.scope not in ("shared", "direction"):
        return None
    prior = np.linalg.lstsq(problem.pair.values.mean(axis=0, dtype=np.float64), np.ones(problem.num_labels))[0].round(9)
    return prior if prior.min() > 0 and abs(prior.sum() - 1) < 0.02 else None


def study_data(run: Run) -> NDArray[np.float64] | None:
    """Collective. Rank 0 sets the run's `border_share` from a sample.

    Returns the prior if the probabilities include it. It must be taken out, or it would push every border one way.
    """
    problem, world, layout = run.problem, run.world, run.machine.layout
    with world.together():
        samples = _sampled_pairs(problem.graph, problem.num_labels) if world.rank == 0 else []
        ends = [pairs for both in samples for pairs in both]
        ids, places = np.unique(np.concatenate([np.zeros((0, 2), np.int64), *ends]), return_inverse=True)
        parts = np.split(places.reshape(-1, 2), np.cumsum([len(pairs) for pairs in ends], dtype=np.int64))
        samples = list(zip(parts[:-1:2], parts[1::2], strict=True))  # as places among the ids
    given = Piece(layout.shape, layout.block, run.machine.arguments["cost.unary"])
    rows = fetch(world, given, ids).astype(np.float64)

    def study() -> tuple[float, NDArray[np.float64] | None]:
        if not len(ids):
            return 0.0, None
        likelihoods, prior = rows / rows.sum(axis=1, keepdims=True), _prior_in_ratios(problem)
        some = slice(None, None, -(-len(ids) // _SHARES_SAMPLE))
        shares = _label_shares(likelihoods[some])
        if prior is not None and abs(likelihoods.mean(axis=0) - prior).sum() < abs(shares - prior).sum():
            likelihoods = likelihoods / prior
            shares = _label_shares(likelihoods[some])
        else:
            prior = None
        return _border_share(samples, likelihoods, shares.clip(1e-9)), prior

    run.counters["border_share"], prior = world.on_root(study)
    run.reductions += 1
    return prior
