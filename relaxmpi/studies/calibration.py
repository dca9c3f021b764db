"""What a rule costs on this core, and what it exchanges, from a short run on a sample of the problem."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.engine.start import start_run
from relaxmpi.model.graph import Graph
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import whole
from relaxmpi.parallel.halo import Halo
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule

_LARGEST = 1 << 25  # nodes times labels in a sample: far more than a core's cache holds
_SMALLEST = 64  # nodes
_SECONDS = 0.3
Fields = list[tuple[str, int]]  # the space of each, and the bytes in a row


@dataclass(frozen=True)
class Processor:
    """`nodes_per_second` counts whole rounds. The others are seconds spent outside the kernels and the network."""

    nodes_per_second: float
    per_phase: float = 0.0
    per_halo: float = 0.0
    per_row: float = 0.0


@dataclass(frozen=True)
class Pattern:
    """A round: for each step, whether it goes backward and the fields that it exchanges."""

    schedule: str
    steps: list[tuple[bool, Fields]]


def _window(problem: Problem, lattice: Lattice, nodes: int) -> dict[str, Any]:
    shape = list(lattice.shape)
    least = 2 * np.abs(lattice.directions).max(initial=0) + 1
    while math.prod(shape) > nodes and max(shape) > least:
        longest = shape.index(max(shape))
        shape[longest] = max(least, shape[longest] // 2, shape[longest] * nodes // math.prod(shape))
    graph = Lattice(shape, lattice.directions, lattice.periodic)
    return {"graph": graph, "unary": np.array(problem.unary_source.read(whole(graph.shape)))}


def _first_edges(problem: Problem, nodes: int) -> dict[str, Any]:
    """The first edges, their ends numbered again and folded onto `nodes` nodes, so that the mean degree stays."""
    count = problem.graph.num_edges * nodes // problem.num_nodes
    ends = np.unique(problem.graph.edge_source.read((slice(0, count),)), return_inverse=True)[1].reshape(-1, 2) % nodes
    ends[:, 1] = (ends[:, 1] + (ends[:, 0] == ends[:, 1])) % nodes
    return {"graph": Graph(ends, nodes), "unary": np.array(problem.unary_source.read((slice(0, nodes),)))}


def sample_of(problem: Problem, nodes: int, *, whole_if_small: bool = False) -> Problem:
    """A problem of about so many nodes that runs the same kernels. Its answer means nothing."""
    graph, largest = problem.graph, _LARGEST // problem.num_labels
    nodes = max(_SMALLEST, min(nodes, largest))
    irregular = whole_if_small and not isinstance(graph, Lattice) and graph.num_edges <= largest
    if problem.num_nodes <= nodes or problem.hyperedges or irregular:
        return problem
    given = _window(problem, graph, nodes) if isinstance(graph, Lattice) else _first_edges(problem, nodes)
    edges = slice(0, given["graph"].num_edges)
    tables = [problem.pairwise, problem.pair.reverse]
    if problem.pair.scope in ("edge", "shared"):
        rows = edges if problem.pair.scope == "edge" else 0
        tables = [None if table is None else table[rows] for table in (problem.pair.values, problem.pair.reverse)]
    weights = None if problem.weights is None else np.array(problem.weights.read((edges,)))
    kind = problem.form if problem.family == "probabilities" else None
    return Problem(family=problem.family, pairwise=tables[0], reverse=tables[1], weights=weights, kind=kind, **given)


def unmeasured_run(problem: Problem, rule: Rule, options: Options, world: World, rounds: int) -> Run:
    """Collective. It stops after `rounds` rounds and no sooner, and measures only the last."""
    quiet = dict.fromkeys(("tol", "init", "stop", "keep", "truth", "checkpoint", "time_limit", "progress"))
    plain = replace(options, max_rounds=rounds, measure_every=1 << 62, gather=False, **quiet)  # type: ignore[arg-type]
    return start_run(problem, rule, plain, world)


def _typical_seconds(work: Callable[[], None], world: World, seconds: float) -> float:
    """Collective. The ranks work at the same time, so they share the memory bus as they do in a run."""
    work()
    world.barrier()
    times, end = list[float](), perf_counter() + seconds
    while len(times) < 3 or perf_counter() < end:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return world.reduce(statistics.median(times), max)


def _sample_run(sample: Problem, rule: Rule, options: Options) -> Run:
    return unmeasured_run(sample, rule, replace(options, partition=None), World(), 1 << 62)


def pattern_of(problem: Problem, rule: Rule, options: Options) -> Pattern:
    run = _sample_run(sample_of(problem, _SMALLEST), rule, options)
    machine, steps = run.machine, []
    for step, kernel in zip(run.rule.steps, machine.steps[0], strict=True):
        sent = [name for name in machine.shared if {name, f"next.{name}"} & {*kernel.written}]
        arrays = {name: machine.arguments[name] for name in sent}
        fields = [(machine.spaces[name], a.itemsize * math.prod(a.shape[1:])) for name, a in arrays.items()]
        steps.append((step.backward, fields))
    run.close()
    return Pattern(run.schedule, steps)


def _halo_seconds(rows: int, row_bytes: int) -> float:
    """To pack and unpack rows, with no network between."""
    array = np.zeros((2 * rows, row_bytes), np.uint8)
    own = np.zeros(rows, np.int64)
    halo = Halo(World(), (own, np.arange(rows)), (own, rows + np.arange(rows)), array)

    def exchange() -> None:
        halo.begin(array)
        halo.wait()
        halo.end(array)

    return _typical_seconds(exchange, World(), 0.01)


def measure_processor(
    problem: Problem, rule: Rule, options: Options, ranks: int = 1, world: World | None = None
) -> Processor:
    """Times a sample as large as the share of one of `ranks`. With a `world`, all its ranks do so at once."""
    tiny, sample = sample_of(problem, _SMALLEST), sample_of(problem, problem.num_nodes // ranks, whole_if_small=True)
    times, phases = [], []
    for part, seconds in ((tiny, _SECONDS / 10), (sample, _SECONDS)):
        run = _sample_run(part, rule, options)
        times.append(_typical_seconds(run.advance, world or World(), seconds))
        phases.append(len(run.machine.layout.phases) * len(run.rule.steps))
        run.close()
    per_phase = times[0] / phases[0] if tiny.num_nodes < sample.num_nodes // 8 else 0.0
    kernels = max(times[1] - per_phase * phases[1], times[1] / 4)
    row_bytes, rows = 4 * problem.num_labels, 4096
    few, many = _halo_seconds(1, row_bytes), _halo_seconds(rows, row_bytes)
    return Processor(max(sample.num_nodes, 1) / kernels, per_phase, few, max(many - few, 0.0) / rows)
