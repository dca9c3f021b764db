"""Gauss-Seidel search for the weights and diagonals of combined acyclic graphs: one coordinate at a time, on grids."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from relaxmpi.engine.bindings import read_truth, truth_source
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.world import World
from relaxmpi.rules.trees import Combination
from relaxmpi.solvers.plan import carry_out
from relaxmpi.solvers.stages import plain_options

MODES = ("weights", "shared", "per-tree")
_DIAGONALS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999)
_CYCLES, _SHARES = 3, 10


class Point(NamedTuple):
    q: tuple[float, ...] | None
    weights: tuple[float, ...]


def diagonals(labels: int) -> list[float]:
    return [1 / labels, *(q for q in _DIAGONALS if q > 1 / labels)]


class Example:
    """A problem with known labels. It remembers what each point scored, which folds and cycles ask for again."""

    def __init__(self, problem: Problem, truth: Any, rule: Combination, options: Options, world: World) -> None:
        self.problem, self.rule, self.world, self.known = problem, rule, world, 0
        every = options.measure_every or (rule.max_rounds if options.tol in ("auto", None) else 1)
        limits = {"max_rounds": options.max_rounds, "tol": options.tol, "measure_every": every}
        self.options = plain_options(options, truth=None, gather=False, **limits)
        self.errors: dict[Point, int] = {}
        with world.together():
            self.truth = truth_source(problem, truth)

    def wrong(self, point: Point) -> int:
        """Collective. A count, so the search takes one path on any number of ranks."""
        if point not in self.errors:
            rule = replace(self.rule, q=point.q, weights=point.weights)
            labels = carry_out(rule, self.problem, self.options, self.world).pieces["labels"]()
            with self.world.together():
                truth = read_truth(self.truth, labels.block, self.problem.num_labels)
            counts = np.array([np.count_nonzero((truth >= 0) & (truth != labels.rows)), np.count_nonzero(truth >= 0)])
            self.errors[point], self.known = self.world.reduce(counts, operator.add).tolist()
            with self.world.together():
                if not self.known:
                    raise InputError("truth gives no node a label, so there is nothing to tune on")
        return self.errors[point]


def _other_weights(point: Point, tree: int) -> Iterator[Point]:
    """From none of the weight to all of it on one tree. The others keep their proportions."""
    own = np.arange(len(point.weights)) == tree
    others = np.where(own, 0, point.weights)
    others = others / others.sum() if others.any() else ~own / (len(own) - 1)
    for share in np.arange(_SHARES + 1) / _SHARES:
        yield point._replace(weights=tuple(((1 - share) * others + share * own).round(12).tolist()))


def gauss_seidel(wrong: Callable[[Point], int], start: Point, mode: Any, labels: int) -> Point:
    """Only a point with fewer errors replaces the best, so the training error never rises."""
    if mode not in MODES:
        raise InputError(f"the mode of tuning must be one of {', '.join(MODES)}, not {mode!r}")
    count, best = len(start.weights), start
    if mode != "weights" and start.q is None:
        raise InputError(f"mode {mode} tunes q, but this problem's own tables are in use: give q, or use mode weights")
    # Each row marks trees whose q moves together.
    groups = {"weights": [], "shared": [[True] * count], "per-tree": np.eye(count, dtype=np.bool_).tolist()}[mode]
    for _ in range(_CYCLES):
        before = best
        for group in groups:
            tried = (best._replace(q=tuple(np.where(group, q, best.q or 0).tolist())) for q in diagonals(labels))
            best = min([best, *tried], key=wrong)
        for tree in range(count if count > 1 else 0):
            best = min([best, *_other_weights(best, tree)], key=wrong)
        if best == before:
            break
    return best
