"""The memory and disk that a run needs, worked out from shapes alone, and the refusal of one that cannot fit."""

from __future__ import annotations

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from relaxmpi.engine.offers import are_worthwhile
from relaxmpi.engine.options import Options
from relaxmpi.engine.start import rule_for_machine
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.storage import nearest_folder
from relaxmpi.parallel.hosts import host_memory
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.plan import Plan

_PROCESS = 90e6  # Python, NumPy, llvmlite and MPI
_LIST_NODE, _LIST_EDGE = 110, 85  # bytes at the peak of making adjacency lists
_PLAN_NODE = 20  # bytes with which a plan compares and keeps labelings


def show_bytes(count: float) -> str:
    count = float(f"{count:.3g}")  # first, or 999.9 would be shown as 1e+03
    power = min(5, int(math.log10(max(count, 1)) // 3))
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def leading_rule(rule: Rule | Plan, problem: Problem, options: Options | None = None) -> Rule | None:
    """The local rule that stands for a plan, if it has one."""
    if isinstance(rule, Rule):
        return rule
    return None if rule.local_rule is None else rule_for_machine(rule.local_rule(problem), options or Options())


@dataclass(frozen=True)
class Footprint:
    """In bytes. Ghosts are left out, so a partition that cuts most edges needs more."""

    ranks: int
    per_rank: int
    gathered: int  # more on rank 0
    labels: int
    checkpoint: int

    def per_host(self, ranks_there: int) -> int:
        return self.per_rank * ranks_there + self.gathered

    def lines(self, ranks_there: int) -> dict[str, str]:
        more = f", and {show_bytes(self.gathered)} more on rank 0 to gather" if self.gathered else ""
        each = f" on each of {self.ranks}" if self.ranks > 1 else ""
        there = f"{show_bytes(self.per_host(ranks_there))} for {ranks_there} rank{'s' if ranks_there > 1 else ''}"
        return {
            "memory per rank": f"{show_bytes(self.per_rank)}{each}{more}",
            "memory per host": f"{there}; this host has {show_bytes(host_memory())}",
            "disk": f"{show_bytes(self.labels)} of labels, and {show_bytes(self.checkpoint)} for each checkpoint",
        }


def footprint(problem: Problem, rule: Rule, options: Options, ranks: int, *, in_plan: bool = False) -> Footprint:
    graph, m, given = problem.graph, problem.num_labels, problem.unary_source.dtype
    real = np.dtype(options.dtype or (np.float64 if given == np.float64 else np.float32)).itemsize
    label = np.min_scalar_type(m - 1).itemsize
    state = {"vector": m * real, "label": label, "set": -(-m // 8)}[rule.state]
    message = {None: 0, "edge": 1, "port": 2}[rule.messages] * m * real
    schedule = options.schedule or rule.schedules[0]
    copies = 2 if schedule == "lockstep" else 1
    converted = (problem.form == "costs") != (rule.form == "costs") or given.itemsize > real
    per_node = m * given.itemsize + converted * m * real + copies * state + label + in_plan * _PLAN_NODE
    per_node += 2 * m * real * are_worthwhile(rule, problem, schedule)
    per_edge = copies * message + (0 if problem.weights is None else problem.weights.dtype.itemsize)
    if problem.pair.scope == "edge":
        per_edge += 3 * m * m * real
    if not isinstance(graph, Lattice) or problem.pair.scope == "edge" or problem.hyperedges:
        per_node, per_edge = per_node + _LIST_NODE, per_edge + _LIST_EDGE
    own = (graph.num_nodes * per_node + graph.num_edges * per_edge) / ranks
    stored = graph.num_nodes * (label + (m if rule.state == "set" else state)) + graph.num_edges * message
    gathered = stored if options.gather and ranks > 1 else 0
    return Footprint(ranks, int(_PROCESS + own), gathered, graph.num_nodes * label, stored)


def check_memory(problem: Problem, rule: Rule | Plan, options: Options, ranks: int, ranks_here: int) -> None:
    local = leading_rule(rule, problem, options)
    if local is None:
        return
    needs = footprint(problem, local, options, ranks, in_plan=isinstance(rule, Plan))
    # The processes themselves are left out: they exist already, and share most of their pages.
    if needs.per_host(ranks_here) - _PROCESS * ranks_here > host_memory():
        figures = "; ".join(f"{name} {text}" for name, text in needs.lines(ranks_here).items())
        advice = "use more hosts" + (", or do not gather the result" if needs.gathered else "")
        raise InputError(f"the problem cannot fit under rule {local.name}: {figures}: {advice}")


def _check_disk(problem: Problem, out: Path) -> None:
    """Only for the labels: a run can do without its checkpoints."""
    free = shutil.disk_usage(nearest_folder(out)).free
    if (needed := problem.num_nodes * np.min_scalar_type(problem.num_labels - 1).itemsize) > free:
        raise InputError(f"{out}: the labels need {show_bytes(needed)}, but its disk has {show_bytes(free)} free")


def check_fits(problem: Problem, rule: Rule | Plan, options: Options, world: World) -> None:
    """Collective."""
    ranks_here = world.ranks_on_host
    with world.together():
        check_memory(problem, rule, options, world.size, ranks_here)
        if world.rank == 0 and options.checkpoint is not None:
            _check_disk(problem, Path(str(options.checkpoint)))
