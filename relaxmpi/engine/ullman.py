"""Ullman's four criteria for a local process, as numbers: locality, simplicity, uniformity and convergence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from relaxmpi.engine.machine import Machine
from relaxmpi.hardware.design import Design
from relaxmpi.hardware.wiring import degree_classes
from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Row

Ending = tuple[int, str, Row]  # the rounds, the stop reason and the last measurements
_TRAFFIC = ("values_per_edge_per_round", "bytes_per_edge_per_round")
_COMPARED_ENTRIES = 1 << 20  # in larger arrays of tables, each counts as distinct


def _distinct(tables: Any) -> int:
    if tables.ndim == 1 or len(tables) == 1:
        return 1
    return len(tables) if tables.size > _COMPARED_ENTRIES else len({table.tobytes() for table in tables})


def _distinct_tables(problem: Problem) -> int:
    pairs = _distinct(problem.pair.values) if problem.graph.num_edges else 0
    return pairs + sum(_distinct(group.tables) for group in problem.hyperedges)


def _hops_per_round(machine: Machine) -> int | None:
    """How far news can travel in a round; None if nothing but the graph's size limits it."""
    if machine.build.schedule == "sweep" or machine.rule.is_steered or machine.parts:
        return None
    return machine.design.hearing_steps * len(machine.layout.phases)


def _of_design(machine: Machine, design: Design) -> dict[str, dict[str, Any]]:
    classes, problem = degree_classes(machine.layout), design.problem
    own: Counter[Hashable] = Counter(
        dict(zip(map(tuple, classes.degrees.tolist()), classes.counts.tolist(), strict=True))
    )
    census = sorted(machine.world.reduce(own, Counter.__add__).items())
    degrees = np.array([row for row, _ in census], np.int64).reshape(-1, classes.degrees.shape[1])
    counts, nodes = np.array([count for _, count in census], np.int64), max(problem.num_nodes, 1)
    operations, hops = design.operations(degrees), _hops_per_round(machine)
    by_degree = np.bincount(degrees.sum(axis=1), counts, 1)
    on_edges = [field for field in design.heard if field != "member_messages"]
    return {
        "locality": {
            "largest_degree": len(by_degree) - 1,
            "hops_per_round": nodes - 1 if hops is None else hops,
            "bounded": hops is not None,
            "values_per_edge_per_round": sum(2 * design.sends(f) * design.words(design.kind(f)) for f in on_edges),
            "bytes_per_edge_per_round": sum(2 * design.sends(f) * design.bits(f) / 8 for f in on_edges),
        },
        "simplicity": {
            "state_words": int(design.state_words(degrees).max(initial=0)),
            "coefficient_words": int(design.coefficient_words(degrees).max(initial=0)),
            "operations_per_round": int(operations.max(initial=0)),
            "mean_operations_per_round": int(operations @ counts) / nodes,
        },
        "uniformity": {
            "node_programs": 1 + len(problem.hyperedges),
            "distinct_tables": _distinct_tables(problem),
            "commonest_degree": int(by_degree.argmax()),
            "share_with_commonest_degree": float(by_degree.max() / nodes),
        },
    }


def _with_parts(machine: Machine) -> dict[str, dict[str, Any]]:
    found = _of_design(machine, machine.design)
    for other in [_of_design(part, part.design) for part in machine.parts]:
        for criterion, names in (("locality", _TRAFFIC), ("simplicity", other["simplicity"])):
            found[criterion] |= {name: found[criterion][name] + other[criterion][name] for name in names}
    return found


def ullman(machine: Machine, rounds_run: int, reductions: int, ending: Ending) -> dict[str, dict[str, Any]]:
    """Collective."""
    if machine.criteria is None:
        machine.criteria = _with_parts(machine)
    found = {name: dict(numbers) for name, numbers in machine.criteria.items()}
    found["locality"]["global_reductions_per_round"] = reductions / max(rounds_run, 1)
    rounds, outcome, row = ending
    last = {f"last_{name}": row[name] for name in ("change", "flips", "entropy", "gap") if name in row}
    return found | {"convergence": {"rule": machine.rule.name, "rounds": rounds, "outcome": outcome, **last}}
