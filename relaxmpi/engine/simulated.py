"""A `Machine` whose processors and links are those of an `rx.Hardware`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine import passes
from relaxmpi.engine.clock import Clock
from relaxmpi.engine.inputs import Inputs
from relaxmpi.engine.machine import Machine, NodeType
from relaxmpi.engine.options import Options
from relaxmpi.hardware.costs import check_limits
from relaxmpi.hardware.faults import Firing
from relaxmpi.hardware.links import Channel, Payload
from relaxmpi.hardware.machine import Hardware
from relaxmpi.hardware.network import Network, source_stride
from relaxmpi.hardware.node import Processor
from relaxmpi.hardware.ranges import choose_formats, keeps_probabilities, round_inputs
from relaxmpi.hardware.wiring import row_ids, row_phases
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.sources import Piece
from relaxmpi.parallel.hosts import host_memory
from relaxmpi.parallel.layout import Layout, Phase, Slots
from relaxmpi.parallel.pieces import fetch
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule, is_built_in
from relaxmpi.vector.kernel import Kernel

Probe = Callable[[int, int, bool], None]  # the step, the phase, and whether its visit is over


class SimulatedMachine(Machine):
    """The rule is traced for ideal processors first, which tells what it sends. Without effects, they run."""

    def __init__(
        self, rule: Rule, inputs: Inputs, layout: Layout, world: World, clock: Clock, options: Options
    ) -> None:
        self.hardware: Hardware = options.hardware
        self.alters = False  # the hardware can change a value
        self._rounded: dict[str, Any] = {}
        self._on_chip: set[Kernel] = set()
        super().__init__(rule, inputs, layout, world, clock, options)
        hardware = self.hardware
        self.design = replace(self.design, word_bits=hardware.word_bits, link_bits=hardware.link_bits)
        with world.together():
            self._check_rule()
        self.network = Network(hardware, inputs.problem, layout, world, options.seed)
        self.needs = check_limits(self.design, self.network)
        self.vectors = [name for name in self.spaces if name != "labels" and self.design.kind(name) == "vector"]
        self.formats = choose_formats(hardware, self.design, self.vectors, self.arguments, layout, world)
        self.channels: dict[str, Channel] = {}
        self.firing: Firing | None = None
        self.probe: Probe | None = None
        self.watches_links = False
        self.links_before: NDArray[np.float64] | None = None  # as `survey_links` found them before a measured round
        self.first_round = self.last_round = 0
        memory = host_memory() // world.ranks_on_host
        with world.together():
            self._equip(memory)
        clock.charge("setup")

    def _check_rule(self) -> None:
        hardware, name = self.hardware, self.rule.name
        effects = hardware.link_effects + hardware.clock_effects
        if effects and self.build.schedule == "sweep":
            other = "schedule lockstep or colored" if len(self.rule.schedules) > 1 else "a rule such as bp"
            raise InputError(f"a sweep takes word widths only, so rule {name} cannot have {effects[0]}: use {other}")
        if effects and self.rule.messages == "edge":
            raise InputError(f"rule {name} shares one vector per edge, so it cannot have {effects[0]}: use 'port'")
        floats = any(self.design.kind(field) == "vector" for field in self.design.heard)
        if hardware.bit_error_rate and floats and not (hardware.link_bits or hardware.word_bits):
            raise InputError(f"rule {name} sends real numbers, so bit_error_rate needs link_bits or word_bits")

    def _equip(self, memory: int) -> None:
        hardware, arguments, formats = self.hardware, self.arguments, self.formats
        self.narrows = narrow = any(formats.get(f"word.{name}") != formats.get(f"link.{name}") for name in self.vectors)
        linked = self.build.schedule != "sweep" and self.rule.messages != "edge"
        for name, fixed in formats.items():
            arguments.update(fixed.arguments(name))
        if formats and hardware.rounding == "random":
            arguments.update({f"keys.{n}": row_ids(self.layout, self.spaces[n]) for n in {"state", *self.vectors}})
        if hardware.link_effects or (narrow and linked):
            self._connect(memory)
        elif narrow:
            arguments["narrow_links"] = 1
        if hardware.clock_effects:
            self.firing = Firing(hardware, self.network.processors, self.network.failures, self.options.seed)
            arguments["status"] = self.firing.status
        if hardware.has("stuck") and hardware.stuck_label is not None:
            arguments["stuck_label"] = hardware.stuck_label
        self._rounded = round_inputs(arguments, formats, self.build.dtype, hardware.rounding)
        self.has_hidden_state = bool(self.channels or self.firing)
        self.alters = bool(formats) or self.has_hidden_state
        if self.alters:
            self._trace_rule()

    def _connect(self, memory: int) -> None:
        network, hardware, colored = self.network, self.hardware, self.build.schedule == "colored"
        self.arguments.update(network.wiring.arguments)
        if network.routes is not None:
            self.arguments["on_chip"] = np.zeros(network.wiring.registers, np.bool_)
            self.arguments["on_chip"][network.wires.row] = network.routes.hops == 0
        observed = self.observer.heard if self._observes_on_chip else set()
        heard = observed.union(self.design.heard, *(kernel.heard for kernel in self.steps[1]))
        for field in (name for name in self.shared if name in heard and name != "labels"):
            like, kind, wire = self.arguments[field], self.design.kind(field), self.formats.get(f"link.{field}")
            bits = {"label": self.design.bits(field), "set": 8 * like.itemsize}.get(kind, wire.bits if wire else 0)
            words, flipped = int(np.prod(like.shape[1:])), bits * (hardware.bit_error_rate > 0)
            payload = Payload(field, kind, self.build.labels, words, flipped, source_stride(field), hardware.rounding)
            shared: dict[str, Any] = {"seed": self.options.seed}
            if f"keys.{field}" in self.arguments:
                shared["row_keys"] = self.arguments[f"keys.{field}"]
            if colored:
                shared["phases"] = network.of_writers(field, row_phases(self.layout))
            if hardware.threshold is not None and hardware.has("dead"):
                shared["dies"] = network.of_writers(field, network.failures["dead"])
            sizes = network.wiring.registers, network.longest_delay
            runs, steps = network.runs(field, colored), self.design.writers(field)
            self.channels[field] = Channel(payload, like, wire, runs, steps, *sizes, hardware, shared)
            if (memory := memory - self.channels[field].queue.nbytes) < 0:
                raise InputError(
                    f"the queues for delays of {self.channels[field].depth - 1} rounds need"
                    f" {self.channels[field].queue.nbytes / 1e9:.3g} GB on a rank: use narrower words or more hosts"
                )
            self.arguments[f"heard.{field}"] = self.channels[field].heard

    @property
    def _observes_on_chip(self) -> bool:
        """Measurements are taken from outside, on the true problem. But a user's observer may choose the label."""
        return self.rule.observe is not None and not is_built_in(self.rule.observe)

    def _node_type(self, work: passes.Pass) -> NodeType | None:
        chooses = isinstance(work, passes.Observe) and self._observes_on_chip
        if not self.alters or not (chooses or isinstance(work, passes.Start | passes.Update)):
            return None
        return Processor(self.hardware.rounding, keeps_probabilities(self.rule), isinstance(work, passes.Start))

    @contextmanager
    def _inputs_rounded(self) -> Iterator[None]:
        given = {name: self.arguments[name] for name in self._rounded}
        self.arguments.update(self._rounded)
        yield
        self.arguments.update(given)

    def _trace(
        self, work: passes.Pass, ordered: bool = False, measuring: bool = True, backward: bool = False
    ) -> Kernel:
        node_type = self._node_type(work)
        if node_type is None:
            return super()._trace(work, ordered, measuring, backward)
        with self._inputs_rounded():
            kernel = self._trace_for(node_type, self.arguments.signature(), work, ordered, measuring, backward)
        self._on_chip.add(kernel)
        return kernel

    def _visit(self, kernel: Kernel, visits: Ids) -> None:
        if not self._rounded or kernel not in self._on_chip:
            return super()._visit(kernel, visits)
        with self._inputs_rounded():
            return super()._visit(kernel, visits)

    def switch_on(self, number: int, *, loaded: bool) -> None:
        """After the start or, if `loaded`, after an earlier result: every link holds its sender's value."""
        self.first_round = self.last_round = number
        for name in self.vectors:
            word, array = self.formats.get(f"word.{name}"), self.arguments[name]
            first = array[:1]
            if word and (loaded or (name != "state" and (word.rounded(first, array.dtype) != first).any())):
                array[...] = word.rounded(array, array.dtype)
        for field, channel in self.channels.items():
            channel.prime(self.arguments[field], number)
        self.clock.charge("setup")

    def run_round(self, number: int, measuring: bool) -> None:
        if measuring and self.watches_links:
            self.links_before = self.survey_links(in_flight=True)
            self.clock.charge("measure")
        if self.firing is not None:
            self.firing.begin(number)
        # Both ends overwrite a shared vector, so it has settled when a whole round leaves it as it was.
        before = (
            self.arguments["messages"].copy() if measuring and self.alters and self.rule.messages == "edge" else None
        )
        super().run_round(number, measuring)
        self.last_round = number
        if before is not None:
            after = self.arguments["messages"]
            moved = after != before
            self.tally.raise_peak("change", np.abs(after[moved] - before[moved]).max(initial=0))

    def _run_phase(self, kernel: Kernel, step: int, phase: Phase, written: dict[str, str]) -> None:
        if self.probe is not None:
            self.probe(step, phase.number, False)
        super()._run_phase(kernel, step, phase, written)
        for field in written.keys() & self.channels.keys():
            if step in self.channels[field].steps:
                self.channels[field].transmit(
                    self.arguments[written[field]], self.arguments["round"], step, phase.number
                )
        self.clock.charge("compute")
        if self.probe is not None:
            self.probe(step, phase.number, True)

    def survey_links(self, *, in_flight: bool) -> NDArray[np.float64]:
        """Not collective. The parts of `Channel.survey`, over all fields."""
        found = np.array([channel.survey(self.last_round, in_flight=in_flight) for channel in self.channels.values()])
        found = found.reshape(-1, 4)
        return np.concatenate([found[:, :2].max(axis=0, initial=0), found[:, 2:].sum(axis=0)])

    def _hidden(self) -> Iterator[tuple[str, str, NDArray[Any]]]:
        """What the hardware holds besides the rule's fields: a name, a space, and rows in it."""
        if self.firing is not None:
            yield "hardware.firings", "node", self.firing.firings
        for field, channel in self.channels.items():
            yield f"hardware.heard.{field}", "link", channel.heard
            for name, array in channel.by_sender.items():
                yield f"hardware.{name}.{field}", self.spaces[field], array

    def _slots(self, space: str) -> tuple[int, Slots]:
        """The space's size on all ranks, and its rows here."""
        if space == "link":
            return self.network.wiring.total, self.network.wiring.slots
        size = int(np.prod(self.layout.global_shape(space)))
        if space != "node":
            return size, self.layout.slots(space)
        owned = np.zeros(self.layout.local_nodes, np.bool_)
        self.layout.own(owned)[...] = True
        return size, Slots(np.arange(len(owned)), row_ids(self.layout), owned)

    def export_hidden(self, *, copy: bool) -> dict[str, Callable[[], Piece]]:
        def piece(space: str, array: NDArray[Any]) -> Piece:
            size, slots = self._slots(space)
            return Piece((size,), slots.ids[slots.owned], array[slots.rows[slots.owned]])

        return {name: cache(partial(piece, space, a.copy() if copy else a)) for name, space, a in self._hidden()}

    def restore_hidden(self, piece_of: Callable[[str], Piece]) -> None:
        for name, space, array in self._hidden():
            with self.world.together():
                piece, (size, slots) = piece_of(name), self._slots(space)
                if (*piece.shape, *piece.row) != (size, *array.shape[1:]):
                    raise InputError(f"init has {name} of another shape: pass its labels to start from them")
            array[slots.rows] = fetch(self.world, piece, slots.ids)
