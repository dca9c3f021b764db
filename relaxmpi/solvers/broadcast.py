"""Kuschel and Page's augmented relaxation: a confident node biases the tables of distant edges, a round at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.bindings import RuleInputs
from relaxmpi.engine.run import Run
from relaxmpi.model import checks
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids, node_ids
from relaxmpi.model.parameters import check_number
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import Source, block_ids
from relaxmpi.model.tables import Pair
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.schemes import Scheme

_FIELDS = ("source", "label", "threshold", "edge", "bias")
_RANGES = {"correlation": (-1.0, 1.0), "ratio": (0.0, math.inf), "conditional": (0.0, 1.0)}
_BYTES = 16  # of a trigger's number and its value
_WATCHED, _TARGETS = "broadcast.watched", "broadcast.targets"  # this rank's part, kept with its other arguments


@dataclass(frozen=True, eq=False)
class _Broadcast(Control):
    """Trigger t acts on the table that end `sides[k]` of edge `edges[k]` sees, for each k with `owners[k] == t`."""

    rule: Rule
    sources: Ids
    labels: Ids
    thresholds: NDArray[np.float64]
    biases: NDArray[np.float64]
    owners: Ids
    edges: Ids
    sides: Ids

    def on_hardware(self) -> Control:
        raise InputError("a broadcast has no links to travel on, so it cannot run on hardware")

    def bind(self, inputs: RuleInputs) -> None:
        """Each edge that may be biased gets a table of its own."""
        layout, graph = inputs.layout, inputs.problem.graph
        pair, targeted = inputs.terms.pair.dense(inputs.problem.num_labels), np.unique(self.edges)
        if pair.scope == "edge":
            slots, edges, _ = layout.edge_slots()
            here = np.isin(edges, targeted)
            tables = np.full(len(targeted), -1)
            tables[np.searchsorted(targeted, edges[here])] = slots[here]
        else:
            tables = len(pair.values) + np.arange(len(targeted))
            stacked = np.append(np.arange(len(pair.values)), pair.numbers(targeted, graph.edge_starts))

            def numbers(ids: Ids, usual: Pair = pair) -> Ids:
                own = len(usual.values) + np.searchsorted(targeted, ids)
                return np.where(np.isin(ids, targeted), own, usual.numbers(ids, graph.edge_starts))

            by_edge = Source(numbers, (graph.num_edges,), (), np.dtype(np.uint32), by_id=True)
            inputs.arguments["table_numbers"] = layout.read_edges(by_edge)
            pair = Pair("direction", pair.values[stacked], pair.backward()[stacked])
        inputs.use_tables(self.rule, replace(inputs.terms, pair=pair))
        own = block_ids(layout.block, layout.shape).reshape(-1)
        near = np.flatnonzero(np.isin(own, self.sources))
        positions = dict(zip(own[near].tolist(), near.tolist(), strict=True))
        watched = [(t, positions[node]) for t, node in enumerate(self.sources.tolist()) if node in positions]
        inputs.arguments[_WATCHED] = np.array(watched, np.int64).reshape(-1, 2)
        inputs.arguments[_TARGETS] = tables[np.searchsorted(targeted, self.edges)]

    def _firing(self, run: Run) -> list[tuple[int, float]]:
        """Collective. For a rule that keeps no probabilities, its present choice has probability 1."""
        triggers, positions = run.machine.arguments[_WATCHED].T
        state, labels = run.machine.layout.own(run.machine.arguments["state"]), self.labels[triggers]
        rows = state[np.unravel_index(positions, state.shape[: state.ndim - (self.rule.state == "vector")])]
        if self.rule.state == "label":
            values = rows == labels
        else:
            values = rows[np.arange(len(rows)), labels] if self.rule.form in _RANGES else rows.argmin(axis=1) == labels
        fires = values >= self.thresholds[triggers]
        own = list(zip(triggers[fires].tolist(), values[fires].astype(float).tolist(), strict=True))
        return sorted(pair for part in run.world.allgather(own) for pair in part)

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        firing, arguments, m = self._firing(run), run.machine.arguments, self.biases.shape[-1]
        run.reductions += 1
        for name, count in (("broadcasts", len(firing)), ("broadcast_bytes", _BYTES * len(firing))):
            run.counters[name] = run.counters.get(name, 0) + count
        strengths = np.zeros(len(self.sources))
        strengths[[trigger for trigger, _ in firing]] = [value for _, value in firing]
        active = np.flatnonzero((strengths[self.owners] > 0) & (arguments[_TARGETS] >= 0))
        places, which = np.unique(2 * arguments[_TARGETS][active] + self.sides[active], return_inverse=True)
        biases, owners = np.zeros((len(places), m, m)), self.owners[active]
        np.add.at(biases, which, strengths[owners, None, None] * self.biases[owners])
        # Tables are stored by columns, and the transposed ones by the other end.
        views = [(arguments["tables"][..., :m, :m], (places // 2, places % 2), biases.swapaxes(1, 2))]
        if self.rule.transposes:
            views.append((arguments["transposed.tables"][..., :m, :m], (places // 2, 1 - places % 2), biases))
        plain = [tables[at] for tables, at, _ in views]
        for tables, at, bias in views:
            tables[at] = np.clip(tables[at] + bias, *_RANGES.get(self.rule.form, (-math.inf, math.inf)))
        yield
        for (tables, at, _), before in zip(views, plain, strict=True):
            tables[at] = before


def _parsed(problem: Problem, trigger: Any, what: str) -> tuple[Any, ...]:
    if isinstance(trigger, Mapping) and trigger.keys() == set(_FIELDS):
        trigger = [trigger[name] for name in _FIELDS]
    if not isinstance(trigger, Sequence) or len(trigger) != len(_FIELDS):
        raise InputError(f"{what} must have just these, as a dict or in this order: {', '.join(_FIELDS)}")
    source, label, threshold, edge, bias = trigger
    if not isinstance(edge, Sequence | np.ndarray) or len(edge) != 2:
        raise InputError(f"{what}: edge must be two nodes, the one whose table is biased first, not {edge!r}")
    nodes = [source, *edge] if problem.graph.names is None else [problem.names.node(n) for n in (source, *edge)]
    source, *edge = node_ids(nodes, problem.num_nodes, f"{what} nodes").tolist()
    m, labels = problem.num_labels, list(problem.names_of_labels())
    if label not in labels:
        raise InputError(f"{what}: the problem has no label {label!r}")
    check_number(f"{what} threshold", threshold, Real, 0, 1)
    bias = checks.real_array(bias, f"{what} bias")
    if bias.shape != (m, m):
        raise InputError(f"{what}: bias must have shape {(m, m)}, not {bias.shape}")
    checks.value_range(bias, checks.FINITE, f"{what} bias")
    return source, labels.index(label), threshold, tuple(edge), bias


def _control(problem: Problem, rule: Rule, triggers: Any) -> Control:
    if rule.form == "constraints":
        raise InputError(f"broadcast adds to the entries of tables, but rule {rule.name} has tables of booleans")
    if not isinstance(triggers, list | tuple) or not triggers:
        raise InputError(f"broadcast needs triggers: a list of dicts with {', '.join(_FIELDS)}")
    parsed = [_parsed(problem, trigger, f"triggers[{number}]") for number, trigger in enumerate(triggers)]
    sources, labels, thresholds, wanted, biases = zip(*parsed, strict=True)
    edges = problem.graph.edges()
    ports: dict[tuple[int, ...], list[tuple[int, int]]] = {ends: [] for ends in wanted}
    for edge in np.flatnonzero(np.isin(edges, wanted).all(axis=1)).tolist():
        for side, ends in enumerate((tuple(edges[edge].tolist()), tuple(edges[edge, ::-1].tolist()))):
            if ends in ports:
                ports[ends].append((edge, side))
    if missing := [number for number, ends in enumerate(wanted) if not ports[ends]]:
        raise InputError(f"triggers[{missing[0]}]: no edge joins the nodes {wanted[missing[0]]}")
    targets = np.array([(number, *port) for number, ends in enumerate(wanted) for port in ports[ends]])
    return _Broadcast(rule, *map(np.array, (sources, labels, thresholds, biases)), *targets.T)


broadcast = Scheme("broadcast", params={"rule": "rhz", "triggers": None}, control=_control)
