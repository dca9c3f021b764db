"""The plan behind rule="auto"."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.discrete import discrete
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trws import trws
from relaxmpi.solvers import annealing
from relaxmpi.solvers.bounding import WIDE, Bounding, relative_gap
from relaxmpi.solvers.deciding import ELIMINATED_NODES, Decision, decide
from relaxmpi.solvers.elimination import TABLE_CAP, Elimination, elimination_order
from relaxmpi.solvers.network import Ids, Network
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.polishing import polish
from relaxmpi.solvers.probabilities import probability_rule, solve_probabilities
from relaxmpi.solvers.propagation import possible_labels
from relaxmpi.solvers.stages import count_links, fits_one_rank, proved, whole_array
from relaxmpi.solvers.trail import Trail
from relaxmpi.solvers.viterbi import forest_pass, is_forest

_CHEAP_NODES, _CHEAP_CAP = 1000, 1 << 18  # elimination comes first up to these
_SMALL = 1 << 20  # links and nodes, times labels: up to this, one rank polishes
_TOL = 5e-4  # the relative gap at which a problem that is not small is done
_POLISHING_WORK, _SEARCH_WORK = 2e9, 6e9


def local_rule(problem: Problem) -> Rule:
    if problem.family == "probabilities":
        return probability_rule(problem)
    return discrete if problem.family == "constraints" else trws


class _Auto(Trail):
    """Its methods return a stop reason once there is one."""

    def __init__(self, problem: Problem, options: Options, world: World, effort: float) -> None:
        super().__init__(problem, options, world)
        self.effort, self.bound = effort, -math.inf
        self.size = (problem.num_nodes + count_links(problem)) * problem.num_labels

    @cached_property
    def network(self) -> Network:
        """Only rank 0 asks for it."""
        return Network(self.problem)

    def late(self) -> bool:
        return self.seconds_left() == 0

    def labels(self) -> Ids:
        return whole_array(self.result, "labels", self.world).astype(np.int64)

    def eliminate(self, cap: int) -> bool:
        def best() -> Ids | None:
            sets = possible_labels(self.network)
            if not sets.any(axis=1).all():
                return np.asarray(self.network.unary.argmin(axis=1))
            order = elimination_order(self.network, sets, cap)
            return None if order is None else Elimination(self.network, sets, order).best()

        if (labels := self.world.on_root(best)) is not None:
            self.serial.append("elimination")
            self.offer("exact", labels)
        return labels is not None

    def search(self, preferred: Ids | None) -> Decision:
        budget = self.effort * max(_SEARCH_WORK, 50 * self.size * self.problem.num_labels)
        decision = self.on_root("search", lambda: decide(self.network, preferred, budget, self.options.seed, self.late))
        if decision.labels is None:
            self.stages.append({"stage": decision.method, "rounds": 0, "energy": math.inf})
        else:
            self.offer(decision.method, decision.labels)
        return decision

    def satisfy(self) -> Result:
        problem, init = self.problem, self.options.init
        found = self.run("discrete", discrete)  # not from `init`: a start that shrinks the sets could not prove "no"
        if (
            found.verdict != "unknown"
            or found.stop_reason != "converged"
            or not (fits_one_rank(problem) and self.effort)
        ):
            return self.finish(found.stop_reason)
        with self.world.together():
            given = None if init is None or isinstance(init, Result) else problem.checked_labels(init, "init")
        given = whole_array(init, "labels", self.world) if isinstance(init, Result) else given
        refuted = self.search(None if given is None else given.astype(np.int64)).verdict == "no"
        if self.result.energy < math.inf:
            return self.finish("solved", verdict="yes")
        if refuted:
            return self.finish("infeasible", verdict="no")
        return self.finish(self.limit_reached() or "budget", verdict="unknown")

    def minimize(self) -> Result:
        problem, options = self.problem, self.options
        if problem.num_nodes <= _CHEAP_NODES and fits_one_rank(problem) and self.eliminate(_CHEAP_CAP):
            return proved(self.finish("optimal", rule="exact"))
        if self.size <= 64 * _SMALL and fits_one_rank(problem) and is_forest(problem):
            self.add("viterbi", forest_pass(problem, replace(options, dtype=None), self.world))
            return self.finish(self.result.stop_reason)
        small = self.size <= _SMALL
        control = Bounding(seek_proof=small)
        tol = (1e-7 if small else _TOL) if options.tol == "auto" else options.tol
        found = self.run("trws", control.rule(), init=options.init, tol=tol, measure_every=4 if small else 8)
        self.bound = float(np.fmax.reduce(found.history.get("lower_bound", []), initial=-math.inf))
        reason = found.stop_reason
        if reason == "converged":
            reason = self.improve(control, tol, small) or reason
        energy = self.result.energy
        if self.bound == math.inf or control.proves(energy, self.bound):
            return proved(self.finish("optimal"))
        reason = "no_feasible_labeling" if energy == math.inf else reason
        return self.finish(reason, lower_bound=self.bound if self.bound > -math.inf else None)

    def improve(self, control: Bounding, tol: Any, small: bool) -> str | None:
        problem, start = self.problem, self.result.history["energy"]
        start = start[~np.isnan(start)][0]

        def gap() -> float:
            return relative_gap(self.result.energy, self.bound, start)

        def done() -> bool:
            return control.proves(self.result.energy, self.bound) or gap() <= tol or self.limit_reached() is not None

        found, margin = annealing.descend(self, self.result)
        if small and self.effort and not done() and problem.num_nodes <= ELIMINATED_NODES and self.eliminate(TABLE_CAP):
            self.bound = self.result.energy
            return None
        if not small and self.effort and not done() and gap() > WIDE / 2:
            annealing.cool(self, found, *annealing.temperatures(margin), round(self.effort * annealing.SWEEPS))
        if self.result.energy == math.inf and self.effort and fits_one_rank(problem) and not done():
            if self.search(self.labels()).verdict == "no":
                self.bound = math.inf
                return None
            if self.result.energy < math.inf and not small:
                annealing.cool(self, self.result, *annealing.temperatures(margin), annealing.SWEEPS)
        if small and self.effort and not done():
            budget = self.effort * min(_POLISHING_WORK, 50_000 * self.size) * min(1, max(gap() / WIDE, 0.05))
            labels, enough = self.labels(), self.bound + tol * abs(self.bound)
            arguments = (labels, margin, enough, budget, self.options.seed, self.late)
            self.offer("polishing", self.on_root("polishing", lambda: polish(self.network, *arguments)))
        return self.limit_reached()


def _auto(problem: Problem, options: Options, world: World, effort: float) -> Result:
    with world.together():
        if not isinstance(effort, Real) or not 0 <= effort <= 1e6:
            raise InputError(f"effort of rule auto must be a number from 0 to 1e6, not {effort!r}")
    if problem.family == "probabilities":
        return solve_probabilities(problem, options, world)
    # These options speak of the rounds of one rule.
    if options.tol is None or options.max_rounds == 0 or options.schedule or options.stop or options.keep:
        rule = local_rule(problem)
        return carry_out(rule if options.schedule in (None, *rule.schedules) else icm, problem, options, world)
    plan = _Auto(problem, options, world, effort)
    return plan.satisfy() if problem.family == "constraints" else plan.minimize()


auto = Plan("auto", _auto, {"effort": 1.0}, local_rule=local_rule)
