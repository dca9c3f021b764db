"""Tunes the acyclic rule on problems with known labels, and rates the outcome by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.world import World, world_of
from relaxmpi.solvers.acyclic import acyclic, local_combination, with_strips
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.plan import Plan
from relaxmpi.solvers.solve import check_ranks
from relaxmpi.solvers.tuning import Example, Point, diagonals, gauss_seidel

Problems = Sequence[Problem] | Callable[[list[int]], Sequence[Problem]]
_OPTIONS = ("max_rounds", "tol", "seed", "partition", "dtype", "overlap")


@dataclass(frozen=True)
class Tuning:
    """`error` is the percentage of wrong nodes in training. Pass `rule` to `solve`."""

    q: tuple[float, ...] | None
    weights: tuple[float, ...]
    error: float
    evaluations: int
    rule: Plan = field(repr=False, compare=False)


@dataclass(frozen=True)
class Fold:
    held_out: list[int]
    error: float  # on those problems, as a percentage
    tuning: Tuning  # on the others


@dataclass(frozen=True)
class CrossValidation:
    """`error` is the mean over the folds, and `tuning` comes from all the problems."""

    error: float
    folds: list[Fold]
    tuning: Tuning
    error_by_q: dict[float, float]  # of the grid scheme


def _percent(examples: Sequence[Example], point: Point) -> float:
    return 100 * sum(each.wrong(point) for each in examples) / sum(each.known for each in examples)


class _Study:
    """Every method is collective."""

    def __init__(self, problems: Problems, truths: Any, rule: Any, options: dict[str, Any], world: World) -> None:
        with world.together():
            if unknown := options.keys() - set(_OPTIONS):
                raise InputError(f"tuning takes the options {', '.join(_OPTIONS)}, not {min(unknown)}")
            plan, self.options = find(rule), Options(**options)
            if not (isinstance(plan, Plan) and plan.function is acyclic.function):
                raise InputError(f"only rule acyclic can be tuned, not {plan.name}")
        if isinstance(problems, Problem):
            problems, truths = [problems], [truths]
        self.plan, self.problems, self.truths, self.world = plan, problems, list(truths), world
        self.everything = list(range(len(self.truths)))
        self._made: dict[tuple[int, ...], list[Example]] = {}

    def examples(self, training: list[int]) -> list[Example]:
        key = tuple(training) if callable(self.problems) else ()
        if key not in self._made:
            problems = list(self.problems(training) if callable(self.problems) else self.problems)
            with self.world.together():
                if not 0 < len(problems) == len(self.truths) or not all(isinstance(p, Problem) for p in problems):
                    raise InputError(f"each of the {len(self.truths)} truths needs one rx.Problem")
                rules = [local_combination(problem, **self.plan.params) for problem in problems]
                if len({(p.num_labels, rule.q) for p, rule in zip(problems, rules, strict=True)}) > 1:
                    raise InputError("the problems must have the same labels and the same kind of pair table")
            self._made[key] = [
                Example(problem, truth, rule, with_strips(self.options, problem, rule, self.world), self.world)
                for problem, truth, rule in zip(problems, self.truths, rules, strict=True)
            ]
        return self._made[key]

    def tune(self, training: list[int], mode: str, q: float | None = None) -> Tuning:
        examples, tried = [self.examples(training)[number] for number in training], set()
        rule = self.examples(training)[0].rule

        def wrong(point: Point) -> int:
            tried.add(point)
            return sum(each.wrong(point) for each in examples)

        start = Point(rule.q if q is None else (q,) * len(rule.weights), rule.weights)
        best = gauss_seidel(wrong, start, mode, examples[0].problem.num_labels)
        tuned = self.plan(q=best.q or "tables", weights=best.weights, tune=None)
        return Tuning(best.q, best.weights, _percent(examples, best), len(tried), tuned)

    def folds(self, count: int, mode: str, q: float | None = None) -> list[Fold]:
        folds = []
        for part in np.array_split(self.everything, count):
            training = [number for number in self.everything if number not in part]
            tuning, held_out = self.tune(training, mode, q), [self.examples(training)[number] for number in part]
            folds.append(Fold(part.tolist(), _percent(held_out, Point(tuning.q, tuning.weights)), tuning))
        return folds

    def validate(self, count: Any, scheme: str, mode: str) -> CrossValidation:
        with self.world.together():
            if not isinstance(count, int | np.integer) or not 2 <= count <= len(self.truths):
                raise InputError(f"folds must be from 2 to the number of problems, {len(self.truths)}, not {count!r}")
            if scheme not in ("hybrid", "grid"):
                raise InputError(f"scheme must be hybrid or grid, not {scheme!r}")

        def mean(folds: list[Fold]) -> float:
            return sum(fold.error for fold in folds) / len(folds)

        if scheme == "hybrid":
            folds = self.folds(int(count), mode)
            return CrossValidation(mean(folds), folds, self.tune(self.everything, mode), {})
        grid = diagonals(self.examples(self.everything)[0].problem.num_labels)
        by_q = {q: self.folds(int(count), "weights", q) for q in grid}
        errors = {q: mean(folds) for q, folds in by_q.items()}
        best = min(errors, key=errors.__getitem__)
        return CrossValidation(errors[best], by_q[best], self.tune(self.everything, "weights", best), errors)


def _on_ranks(work: Callable[[_Study], Any], make: Callable[[World], _Study], comm: Any, ranks: int | None) -> Any:
    from relaxmpi.parallel.launch import call_on_ranks

    world = world_of(comm)
    with world.together():
        check_ranks(ranks, world)
    if ranks is None or ranks == world.size:
        return work(make(world))
    return call_on_ranks(ranks, _on_ranks, work, make, None, None)


def tune_acyclic(
    problems: Problem | Sequence[Problem],
    truths: Any,
    mode: str = "shared",
    *,
    rule: Any = "acyclic",
    comm: Any = None,
    ranks: int | None = None,
    **options: Any,
) -> Tuning:
    """The weights and diagonals that leave the fewest nodes wrong. `truths` has each problem's labels, -1 if unknown.

    mode: "weights" keeps q, "shared" tunes one q for all trees, and "per-tree" one for each.
    rule: `rx.rules.acyclic(...)`, for other trees or another start.
    """
    make = partial(_Study, problems, truths, rule, options)  # type: ignore[arg-type]
    tuning: Tuning = _on_ranks(lambda study: study.tune(study.everything, mode), make, comm, ranks)
    return tuning


def cross_validate_acyclic(
    problems: Problems,
    truths: Sequence[Any],
    mode: str = "shared",
    *,
    folds: int | None = None,
    scheme: str = "hybrid",
    rule: Any = "acyclic",
    comm: Any = None,
    ranks: int | None = None,
    **options: Any,
) -> CrossValidation:
    """The error of `tune_acyclic` on problems that it has not seen. A fold is a run of whole problems; by default 4.

    problems: a list; or a function that gives them all, from a classifier trained only on those whose numbers it gets.
    scheme: "hybrid" tunes q with the weights, in `mode`. "grid" cross-validates the weights at each q, to choose q.
    """
    count, make = min(4, len(truths)) if folds is None else folds, partial(_Study, problems, truths, rule, options)
    validation: CrossValidation = _on_ranks(lambda study: study.validate(count, scheme, mode), make, comm, ranks)
    return validation
