"""The plan behind rule="acyclic": it checks the forests, weights and diagonals, and runs their combination."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.checks import NON_NEGATIVE, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.spanning import LATTICE_TREES, has_lattice_trees
from relaxmpi.parallel.world import World
from relaxmpi.rules.trees import COMBINATION, Combination
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.tuning import Example, Point, gauss_seidel

USUAL_Q = 0.95
MAX_TREES = 64
_NARROWEST_STRIP = 32


def chosen_forests(graph: Graph, trees: Any) -> tuple[tuple[str, ...] | int, int]:
    """Names of lattice trees or a number of spanning forests, and how many that is."""
    if isinstance(trees, int | np.integer):
        if not 1 <= trees <= MAX_TREES:
            raise InputError(f"trees must be 1 to {MAX_TREES}, not {trees}")
        named = has_lattice_trees(graph) and trees <= len(LATTICE_TREES)
        return LATTICE_TREES[:trees] if named else int(trees), int(trees)
    names = trees.split(",") if isinstance(trees, str) else trees
    if not (isinstance(names, list | tuple) and 0 < len(names) <= MAX_TREES and all(n in LATTICE_TREES for n in names)):
        raise InputError(f"trees must be a number, or names among {', '.join(LATTICE_TREES)}, not {trees!r}")
    if not has_lattice_trees(graph):
        raise InputError(f"named trees need a 2-D lattice with 4 neighbours and no wrap, not {graph}: give a number")
    return tuple(names), len(names)


def _per_tree(given: Any, count: int, limits: tuple[float, float], what: str) -> Any:
    values = real_array(given, what).astype(np.float64)
    if values.shape not in ((), (count,)):
        raise InputError(f"{what} must be one number, or one for each of the {count} trees, not {given!r}")
    value_range(values.reshape(-1), limits, what)
    return np.broadcast_to(values, count)


def _only_favors_agreement(problem: Problem) -> bool:
    pair, same = problem.terms("costs").pair, np.eye(problem.num_labels, dtype=np.bool_)
    if problem.weights is not None or pair.scope in ("direction", "edge"):
        return False
    table = pair.dense(problem.num_labels).values[0]
    equal, unequal = np.unique(table[same]), np.unique(table[~same])
    return len(equal) == 1 and len(unequal) <= 1 and bool((equal[0] <= unequal).all() and np.isfinite(unequal).all())


def local_combination(problem: Problem, q: Any, weights: Any, trees: Any, temper: float, tune: Any) -> Combination:
    """Before any tuning."""
    if problem.hyperedges:
        raise InputError("rule acyclic does not take hyperedges")
    forests, count = chosen_forests(problem.graph, trees)
    shares = _per_tree(1.0 if weights is None else weights, count, NON_NEGATIVE, "weights")
    if not shares.any():
        raise InputError("weights of rule acyclic are all zero, but some tree must count")
    lowest = 1 / problem.num_labels
    if isinstance(q, str):
        if q not in ("auto", "tables"):
            raise InputError(f"q must be a number, one per tree, 'tables' or 'auto', not {q!r}")
        q = max(USUAL_Q, lowest) if q == "auto" and _only_favors_agreement(problem) else None
    diagonals = None if q is None else tuple(_per_tree(q, count, (lowest - 1e-6, 1), "q").tolist())
    mixed = tuple((shares / shares.sum()).tolist())
    return replace(COMBINATION, forests=forests, weights=mixed, q=diagonals, params={"temper": temper})


def with_strips(options: Options, problem: Problem, rule: Combination, world: World) -> Options:
    """Strips of columns work as a pipeline. In a grid of blocks, a staircase keeps only one diagonal busy."""
    fits = not isinstance(rule.forests, int) and problem.graph.shape[1] >= _NARROWEST_STRIP * world.size
    return replace(options, partition=(1, world.size)) if fits and options.partition is None else options


def _tuned(problem: Problem, rule: Combination, mode: Any, options: Options, world: World) -> tuple[Combination, Any]:
    with world.together():
        if options.truth is None:
            raise InputError("tune needs truth: the known labels, with -1 for the others")
    example, start = Example(problem, options.truth, rule, options, world), Point(rule.q, rule.weights)
    best = gauss_seidel(example.wrong, start, mode, problem.num_labels)
    wrong = {"wrong_before": example.wrong(start), "wrong_after": example.wrong(best), "known": example.known}
    return replace(rule, q=best.q, weights=best.weights), {"mode": mode, **wrong, "evaluations": len(example.errors)}


def _acyclic(problem: Problem, options: Options, world: World, **params: Any) -> Result:
    with world.together():
        rule, details = local_combination(problem, **params), {}
    options = with_strips(options, problem, rule, world)
    if options.tol not in ("auto", None) and options.measure_every is None:
        options = replace(options, measure_every=1)
    if params["tune"] is not None:
        rule, details["tuning"] = _tuned(problem, rule, params["tune"], options, world)
    result = carry_out(rule, problem, options, world)
    result.details |= details
    result.options["params"] |= {"q": rule.q or "tables", "weights": rule.weights, "trees": rule.forests}
    if rule.q is not None:
        result.conversion = f"pair tables replaced by the diagonal q = {', '.join(map(str, dict.fromkeys(rule.q)))}"
    return result


class _Acyclic(Plan):
    """Its local rule, which `steps` runs, follows its parameters."""

    def __call__(self, **params: Any) -> Plan:
        plan = super().__call__(**params)
        return replace(plan, local_rule=partial(local_combination, **plan.params))


acyclic = _Acyclic("acyclic", _acyclic, {"q": "auto", "weights": None, "trees": 4, "temper": 1.0, "tune": None})()
