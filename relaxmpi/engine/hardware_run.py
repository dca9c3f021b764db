"""A run on a simulated machine: when it has converged or stalled, what it may claim, and what it has cost."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.engine import fields
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run, Working
from relaxmpi.engine.simulated import SimulatedMachine
from relaxmpi.hardware.costs import count_costs
from relaxmpi.hardware.links import MOVING, SENDS, STALE, STALE_LINKS
from relaxmpi.hardware.machine import Hardware
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Piece
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row, Rule

_FLOAT32_BITS = 16  # words up to this leave float32 room for exact sums over many neighbours
_PATIENCE = 100  # quiet rounds after which links that noise keeps from settling have stalled


def _suited(options: Options) -> Options:
    hardware: Hardware = options.hardware
    if hardware.clock and options.schedule not in (None, hardware.clock):
        raise InputError(f"the hardware's clock is {hardware.clock}, but the schedule is {options.schedule}")
    if options.keep not in (None, "last"):
        raise InputError(f"hardware returns its last round, so keep cannot be {options.keep!r}")
    wide = hardware.widest > _FLOAT32_BITS
    if wide and options.dtype is not None and np.dtype(options.dtype) == np.float32:
        raise InputError(f"words of {hardware.widest} bits need dtype float64")
    return replace(
        options,
        schedule=options.schedule or hardware.clock,
        keep=options.keep if options.stop is None else "last",
        dtype="float64" if wide else options.dtype,
    )


class HardwareRun(Run):
    machine_type = SimulatedMachine
    machine: SimulatedMachine

    def __init__(self, problem: Problem, rule: Rule, options: Options, world: World) -> None:
        self.hardware: Hardware = options.hardware
        with world.together():
            options = _suited(options)
        super().__init__(problem, rule, options, world)
        machine = self.machine
        machine.watches_links = bool(machine.channels) and self.tol is not None
        self.overlaps &= not machine.has_hidden_state  # the links must be looked at in the round that is tested
        if machine.alters and any("sum:lower_bound" in kernel.outputs for kernel in machine.steps[1]):
            self.rule = replace(self.rule, settled=None)  # it would stop by the bound

    def _start(self, init: Any) -> None:
        machine, hardware, continues = self.machine, self.hardware, self._continues(init)
        super()._start(init)
        same_problem = continues and (self.sound or not init.details.get("sound", True))
        # A set that is late or frozen still holds every solution's label. One that is corrupted may not.
        corrupted = hardware.bit_error_rate > 0 or "stuck_label" in machine.arguments
        self.sound &= not (corrupted or (machine.formats and self.rule.state != "set"))
        machine.switch_on(self.round, loaded=continues)
        if not same_problem or init.options.get("hardware") != hardware.described(brief=True):
            return
        cost = init.measurements["hardware"]["cost"]
        if cost["after_round"] + cost["rounds"] != self.round or init.options["schedule"] != self.schedule:
            return

        def piece_of(name: str) -> Piece:
            if name not in init.pieces:
                raise InputError(f"init was saved without its {name}: save its state, or pass its labels")
            return init.pieces[name]()  # type: ignore[no-any-return]

        machine.first_round = cost["after_round"]
        machine.restore_hidden(piece_of)
        for name in sorted({step.writes for step in self.rule.steps if step.scratch} & init.pieces.keys()):
            fields.restore(machine, name, init.pieces[name]())  # a processor that does not fire keeps sending it

    def _derived(self, row: Row) -> Row:
        if self.machine.alters:
            row.pop("lower_bound", None)
        return super()._derived(row)

    def _quiet_for(self, rounds: int, tol: float) -> bool:
        """No processor has changed, or would have if it had fired, in so many rounds."""
        if self.discrete:
            return self.round - self.last_change >= rounds
        for row in reversed(self.history.rows):
            if row["round"] <= self.round - rounds:
                return True
            if row.get("change", 0.0) > tol:
                break
        return False

    def _converged(self, tol: Any) -> str | None:
        machine, hardware = self.machine, self.hardware
        if not machine.has_hidden_state:
            return super()._converged(tol)
        if self.rule.settled is not None and (reason := self.rule.settled(self.history.rows, tol)) != "converged":
            return reason
        if "stuck_label" in machine.arguments and self.round < np.max(hardware.stuck_from):
            return None
        if self.rule.settled is None and not self._quiet_for(1, tol):
            return "stalled" if hardware.activity == 0 else None
        if machine.links_before is None:
            return super()._converged(tol)
        before, after = machine.links_before, machine.survey_links(in_flight=True)
        links = np.maximum(before, after)
        links[SENDS] = after[SENDS] - before[SENDS]
        links, limit = self.world.maximum(links), 0.0 if self.discrete else tol
        self.reductions += 1
        arriving = links[MOVING] > limit and hardware.loss < 1
        if links[STALE] <= limit and not arriving:
            return super()._converged(tol)
        silent = hardware.loss == 1 or (hardware.threshold is not None and not (arriving or links[SENDS]))
        noisy = hardware.bit_error_rate > 0 or (hardware.rounding == "random" and machine.narrows)
        patience = 1 if silent else _PATIENCE + machine.network.longest_delay + hardware.jitter
        return "stalled" if (silent or noisy) and self._quiet_for(patience, tol) else None

    def remembered(self) -> tuple[dict[str, Piece], dict[str, Any]]:
        pieces, values = super().remembered()
        pieces |= {name: piece() for name, piece in self.machine.export_hidden(copy=False).items()}
        return pieces, values | {"hardware": [self.machine.first_round, self.machine.last_round]}

    def recall(self, pieces: dict[str, Piece], values: dict[str, Any]) -> None:
        super().recall(pieces, values)
        self.machine.first_round, self.machine.last_round = values["hardware"]
        self.machine.restore_hidden(pieces.__getitem__)

    def _report_on_hardware(self) -> dict[str, Any]:
        machine, network = self.machine, self.machine.network
        firings = None if machine.firing is None else machine.firing.firings
        rounds = machine.first_round, machine.last_round
        found: dict[str, Any] = {"cost": count_costs(machine.design, network, machine.channels, firings, *rounds)}
        found["needs"] = machine.needs
        found["formats"] = {name: fixed.described() for name, fixed in machine.formats.items()}
        found["faults"] = network.failed_by(machine.last_round)
        if machine.channels:
            stale = int(machine.survey_links(in_flight=False)[STALE_LINKS])
            found["stale_links"] = self.world.reduce(stale, int.__add__)
        if network.array is not None:
            found["array"] = network.described_array()
        return {name: part for name, part in found.items() if part != {}}

    def result(self, *, snapshot: bool = False) -> Result:
        result = super().result(snapshot=snapshot)
        with Working(self):
            result.measurements["hardware"] = self._report_on_hardware()
        if self.machine.last_round == self.round:  # else it has settled, and the links hold nothing of their own
            result.pieces |= self.machine.export_hidden(copy=snapshot)
        return result
