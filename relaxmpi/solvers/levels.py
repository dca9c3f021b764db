"""Zucker's multi-level networks: several problems, each with its own labels, joined by edges and run as one graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.bindings import truth_source
from relaxmpi.engine.options import Options
from relaxmpi.model import checks
from relaxmpi.model.conversions import KINDS, conditionals, convert_unary
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, node_ids
from relaxmpi.model.parameters import check_number
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Piece, Source
from relaxmpi.model.storage import load_problem
from relaxmpi.model.tables import Pair
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.schemes import Scheme

Array = NDArray[Any]
_FIELDS = ("problem", "links", "table", "weight")


class _Part(NamedTuple):
    """Edges by their ids in the union. They share `pair`'s one table, or have one each."""

    edges: Array
    pair: Pair
    weights: Array


class _Union(Graph):
    """Its edges come in classes that share a table, as a lattice's directions do."""

    def __init__(self, parts: list[_Part], nodes: int) -> None:
        super().__init__(np.concatenate([np.zeros((0, 2), np.int64), *(part.edges for part in parts)]), nodes)
        self._starts = [0, *itertools.accumulate(len(part.edges) for part in parts)]

    @property
    def edge_starts(self) -> list[int]:
        return self._starts


def _padded(array: Array, axes: int, labels: int, fill: float = 0) -> Array:
    widths = [(0, 0)] * (array.ndim - axes) + [(0, labels - size) for size in array.shape[array.ndim - axes :]]
    return np.pad(array, widths, constant_values=fill)


def _stacked_rows(
    sources: Sequence[Source | None], starts: list[int], row: tuple[int, ...], fill: float, dtype: Any
) -> Source:
    """Each level's rows in turn. A rank still reads only its own."""

    def read(ids: Array) -> Array:
        rows = np.full((len(ids), *row), fill, dtype)
        for source, (start, stop) in zip(sources, itertools.pairwise(starts), strict=False):
            inside = (ids >= start) & (ids < stop)
            if source is not None:
                rows[inside] = _padded(source.read(ids[inside] - start).astype(dtype), len(row), math.prod(row), fill)
        return rows

    return Source(read, (starts[-1],), row, np.dtype(dtype), by_id=True)


def _own_parts(level: Problem, form: str, start: int) -> list[_Part]:
    pair, edges = level.terms(form, as_written=True).pair.dense(level.num_labels), level.graph.edges() + start
    weights = np.ones(len(edges)) if level.weights is None else level.weights.read_all()
    if pair.scope != "direction":
        return [_Part(edges, pair, weights)]
    return [
        _Part(edges[a:b], Pair("shared", pair.values[d : d + 1], pair.backward()[d : d + 1]), weights[a:b])
        for d, (a, b) in enumerate(itertools.pairwise(level.graph.edge_starts))
    ]


def _link_part(entry: Sequence[Any], levels: list[Problem], form: str, starts: list[int], what: str) -> _Part:
    below, above = levels[-2:]
    links, table, weight = (
        node_ids(entry[1], None, f"{what} links"),
        checks.real_array(entry[2], f"{what} table"),
        entry[3],
    )
    if links.ndim != 2 or links.shape[1] != 2:
        raise InputError(f"{what} links must be rows of a child and its parent, not shape {links.shape}")
    for column, level, role in zip(links.T, (below, above), ("children", "parents"), strict=True):
        node_ids(column, level.num_nodes, f"{what} {role}")
    if table.shape != (below.num_labels, above.num_labels):
        raise InputError(f"{what} table must have shape {(below.num_labels, above.num_labels)}, not {table.shape}")
    limits = {"costs": checks.COSTS, "constraints": (0.0, 1.0), "correlation": checks.FINITE}
    checks.value_range(table, limits.get(form, checks.NON_NEGATIVE), f"{what} table")
    check_number(f"{what} weight", weight, Real, 0, 1e18)
    pair = Pair("shared", table[None].astype(bool if form == "constraints" else np.float64))
    return _Part(
        links + starts[-3:-1], conditionals(pair) if form == "conditional" else pair, np.full(len(links), weight)
    )


