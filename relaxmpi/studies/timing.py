"""One point of a scaling study: timed rounds of one rule on the ranks at hand."""

from __future__ import annotations

import socket
from collections import defaultdict
from dataclasses import asdict, dataclass
from numbers import Integral
from time import perf_counter
from typing import Any, NamedTuple

from relaxmpi.engine.cycles import state_hash
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.hosts import bound_cores
from relaxmpi.parallel.probe import measure_link
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.footprint import check_fits
from relaxmpi.studies.calibration import unmeasured_run
from relaxmpi.studies.prediction import timed_rule
from relaxmpi.studies.rule_names import full_name
from relaxmpi.studies.workload import Workload

PHASES = ("compute", "exchange", "wait")
Point = dict[str, Any]


class Series(NamedTuple):
    """What stays the same along one line of a study."""

    rule: Any
    partition: str | None
    overlap: bool


@dataclass(frozen=True)
class Protocol:
    """What all points of a study share."""

    workload: Workload
    rounds: int = 20
    warmup: int = 3
    repeats: int = 5
    schedule: str | None = None
    dtype: str | None = None

    def __post_init__(self) -> None:
        for name in ("rounds", "warmup", "repeats"):  # the first round also loads kernels and plans the halos
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}")

    def case(self, series: Series, ranks: int) -> tuple[Problem, Rule, dict[str, Any]]:
        """The problem, the rule and the options of a point."""
        chosen = find(series.rule)
        problem = self.workload.problem(ranks, isinstance(chosen, Rule) and chosen.form == "costs")
        options = {"partition": series.partition, "overlap": series.overlap, "seed": self.workload.seed}
        return problem, timed_rule(chosen, problem), options | {"schedule": self.schedule, "dtype": self.dtype}


def _oversubscribed(ranks: list[dict[str, Any]]) -> bool:
    """Whether some cores, a host's or those of one binding, must serve more ranks than there are of them."""
    hosts: dict[str, list[frozenset[int]]] = defaultdict(list)
    for rank in ranks:
        hosts[rank["host"]].append(frozenset(rank["cores"]))
    return any(
        sum(bound <= cores for bound in bindings) > len(cores)
        for bindings in hosts.values()
        for cores in {*bindings, frozenset().union(*bindings)}
    )


def _timed_rounds(run: Run, rounds: int) -> dict[str, float]:
    clock, exchange = run.clock, run.machine.exchange
    run.world.barrier()
    before, sent, start = dict(clock.seconds), (exchange.bytes, exchange.messages), perf_counter()
    for _ in range(rounds):
        run.advance()
    seconds = {"total": perf_counter() - start} | {phase: clock.seconds[phase] - before[phase] for phase in PHASES}
    return seconds | {"bytes": exchange.bytes - sent[0], "messages": exchange.messages - sent[1]}


def time_point(protocol: Protocol, series: Series, world: World) -> Point:
    """Collective. The point is whole on rank 0."""
    with world.together():
        problem, rule, given = protocol.case(series, world.size)
        options = Options(**given, gather=False)
    check_fits(problem, rule, options, world)
    start = perf_counter()
    run = unmeasured_run(problem, rule, options, world, 1 << 62)
    try:
        own = {"host": socket.gethostname(), "cores": bound_cores(), "setup_seconds": perf_counter() - start}
        _timed_rounds(run, protocol.warmup)
        own["repeats"] = [_timed_rounds(run, protocol.rounds) for _ in range(protocol.repeats)]
        bits = state_hash(run.machine)
    finally:
        run.close()
    ranks = world.gather(own)
    oversubscribed = world.broadcast(_oversubscribed(ranks))
    by_name = isinstance(series.rule, str)
    return {
        "protocol": asdict(protocol),
        "asked": series.rule if by_name else full_name(find(series.rule)),
        "rule": rule.name if by_name else full_name(rule),
        "partition": run.partition,
        "overlap": series.overlap,
        "ranks": world.size,
        "nodes": problem.num_nodes,
        "bits": f"{bits:016x}",
        "oversubscribed": oversubscribed,
        "link": asdict(measure_link(world)) if world.size > 1 and not oversubscribed else None,
        "by_rank": ranks,
    }
