"""One run of one rule: start, rounds, stopping, and the result."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from relaxmpi.engine import fields, passes
from relaxmpi.engine.clock import Clock
from relaxmpi.engine.history import History, is_measured
from relaxmpi.engine.inputs import Inputs
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.measurements import measure_run
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, whole_piece
from relaxmpi.model.storage import digest
from relaxmpi.parallel.deal import deal
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row, Rule


class Run:
    """All ranks make one, call `advance` until there is a `stop_reason`, take the `result`, and `close` it."""

    machine_type = Machine

    def __init__(self, problem: Problem, rule: Rule, options: Options, world: World) -> None:
        self.problem, self.rule, self.options, self.world = problem, rule, options, world
        self.clock = Clock()
        self.schedule = options.schedule or rule.schedules[0]
        with world.together():
            if self.schedule not in rule.schedules:
                raise InputError(
                    f"rule {rule.name} takes schedule {' or '.join(rule.schedules)}, not {self.schedule!r}"
                )
            self.partition = checked_partition(problem.graph, options.partition, world.size)
        layout = deal(problem, self.schedule, self.partition, world)
        self.inputs = Inputs(problem, rule, layout, world, self.schedule, options.dtype)
        self.machine = self.machine_type(rule, self.inputs, layout, world, self.clock, options)
        self.machine.arguments["seed"] = options.seed
        self.tol = rule.tol if options.tol == "auto" else options.tol
        self.max_rounds = rule.max_rounds if options.max_rounds is None else options.max_rounds
        self.shows_progress = world.reduce(options.progress is not None, max)
        # Labels and sets reach a fixed point exactly, so the rounds that changed something can be counted.
        self.discrete = rule.state != "vector" and rule.messages is None
        self.round = self.reductions = 0
        self.history = History()
        self.sound = True  # the state follows from this problem alone, so an empty set proves something
        self.stop_reason: str | None = None
        with self._working():
            self._start(options.init)
            self.last_round, self.last_change = self.round + self.max_rounds, self.round
            row = self._measure()
            if self.history.rows:
                self.history.rows[-1] |= {name: row[name] for name in row.keys() - {"flips"}}
            else:
                self.history.rows.append(row | {"flips": 0})
        if self.max_rounds == 0:
            self.stop_reason = "max_rounds"

    @contextmanager
    def _working(self) -> Iterator[None]:
        """If this rank alone fails in here, others wait for its halo, so it stays marked as busy."""
        self.world.busy = True
        try:
            yield
        except Exception as error:
            self.world.busy = getattr(error, "shared_by", None) is not self.world
            self.close()
            raise
        self.world.busy = False

    def _start(self, init: Any) -> None:
        machine, problem = self.machine, self.problem
        if isinstance(init, Result) and init.rule == self.rule.name and "state" in init.pieces:
            with self.world.together():
                if missing := machine.spaces.keys() - init.pieces.keys():
                    raise InputError(
                        f"init was saved without its {min(missing)}: save with gather=False, or pass its labels"
                    )
            for name in machine.spaces:
                fields.restore(machine, name, init.pieces[name]())
            self.round, self.history = init.rounds, History(init.history)
            same = self.world.reduce(init.problem is not None and _same(init.problem, problem), min)
            self.sound = same and init.details.get("sound", True)
            if not same:
                fields.forget_infinities(machine)
                self.history.rows = [{"round": self.round}]
            return
        if init is not None:
            with self.world.together():
                given = None if isinstance(init, Result) else problem.checked_labels(init, "init")
            shape = problem.graph.shape
            piece = init.pieces["labels"]() if given is None else whole_piece(given.reshape(shape), shape)()
            fields.restore(machine, "labels", piece)
            with self.world.together():
                if piece.rows.max(initial=0) >= problem.num_labels:
                    raise InputError(
                        f"init has label {piece.rows.max()}, but the problem has {problem.num_labels} labels"
                    )
            self.sound = False
        machine.visit_all(passes.Start(self.rule.start, self.rule.form, init is not None), "setup")
        machine.refresh("state")

    def _measure(self) -> Row:
        """The energy is the objective of rules on costs. For other rules it is taken only at the end."""
        machine = self.machine
        machine.visit_all(machine.observer, "measure")
        if self.rule.form == "costs":
            self._survey_energy("measure")
        limit = self.options.time_limit
        late = limit is not None and perf_counter() - self.clock.started > limit
        return self._collect(last_change=self.last_change, late=late)

    def _survey_energy(self, phase: str) -> None:
        self.machine.refresh("labels")
        self.machine.visit_all(passes.Survey(passes.energy), phase)

    def _collect(self, **peaks: int) -> Row:
        row = self.machine.tally.collect(self.world, **peaks)
        self.reductions += 1
        self.clock.charge("wait")
        if peaks:
            self.last_change, self.late = int(row.pop("last_change")), row.pop("late")
        if "energy" in row and self.rule.form == "costs":
            row.setdefault("objective", row["energy"])
        return {"round": self.round, **row}

    def advance(self, *, measure: bool = False) -> None:
        """One round."""
        machine, exchange, problem = self.machine, self.machine.exchange, self.problem
        self.round += 1
        size, final = problem.num_nodes * problem.num_labels, self.round == self.last_round
        due = final or is_measured(self.round, self.options.measure_every, size)
        self.clock.resume()
        with self._working():
            before = perf_counter(), exchange.bytes, exchange.messages
            machine.run_round(self.round, due or measure)
            self.history.add_costs(
                perf_counter() - before[0], exchange.bytes - before[1], exchange.messages - before[2]
            )
            if self.discrete and machine.tally.used["peak:change"].any():
                self.last_change = self.round
                if not (due or measure):
                    machine.tally.take("peak:change")
            if due or measure:
                self.history.rows.append(self._measure())
                self._report()
            if due:
                self.stop_reason = self._settled() or ("max_rounds" if final else "time_limit" if self.late else None)

    def _report(self) -> None:
        row = self.history.rows[-1]
        if self.shows_progress or math.isnan(row.get("change", 0.0)):
            with self.world.together():
                if math.isnan(row.get("change", 0.0)):
                    raise InputError(f"rule {self.rule.name} had produced NaN by round {self.round}")
                if self.options.progress is not None and self.world.rank == 0:
                    self.options.progress(row)

    def _settled(self) -> str | None:
        rows = self.history.rows
        if self.tol is None:
            return None
        if self.rule.settled is not None:
            return self.rule.settled(rows, self.tol)
        if self.discrete and self.last_change < self.round:
            self.round = self.last_change
            self.history.end_at(self.round)
            return "converged"
        return "converged" if not self.discrete and rows[-1].get("change", 0.0) <= self.tol else None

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
        with self._working():
            if "energy" not in row:
                self._survey_energy("collect")
                row |= self._collect()
            pieces = fields.export(self.machine, copy=snapshot)
            if options.gather and world.size > 1:
                for name in pieces if snapshot else ("labels", "state"):
                    gathered = gather(world, pieces[name](), everywhere=name == "labels")
                    pieces[name] = partial(replace, gathered)
            self.clock.charge("collect")
            costs = self.history.costs(world)
            measurements = measure_run(self.machine, costs, self.reductions)
        used: dict[str, Any] = {
            "max_rounds": self.max_rounds,
            "tol": self.tol,
            "schedule": self.schedule,
            "params": dict(self.rule.params),
        }
        used |= {"dtype": self.inputs.dtype.name} | ({"partition": self.partition} if options.partition is None else {})
        return Result(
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
            details={} if self.sound or self.rule.state != "set" else {"sound": False},
            problem=self.problem,
            writers=None if options.gather or world.size == 1 else world,
        )

    def close(self) -> None:
        self.machine.exchange.free()

    def finish(self) -> Result:
        try:
            while self.stop_reason is None:
                self.advance()
            return self.result()
        finally:
            self.close()


def _same(first: Problem, second: Problem) -> bool:
    sources = (first.unary_source, first.weights)
    known = all(source is None or source.array is not None or source.token for source in sources)
    return first is second or (known and digest(first) == digest(second))
