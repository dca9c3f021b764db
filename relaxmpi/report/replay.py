"""The labeling round by round. A run keeps only its last labels, so its first rounds are run again, on one rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.options import Options
from relaxmpi.engine.start import start_run
from relaxmpi.model.errors import InputError
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.report.sample import Sample, entries
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import catalog, check_fit, find
from relaxmpi.solvers.plan import Plan

_WORK = 1 << 26  # entries times rounds
_FRAMES = 6


@dataclass
class Replay:
    frames: dict[int, NDArray[Any]]  # flat labels by round; -1 where a set of labels is not down to one
    caption: str


def _rule_and_options(result: Result, sample: Sample) -> tuple[Rule, Options, list[str]]:
    """With the ways in which the replay is known to differ from the run."""
    options, rule = result.options, catalog().get(result.rule)
    if rule is None:
        raise InputError(f"rule {result.rule} is not one of the built-in rules")
    if isinstance(rule, Plan):
        automatic = find("auto")
        local = rule.local_rule or (automatic.local_rule if isinstance(automatic, Plan) else None)
        assert local is not None
        stand_in = local(sample.problem)
        return stand_in, Options(seed=options.get("seed", 0)), [f"{stand_in.name} stands in for the plan {rule.name}"]
    params = {name: value for name, value in options.get("params", {}).items() if name in rule.params}
    rule = rule(**{name: float(value) if value in ("inf", "-inf") else value for name, value in params.items()})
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


def replay(result: Result, sample: Sample) -> Replay:
    if not result.rounds:
        return Replay({}, "The run took no rounds.")
    problem = sample.problem
    last = min(result.rounds, max(8, _WORK // entries(problem)), 256)
    wanted = {
        0,
        *np.geomspace(1, max(last, 1), _FRAMES - 1 - (last < result.rounds)).round().astype(int).tolist(),
        *range(last * (last < _FRAMES)),
    }
    frames = {}
    try:
        rule, options, differences = _rule_and_options(result, sample)
        check_fit(rule, problem)
        run = start_run(problem, rule, options, World())
        try:
            while True:
                over = run.round >= last or run.stop_reason is not None
                if run.round in wanted or over:
                    step = run.result()
                    frames[run.round] = step.labels.reshape(-1).astype(np.int32)
                    if rule.state == "set":
                        frames[run.round][step.state.sum(axis=-1).reshape(-1) != 1] = -1
                if over:
                    break
                run.advance(measure=True)
        finally:
            run.close()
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
    return Replay(frames, caption + " Grey nodes have several labels left, or none." * (rule.state == "set"))
