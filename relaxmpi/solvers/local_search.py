"""Changes of one label at a time, on one rank: annealing for costs and tabu search for constraints.

Both keep `field[node, label]`, the cost of giving a node that label while the others stay, so looking is cheap and only
a change touches the neighbours. A forbidden combination costs `penalty`.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.network import (
    FACTOR,
    NODE,
    OFFSET,
    OTHER,
    OTHER_STRIDE,
    STRIDE,
    Network,
    Reals,
    Tables,
    cost_at,
    row_start,
)
from relaxmpi.vector.keyed import keyed_bits
from relaxmpi.vector.native import native

Stream = NDArray[np.uint64]
_FROZEN = 14.0  # temperatures above the best label at which another is no longer worth an exponential
_SCANNED = 512  # nodes in conflict that are compared for each tabu move
_STEP, _LISTED, _CONFLICTS, _FEWEST = range(4)  # entries of `counters`


def stream(*keys: int) -> Stream:
    return np.array([keyed_bits(*keys)], np.uint64)


@native
def uniform(state: Stream) -> float:
    """The top bits of Knuth's 64-bit linear congruential generator, strictly between 0 and 1."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float((np.int64(state[0] >> np.uint64(24)) + 0.5) * 2.0**-40)


@native
def _add_tables(
    entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, field: Reals, penalty: float,
) -> None:  # fmt: skip
    tables = (entries, weights, firsts, members, starts, ports)
    for port in range(len(ports)):
        start = row_start(tables, port, labels)
        for label in range(field.shape[1]):
            field[ports[port, NODE], label] += cost_at(tables, port, start + label * ports[port, STRIDE], penalty)


def field_of(network: Network, labels: Ids, penalty: float) -> Reals:
    field = network.unary.astype(np.float64)
    _add_tables(*network.tables, labels, field, penalty)
    return field


@native
def _shift(field: Reals, node: int, label: int, before: float, after: float, weight: float, penalty: float) -> None:
    lost, gained = penalty if before == math.inf else before * weight, penalty if after == math.inf else after * weight
    field[np.uint64(node), np.uint64(label)] += gained - lost


@native
def _move(tables: Tables, node: int, label: int, labels: Ids, field: Reals, penalty: float) -> int:
    """Returns the work done."""
    entries, weights, firsts, members, starts, ports = tables
    work, m = 0, field.shape[1]
    for port in range(starts[node], starts[node + 1]):
        factor, position, other = ports[port, FACTOR], ports[port, OFFSET], ports[port, OTHER]
        if other >= 0:
            stride, step, weight = ports[port, STRIDE], ports[port, OTHER_STRIDE], weights[factor]
            old, new = position + labels[node] * stride, position + label * stride
            for theirs in range(m):
                before, after = entries[np.uint64(old + theirs * step)], entries[np.uint64(new + theirs * step)]
                _shift(field, other, theirs, before, after, weight, penalty)
            work += m + 2
            continue
        for seat in range(firsts[factor], firsts[factor + 1]):
            position += labels[members[seat, NODE]] * members[seat, STRIDE]
        shift, weight = (label - labels[node]) * ports[port, STRIDE], weights[factor]
        for seat in range(firsts[factor], firsts[factor + 1]):
            other, stride = members[seat, NODE], members[seat, STRIDE]
            if other != node:
                start, work = position - labels[other] * stride, work + m + 4
                for theirs in range(m):
                    before, after = entries[start + theirs * stride], entries[start + theirs * stride + shift]
                    _shift(field, other, theirs, before, after, weight, penalty)
    labels[node] = label
    return work


@native
def _anneal(
    entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, best: Ids, field: Reals, penalty: float, temperatures: Reals, state: Stream,
) -> int:  # fmt: skip
    tables, m = (entries, weights, firsts, members, starts, ports), field.shape[1]
    work, energy, least = 0, 0.0, math.inf
    for sweep in range(len(temperatures)):
        temperature = temperatures[sweep]
        for node in range(len(labels)):
            chosen = 0
            for label in range(1, m):
                if field[node, label] < field[node, chosen]:
                    chosen = label
            first, lowest, total = chosen, field[node, chosen], 1.0
            for label in range(m):
                if label != first and field[node, label] - lowest < _FROZEN * temperature:
                    share = math.exp((lowest - field[node, label]) / temperature)
                    total, work = total + share, work + 8
                    if uniform(state) * total < share:
                        chosen = label
            if chosen != labels[node]:
                energy += field[node, chosen] - field[node, labels[node]]
                work += _move(tables, node, chosen, labels, field, penalty)
        work += field.size + 2 * len(labels)
        if energy < least:
            least = energy
            for node in range(len(labels)):
                best[node] = labels[node]
    return work


