"""The plan behind rule="auto"."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.discrete import discrete
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trws import trws
from relaxmpi.solvers import annealing
from relaxmpi.solvers.bounding import Bounding, relative_gap
from relaxmpi.solvers.buckets import best_labels
from relaxmpi.solvers.deciding import ELIMINATED_NODES, Decision, decide
from relaxmpi.solvers.expansion import Expansion, tables_are_submodular, tables_favor_agreement
from relaxmpi.solvers.greedy import greedy_coloring
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.ordering import TABLE_CAP, elimination_order
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.polishing import polish
from relaxmpi.solvers.probabilities import probability_rule, solve_probabilities
from relaxmpi.solvers.propagation import possible_labels
from relaxmpi.solvers.stages import count_links, fits_one_rank, proved, whole_array
from relaxmpi.solvers.trail import Trail
from relaxmpi.solvers.viterbi import forest_pass, is_forest

_CHEAP_NODES, _CHEAP_CAP = 1000, 1 << 18  # elimination comes first up to these
_SMALL = 1 << 20  # links and nodes, times labels: up to this, the optimum is sought
_POLISHED_NODES = 1 << 13  # above this, the processors anneal faster than one rank's loop
_EXPANDED = 1 << 27  # links and nodes, times labels, times cycles
_CUT_EDGES = 1 << 24
_TOL, _WIDE = 1e-4, 1e-2  # relative gaps: small enough; and too wide for trws to have found the best regions
_MEDIUM, _FOREST = 16, 64  # times _SMALL: up to these, expansion starts at a narrower gap; and a forest is looked for
_SWEEPS = 150  # of annealing; smaller problems get up to 8 times as many
_POLISHING_WORK, _SEARCH_WORK = 1e9, 3e9


def local_rule(problem: Problem) -> Rule:
    if problem.family == "probabilities":
        return probability_rule(problem)
    return discrete if problem.family == "constraints" else trws


class _Auto(Trail):
    control: Bounding
    tol: float
    first_energy: float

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
            return None if order is None else best_labels(self.network, sets, order)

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
        if init is None and (colors := self.on_root("search", lambda: greedy_coloring(problem))) is not None:
            self.offer("greedy coloring", colors)
            if self.result.energy < math.inf:
                return self.finish("solved", verdict="yes")
        given = whole_array(init, "labels", self.world) if isinstance(init, Result) else init
        start = self.world.on_root(lambda: None if given is None else problem.checked_labels(given, "init"))
        refuted = self.search(None if start is None else start.astype(np.int64)).verdict == "no"
        if self.result.energy < math.inf:
            return self.finish("solved", verdict="yes")
        if refuted:
            return self.finish("infeasible", verdict="no")
        return self.finish(self.limit_reached() or "budget", verdict="unknown")

    def minimize(self) -> Result:
        problem, options, small = self.problem, self.options, self.size <= _SMALL
        if problem.num_nodes <= _CHEAP_NODES and small and self.eliminate(_CHEAP_CAP):
            return proved(self.finish("optimal", rule="exact"))
        if self.size <= _FOREST * _SMALL and fits_one_rank(problem) and is_forest(problem):
            self.add("viterbi", forest_pass(problem, replace(options, dtype=None), self.world))
            return self.finish(self.result.stop_reason)
        smooth = tables_favor_agreement(problem)
        expandable = self.size <= _EXPANDED and fits_one_rank(problem)
        cuttable = self.effort > 0 and fits_one_rank(problem, _CUT_EDGES) and tables_are_submodular(problem)
        patient_above = 0.0 if small else _WIDE if smooth and not expandable else math.inf
        self.control = Bounding(patient_above, (0.0 if fits_one_rank(problem) else _WIDE) if cuttable else None)
        self.tol = float((1e-7 if small else _TOL) if options.tol == "auto" else options.tol or 0)
        found = self.run("trws", self.control.rule(), init=options.init, tol=self.tol, measure_every=4 if small else 8)
        self.bound = float(np.fmax.reduce(found.history.get("lower_bound", []), initial=-math.inf))
        self.first_energy = next(energy for energy in found.history["energy"].tolist() if not math.isnan(energy))
        reason = found.stop_reason
        if reason == "converged" and self.control.hands_over() and self.is_open():
            self.offer("cut", self.on_root("cut", lambda: Expansion(problem).cut()))
            self.bound = self.result.energy
        elif reason == "converged":
            self.improve(small, smooth and self.control.weights_are_positive(), expandable)
            reason = self.limit_reached() or reason
        if self.is_proved():
            return proved(self.finish("optimal"))
        reason = "no_feasible_labeling" if self.result.energy == math.inf else reason
        return self.finish(reason, lower_bound=self.bound if self.bound > -math.inf else None)

    def is_proved(self) -> bool:
        return self.bound == math.inf or self.control.proves(self.result.energy, self.bound)

    def gap(self) -> float:
        return relative_gap(self.result.energy, self.bound, self.first_energy)

    def is_open(self, above: float = 0.0) -> bool:
        """Whether the gap calls for more work, and the user allows it."""
        return self.effort > 0 and self.gap() > max(above, self.tol) and not (self.is_proved() or self.limit_reached())

    def improve(self, small: bool, smooth: bool, expandable: bool) -> None:
        """The stages after `trws`, as the table in docs/solving.md lists them. `smooth` tables favour agreement."""
        nodes, seed = self.problem.num_nodes, self.options.seed
        margin = annealing.descend(self, self.result)[1]
        if small and nodes <= ELIMINATED_NODES and self.is_open() and self.eliminate(TABLE_CAP):
            self.bound = self.result.energy
        if self.result.energy == math.inf and fits_one_rank(self.problem) and self.is_open():
            self.bound = math.inf if self.search(self.labels()).verdict == "no" else self.bound
        worthwhile = 0 if small else _WIDE if self.size <= _MEDIUM * _SMALL else 2 * _WIDE
        if smooth and expandable and self.result.energy < math.inf and self.is_open(worthwhile):
            labels, enough = self.labels(), (self.result.energy - self.bound) / 10
            cycles = math.ceil(self.effort * min(_EXPANDED // self.size, 4))
            arguments = (labels, enough, cycles, self.late)
            self.offer("expansion", self.on_root("expansion", lambda: Expansion(self.problem).expand(*arguments)))
        if small and nodes <= _POLISHED_NODES:
            if self.is_open(0 if nodes <= _CHEAP_NODES else _TOL):
                share = min(1, max(self.gap() / _WIDE, 0.1))
                labels, budget = self.labels(), self.effort * share * min(_POLISHING_WORK, 200_000 * self.size)
                settings = (labels, margin, self.bound + 1e-9 * abs(self.bound), budget, seed, self.late)
                self.offer("polishing", self.on_root("polishing", lambda: polish(self.network, *settings)))
        elif not smooth and self.is_open(_WIDE):
            sweeps = round(self.effort * _SWEEPS * min(max(4 * _SMALL / self.size, 1), 8))
            annealing.cool(self, self.result, *annealing.temperatures(margin), sweeps)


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
    result = plan.satisfy() if problem.family == "constraints" else plan.minimize()
    result.options["effort"] = effort
    return result


auto = Plan("auto", _auto, {"effort": 1.0}, local_rule=local_rule)
