"""The labeling round by round. A run keeps only its last labels, so its first rounds are run again, on one rank."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.options import Options
from relaxmpi.engine.start import start_run
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.report.sample import Sample, entries
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import catalog, check_fit, find
from relaxmpi.solvers.plan import Plan, carry_out

_WORK = 1 << 26  # entries times rounds
_FEWEST_ROUNDS, _MOST_ROUNDS = 8, 256  # whatever the work
_FRAMES = 6


@dataclass
class Replay:
    frames: dict[int, NDArray[Any]]  # flat labels by round; -1 where a set of labels is not down to one
    caption: str


def _rule_and_options(result: Result, own_rule: Any) -> tuple[Rule | Plan, Options, list[str]]:
    """With the ways in which the replay is known to differ from the run."""
    options, own = result.options, None if own_rule is None else find(own_rule)
    rule = own if own is not None and own.name == result.rule else catalog().get(result.rule)
    if rule is None:
        raise InputError(f"rule {result.rule} is not built in, so run with --report, or pass it to rx.write_report")
    params = {name: value for name, value in options.get("params", {}).items() if name in rule.params}
    rule = rule(**{name: float(value) if value in ("inf", "-inf") else value for name, value in params.items()})
    if isinstance(rule, Plan):
        return rule, Options(seed=options.get("seed", 0)), ["each picture is a run of the plan with so many rounds"]
    kept = {name: options[name] for name in ("seed", "schedule", "dtype", "max_rounds") if name in options}
    differences = ["it starts from the input, not from the run's init"] * bool(options.get("init"))
    try:
        return rule, Options(**kept, tol=None, hardware=options.get("hardware")), differences
    except InputError:  # a summary keeps only a hash of a long list of faults
        return rule, Options(**kept, tol=None), [*differences, "its hardware is ideal"]


def _agrees(replayed: Result, result: Result) -> bool:
    """Whether the replay measured what the run did, in each round that both measured."""
    rounds, compared = min(replayed.rounds, result.rounds) + 1, 0
    for name in {"objective", "energy", "lower_bound"} & replayed.history.keys() & result.history.keys():
        ours, theirs = replayed.history[name][1:rounds], result.history[name][1:rounds]
        both = ~(np.isnan(ours) | np.isnan(theirs))
        compared += int(both.sum())
        if not np.array_equal(ours[both], theirs[both]):
            return False
    return compared > 0


def _shown(step: Result) -> NDArray[np.int32]:
    labels = step.labels.reshape(-1).astype(np.int32)
    if step.state is not None and step.state.dtype == np.bool_:
        labels[step.state.sum(axis=-1).reshape(-1) != 1] = -1
    return np.asarray(labels)


def _steps(problem: Problem, rule: Rule | Plan, options: Options, wanted: list[int]) -> Iterator[Result]:
    if isinstance(rule, Plan):
        yield from (carry_out(rule, problem, replace(options, max_rounds=number), World()) for number in wanted)
        return
    with closing(start_run(problem, rule, options, World())) as run:
        for number in wanted:
            while run.round < number and run.stop_reason is None:
                run.advance(measure=True)
            yield run.result()


def replay(result: Result, sample: Sample, own_rule: Any = None) -> Replay:
    if not result.rounds:
        return Replay({}, "The run took no rounds.")
    last = min(result.rounds, max(_FEWEST_ROUNDS, _WORK // entries(sample.problem)), _MOST_ROUNDS)
    spread = np.geomspace(1, last, _FRAMES - 2).round().astype(int).tolist()
    wanted = sorted({0, *spread}) if last >= _FRAMES - 1 else list(range(last + 1))
    frames = {}
    try:
        rule, options, differences = _rule_and_options(result, own_rule)
        check_fit(rule, sample.problem)
        for step in _steps(sample.problem, rule, options, wanted):
            frames[step.rounds] = _shown(step)
    except InputError as error:
        return Replay({}, f"The rounds cannot be replayed: {error}.")
    caption = f"A replay of {rule.name} on {sample.where}"
    if sample.ids is not None:
        differences.insert(0, "it is cut off from the rest, so it can differ from the run")
    if differences:
        caption += f": {'; '.join(differences)}."
    elif _agrees(step, result):
        caption += ". Its measurements equal the run's, so these are the run's own rounds."
    elif "plan" in result.details:
        caption += ": the rule alone, without the rest of the plan, so it can differ from the run."
    else:
        caption += ". It was not confirmed against the run's history."
    unsettled = any(frame.min() < 0 for frame in frames.values())
    return Replay(frames, caption + " Grey nodes have several labels left, or none." * unsettled)
