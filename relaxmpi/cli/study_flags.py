"""The flags that the commands on hardware share."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from relaxmpi.parallel.failure import launched_ranks

ProblemPath = Annotated[Path, Argument(help="A saved problem, or a .uai or .wcsp file.")]
Out = Annotated[Path, Option(metavar="DIR", help="The study folder to write.")]
RuleName = Annotated[str, Option(metavar="NAME", help="A rule, or file.py:name.")]
Params = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A parameter of the rule; repeatable.")]
HardwareFile = Annotated[Path | None, Option(metavar="TOML", help="Run on this model of a machine.")]
Rounds = Annotated[int, Option("--rounds", "--max-rounds", min=1, help="How many rounds to run.")]
Seed = Annotated[int, Option(min=0, help="Keys every random number.")]
Ranks = Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")]
Force = Annotated[bool, Option("--force", help="Overwrite a finished study.")]
Report = Annotated[bool, Option("--report", help="Also write report.html.")]
Json = Annotated[bool, Option("--json", help="Print the study as JSON.")]


def on_ranks(ranks: int | None) -> Any:
    """The world. If it lacks the ranks asked for, the command is run again on them."""
    from relaxmpi.parallel.launch import run_python

    if ranks is not None and ranks > 1 and launched_ranks() == 1:
        raise Exit(run_python(ranks, ["-m", "relaxmpi", *sys.argv[1:]]))
    from relaxmpi.parallel.world import world_of
    from relaxmpi.solvers.solve import check_ranks

    world = world_of()
    with world.together():
        check_ranks(ranks, world)
    return world


def chosen_rule(name: str, params: list[str] | None) -> Any:
    from relaxmpi.cli.job import _parameter
    from relaxmpi.solvers.catalog import find

    return find(name)(**dict(map(_parameter, params or ())))


def command_line() -> list[str]:
    return ["relaxmpi", *sys.argv[1:]]
