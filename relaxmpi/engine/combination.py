"""The schedule of combined acyclic graphs: in a round, each forest is swept up and down, and then the nodes mix."""

from __future__ import annotations

import math
from collections import Counter
from weakref import WeakKeyDictionary

import numpy as np

from relaxmpi.engine.clock import Clock
from relaxmpi.engine.exchange import Exchange
from relaxmpi.engine.inputs import Inputs
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source
from relaxmpi.model.tables import Potts
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.spanning import lattice_tree, spanning_forests
from relaxmpi.parallel.wavefront import owners_in, wavefront
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trees import DIAGONAL_PASS, FOREST_PASS, Combination
from relaxmpi.vector.kernel import aligned_zeros

_LOG_RANGE = 56  # a product of messages that stays above exp(-56) is safe in float32, beside the floor
_laid_out: WeakKeyDictionary[Layout, tuple[object, list[Layout]]] = WeakKeyDictionary()


class _Traffic(Exchange):
    """Counts the forests' exchanges with its own."""

    parts: tuple[Exchange, ...] = ()

    def sent_to(self) -> dict[int, int]:
        return dict(sum((Counter(part.sent_to()) for part in self.parts), Counter(super().sent_to())))

    def free(self) -> None:
        super().free()
        for part in self.parts:
            part.free()


def _forest_model(problem: Problem, q: float | None, degree: int) -> tuple[Problem, Rule]:
    """The tables on a forest, and the pass that suits them. Nodes read their scores, so the node array is a blank."""
    graph, m = problem.graph, problem.num_labels
    blank = Source(lambda ids: np.ones((len(ids), m), np.uint8), graph.shape, (m,), np.dtype(np.uint8), by_id=True)
    if q is None:
        return problem.replace(unary=blank, label_counts=None), FOREST_PASS
    if q >= 1 or m == 1:
        return Problem.from_costs(graph, blank, np.where(np.eye(m), 0, math.inf)), FOREST_PASS
    beta = max(0.0, math.log(q * (m - 1) / (1 - q)))
    if beta * degree > _LOG_RANGE:
        return Problem.from_costs(graph, blank, Potts(beta)), FOREST_PASS
    return Problem.from_probabilities(graph, blank, Potts(beta), kind="ratio"), DIAGONAL_PASS


class CombinationMachine(Machine):
    def __init__(
        self, rule: Rule, inputs: Inputs, layout: Layout, world: World, clock: Clock, options: Options
    ) -> None:
        assert isinstance(rule, Combination)
        problem, m = inputs.problem, inputs.problem.num_labels
        with world.together():
            inputs.arguments["mixture"] = aligned_zeros((layout.local_nodes, m), inputs.dtype)
        super().__init__(rule, inputs, layout, world, clock, options)
        layouts = self._layouts(rule, problem)
        degree = world.reduce(max(each.largest_degree for each in layouts), max)
        most = max(each.local_nodes for each in layouts)
        scratch = {name: aligned_zeros((most, m), inputs.dtype) for name in ("filtered", "state")}
        self.forests: list[Machine] = []
        for number, (forest, weight) in enumerate(zip(layouts, rule.weights, strict=True)):
            if weight == 0:
                continue
            tables, passes = _forest_model(problem, None if rule.q is None else rule.q[number], degree)
            bound = Inputs(tables, passes, forest, world, "sweep", inputs.dtype)
            bound.arguments.update({"scores": self.arguments["state"], "mixture": self.arguments["mixture"]})
            bound.arguments.update({"param.weight": weight, "unary": scratch["state"], "cost.unary": scratch["state"]})
            self.forests.append(Machine(passes, bound, forest, world, clock, options))
            for name, rows in scratch.items() if passes is DIAGONAL_PASS else ():  # one forest works at a time
                self.forests[-1].arguments[name] = rows[: forest.local_nodes]
        self.exchange = traffic = _Traffic(layout, world, clock)
        traffic.parts = tuple(forest.exchange for forest in self.forests)

    def _layouts(self, rule: Combination, problem: Problem) -> list[Layout]:
        """The last are kept with the problem's layout, as tuning asks for them hundreds of times."""
        graph, home, world, chosen = problem.graph, self.layout, self.world, rule.forests
        key = (chosen, self.options.seed if isinstance(chosen, int) else None)
        if not world.reduce(_laid_out.get(home, [None])[0] == key, min):
            owner = owners_in(home, world)
            with world.together():
                forests = (
                    spanning_forests(graph, chosen, self.options.seed)
                    if isinstance(chosen, int)
                    else (lattice_tree(graph.shape, name) for name in chosen)
                )
                _laid_out[home] = key, [wavefront(graph, forest, home, owner, world) for forest in forests]
        self.clock.charge("setup")
        return _laid_out[home][1]

    def run_round(self, number: int, measuring: bool) -> None:
        for forest in self.forests:
            forest.arguments["scores"] = self.arguments["state"]
            forest.exchange.bytes = forest.exchange.messages = 0
            forest.run_round(number, False)
            self.exchange.bytes += forest.exchange.bytes
            self.exchange.messages += forest.exchange.messages
        super().run_round(number, measuring)


class CombinationRun(Run):
    machine_type = CombinationMachine
    machine: CombinationMachine

    def result(self, *, snapshot: bool = False) -> Result:
        result = super().result(snapshot=snapshot)
        phases = sum(2 * len(forest.layout.phases) for forest in self.machine.forests)
        result.measurements["locality"]["phases_per_round"] += phases
        return result
