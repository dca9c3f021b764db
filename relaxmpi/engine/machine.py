"""One rank's processors for one rule: their fields, their kernels, and visits with exchanges between them."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine import offers, passes, prefetch, template
from relaxmpi.engine.clock import Clock
from relaxmpi.engine.exchange import Exchange
from relaxmpi.engine.inputs import Inputs
from relaxmpi.engine.options import Options
from relaxmpi.engine.tally import Tally
from relaxmpi.hardware.design import Design
from relaxmpi.hardware.operations import Polynomial, count_operations
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.parallel.layout import Layout, Phase
from relaxmpi.parallel.world import World
from relaxmpi.rules.processor import Node
from relaxmpi.rules.records import Records
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.site import Build, Site
from relaxmpi.vector.code import Code
from relaxmpi.vector.kernel import Arguments, Kernel, aligned_zeros
from relaxmpi.vector.sets import set_storage
from relaxmpi.vector.traces import StoredTraces

NodeType = Callable[[Code, Build, Site], Node]
_traced: dict[Hashable, Kernel] = StoredTraces()
_counted: WeakKeyDictionary[Kernel, dict[Hashable, Polynomial]] = WeakKeyDictionary()


class Machine:
    """Everything here is collective."""

    has_hidden_state = False  # besides the fields, such as messages under way
    parts: Sequence[Machine] = ()  # other machines that run in each of its rounds

    def __init__(
        self, rule: Rule, inputs: Inputs, layout: Layout, world: World, clock: Clock, options: Options
    ) -> None:
        self.rule, self.layout, self.world, self.clock, self.options = rule, layout, world, clock, options
        self.problem, self.build, self.arguments = inputs.problem, inputs.build, inputs.arguments
        self.criteria: dict[str, dict[str, Any]] | None = None  # those of Ullman's that no round changes
        self.exchange, self.tally = Exchange(layout, world, clock), Tally(self.arguments)
        self.spaces = dict.fromkeys(["labels", "state", *(step.writes for step in rule.steps)], "node")
        if rule.messages:
            self.spaces |= {"messages": rule.messages} | ({"member_messages": "member"} if layout.hyperedge_ids else {})
        self.arguments.update(layout.arguments | prefetch.hints(layout))
        self.arguments.update({f"param.{name}": value for name, value in rule.params.items()})
        self.arguments.update(
            {"visits": layout.everything, "visit_count": 0, "phase": 0, "round": 0, "step": 0, "seed": 0}
        )
        self._kernels: dict[Hashable, Kernel] = {}  # traces that hold for this run only
        self._passes: dict[passes.Pass, Kernel] = {}
        self._prepared: dict[Kernel, tuple[dict[str, str], dict[str, NDArray[Any]]]] = {}
        self._visits: dict[int, Arguments] = {}  # by the id of the array that each keeps alive
        with world.together():
            self._allocate()
        clock.charge("compile")

    def _empty_field(self, name: str) -> NDArray[Any]:
        m, kind = self.build.labels, {"labels": "label", "state": self.rule.state}.get(name, "vector")
        dtype, words = set_storage(m)
        rows = {"label": ((), np.min_scalar_type(m - 1)), "set": ((words,), dtype), "vector": ((m,), self.build.dtype)}
        return aligned_zeros((self.layout.size(self.spaces[name]), *rows[kind][0]), rows[kind][1])

    def _allocate(self) -> None:
        """Only fields that neighbours read are exchanged, and only they need a second buffer in lockstep."""
        doubled = [name for name in self.spaces if name != "labels"] if self.build.schedule == "lockstep" else []
        self.arguments.update({name: self._empty_field(name) for name in self.spaces})
        self.arguments.update({f"next.{name}": self.arguments[name] for name in doubled})
        self._offering = self._allocate_offers()
        self._signature = self.arguments.signature()
        self.clock.charge("setup")
        self._trace_rule()
        heard = set().union(*(kernel.heard for kernel in (*self.steps[0], *self.steps[1], self.observer)))
        self.shared = [name for name, space in self.spaces.items() if space != "node" or name in heard]
        self.arguments.update({f"next.{name}": self._empty_field(name) for name in doubled if name in self.shared})

    def _allocate_offers(self) -> str | None:
        """Not on hardware, where each link may hold another state."""
        table, nodes = self.build.table, self.layout.local_nodes
        if self.options.hardware or not offers.are_worthwhile(self.rule, self.problem, self.build.schedule):
            return None
        if table.sets or table.scope not in ("symmetric", "shared"):
            return None
        vectors = aligned_zeros((nodes, table.sides, self.build.labels), self.build.dtype)
        self.arguments.update({"offers": vectors, "local_nodes": nodes})
        return self.rule.offers

    def _make_offers(self) -> None:
        key = ("offers", build := replace(self.build, offers=self._offering), self._signature)
        if key not in _traced:
            _traced[key] = offers.trace(build, self.arguments)
        self._ready(kernel := _traced[key])
        kernel(self.arguments)

    def _trace_rule(self) -> None:
        """`steps[measuring]` has a kernel for each step."""
        self.steps = [
            [self._trace(passes.Update(s.function, s.writes), True, measuring, s.backward) for s in self.rule.steps]
            for measuring in (False, True)
        ]
        self.observer = self._trace(passes.Observe(self.rule.observe, self.rule.form))

    def _trace(
        self, work: passes.Pass, ordered: bool = False, measuring: bool = True, backward: bool = False
    ) -> Kernel:
        return self._trace_for(Node, self._signature, work, ordered, measuring, backward)

    def _trace_for(
        self,
        node_type: NodeType,
        signature: Hashable,
        work: passes.Pass,
        ordered: bool,
        measuring: bool,
        backward: bool,
    ) -> Kernel:
        ideal = node_type is Node
        build = replace(self.build, measuring=measuring, backward=backward, ideal=ideal, offers=self._offering)

        def body(code: Code, site: Site) -> Records:
            node = node_type(code, build, site)
            work(node)
            return node.records

        key = (work, node_type, build, ordered, self.layout.wiring, signature)
        kernels = _traced if work.reusable and self.rule.compiled else self._kernels
        if key not in kernels:
            try:
                kernels[key] = template.trace(body, build, self.layout.wiring, self.arguments, ordered=ordered)
            except Exception as error:
                raise _mistake(self.rule, error) from error
        return kernels[key]

    @cached_property
    def design(self) -> Design:
        """Not collective."""
        first, *others = steps = self.steps[0]
        known, sizes = _counted.setdefault(first, {}), [group.size for group in self.problem.hyperedges]
        if (key := tuple(others)) not in known:
            known[key] = count_operations(self.rule, self.build, self.arguments.values, sizes)
        return Design(self.problem, self.rule, self.build, steps, known[key])

    def _ready(self, kernel: Kernel) -> dict[str, str]:
        """Before each step or pass. Returns the argument that takes the new values of each shared field written."""
        if kernel not in self._prepared:
            written = {n: key for n in self.shared for key in (n, f"next.{n}") if key in kernel.written}
            self._prepared[kernel] = written, self.tally.outputs_of(kernel)
            # Rank 0 compiles first, so that the others find the kernel in the cache.
            for my_turn in (self.world.rank == 0, True) if self.rule.compiled else ():
                with self.world.together():
                    if my_turn and kernel.entry is None:
                        kernel.link()
            self.clock.charge("compile")
        written, outputs = self._prepared[kernel]
        self.tally.used.update(outputs)
        if self._offering and "offers" in kernel.names and "offers" not in kernel.written:
            self._make_offers()
        return written

    def _visit(self, kernel: Kernel, visits: Ids) -> None:
        if len(visits):
            if id(visits) not in self._visits:
                self._visits[id(visits)] = Arguments({"visits": visits, "visit_count": len(visits)})
            self.arguments.adopt(self._visits[id(visits)])
            kernel(self.arguments) if self.rule.compiled else kernel.interpret(self.arguments)

    def _swap(self, written: dict[str, str]) -> None:
        for name, key in written.items():
            if name != key:
                self.arguments.swap(name, key)

    def run_round(self, number: int, measuring: bool) -> None:
        self.arguments["round"] = number
        for position, kernel in enumerate(self.steps[measuring]):
            written = self._ready(kernel)
            self.arguments["step"] = position
            for phase in reversed(self.layout.phases) if self.rule.steps[position].backward else self.layout.phases:
                self._run_phase(kernel, position, phase, written)
            self._swap(written)

    def _run_phase(self, kernel: Kernel, step: int, phase: Phase, written: dict[str, str]) -> None:
        arguments, exchange = self.arguments, self.exchange
        arguments["phase"] = phase.number
        moving = exchange.moving(written, self.spaces, arguments, phase.number, self.rule.steps[step].backward)
        self._visit(kernel, phase.boundary)
        if moving and self.options.overlap:
            self.clock.charge("compute")
            exchange.begin(moving)
        self._visit(kernel, phase.interior)
        self.clock.charge("compute")
        if moving:
            if not self.options.overlap:
                exchange.begin(moving)
            exchange.end(moving)

    def visit_all(self, work: passes.Pass | Kernel, phase: str) -> None:
        """One visit to every node, outside the schedule. `phase` is where its time is counted."""
        if not isinstance(work, Kernel) and work not in self._passes:
            self._passes[work] = self._trace(work)
        kernel = work if isinstance(work, Kernel) else self._passes[work]
        written = self._ready(kernel)
        self._visit(kernel, self.layout.everything)
        self._swap(written)
        self.clock.charge(phase)

    def refresh(self, field: str) -> None:
        """Bring all ghosts of a node field up to date."""
        if moving := self.exchange.moving({field: field}, {field: "node"}, self.arguments):
            self.exchange.begin(moving)
            self.exchange.end(moving)


def _mistake(rule: Rule, error: Exception) -> InputError:
    """An error raised while tracing, told at the innermost line outside the package."""
    frames = traceback.extract_tb(error.__traceback__)
    package = Path(__file__).parents[1]
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(package)]
    place = f" at {outside[-1].filename}, line {outside[-1].lineno} ({outside[-1].line})" if outside else ""
    cause = f"no field or input is named {error}" if isinstance(error, KeyError) else error
    return InputError(f"rule {rule.name}{place}: {cause}")
