"""Vectors for a test bench: what chosen processors hold, hear and send, round by round, as whole numbers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.hardware_run import HardwareRun
from relaxmpi.engine.options import Options
from relaxmpi.engine.start import rule_for_machine
from relaxmpi.hardware.design import MESSAGES
from relaxmpi.hardware.machine import Hardware
from relaxmpi.hardware.node import FIRES
from relaxmpi.hardware.wiring import row_ids, row_phases
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.sheets import write_csv
from relaxmpi.parallel.world import World, world_of
from relaxmpi.report.study import check_no_study, write_study
from relaxmpi.solvers.catalog import check_fit, find
from relaxmpi.solvers.plan import Plan
from relaxmpi.studies.nodes import node_id
from relaxmpi.vector.sets import unpack_sets

__all__ = ["bench_vectors"]
Line = tuple[Any, ...]
_MOST_NODES = 4096


@dataclass(frozen=True)
class _Port:
    """One link into a node. A hyperedge of k nodes gives each of them k - 1."""

    number: int
    link: int  # among the network's wires
    edge: int  # or hyperedge, among those of its size
    size: int  # 2 for an edge
    end: int  # the node's place in it
    sent_row: int  # of the node's own message


@dataclass(frozen=True)
class _Tap:
    node: int
    row: int
    phase: int
    ports: list[_Port]


class _Bench:
    def __init__(self, run: HardwareRun, nodes: list[int]) -> None:
        self.run, self.machine, self.network = run, run.machine, run.machine.network
        machine, rows = self.machine, self.network.own_rows()
        if machine.build.schedule == "sweep" or run.rule.messages == "edge":
            raise InputError(
                f"rule {run.rule.name} runs as a sweep, which has no ports to watch: use lockstep or colored"
            )
        if machine.vectors and machine.hardware.word_bits is None:
            raise InputError(f"rule {run.rule.name} keeps real numbers, so its vectors need word_bits")
        self.position = np.argsort(row_ids(machine.layout)[rows])  # of each node among the inputs
        phases = row_phases(machine.layout) if machine.build.schedule == "colored" else 0 * row_ids(machine.layout)
        chosen = rows[self.position[nodes]].tolist()
        links = np.flatnonzero(np.isin(self.network.wires.receiver, chosen))
        self.taps = [_Tap(n, r, int(phases[r]), self._ports(links, r)) for n, r in zip(nodes, chosen, strict=True)]
        self.lines: list[Line] = []

    def _ports(self, links: NDArray[Any], row: int) -> list[_Port]:
        """In the order in which a rule folds them: edges by direction, incoming first, and then hyperedges."""
        wiring, problem, own = self.network.wiring, self.run.problem, links[self.network.wires.receiver[links] == row]
        found = []
        for link in own[own < wiring.along_edges].tolist():
            end, edge = divmod(int(wiring.wires.key[link]), problem.graph.num_edges)
            sent_row = int(wiring.wires.message[link]) ^ 1  # an edge's two messages lie side by side
            found.append((link, edge, 2, end, sent_row))
        found.sort(key=lambda port: (bisect_right(problem.graph.edge_starts, port[1]), -port[3], port[1]))
        for group in problem.hyperedges:
            size, first_row = group.size, self.machine.layout.arguments[f"first_row{group.size}"]
            seats = (wiring.wires.row[own] - wiring.arguments[f"first_link{size}"]) // (size - 1)
            for link, seat in zip(own.tolist(), seats.tolist(), strict=True):
                if 0 <= seat < group.nodes.size:
                    found.append((link, seat // size, size, seat % size, first_row + seat))
        return [_Port(number, *rest) for number, rest in enumerate(found)]

    def port_rows(self) -> Iterator[dict[str, Any]]:
        ids, wires, routes = row_ids(self.machine.layout), self.network.wires, self.network.routes
        for tap in self.taps:
            for port in tap.ports:
                row = {"node": tap.node, "port": port.number, "neighbor": int(ids[wires.sender[port.link]])}
                row |= {"edge": port.edge, "members": port.size, "end": port.end}
                yield row | ({} if routes is None else {"hops": int(routes.hops[port.link])})

    def _whole(self, values: Any, kind: str) -> list[int]:
        values, fixed = np.asarray(values).reshape(-1), self.machine.formats.get(f"input.{kind}")
        if fixed is not None:
            values = fixed.levels(values.astype(self.machine.build.dtype), self.machine.hardware.rounding)
        elif not (np.isfinite(values) & (values == np.floor(values * 1.0))).all():
            raise InputError(f"the problem's {kind} are not whole numbers, so its vectors need input_bits")
        return list(values.astype(np.int64).tolist())

    def constants(self) -> Iterator[Line]:
        arguments, terms, m = self.machine.arguments, self.run.inputs.terms, self.run.problem.num_labels
        pair, starts = terms.pair.dense(m), self.run.problem.graph.edge_starts
        unary = arguments["unary"].reshape(self.run.problem.num_nodes, -1)
        for tap in self.taps:
            own = unary[self.position[tap.node]]
            found: list[Any] = [("unary", None, unpack_sets(own, m) if self.machine.build.table.sets else own)]
            for port in tap.ports:
                if port.size == 2:
                    table = (pair.backward() if port.end else pair.values)[pair.numbers(np.array(port.edge), starts)]
                    weight = arguments["weights"][port.sent_row // 2] if "weights" in arguments else None
                else:
                    group = next(group for group in terms.hyperedges if group.size == port.size)
                    table, weight = group.tables[group.numbers[port.edge]], group.weights[port.edge]
                found += [("tables", port.number, table)] + [("weights", port.number, weight)] * (weight is not None)
            for kind, number, values in found:
                yield from ((tap.node, kind, number, *entry) for entry in enumerate(self._whole(values, kind)))

    def _words(self, field: str, words: NDArray[Any], on_link: bool) -> list[int]:
        fixed = self.machine.formats.get(f"{'link' if on_link else 'word'}.{field}")
        if self.machine.design.kind(field) == "set":
            words = unpack_sets(words, self.machine.build.labels)
        elif fixed is not None:
            words = words.astype(np.int64) + fixed.lowest if on_link else fixed.levels(words)
        return list(np.asarray(words).reshape(-1).astype(np.int64).tolist())

    def _note(self, tap: _Tap, step: Any, signal: str, field: Any, port: Any, values: list[int]) -> None:
        self.lines += [(self.run.round, step, tap.node, signal, field, port, *entry) for entry in enumerate(values)]

    def _wired(self, field: str, port: _Port) -> bool:
        routes = self.network.routes
        return field in self.machine.channels and (routes is None or bool(routes.hops[port.link]))

    @staticmethod
    def _carrying(field: str, tap: _Tap) -> list[_Port]:
        return [port for port in tap.ports if field not in MESSAGES or (port.size == 2) == (field == "messages")]

    def _note_inputs(self, tap: _Tap, step: int) -> None:
        machine, firing = self.machine, self.machine.firing
        self._note(tap, step, "fires", None, None, [int(firing is None or firing.status[tap.row] == FIRES)])
        for field in machine.design.heard:
            for port in self._carrying(field, tap):
                wired = self._wired(field, port)
                array = machine.channels[field].heard if wired else machine.arguments[field]
                row = (self.network.wires.row if wired else self.network.sources(field))[port.link]
                self._note(tap, step, "in", field, port.number, self._words(field, array[row], wired))

    def _note_stored(self, tap: _Tap, step: int | None, field: str, array: NDArray[Any]) -> None:
        ports = self._carrying(field, tap)
        for number, row in [(p.number, p.sent_row) for p in ports] if field in MESSAGES else [(None, tap.row)]:
            self._note(tap, step, "stored", field, number, self._words(field, array[row], False))

    def _note_outputs(self, tap: _Tap, step: int) -> None:
        machine, number = self.machine, self.run.round
        for field in (name for name in machine.spaces if step in machine.design.writers(name)):
            array = machine.arguments[f"next.{field}" if f"next.{field}" in machine.arguments else field]
            self._note_stored(tap, step, field, array)
            if field not in machine.design.heard or self.network.failures["dead"][tap.row] <= number:
                continue
            for port in self._carrying(field, tap):
                row, wired = port.sent_row if field in MESSAGES else tap.row, self._wired(field, port)
                words = machine.channels[field].on_wire(number, step, row) if wired else array[row]
                if words is not None:
                    self._note(tap, step, "out", field, port.number, self._words(field, words, wired))

    def _probe(self, step: int, phase: int, done: bool) -> None:
        for tap in (tap for tap in self.taps if tap.phase == phase):
            (self._note_outputs if done else self._note_inputs)(tap, step)

    def signals(self) -> Iterator[Line]:
        self.machine.probe = self._probe
        for tap in self.taps:
            for field in (name for name in self.machine.spaces if name != "labels"):
                self._note_stored(tap, None, field, self.machine.arguments[field])
        while self.run.stop_reason is None:
            self.run.advance()
            yield from self.lines
            self.lines = []


def _write(problem: Problem, rule: Any, nodes: Sequence[Any], out: Path, options: Options, details: Any) -> None:
    ids = list(dict.fromkeys(node_id(problem, node) for node in nodes))
    if not 1 <= len(ids) <= _MOST_NODES:
        raise InputError(f"choose 1 to {_MOST_NODES} nodes, not {len(ids)}")
    chosen = find(rule)
    if isinstance(chosen, Plan):
        if chosen.local_rule is None:
            raise InputError(f"rule {chosen.name} is a plan of several runs, but a processor runs one local rule")
        chosen = rule_for_machine(chosen.local_rule(problem), options)
    check_fit(chosen, problem)
    run = HardwareRun(problem, chosen, options, World())
    bench = _Bench(run, ids)
    constants = list(bench.constants())
    out.mkdir(parents=True, exist_ok=True)
    write_csv(
        out / "signals.csv", ("round", "step", "node", "signal", "field", "port", "word", "value"), bench.signals()
    )
    write_csv(out / "constants.csv", ("node", "constant", "port", "word", "value"), constants)
    details |= {"rule": chosen.name, "params": dict(chosen.params), "rounds": run.round, "seed": options.seed}
    details |= {"schedule": run.schedule, "hardware": run.hardware.described(brief=True)}
    details["formats"] = {name: fixed.described() for name, fixed in run.machine.formats.items()}
    write_study(
        out, "vectors", f"Test-bench vectors of {chosen.name}", list(bench.port_rows()), table="ports.csv", **details
    )


def bench_vectors(
    problem: Problem,
    rule: Any,
    nodes: Sequence[Any],
    out: str | PathLike[str],
    *,
    hardware: Any = None,
    rounds: int = 10,
    seed: int = 0,
    force: bool = False,
    **details: Any,
) -> None:
    """Write constants.csv, ports.csv and signals.csv for these nodes. Rank 0 makes the run by itself."""

    def write() -> None:
        if not isinstance(rounds, Integral) or rounds < 1:
            raise InputError(f"rounds must be a whole number, 1 or more, not {rounds!r}")
        check_no_study(Path(out), force)
        options = Options(max_rounds=rounds, tol=None, seed=seed, hardware=hardware or Hardware())
        _write(problem, rule, nodes, Path(out), options, details)

    world_of().on_root(write)
