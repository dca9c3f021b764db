"""The schedule of combined acyclic graphs: in a round, each forest is swept up and down, and then the nodes mix."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.clock import Clock
from relaxmpi.engine.exchange import Exchange
from relaxmpi.engine.inputs import Inputs
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.options import Options
from relaxmpi.engine.outward import OutwardWiring
from relaxmpi.engine.run import Run
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.model.tables import Potts
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.spanning import lattice_tree, spanning_forests
from relaxmpi.parallel.tree_blocks import TreeBlock
from relaxmpi.parallel.wavefront import owners_in, wavefront
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trees import DIAGONAL_PASS, FOREST_PASS, Combination
from relaxmpi.vector.code import DType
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
    blank = Source(lambda block: np.ones((*block_shape(block), m), np.uint8), graph.shape, (m,), np.dtype(np.uint8))
    if q is None:
        return problem.replace(unary=blank, label_counts=None), FOREST_PASS
    if q >= 1 or m == 1:
        return Problem.from_costs(graph, blank, np.where(np.eye(m), 0, math.inf)), FOREST_PASS
    beta = max(0.0, math.log(q * (m - 1) / (1 - q)))
    if beta * degree > _LOG_RANGE:
        return Problem.from_costs(graph, blank, Potts(beta)), FOREST_PASS
    return Problem.from_probabilities(graph, blank, Potts(beta), kind="ratio"), DIAGONAL_PASS


def _lay_out(graph: Graph, chosen: tuple[str, ...] | int, seed: int, home: Layout, world: World) -> Iterator[Layout]:
    """Collective. Only combs and staircases on blocks need no rank to hold the whole graph."""
    owner, spanning = None, spanning_forests(graph, chosen if isinstance(chosen, int) else 0, seed)
    for name in [None] * chosen if isinstance(chosen, int) else chosen:
        if isinstance(home, BlockLayout) and name is not None and name != "spiral":
            with world.together():
                tree = TreeBlock(home, name, world.rank)
            tree.wiring = OutwardWiring(*astuple(tree.wiring))
            yield tree
            continue
        owner = owners_in(home, world) if owner is None else owner
        with world.together():
            forest = next(spanning) if name is None else lattice_tree(graph.shape, name)
            listed = wavefront(graph, forest, home, owner, world)
        yield listed


class CombinationMachine(Machine):
    def __init__(
        self, rule: Rule, inputs: Inputs, layout: Layout, world: World, clock: Clock, options: Options
    ) -> None:
        assert isinstance(rule, Combination)
        problem, m = inputs.problem, inputs.problem.num_labels
        with world.together():
            if options.hardware is not None:
                raise InputError("rule acyclic sweeps several forests in a round, but hardware runs one local rule")
            inputs.arguments["mixture"] = aligned_zeros((layout.local_nodes, m), inputs.dtype)
        super().__init__(rule, inputs, layout, world, clock, options)
        layouts = self._layouts(rule, problem)
        degree = world.reduce(max(each.largest_degree for each in layouts), max)
        self.parts: list[Machine] = []

        @cache
        def shared(name: str, space: str, row: tuple[int, ...], dtype: DType) -> NDArray[Any]:
            """One forest works at a time, so they share their fields."""
            return aligned_zeros((max(each.size(space) for each in layouts), *row), dtype)

        evidence = shared("unary", "node", (m,), inputs.dtype)
        common = {"mixture": self.arguments["mixture"], "unary": evidence, "cost.unary": evidence}
        for number, (forest, weight) in enumerate(zip(layouts, rule.weights, strict=True)):
            if weight == 0:
                continue
            tables, passes = _forest_model(problem, None if rule.q is None else rule.q[number], degree)
            bound = Inputs(tables, passes, forest, world, "sweep", inputs.dtype)
            own = {"scores": self.arguments["state"], "param.weight": weight, "first_forest": int(not self.parts)}
            bound.arguments.update(common | own)
            self.parts.append(Machine(passes, bound, forest, world, clock, options))
            for name, space in self.parts[-1].spaces.items():
                like = bound.arguments[name]
                bound.arguments[name] = shared(name, space, like.shape[1:], like.dtype)[: len(like)]
        self.exchange = traffic = _Traffic(layout, world, clock)
        traffic.parts = tuple(forest.exchange for forest in self.parts)

    def _layouts(self, rule: Combination, problem: Problem) -> list[Layout]:
        """The last are kept with the problem's layout, as tuning asks for them hundreds of times."""
        home, world = self.layout, self.world
        key = (rule.forests, self.options.seed if isinstance(rule.forests, int) else None)
        if not world.reduce(_laid_out.get(home, [None])[0] == key, min):
            _laid_out[home] = key, list(_lay_out(problem.graph, rule.forests, self.options.seed, home, world))
        self.clock.charge("setup")
        return _laid_out[home][1]

    def run_round(self, number: int, measuring: bool) -> None:
        for forest in self.parts:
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
        phases = sum(2 * len(forest.layout.phases) for forest in self.machine.parts)
        result.measurements["locality"]["phases_per_round"] += phases
        return result
