"""The one table of conversions between costs, constraints and the kinds of compatibility."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import Source
from relaxmpi.model.tables import Hyperedges, Pair

if TYPE_CHECKING:
    from relaxmpi.model.problem import Problem

KINDS = ("correlation", "ratio", "conditional")
FORMS = ("costs", "constraints", *KINDS)
Table = NDArray[Any]


@dataclass(frozen=True)
class Terms:
    """A problem's arrays in one form. `conversion` says how they were obtained, unless they are as given."""

    unary: Source
    pair: Pair
    hyperedges: tuple[Hyperedges, ...]
    conversion: str | None

    def tables(self) -> list[Table]:
        reverse = [] if self.pair.reverse is None else [self.pair.reverse]
        return [self.pair.values, *reverse, *(group.tables for group in self.hyperedges)]


def convertible(source: str, target: str) -> bool:
    return (source, target) != ("correlation", "constraints")


def cost_of(probabilities: Table) -> Table:
    with np.errstate(divide="ignore"):
        return np.asarray(0.0 - np.log(probabilities, dtype=np.float64))


def _relative(costs: Table, axes: tuple[int, ...]) -> Table:
    """exp(-cost), scaled so that the best entry is 1."""
    costs = costs.astype(np.float32 if costs.dtype == np.float32 else np.float64, order="C")
    best = costs.min(axis=axes, keepdims=True)
    costs -= np.where(np.isfinite(best), best, 0)
    return np.exp(np.negative(costs, out=costs), out=costs)


def convert_unary(unary: Source, source: str, target: str) -> Source:
    if target == source == "constraints" and unary.dtype == np.bool_:
        return unary
    if target == "constraints":
        return unary.mapped(lambda rows, _: rows < np.inf if source == "costs" else rows > 0, np.bool_)
    if target == "costs" and source != "costs":
        return unary.mapped(lambda rows, _: cost_of(rows), np.float64)
    if source == "costs" and target != "costs":
        dtype = np.float32 if unary.dtype == np.float32 else np.float64
        return unary.mapped(lambda rows, _: _relative(rows, (-1,)), dtype)
    return unary


def _entries(source: str, target: str, tables: list[Table]) -> Callable[[Table], Table]:
    """How a stack of tables converts. `tables` are all the problem's, for conversions that need a common scale."""
    if target == "constraints":
        return lambda table: table < np.inf if source == "costs" else table.astype(np.bool_, copy=False)
    if source == target:
        return lambda table: table
    if target == "costs":
        return (lambda table: 0.0 - table.astype(np.float64)) if source == "correlation" else cost_of
    if target != "correlation":
        if source == "costs":
            return lambda table: _relative(table, tuple(range(table.ndim > 1, table.ndim)))
        return lambda table: np.maximum(1.0 + table, 0) / 2 if source == "correlation" else table.astype(np.float64)
    finite = np.concatenate([table[np.isfinite(table)].astype(np.float64) for table in tables])
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if source == "costs":
        return lambda table: np.maximum(1 - 2 * (table - low) / max(1.0, high - low), -1.0)
    return lambda table: 2.0 * table / max(1.0, high) - 1


def extreme_costs(tables: Table, form: str) -> Table:
    """The least and the greatest cost in tables of this form, in either order."""
    return _entries(form, "costs", [])(np.array([tables.min(), tables.max()]))


def _columns_sum_to_one(tables: Table) -> Table:
    sums = tables.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(tables, sums, out=np.full(tables.shape, 1 / tables.shape[1]), where=sums > 0))


def conditionals(pair: Pair) -> Pair:
    """From tables of ratios or counts."""
    return Pair(pair.scope, _columns_sum_to_one(pair.values), _columns_sum_to_one(pair.backward()))


def convert(problem: Problem, target: str, *, as_written: bool = False) -> Terms:
    """`as_written` takes the tables of a probability problem that states no kind to be of the kind asked for."""
    source, pair = problem.form, problem.pair
    if as_written and problem.kind is None and source in KINDS and target in KINDS:
        source = target
    if not convertible(source, target):
        raise InputError(f"{source} coefficients cannot be turned into {target}")
    pair_source = "costs" if pair.scope == "band" and source in KINDS else source
    tables = Terms(problem.unary_source, pair, problem.hyperedges, None).tables()
    entries = _entries(pair_source, target, tables)
    pair = Pair(pair.scope, entries(pair.values), None if pair.reverse is None else entries(pair.reverse))
    if pair.reverse is not None and target in ("costs", "constraints"):
        both = pair.values, pair.reverse.swapaxes(1, 2)
        pair = Pair(pair.scope, (both[0] + both[1]) / 2 if target == "costs" else both[0] & both[1])
    if target == "conditional" and pair_source != target:
        pair = conditionals(pair.dense(problem.num_labels))
    entries = _entries(source, target, tables)
    hyperedges = tuple(group.with_tables(entries(group.tables)) for group in problem.hyperedges)
    conversion = None if source == target else f"{source} to {target}"
    return Terms(convert_unary(problem.unary_source, source, target), pair, hyperedges, conversion)
