"""One run of one rule: start, rounds, stopping, and the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter
from typing import Any

from relaxmpi.engine import beginning, fields, history, passes
from relaxmpi.engine.bindings import RuleInputs
from relaxmpi.engine.clock import Clock
from relaxmpi.engine.cycles import Cycles
from relaxmpi.engine.fitting import fitted
from relaxmpi.engine.history import History, is_measured
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.measurements import measure_run
from relaxmpi.engine.options import Options
from relaxmpi.engine.stopping import Criteria
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Piece
from relaxmpi.parallel.deal import deal
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.world import World
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Row, Rule, is_built_in

_COUNTERS = ("broadcasts", "broadcast_bytes", "step")  # of controls; a run goes on from those of its `init`


class Working:
    """If this rank alone fails in here, others wait for its halo, so it stays marked as busy."""

    def __init__(self, run: Run) -> None:
        self.world, self.close = run.world, run.close

    def __enter__(self) -> None:
        self.world.busy = True

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self.world.busy = error is not None and getattr(error, "shared_by", None) is not self.world
        if isinstance(error, Exception):
            self.close()


class Run:
    """All ranks make one, call `advance` until there is a `stop_reason`, take the `result`, and `close` it."""

    machine_type = Machine

    def __init__(self, problem: Problem, rule: Rule, options: Options, world: World) -> None:
        self.given, self.options, self.world, self.clock = problem, options, world, Clock()
        with world.together():
            if options.hardware is not None and rule.control is not None:
                rule = replace(rule, control=rule.control.on_hardware())
            self.rule = rule = fitted(rule, problem)
            self.control = rule.control or Control()
            self.problem, self.options = problem, options = self.control.prepare(problem, options)
            self.schedule, self.criteria = options.schedule or rule.schedules[0], Criteria(rule, options)
            if self.schedule not in rule.schedules:
                raise InputError(
                    f"rule {rule.name} takes schedule {' or '.join(rule.schedules)}, not {self.schedule!r}"
                )
            self.partition = checked_partition(problem.graph, options.partition, world.size)
        layout = deal(problem, self.schedule, self.partition, world)
        self.inputs = RuleInputs(problem, rule, layout, world, self.schedule, options.dtype)
        with world.together():
            self.inputs.bind_extras(rule, options.truth)
            self.control.bind(self.inputs)
        self.machine = self.machine_type(rule, self.inputs, layout, world, self.clock, options)
        self.machine.arguments.update({"seed": options.seed, "param.evaluation.agreement": self.criteria.agreement})
        self.tol = rule.tol if options.tol == "auto" else options.tol
        if self.tol is None and options.tol == "auto" and self.criteria.stops:
            self.tol = 0.0
        watched = options.truth is not None or self.criteria.measures != {"last"}
        self.measure_every = options.measure_every or (1 if watched else None)
        self.max_rounds = rule.max_rounds if options.max_rounds is None else options.max_rounds
        self.shows_progress = world.reduce(options.progress is not None, max)
        # Labels and sets reach a fixed point exactly, so the rounds that changed something can be counted.
        self.discrete = rule.state != "vector" and rule.messages is None
        self.round = self.reductions = 0
        self.history, self.cycles = History(), Cycles()
        self.best: tuple[Row, dict[str, Callable[[], Piece]]] | None = None  # under `keep`: a round and its fields
        self.counters: dict[str, float] = {}  # of the rule's control, alike on all ranks
        self.sound = True  # the state follows from this problem alone, so an empty set proves something
        self.stop_reason: str | None = None
        # An overlapped test is read a round late. If it says stop, one more round is measured, and is the last.
        may_lag = (
            (self.measure_every or history.SPARSE_EVERY) > 2
            and self.criteria.keep == "last"
            and options.hardware is None
        )
        self._size = problem.num_nodes * problem.num_labels
        self.overlaps = may_lag and self._size > history.OVERLAPPED
        self.awaited: Callable[[], Row] | None = None  # the measurements that are still being combined
        self.closing: str | None = None  # the stop reason of a run that is making its last round
        self.late = False  # at the last measurement, some rank was past the time limit
        self._failure: Exception | None = None  # of `progress` on rank 0, told to the others by the next reduction
        with Working(self):
            self.control.start(self)
            self._start(options.init)
            done = options.init.rounds if self._continues(options.init) else 0
            self.last_round, self.last_change = done + self.max_rounds, self.round
            row = self._arrived(self._measure())
            if self.history.rows:
                self.history.rows[-1] |= {name: row[name] for name in row.keys() - {"flips"}}
            else:
                self.history.rows.append(row | {"flips": 0})
            if self.criteria.measures != {"last"}:
                with world.together():
                    self.criteria.check(row)
                self._keep_if_best()
        if self.round == self.last_round:
            self.stop_reason = "max_rounds"

    def _start(self, init: Any) -> None:
        if not self._continues(init):
            beginning.afresh(self.machine, init)
            self.sound = init is None
            return
        same = beginning.from_result(self.machine, init, self.given)
        self.round = init.details.get("kept_round", init.rounds)  # the rounds after a kept one are made again
        self.counters |= {name: init.details[name] for name in _COUNTERS if name in init.details}
        self.history = History({name: column[: self.round + 1] for name, column in init.history.items()})
        self.sound = same and init.details.get("sound", True)
        if not same:
            self.history.rows = [{"round": self.round}]

    def _continues(self, init: Any) -> bool:
        return beginning.continues(self.rule, init, self.given)

    def _measure(self) -> Callable[[], Row]:
        """The energy is the objective of rules on costs. For other rules it is taken only at the end."""
        machine = self.machine
        machine.visit_all(machine.observer, "measure")
        if self.rule.form == "costs" or self.criteria.keep != "last":
            self._survey_energy("measure")
        if "evaluation" in self.criteria.measures:
            machine.refresh("labels")
            machine.visit_all(passes.Survey(passes.evaluation), "measure")
        self.control.measure(self)
        limit = self.options.time_limit
        late = limit is not None and perf_counter() - self.clock.started > limit
        return self._collect(last_change=self.last_change, late=late, failed=self._failure is not None)

    def _survey_energy(self, phase: str) -> None:
        self.machine.refresh("labels")
        self.machine.visit_all(passes.Survey(passes.energy), phase)

    def _collect(self, **peaks: int) -> Callable[[], Row]:
        self.reductions += 1
        number, collected = self.round, self.machine.tally.begin_collecting(self.world, peaks)
        return lambda: {"round": number, **collected()}

    def _arrived(self, awaited: Callable[[], Row]) -> Row:
        """Wait for a reduction, and take out of it what is the run's own business."""
        row = awaited()
        self.clock.charge("wait")
        if "last_change" in row:
            self.last_change, self.late = int(row.pop("last_change")), bool(row.pop("late"))
        if row.pop("failed", False):
            with self.world.together():
                if self._failure is not None:
                    raise self._failure
        if "energy" in row and self.rule.form == "costs":
            row.setdefault("objective", row["energy"])
        return self._derived(row)

    def _derived(self, row: Row) -> Row:
        if unmet := history.derive(row, self.problem.num_nodes):
            with self.world.together():
                raise InputError(f"rule {self.rule.name}: {unmet}")
        return row

    def _keep_if_best(self) -> None:
        row, keep, score = self.history.rows[-1], self.criteria.keep, self.criteria.score
        if keep == "score" and keep not in row:  # only some rounds are scored
            return
        if keep != "last" and (self.best is None or score(row, keep) > score(self.best[0], keep)):
            self.best = row, fields.export(self.machine, copy=True)

    def remembered(self) -> tuple[dict[str, Piece], dict[str, Any]]:
        """For a checkpoint: what spans rounds, besides the fields and the history."""
        row, pieces = self.best or (None, {})
        values: dict[str, Any] = {"best": row, "states": list(self.cycles.states.items()), "counters": self.counters}
        values |= {"awaited": self.awaited and self.awaited(), "closing": self.closing}
        return {f"best.{name}": piece() for name, piece in pieces.items()}, values

    def recall(self, pieces: dict[str, Piece], values: dict[str, Any]) -> None:
        """Collective. Take back what was `remembered`, perhaps on other ranks."""
        self.cycles.states, self.counters = dict(values["states"]), values["counters"]
        self.awaited, self.closing = values["awaited"] and values["awaited"].copy, values["closing"]
        if values["best"] is not None:
            now = fields.export(self.machine, copy=True)
            for name in now:
                fields.restore(self.machine, name, pieces[f"best.{name}"])
            self.best = values["best"], fields.export(self.machine, copy=True)
            for name, piece in now.items():
                fields.restore(self.machine, name, piece())

    def advance(self, *, measure: bool = False) -> None:
        """One round."""
        machine, exchange = self.machine, self.machine.exchange
        self.round += 1
        final = self.round == self.last_round or bool(self.closing)
        due = final or is_measured(self.round, self.measure_every, self._size)
        self.clock.resume()
        with Working(self):
            before = perf_counter(), exchange.bytes, exchange.messages
            with self.control.around_round(self):
                machine.run_round(self.round, due or measure)
            if self.closing:
                due = final = True
            self.history.add_costs(
                perf_counter() - before[0], exchange.bytes - before[1], exchange.messages - before[2]
            )
            if self.awaited is not None:
                self._test_awaited(self.awaited)
            if self.discrete and machine.tally.used["peak:change"][0]:
                self.last_change = self.round
                if not (due or measure):
                    machine.tally.take("peak:change")
            if due and self.overlaps and not (final or measure):
                self.awaited = self._measure()
                return
            if due or measure:
                self.history.rows.append(self._arrived(self._measure()))
                self._report()
            if due:
                self._keep_if_best()
                limit = self.closing or ("max_rounds" if final else "time_limit" if self.late else None)
                self.stop_reason = self._settled() or limit

    def _test_awaited(self, awaited: Callable[[], Row]) -> None:
        self.awaited = None
        self.history.rows.append(row := self._arrived(awaited))
        if math.isnan(row.get("change", 0.0)):
            self._report()
        if self.options.progress is not None and self.world.rank == 0:
            try:
                self.options.progress(row)
            except Exception as error:
                self._failure = error
        self.closing = self._settled() or ("time_limit" if self.late else None)

    def _report(self) -> None:
        row = self.history.rows[-1]
        if self.shows_progress or math.isnan(row.get("change", 0.0)):
            with self.world.together():
                if math.isnan(row.get("change", 0.0)):
                    place = "" if is_built_in(self.rule.steps[-1].function) else f" at {self.rule.place}"
                    raise InputError(f"rule {self.rule.name}{place} had produced NaN by round {self.round}")
                if self.options.progress is not None and self.world.rank == 0:
                    self.options.progress(row)

    @cached_property
    def _chance(self) -> bool:
        """Only where a round depends on nothing but the one before does a repeated state mean anything."""
        return any({"round", "seed"} & {*kernel.names} for kernel in self.machine.steps[0])

    def _settled(self) -> str | None:
        if self.tol is None:
            return None
        stops, rows, chance = self.criteria.stops, self.history.rows, self._chance
        reason = self.criteria.reason(rows, self.tol)
        if not stops or "change" in stops:
            reason = reason or self._converged(self.tol if stops.get("change") is None else stops["change"])
        elif not chance and self.rule.settled is None:
            reason = reason or self._converged(0.0)
        if reason or chance or self.machine.has_hidden_state or (self.rule.settled and "cycle" not in stops):
            return reason
        return "cycle" if self.cycles.closed(rows, self.machine, self.round) else None

    def _converged(self, tol: Any) -> str | None:
        rows = self.history.rows
        if self.rule.settled is not None:
            return self.rule.settled(rows, tol)
        if (self.last_change == rows[-1]["round"]) if self.discrete else (rows[-1].get("change", 0.0) > tol):
            return None
        if rows[-1]["round"] < self.round:  # read a round late, so the closing round does the counting
            return "converged"
        if self.discrete or (self.rule.tol == tol == 0 and rows[-2]["round"] == self.round - 1):
            # Only the rounds that changed something count.
            self.round = self.last_change if self.discrete else self.round - 1
            self.history.end_at(self.round)
        return "converged"

    def _verdict(self, row: Row) -> str | None:
        if "constraints" not in (self.problem.form, self.rule.form):
            return None
        if row["energy"] < math.inf:
            return "yes"
        refuted = row.get("lower_bound", 0.0) == math.inf or (self.sound and row.get("empty", 0) > 0)
        return "no" if refuted else "unknown"

    def result(self, *, snapshot: bool = False) -> Result:
        """A `snapshot` is a copy, with its messages gathered too, after which the run can go on."""
        world, options, row = self.world, self.options, self.history.rows[-1]
        self.clock.resume()
        with Working(self):
            if "energy" not in row:
                self._survey_energy("collect")
                row |= self._arrived(self._collect())
            details: dict[str, Any] = {} if self.sound or self.rule.state != "set" else {"sound": False}
            details |= self.counters | ({"period": self.cycles.period} if self.cycles.period else {})
            pieces = fields.export(self.machine, copy=snapshot)
            if self.best is not None and not snapshot:
                row, pieces = row | {"energy": self.best[0]["energy"]}, dict(self.best[1])
                details["kept_round"] = int(self.best[0]["round"])
            if options.gather and world.size > 1:
                for name in pieces if snapshot else ("labels", "state"):
                    gathered = gather(world, pieces[name](), everywhere=name == "labels")
                    pieces[name] = partial(replace, gathered)
            self.clock.charge("collect")
            costs = self.history.costs(world)
            measurements = measure_run(
                self.machine, costs, self.reductions, (self.round, self.stop_reason or "running", self.history.rows[-1])
            )
        used: dict[str, Any] = {
            "max_rounds": self.max_rounds,
            "tol": self.tol,
            "schedule": self.schedule,
            "params": dict(self.rule.params),
        }
        used |= {"dtype": self.inputs.dtype.name} | ({"partition": self.partition} if options.partition is None else {})
        result = Result(
            rule=self.rule.name,
            rounds=self.round,
            stop_reason=self.stop_reason or "running",
            energy=row["energy"],
            lower_bound=min(row["lower_bound"], row["energy"]) if "lower_bound" in row else None,
            verdict=self._verdict(row),
            history=self.history.columns(costs, self.round),
            pieces=pieces,
            shape=self.problem.shape,
            ranks=world.size,
            rank=world.rank,
            conversion=self.inputs.terms.conversion,
            options=options.described() | used,
            measurements=measurements,
            details=details,
            problem=self.given,
            writers=None if options.gather or world.size == 1 else world,
        )
        return self.control.present(result)

    def close(self) -> None:
        self.machine.exchange.free()

    def finish(self) -> Result:
        try:
            while self.stop_reason is None:
                self.advance()
            return self.result()
        finally:
            self.close()
