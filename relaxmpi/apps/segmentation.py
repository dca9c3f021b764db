"""Colour segmentation: labels and parameters are estimated in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.agreement import misclassification
from relaxmpi.apps.answers import positions_in, prompt_tests, seed_in, world_in
from relaxmpi.apps.color_classes import first_labels
from relaxmpi.apps.color_fields import ColorField, SegmentParameters, chosen_lines
from relaxmpi.apps.colors import MAX_CLASSES, class_map, classes_among, picture, planes_of
from relaxmpi.apps.shading import join_shading
from relaxmpi.engine.options import Options
from relaxmpi.engine.shelf import Shelf
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, whole_piece
from relaxmpi.parallel.world import World
from relaxmpi.rules.gibbs import gibbs
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rule import Row, Rule
from relaxmpi.rules.trws import trws
from relaxmpi.solvers.catalog import check_fit, find
from relaxmpi.solvers.footprint import check_fits
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.resume import resume
from relaxmpi.solvers.solve import solve
from relaxmpi.solvers.stages import checked
from relaxmpi.solvers.trail import joined_measurements

Array = NDArray[Any]


class _Stage(NamedTuple):
    rule: Rule | Plan
    rounds: int | None = None  # unless the user gives them
    last_rounds: int | None = None  # for the labeling that is returned
    warm: bool = False  # each turn goes on from the messages of the one before


def _nearly_least(rows: Sequence[Row], tol: float) -> str | None:
    """From warm messages, the bound of an easy picture is all but met at once."""
    assert trws.settled is not None
    gap = rows[-1]["energy"] - rows[-1]["lower_bound"]
    return trws.settled(rows, tol) or ("converged" if gap <= tol * rows[-1]["energy"] else None)


_ANNEALING = (_Stage(gibbs(temperature=2, cooling=0.85), 20, 20), _Stage(icm, 50, 50))
_MESSAGES = (_Stage(trws, 12, 60),)
_WARM_MESSAGES = (_Stage(replace(trws, settled=_nearly_least), 4, 20, warm=True),)
_RAMP = (0.25, 0.45, 0.7, 1.0, 1.0)  # a full prior would wipe out a class before it has found its colour
_UPDATES = 4  # the most refits of the other models
_SETTLED = 0.01  # a change in alpha and beta below this ends the refits


def _stages(rule: Any, model: str, learns: bool) -> tuple[_Stage, ...]:
    """A rule with parameters of its own runs as it is given."""
    chosen = find("auto" if rule is None else rule)
    messages = _WARM_MESSAGES if learns and model == "contrast" else _MESSAGES
    usual = {"auto": messages if model == "contrast" else _ANNEALING, "anneal": _ANNEALING, "trws": messages}
    return usual[chosen.name] if chosen.name in usual and chosen == find(chosen.name) else (_Stage(chosen),)


def _as_start(result: Result) -> Result:
    """Its fields, for a run that counts from round 0. Each is let go once that has read it."""
    unread = {name: piece() for name, piece in result.pieces.items()}
    for name, piece in unread.items():
        if piece.complete:  # it would otherwise be put together while both runs hold their messages
            unread[name] = whole_piece(piece.assembled(), piece.shape)()
    pieces: dict[str, Any] = {name: partial(unread.pop, name) for name in unread}
    return replace(result, pieces=pieces, rounds=0, history={}, details={}, problem=None)


@dataclass
class _Estimation:
    """Every rank holds the picture and the labels. Rank 0 fits the parameters, so all get the same bits."""

    field: ColorField
    stages: tuple[_Stage, ...]
    first: SegmentParameters
    start: Array | None
    learns: bool
    joins_shading: bool
    measured: dict[str, Any] | None = None  # over all the runs so far

    @property
    def most_updates(self) -> int:
        return (len(_RAMP) - 1 if self.field.model == "contrast" else _UPDATES) if self.learns else 0

    def leading(self, options: Options) -> tuple[Rule | Plan, Options]:
        """One run that stands for all in a forecast."""
        rule, each, last, _ = self.stages[0]
        if options.max_rounds is not None:
            each = last = options.max_rounds
        rounds = None if each is None or last is None else self.most_updates * each + last
        return rule, replace(options, max_rounds=rounds)

    def _label(self, problem: Problem, start: Any, last: bool, options: Options, world: World) -> Result:
        watched = options.stop or options.keep
        for stage in self.stages:
            check_fits(problem, stage.rule, options, world)
            usual = stage.last_rounds if last else stage.rounds
            rounds = usual if options.max_rounds is None else options.max_rounds
            every = options.measure_every or (prompt_tests(problem) if stage.rule is icm and not watched else None)
            own = replace(options, max_rounds=rounds, init=start, measure_every=every)
            result = carry_out(stage.rule, problem, own, world)
            if self.measured is not None:
                result.measurements = joined_measurements(result.measurements, self.measured)
            start, self.measured = result.labels, result.measurements
        return result

    def __call__(self, problem: Problem, options: Options, world: World) -> Result:
        field, fitted = self.field, self.first
        start: Any = self.start
        turns: list[dict[str, float]] = []
        inner, contrast = replace(options, gather=True), field.model == "contrast"
        last = self.most_updates
        while True:
            turn = len(turns)
            with world.together():
                problem = field.problem(fitted, _RAMP[turn] if contrast and self.learns else 1)
            result = self._label(problem, start, turn == last, replace(inner, seed=options.seed ^ turn), world)
            labels = result.labels
            turns.append({"alpha": fitted.alpha, "beta": fitted.beta, "energy": result.energy, "rounds": result.rounds})
            if turn == last:
                break
            start = _as_start(result) if self.stages[0].warm else labels
            del result, problem  # their messages and costs outweigh the picture
            before, fitted = fitted, world.on_root(partial(field.fit, labels, fitted.classes, fitted, prior=True))
            if not contrast and max(abs(fitted.alpha - before.alpha), abs(fitted.beta - before.beta)) < _SETTLED:
                last = turn + 1
        result.pieces = {}
        if self.joins_shading:
            joined = world.on_root(lambda: join_shading(labels, field.planes))
            if not np.array_equal(joined, labels):  # which no longer aims at the least energy
                labels, result.energy, result.lower_bound = joined, checked(problem, joined, inner, world).energy, None
        result.details |= {"turns": turns, "parameters": fitted.described()}
        pieces = {
            "labels": whole_piece(fitted.classes[labels], labels.shape),
            "state": whole_piece(labels, labels.shape),
        }
        return replace(result, pieces=pieces, options=result.options | {"seed": options.seed}, problem=None)


def _start(field: ColorField, classes: Any, train: Any, init: Any, seed: int) -> tuple[SegmentParameters, Array | None]:
    """The first parameters, and for `classes` the labels that they were fitted to."""
    if train is not None:
        known = class_map(train, field.lattice.shape, "train")
        values = classes_among(known[known >= 0], "train")
        return field.fit(positions_in(values, known), values, None, prior=True), None
    if not isinstance(classes, int | np.integer) or not 1 <= classes <= MAX_CLASSES:
        raise InputError(f"classes must be a whole number from 1 to {MAX_CLASSES}, not {classes!r}")
    labels = first_labels(field.planes, int(classes), seed) if init is None else init
    used = classes_among(labels, "init")
    if len(used) > classes:
        raise InputError(f"init holds {len(used)} classes, but classes is {classes}")
    labels = positions_in(used, labels).astype(np.uint8)
    return field.fit(labels, np.arange(len(used), dtype=np.uint8), None, prior=False), labels


def segment(
    image: Any,
    classes: int | None = None,
    *,
    train: Any = None,
    parameters: SegmentParameters | str | PathLike[str] | None = None,
    model: str | None = None,
    lines: str | None = None,
    smoothness: float = 1.0,
    keep_shading: bool = False,
    rule: Any = None,
    **options: Any,
) -> Result:
    """Segment a picture, given as a path or an array. `result.details["parameters"]` has what was fitted.

    Give one of these three:
    classes: the most classes to find, which are numbered from 0.
    train: each pixel's true class, negative where unknown. The parameters are fitted to it, and its values are kept.
    parameters: those of an earlier run, or the path of their file.

    model: "contrast" (the default), or Nanda and Panda's "plain", "compound", "literal" or "constrained".
    lines: their line field, "single" or "bilevel".
    smoothness: multiplies the fitted strength of the prior.
    keep_shading: do not join regions that only a gentle gradient separates, as the contrast model otherwise does.
    rule: "trws" (the contrast model's default), "anneal" (Gibbs sweeps, then ICM; the others'), or any other rule.
    The other options are those of `solve`, and apply to each labeling. `truth` adds the misclassification error.
    With `checkpoint`, the same call again goes on with a run that was paused or killed.
    """
    world, init, truth = world_in(options), options.pop("init", None), options.pop("truth", None)
    with world.together():
        if sum(given is not None for given in (classes, train, parameters)) != 1:
            raise InputError("give one of classes, train and parameters")
        if not (isinstance(smoothness, Real) and 0 <= float(smoothness) < math.inf):
            raise InputError(f"smoothness must be a number, 0 or more, not {smoothness!r}")
        if parameters is not None:
            if model or lines:
                raise InputError("parameters already name their model and lines")
            if not isinstance(parameters, SegmentParameters):
                parameters = SegmentParameters.load(parameters)
            model, lines = parameters.model, parameters.lines
        model, learns = model or "contrast", classes is not None
        lines, stages, seed = chosen_lines(model, lines), _stages(rule, model, learns), seed_in(options)
        field = ColorField(planes_of(picture(image)), model, lines, float(smoothness))
        truth = None if truth is None else class_map(truth, field.lattice.shape, "truth")
        if init is not None:
            init = class_map(init.labels if isinstance(init, Result) else init, field.lattice.shape, "init")
    first, start = world.on_root(
        lambda: (parameters, None) if parameters else _start(field, classes, train, init, seed)
    )
    if start is None and init is not None:
        start = positions_in(first.classes, init).clip(0).astype(np.uint8)
    with world.together():
        problem = field.problem(first)
        check_fit(stages[0].rule, problem)
    estimation = _Estimation(field, stages, first, start, learns, learns and model == "contrast" and not keep_shading)
    if (preview := options.pop("preview", None)) is not None:
        options["preview"] = lambda first, _, settings: preview(first, *estimation.leading(settings))
    plan, folder = Plan("segment", estimation), options.get("checkpoint")
    if isinstance(folder, str | PathLike) and world.on_root(Shelf(Path(folder)).request.exists):
        result = resume(options.pop("checkpoint"), problem, rule=plan, **options)
    else:
        result = solve(problem, plan, **options)
    result.problem = field.problem(SegmentParameters.of(result.details["parameters"]))
    result.details["classes_used"] = sum(bool((result.state == k).any()) for k in range(len(first.classes)))
    if truth is not None:
        result.details["misclassification"] = misclassification(result.labels[truth >= 0], truth[truth >= 0])
    return result