def anneal_serially(
    network: Network, labels: Ids, temperatures: Reals, penalty: float, state: Stream
) -> tuple[Ids, int]:
    """One Gibbs sweep per temperature, from labels that their nodes allow. The best labeling seen, and the work."""
    best, field = labels.copy(), field_of(network, labels, penalty)
    return best, _anneal(*network.tables, labels.copy(), best, field, penalty, temperatures, state)


@native
def _tabu(
    entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, field: Reals, until: Ids, troubled: Ids, listed: Ids, counters: Ids, state: Stream, most_work: int,
) -> int:  # fmt: skip
    tables, m, work = (entries, weights, firsts, members, starts, ports), field.shape[1], 0
    while work < most_work and counters[_CONFLICTS] > 0:
        counters[_STEP] += 1
        step, chosen, chosen_label, least, ties = counters[_STEP], -1, 0, math.inf, 0
        record = counters[_FEWEST] - counters[_CONFLICTS]
        count = counters[_LISTED]
        top = count if count <= _SCANNED else _SCANNED + int(uniform(state) * (count - _SCANNED + 1))
        for place in range(top - 1, max(top - _SCANNED, 0) - 1, -1):
            node = troubled[place]
            now = field[node, labels[node]]
            if now == 0:
                count -= 1
                listed[node], troubled[place] = 0, troubled[count]
                continue
            work += m
            for label in range(m):
                change = field[node, label] - now
                if change <= least and label != labels[node] and (until[node, label] < step or change < record):
                    ties = ties + 1 if change == least else 1
                    if change < math.inf and (ties == 1 or uniform(state) * ties < 1):
                        chosen, chosen_label, least = node, label, change
        work += 16
        if chosen >= 0:
            # Galinier and Hao's tenure, and a longer one for 4096 steps in every 32768, to break out of a cycle.
            tenure = 0.6 * min(count, _SCANNED) + uniform(state) * (10 if step >> 12 & 7 else 60)
            until[chosen, labels[chosen]] = step + int(tenure)
            work += _move(tables, chosen, chosen_label, labels, field, 1.0)
            counters[_CONFLICTS] += int(least)
            counters[_FEWEST] = min(counters[_FEWEST], counters[_CONFLICTS])
            for port in range(starts[chosen], starts[chosen + 1]):
                for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
                    node = members[seat, NODE]
                    if not listed[node] and field[node, labels[node]] > 0:
                        listed[node], troubled[count] = 1, node
                        count += 1
        counters[_LISTED] = count
    return work


class Tabu:
    """Looks for labels from `sets` that break no constraint: the best change in a conflict that was not just undone."""

    def __init__(self, network: Network, sets: NDArray[np.bool_], labels: Ids, state: Stream) -> None:
        nodes = np.arange(len(labels))
        self.tables = (network.entries, np.zeros_like(network.weights), *network.tables[2:])
        self.labels, self.state = np.where(sets[nodes, labels], labels, sets.argmax(axis=1)), state
        self.field, self.until = np.where(sets, 0.0, math.inf), np.zeros(sets.shape, np.int64)
        _add_tables(*self.tables, self.labels, self.field, 1.0)
        self.troubled, self.listed, conflicts = nodes, np.ones_like(nodes), network.score(self.labels)[0]
        self.counters = np.array([0, len(nodes), conflicts, conflicts])

    def advance(self, work: int) -> bool:
        """Whether `labels` is now a solution."""
        lists = (self.until, self.troubled, self.listed, self.counters)
        _tabu(*self.tables, self.labels, self.field, *lists, self.state, work)
        return bool(self.counters[_CONFLICTS] == 0)
