"""Predicts the traffic and time of a round on any number of ranks. Nothing here is a measurement."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.probe import Link
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import check_fit, find
from relaxmpi.solvers.footprint import leading_rule
from relaxmpi.solvers.solve import check_ranks
from relaxmpi.studies.calibration import Pattern, Processor, measure_processor, pattern_of
from relaxmpi.studies.division import Division, divide

__all__ = ["Link", "predict"]


def timed_rule(rule: Any, problem: Problem) -> Rule:
    """A plan has no fixed round, so its local rule stands for it."""
    chosen = find(rule)
    local = leading_rule(chosen, problem)
    if local is None:
        raise InputError(f"rule {chosen.name} is a plan of several runs, so it has no round to time")
    check_fit(local, problem)
    return local


def round_costs(
    division: Division, pattern: Pattern, processor: Processor, link: Link, overlap: bool
) -> dict[str, float]:
    """Every phase of every step takes as long as its slowest rank."""
    seconds, sent, count = np.zeros(3), 0, 0
    visit = 1 / processor.nodes_per_second / len(pattern.steps)
    boundary, interior = np.moveaxis(division.nodes * visit, 2, 0)
    for backward, fields in pattern.steps:
        packing, hidden, blocking, waits = np.zeros((4, *boundary.shape))
        for space, row_bytes in fields:
            messages = division.messages(space, backward)
            place, sizes = (messages.rank, messages.phase), messages.rows * row_bytes
            small = (sizes <= link.background) & overlap
            np.add.at(packing, place, messages.rows * processor.per_row)
            packing[place] += processor.per_halo
            np.add.at(hidden, place, sizes * small / link.bandwidth)
            np.add.at(blocking, place, sizes * ~small / link.bandwidth)
            np.maximum.at(waits, place, 2 - small)  # 1 where only hidden messages are sent
            sent += int(division.copies[messages.rank] @ sizes)
            count += int(division.copies[messages.rank].sum())
        wait = np.maximum(hidden + link.latency * (waits == 1) - interior, 0) + blocking + link.latency * (waits == 2)
        parts = np.array([boundary + interior + processor.per_phase, packing, wait])
        slowest = parts[:, parts.sum(axis=0).argmax(axis=0), np.arange(boundary.shape[1])]
        # Where only some blocks were laid out, a phase in which none of them works is as long as the others.
        busy = division.exact | division.nodes.any(axis=(0, 2))
        seconds += slowest[:, busy].sum(axis=1) / busy.mean()
    own = division.nodes.sum(axis=(1, 2))
    return {
        "seconds_per_round": float(seconds.sum()),
        **{f"{name}_seconds": float(time) for name, time in zip(("compute", "exchange", "wait"), seconds, strict=True)},
        "imbalance": float(own.max() / np.average(own, weights=division.copies)) if own.any() else 1.0,
        "bytes_per_round": sent,
        "messages_per_round": count,
    }


def predict(
    problem: Problem,
    rule: Any = "auto",
    ranks: int = 2,
    link: Link = Link(2e-6, 10e9),  # noqa: B008
    *,
    compute_rate: float | Processor | None = None,
    **options: Any,
) -> dict[str, float]:
    """The time and traffic of one unmeasured round on `ranks` ranks. Every key starts with "predicted_".

    link: `Link(latency, bandwidth)`; by default 2 microseconds and 10 GB a second for each rank.
    compute_rate: nodes a second that one rank takes through a round; by default timed here, on a sample.
    options: those of `solve`, such as `partition`, `schedule`, `overlap` and `dtype`.
    """
    check_ranks(ranks, World())
    settings, local = Options(**options), timed_rule(rule, problem)
    if isinstance(compute_rate, Real) and compute_rate > 0:
        compute_rate = Processor(float(compute_rate))
    if not isinstance(compute_rate, Processor | None):
        raise InputError(f"the compute rate must be a number of nodes a second, above 0, not {compute_rate!r}")
    pattern = pattern_of(problem, local, settings)
    division = divide(problem, pattern.schedule, checked_partition(problem.graph, settings.partition, ranks), ranks)
    processor = compute_rate or measure_processor(problem, local, settings, ranks)
    costs = round_costs(division, pattern, processor, link, settings.overlap)
    return {f"predicted_{name}": value for name, value in costs.items()}
