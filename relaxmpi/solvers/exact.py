"""The plan behind rule="exact", and counting and listing solutions. All run on one rank."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.parameters import check_number
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.solvers.buckets import best_labels
from relaxmpi.solvers.elimination import Elimination
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.ordering import TABLE_CAP, elimination_order
from relaxmpi.solvers.plan import Plan
from relaxmpi.solvers.propagation import possible_labels
from relaxmpi.solvers.search import Search
from relaxmpi.solvers.stages import check_fits_one_rank, checked, proved, with_arrays

_COUNTING_WORK = 1 << 32
_WORK_PER_SOLUTION = 1 << 13


def _prepared(problem: Problem, what: str) -> tuple[Network, NDArray[np.bool_]]:
    check_fits_one_rank(problem, what)
    network = Network(problem)
    return network, possible_labels(network)


def solutions(problem: Problem, limit: int | None = None) -> Iterator[NDArray[Any]]:
    """Every labeling that breaks no hard constraint, once each, or the first `limit` of them."""
    if limit is not None:
        check_number("limit", limit, Integral, 0, sys.maxsize)
    found = (labels for labels in Search(*_prepared(problem, "listing solutions")).solutions() if labels is not None)
    return (problem.checked_labels(labels).reshape(problem.shape) for labels in itertools.islice(found, limit))


def count_solutions(problem: Problem, *, most_work: int = _COUNTING_WORK) -> int:
    """How many labelings break no hard constraint: by elimination, or else by search within `most_work` steps."""
    network, sets = _prepared(problem, "counting solutions")
    if not sets.any(axis=1).all():
        return 0
    if (order := elimination_order(network, sets)) is not None:
        return Elimination(network, sets, order.nodes.tolist()).count()
    search, count = Search(network, sets), 0
    for labels in search.solutions():
        count += labels is not None
        if search.work + count * _WORK_PER_SOLUTION > most_work:
            raise InputError(
                f"the graph is too wide for elimination, and search had counted {count} solutions when its work"
                f" reached most_work={most_work}"
            )
    return count


def _eliminate(problem: Problem, marginals: bool, count: bool, cap: int) -> tuple[Any, Any, dict[str, Any]]:
    if not isinstance(cap, int | float) or not 1 <= cap < math.inf:
        raise InputError(f"cap of rule exact must be a number of table entries, 1 or more, not {cap!r}")
    network, sets = _prepared(problem, "rule exact")
    if not sets.any(axis=1).all():
        nothing = ({"solutions": 0} if count else {}) | ({"log_partition": -math.inf} if marginals else {})
        return network.unary.argmin(axis=1), np.zeros(sets.shape) if marginals else None, nothing
    if (order := elimination_order(network, sets, int(cap))) is None:
        raise InputError(
            f"rule exact found no order of elimination within its cap of {int(cap)} table entries:"
            f" raise cap, or use {'bp with marginals=1' if marginals else 'auto'}"
        )
    state, details = None, dict[str, Any]()
    if count or marginals:
        elimination = Elimination(network, sets, order.nodes.tolist())
        if count:
            details["solutions"] = elimination.count()
        if marginals:
            state, details["log_partition"] = elimination.marginals()
    return best_labels(network, sets, order), state, details


def _exact(problem: Problem, options: Options, world: World, marginals: bool, count: bool, cap: int) -> Result:
    labels, state, details = world.on_root(lambda: _eliminate(problem, marginals, count, cap))
    result = proved(checked(problem, labels, options, world))
    result = replace(result, rule="exact", details=details | {"serial": ["elimination"]})
    result.options["params"] = {"marginals": marginals, "count": count, "cap": cap}
    return result if state is None else with_arrays(result, state=state)


exact = Plan("exact", _exact, {"marginals": False, "count": False, "cap": TABLE_CAP})