def _union(levels: list[Problem], parts: list[_Part], form: str, starts: list[int]) -> Problem:
    m, family = max(level.num_labels for level in levels), levels[0].family
    parts = [part for part in parts if len(part.edges)] or [
        _Part(parts[0].edges, Pair("shared", np.zeros((1, m, m))), parts[0].weights)
    ]
    by_edge = any(part.pair.scope == "edge" for part in parts)
    if by_edge and sum(len(part.edges) for part in parts) * m * m > checks.MAX_TABLE_ENTRIES:
        raise InputError(f"a table for each edge of these levels would take over {checks.MAX_TABLE_ENTRIES} entries")

    def stacked(side: Callable[[Pair], Array]) -> Array:
        counts = (len(part.edges) if by_edge else 1 for part in parts)
        tables = (_padded(side(part.pair), 2, m) for part in parts)
        return np.concatenate([np.broadcast_to(t, (count, m, m)) for t, count in zip(tables, counts, strict=True)])

    rows = [convert_unary(level.unary_source, level.form, form) for level in levels]
    dtype = np.result_type(rows[0].dtype, np.float32)
    weights = np.concatenate([part.weights for part in parts])
    counts = [
        np.broadcast_to(level.num_labels if level.label_counts is None else level.label_counts, level.num_nodes)
        for level in levels
    ]
    hyperedges = [
        replace(group, nodes=group.nodes + start, tables=_padded(group.tables, group.size, m))
        for level, start in zip(levels, starts, strict=False)
        for group in level.terms(form, as_written=True).hyperedges
    ]
    union = Problem(
        _Union(parts, starts[-1]),
        family,
        _stacked_rows(rows, starts, (m,), np.inf if form == "costs" else 0, dtype),
        np.zeros((m, m)),
        weights=None if (weights == 1).all() else weights,
        kind=form if form in KINDS else None,
        hyperedges=hyperedges,
        label_counts=np.concatenate(counts),
    )
    values, reverse = stacked(lambda pair: pair.values), stacked(Pair.backward)
    same = np.array_equal(values.swapaxes(1, 2), reverse)
    union.pair = Pair("edge" if by_edge else "direction", values, None if same else reverse)
    return union


def _level_piece(whole: Callable[[], Piece], level: Problem, start: int) -> Piece:
    piece = whole()
    rows = piece.rows[..., : level.num_labels] if piece.row else piece.rows
    if isinstance(piece.block, tuple):  # gathered
        shaped = rows[start : start + level.num_nodes].reshape(*level.graph.shape, *rows.shape[1:])
        return Piece(level.graph.shape, tuple(slice(0, size) for size in level.graph.shape), shaped)
    inside = (piece.block >= start) & (piece.block < start + level.num_nodes)
    return Piece(level.graph.shape, piece.block[inside] - start, rows[inside])


@dataclass(frozen=True, eq=False)
class _Levels(Control):
    levels: list[Problem]
    starts: list[int]
    union: Problem

    def prepare(self, problem: Problem, options: Options) -> tuple[Problem, Options]:
        """The truth and a starting labeling are those of the lowest level."""
        if problem is not self.levels[0]:
            raise InputError("levels cannot wrap itself: list all the higher levels in above")
        init, truth = options.init, options.truth
        if truth is not None:
            truth = _stacked_rows([truth_source(problem, truth)], self.starts, (), -1, np.float64)
        if isinstance(init, Result) and "all_state" in init.pieces:
            whole = {name: init.pieces[f"all_{name}"] for name in ("labels", "state")}
            init = replace(init, pieces=init.pieces | whole)
        elif init is not None:
            lowest = problem.checked_labels(init.labels if isinstance(init, Result) else init, "init")
            best = np.argmin if problem.form == "costs" else np.argmax
            init = np.concatenate([lowest, *(best(level.unary, axis=-1).reshape(-1) for level in self.levels[1:])])
        return self.union, replace(options, init=init, truth=truth)

    def present(self, result: Result) -> Result:
        pieces = dict(result.pieces)
        for name in ("labels", "state"):
            pieces[f"all_{name}"] = whole = result.pieces[name]
            for number, (level, start) in enumerate(zip(self.levels, self.starts, strict=False)):
                pieces[f"level{number}_{name}" if number else name] = partial(_level_piece, whole, level, start)
        return replace(result, pieces=pieces, shape=self.levels[0].shape)


def _control(problem: Problem, rule: Rule, above: Any) -> Control:
    if not isinstance(above, list | tuple) or not above:
        raise InputError("levels needs above: for each higher level, (problem, links, table) and perhaps a weight")
    form = rule.form if problem.kind is None and problem.form in KINDS and rule.form in KINDS else problem.form
    levels, starts, parts = [problem], [0, problem.num_nodes], _own_parts(problem, form, 0)
    for number, entry in enumerate(above):
        what = f"above[{number}]"
        if isinstance(entry, dict) and entry.keys() | {"weight"} == set(_FIELDS):
            entry = [entry[name] for name in _FIELDS if name in entry]
        if not isinstance(entry, list | tuple) or len(entry) not in (3, 4):
            raise InputError(f"{what} must be (problem, links, table) or (problem, links, table, weight)")
        level = load_problem(Path(entry[0])) if isinstance(entry[0], str | PathLike) else entry[0]
        if not isinstance(level, Problem) or level.family != problem.family:
            raise InputError(f"{what} must start with a problem of {problem.family}, as the lowest level is")
        levels.append(level)
        parts += _own_parts(level, form, starts[-1])
        starts.append(starts[-1] + level.num_nodes)
        parts.append(_link_part([*entry, 1.0], levels, form, starts, what))
    return _Levels(levels, starts, _union(levels, parts, form, starts))


levels = Scheme("levels", params={"rule": "rhz", "above": None}, control=_control)
