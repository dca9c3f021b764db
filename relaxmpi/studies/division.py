"""How a problem would be divided among any number of ranks: the work and messages of each, without starting them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.deal import lattice_blocks, linked_graph, node_phases, visiting_order
from relaxmpi.parallel.halo import Transfers
from relaxmpi.parallel.partition import Partition, owners
from relaxmpi.parallel.tiles import Tiling, interval_of

MAX_RANKS = 1 << 20
MAX_PARTITIONED_EDGES = 100_000_000
_MOST_KINDS = 256  # of blocks that are laid out


class Messages(NamedTuple):
    """One entry for each message of a field in one step."""

    rank: Ids
    peer: Ids
    phase: Ids
    rows: Ids


@dataclass(frozen=True)
class Division:
    """Ranks with the same work and messages are described once, and `copies` counts them."""

    copies: Ids
    nodes: Ids  # (ranks described, phases, 2): visited before and after the exchange starts
    sends: Callable[[str], tuple[Ids, Transfers]]  # for a space, every row that is sent and the rank that sends it
    exact: bool = True

    def messages(self, space: str, backward: bool) -> Messages:
        rank, sent = self.sends(space)
        keep = sent.ahead(backward) if space == "edge" else np.ones(len(rank), np.bool_)
        shape = (len(self.copies), 1 + int(sent.peer.max(initial=0)), self.nodes.shape[1])
        numbered = Transfers(np.ravel_multi_index((rank, sent.peer, sent.sender), shape), *[sent.key] * 4)
        numbers, rows = np.unique(numbered.ordered(keep)[0], return_counts=True)
        return Messages(*np.unravel_index(numbers, shape), rows)  # type: ignore[call-arg]


def divide(problem: Problem, schedule: str, partition: Partition, ranks: int) -> Division:
    if ranks > MAX_RANKS:
        raise InputError(f"a prediction goes up to {MAX_RANKS} ranks, not {ranks}")
    if blocks := lattice_blocks(problem, schedule, partition, ranks):
        return _of_blocks(*blocks, schedule)
    if problem.graph.num_edges > MAX_PARTITIONED_EDGES:
        raise InputError(
            f"a prediction for {problem.graph} on {ranks} ranks needs its real partition, which is made for up to"
            f" {MAX_PARTITIONED_EDGES} edges"
        )
    return _of_lists(problem, schedule, partition, ranks)


def _block_kind(tiling: Tiling, cuts: list[Ids], schedule: str, axis: int) -> Callable[[int, bool], Hashable]:
    """Parts of an axis with the same kind have the same phases and neighbours, if `fine`; else just the same size."""
    limits, size, reach = cuts[axis], tiling.lattice.shape[axis], int(tiling.reach[axis])
    tiles, cells = tiling.cuts[axis], tiling.cell_cuts(cuts)[axis]
    colors = tiling.coloring[1] if schedule == "colored" and tiling.coloring else 1

    def kind(part: int, fine: bool) -> Hashable:
        low, high = limits[part : part + 2].tolist()
        coarse = high - low, min(low, reach), min(size - high, reach)
        if not fine:
            return coarse
        around = np.r_[low - reach : low, high : high + reach] % size
        if schedule != "sweep":
            return coarse, low % colors, (interval_of(limits, around) - part).tobytes()
        starts = cells[np.searchsorted(cells, low) : np.searchsorted(cells, high)]
        places = np.append(starts, around)
        tile = interval_of(tiles, places)
        level = interval_of(cells, places) - np.searchsorted(cells, tiles[tile])
        return coarse, np.concatenate([starts - low, tile & 1, level, interval_of(limits, around) - part]).tobytes()

    return kind


def _examples(tiling: Tiling, cuts: list[Ids], schedule: str, fine: bool) -> list[list[tuple[int, int]]]:
    """For each axis, one part of each kind and how many there are."""
    axes = []
    for axis, limits in enumerate(cuts):
        kind, alike = _block_kind(tiling, cuts, schedule, axis), dict[Hashable, list[int]]()
        for part in range(len(limits) - 1):
            alike.setdefault(kind(part, fine), []).append(part)
        axes.append([(parts[len(parts) // 2], len(parts)) for parts in alike.values()])
    return axes


def _of_blocks(tiling: Tiling, cuts: list[Ids], schedule: str) -> Division:
    axes, grid = _examples(tiling, cuts, schedule, True), [len(limits) - 1 for limits in cuts]
    exact = math.prod(map(len, axes)) <= _MOST_KINDS
    chosen = np.array(list(itertools.product(*(axes if exact else _examples(tiling, cuts, schedule, False)))))
    ranks = np.ravel_multi_index(tuple(chosen[:, :, 0].T), grid).tolist()
    layouts = [BlockLayout(tiling, cuts, schedule, rank) for rank in ranks]
    nodes = [
        [[(boxes[:, 3:] - boxes[:, :3]).prod(axis=1).sum() for boxes in phase[1:]] for phase in layout.phases]
        for layout in layouts
    ]

    @cache
    def sends(space: str) -> tuple[Ids, Transfers]:
        columns = []
        for number, (rank, layout) in enumerate(zip(ranks, layouts, strict=True)):
            sent = layout.transfers(space)[0]
            columns.append(np.array([np.full(len(sent.peer), number), *vars(sent).values()])[:, sent.peer != rank])
        number, *rest = np.concatenate(columns, axis=1)
        return number, Transfers(*rest)

    return Division(chosen[:, :, 1].prod(axis=1), np.array(nodes) / layouts[0].arguments["colors"], sends, exact)


def _heard(members: Ids, owner: Ids) -> tuple[Ids, Ids, Ids]:
    """For edges or hyperedges: each member that another rank hears, the member that hears it, and its seat."""
    size, found = members.shape[1], []
    for a, b in itertools.permutations(range(size), 2):
        cut = np.flatnonzero(owner[members[:, a]] != owner[members[:, b]])
        found.append([members[cut, a], members[cut, b], cut * size + a])
    return tuple(np.concatenate([np.zeros((3, 0), np.int64), *found], axis=1))


def _of_lists(problem: Problem, schedule: str, partition: Partition, ranks: int) -> Division:
    linked, sweep = linked_graph(problem), schedule == "sweep"
    owner = owners(problem.graph, linked, partition, ranks, sweep)
    phase = node_phases(linked, schedule, visiting_order(linked, schedule), owner, ranks)
    interior = np.full(len(owner), not sweep)
    interior[_heard(linked.edges(), owner)[0]] = False
    nodes = np.zeros((ranks, int(phase.max(initial=0)) + 1, 2), np.int64)
    np.add.at(nodes, (owner, phase, interior.astype(np.int64)), 1)

    @cache
    def sends(space: str) -> tuple[Ids, Transfers]:
        groups = [group.nodes for group in problem.hyperedges]
        if space != "member":
            groups = [(linked if space == "node" else problem.graph).edges()]
        firsts = np.cumsum([0, *(group.size for group in groups)])
        found = [np.add(_heard(g, owner), [[0], [0], [first]]) for g, first in zip(groups, firsts, strict=False)]
        node, hearer, seat = np.concatenate(found, axis=1)
        key = node if space == "node" else seat
        return owner[node], Transfers(owner[hearer], key, key, phase[node], phase[hearer])

    return Division(np.ones(ranks, np.int64), nodes, sends)
