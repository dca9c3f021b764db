"""The flags that every solving command takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from relaxmpi.cli.options import Option
from relaxmpi.cli.ranks import restart_on


@dataclass(frozen=True)
class Flags:
    out: Annotated[Path, Option(metavar="DIR", help="The run folder to write.")]
    force: Annotated[bool, Option("--force", help="Overwrite a finished run.")] = False
    ranks: Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")] = None
    rule: Annotated[str | None, Option(metavar="NAME", help="The rule to run; by default the best known.")] = None
    param: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A parameter of the rule; repeatable.")] = None
    max_rounds: Annotated[int | None, Option(min=0, help="The most rounds to run.")] = None
    tol: Annotated[str | None, Option(metavar="X", help="When to stop early; 'none' runs all the rounds.")] = None
    seed: Annotated[int | None, Option(min=0, help="Keys every random number.")] = None
    init: Annotated[Path | None, Option(help="Labels (.npy) to start from, or a run folder to go on from.")] = None
    schedule: Annotated[str | None, Option(metavar="NAME", help="lockstep, colored or sweep.")] = None
    partition: Annotated[str | None, Option(help="blocks, metis, random, a grid like 2x3, or a .npy of ranks.")] = None
    hardware: Annotated[Path | None, Option(metavar="TOML", help="Run on this model of a machine.")] = None
    stop: Annotated[str | None, Option(metavar="NAME", help="The criterion that --tol applies to.")] = None
    keep: Annotated[str | None, Option(metavar="NAME", help="Return the last round, or the best by a measure.")] = None
    truth: Annotated[Path | None, Option(help="True labels (.npy), for accuracy by round.")] = None
    checkpoint_every: Annotated[int | None, Option(min=0, help="Rounds between checkpoints; 0 for none.")] = None
    wall_time: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Before this ends, checkpoint and exit with status 75.")
    ] = None
    resume: Annotated[bool, Option("--resume", help="Go on from DIR's checkpoints, if it has any.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Only predict memory, disk and time.")] = False
    measure_every: Annotated[int | None, Option(min=1, help="Measure on every so many rounds.")] = None
    time_limit: Annotated[float | None, Option(min=0, metavar="SECONDS", help="Stop after this long.")] = None
    dtype: Annotated[str | None, Option(metavar="TYPE", help="float32 or float64, for the state.")] = None
    gather: Annotated[bool | None, Option("--gather/--no-gather", help="Collect the result on rank 0.")] = None
    overlap: Annotated[bool | None, Option("--overlap/--no-overlap", help="Exchange during interior work.")] = None
    state: Annotated[bool, Option("--state", "--save-state", help="Also write state.npy and any messages.")] = False
    save_problem: Annotated[
        str | None, Option(metavar="[PATH]", help="Save the problem, by default in DIR/problem.")
    ] = None
    report: Annotated[bool, Option("--report/--no-report", help="Also write report.html.")] = False
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False


def solving_command(**defaults: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags above, with some `defaults` changed. Its first argument receives the `Job`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        scope = {**command.__globals__, "Job": object}  # commands import Job only for the type checker
        own = list(inspect.signature(command, globals=scope, eval_str=True).parameters.values())[1:]
        shared = [
            p.replace(kind=p.KEYWORD_ONLY, default=defaults.get(p.name, p.default))
            for p in inspect.signature(Flags, eval_str=True).parameters.values()
        ]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            flags = Flags(**{field.name: given.pop(field.name) for field in fields(Flags)})
            if not flags.dry_run:
                restart_on(flags.ranks)
            from relaxmpi.cli.job import Job

            chosen = flags.ranks != defaults.get("ranks")  # a command's own default gives way to a launcher
            command(Job(flags, flags.ranks if chosen else None), **given)

        run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
        return run

    return decorate
