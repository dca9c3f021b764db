"""The flags that the studies share."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from relaxmpi.cli.options import Argument, Option

ProblemPath = Annotated[Path, Argument(help="A saved problem, or a .uai or .wcsp file.")]
Out = Annotated[Path, Option(metavar="DIR", help="The study folder to write.")]
RuleName = Annotated[str, Option(metavar="NAME", help="A rule, or file.py:name.")]
Params = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A parameter of the rule; repeatable.")]
HardwareFile = Annotated[Path | None, Option(metavar="TOML", help="Run on this model of a machine.")]
Schedule = Annotated[str | None, Option(metavar="NAME", help="lockstep, colored or sweep.")]
Rounds = Annotated[int, Option("--rounds", "--max-rounds", min=1, help="How many rounds to run.")]
Seed = Annotated[int, Option(min=0, help="Keys every random number.")]
Ranks = Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")]
Force = Annotated[bool, Option("--force", help="Overwrite a finished study.")]
Report = Annotated[bool, Option("--report", help="Also write report.html.")]
Json = Annotated[bool, Option("--json", help="Print the study as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def command_line() -> list[str]:
    return ["relaxmpi", *sys.argv[1:]]
