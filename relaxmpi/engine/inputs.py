"""Reads one rank's part of a problem, checks it, and lays it out as kernel arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.edge_tables import tables_by_slot
from relaxmpi.model import checks
from relaxmpi.model.conversions import KINDS, Terms, convert_unary, extreme_costs
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import ArraySource, Source, block_shape
from relaxmpi.model.tables import Pair
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.site import Build, TableShape
from relaxmpi.vector.code import FLOAT32, FLOAT64, DType
from relaxmpi.vector.kernel import Arguments, aligned_zeros
from relaxmpi.vector.sets import pack_sets

_FLOAT32_LIMIT = 1e25  # leaves room for sums over many neighbours
_FLOAT32_WHOLE = 2.0**20  # whole costs up to this keep a few bits for fractions


def _finite_size(values: NDArray[Any], low: float, high: float) -> float:
    if high == math.inf:
        low, high = min(low, 0.0), float(values.max(initial=0, where=values < math.inf))
    return max(-low, high, 0.0)


def _loaded_type(given: DType, at_most: DType) -> DType:
    """The given type if kernels can read it and it is no wider than `at_most`; else that."""
    return given if given.isnative and given != np.float16 and given.itemsize <= at_most.itemsize else at_most


def _loadable(values: NDArray[Any], at_most: DType = FLOAT64) -> NDArray[Any]:
    return np.ascontiguousarray(values, _loaded_type(values.dtype, at_most))


def _band_shape(profile: NDArray[Any], form: str, labels: int) -> TableShape | None:
    """None where near labels are not always favoured, as the band products assume."""
    ordered = profile if form == "costs" else -profile.astype(np.float64)
    if (ordered[1:] < ordered[:-1]).any():
        return None
    reach = len(profile) - 1
    if form == "constraints":
        return TableShape("band", True, labels if profile[-1] else int(profile.sum()))
    steps = profile[:reach]
    linear = form == "costs" and steps[0] == 0 and (steps[1:] == np.arange(1, reach) * profile[1]).all()
    return TableShape("band", False, reach, bool(linear))


class Inputs:
    """Collective. Arguments with the prefix "cost." hold the problem as costs, exactly, for energies and bounds."""

    def __init__(self, problem: Problem, rule: Rule, layout: Layout, world: World, schedule: str, dtype: Any) -> None:
        self.problem, self.layout, self.arguments = problem, layout, Arguments()
        with world.together():
            self.terms = problem.terms(rule.form, as_written=True)
            costs = (
                self.terms if rule.form == "costs" else None if self._implies_costs(rule) else problem.terms("costs")
            )
            self._check_tables(rule)
            rows = problem.unary_source.read(layout.block)
            low, high = checks.node_range(rows, problem.form, self._node_place)
            weights = None if problem.weights is None else layout.read_edges(problem.weights)
            lightest, heaviest = (1.0, 1.0) if weights is None else self._weight_range(weights)
            tables = [extreme_costs(self.terms.pair.values, rule.form)] if costs is None else costs.tables()
            ranges = [(table, *checks.value_range(table, checks.COSTS, "pair costs")) for table in tables]
            hard_tables = any(high == math.inf for _, _, high in ranges)
            if lightest < 0 and (rule.form in KINDS or hard_tables):
                raise InputError(f"a weight is {lightest:g}, but weights must be 0 or more with this rule or table")
            size = max(_finite_size(rows, low, high), *(_finite_size(*r) * max(heaviest, -lightest, 1) for r in ranges))
            if size > checks.HUGE:
                raise InputError(f"a cost is {size:g}, but finite costs must stay below {checks.HUGE:g}")
        hard = hard_tables or (high == math.inf if problem.form == "costs" else low == 0)
        size, hard, self._negative = world.maximum(np.array([size, hard, lightest < 0]))

        limit = _FLOAT32_LIMIT if rows.dtype.kind == "f" or dtype is not None else _FLOAT32_WHOLE
        if dtype == FLOAT32 and size > limit:
            raise InputError(f"values of {size:g} need dtype float64")
        narrow = dtype == FLOAT32 if dtype is not None else rows.dtype.kind != "f" or rows.itemsize <= 4
        self.dtype = FLOAT32 if narrow and size <= limit else FLOAT64
        with world.together():
            self._bind_nodes(rows, rule.form)
            if weights is not None:
                self.arguments["weights"] = _loadable(weights)
            table = self._bind_tables("", self.terms, rule.form, self.dtype)
            if costs is None and self.terms.pair.values.itemsize <= self.dtype.itemsize:
                self.arguments["cost.tables"], cost_table = self.arguments["tables"], table._replace(derived=True)
            else:
                cost_table = self._bind_tables("cost.", costs or problem.terms("costs"), "costs", FLOAT64)
        self.build = Build(
            problem.num_labels,
            self.dtype,
            rule.state,
            rule.messages,
            schedule,
            bool(hard),
            table,
            cost_table,
            cost_is_log=problem.form != "costs",
        )

    def _implies_costs(self, rule: Rule) -> bool:
        """Whether kernels can read costs from the rule's own table per edge, which spares a second, wider copy."""
        pair, form = self.problem.pair, self.problem.form
        alone = pair.scope == "edge" and len(pair.values) > 0 and pair.reverse is None and not self.problem.hyperedges
        return alone and form == rule.form and form in ("correlation", "constraints")

    def _node_place(self, where: tuple[int, ...]) -> list[int]:
        """The index in the whole node array of an index in this rank's rows."""
        block = self.layout.block
        if isinstance(block, tuple):
            return [index + axis.start for index, axis in zip(where, block, strict=False)] + list(where[len(block) :])
        return [int(block[where[0]]), *where[1:]]

    def _weight_range(self, weights: NDArray[Any]) -> tuple[float, float]:
        def edge(where: tuple[int, ...]) -> list[int]:
            slots, edges, _ = self.layout.edge_slots()
            return [int(found) for found in edges[slots == where[0]]]

        return checks.value_range(weights, checks.FINITE, "weights", edge)

    def _check_tables(self, rule: Rule) -> None:
        if rule.coefficients is not None:
            for tables in self.terms.tables():
                shown = tables[0] if len(tables) == 1 else tables
                checks.value_range(shown, rule.coefficients, f"for rule {rule.name}, compatibility")
        if rule.check is not None:
            rule.check(self.problem, self.terms, rule.params)

    def _bind_nodes(self, rows: NDArray[Any], form: str) -> None:
        problem, ndim = self.problem, len(block_shape(self.layout.block))
        given = self.arguments["cost.unary"] = _loadable(rows)
        converted = convert_unary(ArraySource(given, ndim), problem.form, form).read_all()
        self.arguments["unary"] = pack_sets(converted) if form == "constraints" else _loadable(converted, self.dtype)
        if problem.label_counts is not None:
            counts = problem.label_counts.reshape(problem.graph.shape)
            self.bind_by_node("label_counts", ArraySource(counts, counts.ndim))

    def bind_by_node(self, name: str, source: Source) -> None:
        self.arguments[name] = _loadable(source.read(self.layout.block))

    def _bind_tables(self, prefix: str, terms: Terms, form: str, dtype: DType) -> TableShape:
        m, sets = self.problem.num_labels, form == "constraints"
        for group, ids in zip(terms.hyperedges, self.layout.hyperedge_ids, strict=True):
            used, numbers = np.unique(group.numbers[ids], return_inverse=True)
            turns = [1 + (place + 1 + np.arange(group.size)) % group.size for place in range(group.size)]
            turned = np.stack([group.tables[used].transpose(0, *axes) for axes in turns], axis=1)
            self.arguments[f"{prefix}tables{group.size}"] = (
                pack_sets(turned) if sets else turned.astype(dtype, order="C")
            )
            self.arguments.update({f"numbers{group.size}": numbers, f"weights{group.size}": group.weights[ids]})
        pair = terms.pair
        shape = _band_shape(pair.values, form, m) if pair.scope == "band" and not self._negative else None
        if shape is not None:
            by_signed_distance = pair.values[np.minimum(np.abs(np.arange(1 - m, m)), len(pair.values) - 1)]
            self.arguments[f"{prefix}tables"] = np.concatenate([pair.values, by_signed_distance]).astype(dtype)
            return shape
        pair = pair.dense(m)
        padding = -m % 16 if m > 8 and pair.scope != "edge" and not sets else 0  # to whole registers of any width
        if pair.scope == "edge" and prefix and terms is self.terms and pair.values.itemsize <= self.dtype.itemsize:
            self.arguments["cost.tables"] = self.arguments["tables"]
        else:
            self.arguments[f"{prefix}tables"] = self._by_column(pair, sets, dtype, padding)
        return TableShape(
            "symmetric" if pair.scope == "shared" and pair.symmetric() else pair.scope, sets, padding=padding
        )

    def _directions_by_slot(self) -> NDArray[Any]:
        """On adjacency lists, a port does not know the direction of its edge."""
        starts = self.problem.graph.edge_starts

        def directions(edges: NDArray[Any]) -> NDArray[Any]:
            return np.searchsorted(starts, edges, "right") - 1

        return self.layout.read_edges(Source(directions, (starts[-1],), (), np.dtype(np.uint16), by_id=True))

    def _by_column(self, pair: Pair, sets: bool, dtype: DType, padding: int) -> NDArray[Any]:
        """Each table as its first node sees it and as its second does, transposed so that columns are contiguous."""
        if pair.scope == "edge":
            given = np.result_type(pair.values, pair.backward())
            return tables_by_slot(pair, self.layout, None if sets else _loaded_type(given, dtype))
        if pair.scope == "direction" and "ends" in self.layout.arguments:
            self.arguments["directions"] = self._directions_by_slot()
        both = np.stack([pair.values.swapaxes(1, 2), pair.backward().swapaxes(1, 2)], axis=1)
        if sets:
            return pack_sets(both)
        stored = aligned_zeros((*both.shape[:-1], both.shape[-1] + padding), dtype)
        stored[..., : both.shape[-1]] = both
        return stored
