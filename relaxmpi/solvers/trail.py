"""The stages of a plan as one result: one count of rounds, one history, one clock, and the best labeling so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row, Rule
from relaxmpi.solvers.plan import carry_out
from relaxmpi.solvers.stages import checked, plain_options

T = TypeVar("T")


class Trail:
    """Every method is collective. The first stage gives the result its rule, messages and locality."""

    def __init__(self, problem: Problem, options: Options, world: World) -> None:
        self.problem, self.options, self.world = problem, options, world
        self.stages: list[dict[str, Any]] = []
        self.serial: list[str] = []
        self.serial_seconds, self._started = 0.0, perf_counter()
        self._allowed = math.inf if options.max_rounds is None else options.max_rounds
        self._result: Result | None = None

    @property
    def result(self) -> Result:
        assert self._result is not None
        return self._result

    def seconds_left(self) -> float:
        """By this rank's clock."""
        limit = self.options.time_limit
        return math.inf if limit is None else max(0.0, limit - (perf_counter() - self._started))

    def rounds(self, wanted: int) -> int:
        return int(min(wanted, self._allowed))

    def limit_reached(self) -> str | None:
        if self._allowed <= 0:
            return "max_rounds"
        late = self.options.time_limit is not None and self.world.reduce(self.seconds_left() == 0, max)
        return "time_limit" if late else None

    def run(self, name: str, rule: Rule, rounds: int | None = None, **changes: Any) -> Result:
        """One more run on all ranks, within the user's limits. Its own result comes back."""
        options, done = self.options, 0 if self._result is None else self._result.rounds

        def progress(row: Row) -> None:
            if options.progress is not None:
                options.progress(row | {"round": row["round"] + done})

        changes["measure_every"] = options.measure_every or changes.get("measure_every")
        settings = plain_options(
            options,
            max_rounds=self.rounds(rule.max_rounds if rounds is None else rounds),
            time_limit=None if options.time_limit is None else self.seconds_left(),
            progress=options.progress and progress,
            **changes,
        )
        found = carry_out(rule, self.problem, settings, self.world)
        start = changes.get("init")
        self._allowed -= found.rounds
        if isinstance(start, Result) and start.rule == rule.name and "state" in start.pieces:
            self._allowed += start.rounds  # the run went on counting from there
        self.add(name, found)
        return found

    def on_root(self, name: str, compute: Callable[[], T]) -> T:
        start = perf_counter()
        value = self.world.on_root(compute)
        if name not in self.serial:
            self.serial.append(name)
        self.serial_seconds += perf_counter() - start
        return value

    def offer(self, name: str, labels: Any) -> None:
        """Labels that a serial stage found. The processors add up their energy."""
        schedule = "sweep" if self._result is None else self._result.options["schedule"]
        self.add(name, checked(self.problem, labels, self.options, self.world, schedule))

    def add(self, name: str, found: Result) -> None:
        self.stages.append({"stage": name, "rounds": found.rounds, "energy": found.energy})
        if self._result is None:
            self._result = found
            return
        kept = self._result
        if found.energy <= kept.energy:
            state = kept.pieces["state"]()
            names = ("labels",) if state.row else ("labels", "state")  # a state of labels follows them
            pieces = kept.pieces | dict.fromkeys(names, found.pieces["labels"])
            kept = replace(kept, energy=found.energy, verdict=kept.verdict and found.verdict, pieces=pieces)
        self._result = replace(
            kept,
            rounds=kept.rounds + found.rounds,
            history=_joined_history(kept, found),
            measurements=joined_measurements(kept.measurements, found.measurements),
        )

    def finish(self, stop_reason: str, **changes: Any) -> Result:
        result = self.result
        details = result.details | {"plan": ", ".join(dict.fromkeys(stage["stage"] for stage in self.stages))}
        details |= {"stages": self.stages} if len(self.stages) > 1 else {}
        measurements = result.measurements
        if self.serial:
            details["serial"] = [*details.get("serial", ()), *self.serial]
            measurements = measurements | {"serial_seconds": self.serial_seconds}
        used = {name: result.options[name] for name in ("dtype", "schedule", "partition", "params")}
        options = result.options | self.options.described() | used
        return replace(
            result, stop_reason=stop_reason, details=details, options=options, measurements=measurements, **changes
        )


def _joined_history(first: Result, second: Result) -> dict[str, Any]:
    """The second's round 0 is no round of its own."""

    def column(result: Result, name: str) -> Any:
        return result.history.get(name, np.full(result.rounds + 1, math.nan))

    names = [name for name in first.history | second.history if second.rounds or name in first.history]
    joined = {name: np.concatenate([column(first, name), column(second, name)[1:]]) for name in names}
    return joined | {"round": np.arange(first.rounds + second.rounds + 1)}


def joined_measurements(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    time = {
        phase: entry | {"seconds": entry["seconds"] + second["time"][phase]["seconds"]}
        for phase, entry in first["time"].items()
    }
    reductions = sum(part["locality"]["global_reductions"] for part in (first, second))
    by_rank = [
        one | {"seconds": {phase: seconds + other["seconds"][phase] for phase, seconds in one["seconds"].items()}}
        for one, other in zip(first["by_rank"], second["by_rank"], strict=True)
    ]
    return first | {"time": time, "locality": first["locality"] | {"global_reductions": reductions}, "by_rank": by_rank}
