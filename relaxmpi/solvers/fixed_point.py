"""Takes `discrete` to its fixed point at a cost in proportion to what changes, and to a verdict on a forest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.history import COSTS
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.plan import run_rule
from relaxmpi.solvers.propagation import KEPT, relax
from relaxmpi.solvers.stages import checked, fits_one_rank, plain_options, whole_array, with_arrays
from relaxmpi.solvers.viterbi import forest_pass, is_forest

_DENSE_ROUNDS = 64  # after these, few nodes change in a round
_FOLLOWED_EDGES = 1 << 24


class _Settling(Control):
    """One rank knows without a reduction that a round changed nothing. Later rounds would not be counted anyway."""

    is_global = False

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        yield
        if not (run.awaited or run.machine.tally.used["peak:change"][0]):
            run.closing = "converged"


def run_discrete(rule: Rule, problem: Problem, options: Options, world: World) -> Result:
    """Collective. The sets and the count of rounds are those that the processors alone would give."""
    most = rule.max_rounds if options.max_rounds is None else options.max_rounds
    # These options need the processors' own rounds.
    watched = (options.tol is None, options.stop, options.keep, options.truth is not None, options.time_limit)
    dense = _DENSE_ROUNDS if fits_one_rank(problem) else 8 * _DENSE_ROUNDS  # a large network is slow to gather
    sparse = most > dense and options.schedule in (None, "lockstep") and rule.compiled and not any(watched)
    sparse = sparse and fits_one_rank(problem, _FOLLOWED_EDGES)
    if world.size == 1 and rule.control is None and not any(watched):
        rule = replace(rule, control=_Settling())
    result = run_rule(rule, problem, replace(options, max_rounds=dense) if sparse else options, world)
    result.options["max_rounds"] = most
    if sparse and result.stop_reason == "max_rounds":
        result = _follow_changes(result, most - dense, options, world)
    if (
        result.verdict == "unknown"
        and result.stop_reason == "converged"
        and options.init is None
        and fits_one_rank(problem)
        and is_forest(problem)
    ):
        found = forest_pass(problem, plain_options(options, dtype=None), world)
        pieces = result.pieces | {"labels": found.pieces["labels"]}
        result = replace(result, pieces=pieces, energy=found.energy, verdict="yes" if found.energy < math.inf else "no")
    return result


def _remaining_rounds(problem: Problem, sets: NDArray[Any], most: int) -> tuple[NDArray[Any], dict[str, NDArray[Any]]]:
    """The final sets, and the history of the rounds that lead there."""
    removed, rounds = relax(Network(problem), sets, most)

    def by_round(stamps: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(stamps[stamps < KEPT], minlength=rounds + 1)

    lowest = np.maximum.accumulate(removed, axis=1)  # a node's lowest label changes when it outlived all below it
    flipped = (np.diff(lowest, axis=1, prepend=0) > 0) & ((lowest < lowest[:, -1:]) | (np.arange(sets.shape[1]) > 0))
    columns = {
        "change": np.ones(rounds + 1),
        "flips": by_round(removed[flipped]),
        "objective": removed.size - by_round(removed).cumsum(),
        "empty": by_round(lowest[:, -1]).cumsum(),
    }
    return removed == KEPT, {name: column[1:] for name, column in columns.items()}


def _follow_changes(start: Result, most: int, options: Options, world: World) -> Result:
    problem = start.problem
    assert problem is not None
    before = whole_array(start, "state", world)
    sets, added = world.on_root(lambda: _remaining_rounds(problem, before, most))
    more, end = len(added["change"]), checked(problem, sets.argmax(axis=1), options, world, "lockstep")
    if not more:  # the last round that changed something was the engine's last
        return replace(start, stop_reason="converged")
    added["round"] = start.rounds + 1 + np.arange(more)
    history = {
        name: np.append(column, added.get(name, np.full(more, 0 if name in COSTS else math.nan)))
        for name, column in start.history.items()
    }
    history["energy"][[start.rounds, -1]] = math.nan, end.energy
    refuted = start.details.get("sound", True) and not sets.any(axis=1).all()
    result = replace(
        start,
        rounds=start.rounds + more,
        stop_reason="converged" if more < most else "max_rounds",
        energy=end.energy,
        verdict="yes" if end.energy < math.inf else "no" if refuted else "unknown",
        history=history,
        pieces=start.pieces | {"labels": end.pieces["labels"]},
        details=start.details | {"serial": [f"rounds after {start.rounds}"]},
    )
    return with_arrays(result, state=sets)
