"""Huffman-Clowes labeling of a line drawing, by Waltz filtering."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.apps.answers import prompt_tests, world_in
from relaxmpi.apps.polyhedra.counting import settle
from relaxmpi.apps.polyhedra.drawing import Mask
from relaxmpi.apps.polyhedra.inputs import drawing_of
from relaxmpi.apps.polyhedra.junctions import Junctions, as_sets
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.solvers.solve import solve
from relaxmpi.solvers.stages import with_arrays

MAX_LISTED = 10_000  # lines in the summary


def lines_problem(drawing: Any, *, boundary: bool = False) -> Problem:
    """The constraint network of a picture or drawing. A node is a junction, and label k is entry k of its kind."""
    junctions = Junctions.of(drawing_of(drawing))
    return junctions.problem(junctions.domains(boundary))


def filtered_sets(result: Result) -> Mask:
    """On rank 0, sets that hold every labeling: the run's, unless faults or another rule make them unsafe."""
    assert result.problem is not None
    safe = result.rule == "discrete" and result.details.get("sound", True) and not result.options.get("hardware")
    return result.state if safe else result.problem.unary


def line_marks(junctions: Junctions, result: Result, lines: Any = slice(None)) -> list[str]:
    """On rank 0, each line's mark in the labeling found; without one, the marks that filtering left it."""
    return junctions.possible(as_sets(result.labels) if result.verdict == "yes" else filtered_sets(result), lines)


def _described(junctions: Junctions, result: Result) -> dict[str, Any]:
    drawing, sets, labeled = junctions.drawing, filtered_sets(result), result.verdict == "yes"
    details: dict[str, Any] = {"entries_left": int(np.count_nonzero(sets))}
    if len(drawing.edges) <= MAX_LISTED:
        rows = zip(drawing.edges.tolist(), line_marks(junctions, result), junctions.possible(sets), strict=True)
        details["lines"] = [
            {"from": drawing.name(a), "to": drawing.name(b), "label": mark if labeled else None, "possible": possible}
            for (a, b), mark, possible in rows
        ]
    return details


def label_junctions(junctions: Junctions, boundary: bool, count: bool, **options: Any) -> Result:
    """Collective."""
    world = world_in(options)
    with world.together():
        problem = junctions.problem(junctions.domains(boundary))
    watched = options.keys() & {"rule", "stop", "keep", "truth"}
    result = solve(
        problem, **{"rule": "discrete", "measure_every": None if watched else prompt_tests(problem), **options}
    )
    result.details |= {"boundary": boundary, "filtering_verdict": result.verdict, "junctions": junctions.counts}
    if result.writers is not None:  # the sets stay on their ranks
        return result
    if count:
        outcome = world.on_root(lambda: settle(junctions, filtered_sets(result)))
        result.details |= {"solutions": outcome.solutions, "serial": [*result.details.get("serial", ()), "counting"]}
        if outcome.solutions is None:
            result.details["solutions_log10"] = outcome.log10
        if outcome.labels is not None and result.verdict != "yes":
            labels = problem.checked_labels(outcome.labels)
            result = replace(with_arrays(result, labels=labels), energy=0.0, verdict="yes")
        elif outcome.verdict == "no":
            result = replace(result, verdict="no")
    result.details |= world.on_root(lambda: _described(junctions, result))
    return result


def lines(drawing: Any, *, boundary: bool = False, count: bool = True, **options: Any) -> Result:
    """Label each line of a picture or drawing as convex (+), concave (-) or occluding (> or <).

    boundary: assume that the outline occludes the background.
    count: after filtering, search for a labeling and count them all, as `result.details["solutions"]`.

    `result.details["lines"]` lists the labels. The other options are `solve`'s. Under mpirun, every rank calls this.
    """
    junctions = world_in(options).on_root(lambda: Junctions.of(drawing_of(drawing)))
    return label_junctions(junctions, boundary, count, **options)
