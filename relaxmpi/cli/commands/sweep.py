"""relaxmpi sweep"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from relaxmpi.cli.study_flags import Json, Out, Ranks, Report, command_line, on_ranks


def sweep(
    plan: Annotated[Path, Argument(help="A TOML file with the problem and the grids.")],
    out: Out,
    ranks: Ranks = None,
    force: Annotated[bool, Option("--force", help="Make every run again.")] = False,
    report: Report = False,
    json: Json = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Try a grid of rules, hardware settings and seeds on one problem.

    The ranks share out the runs. The same command goes on with a sweep that was stopped, or whose grids have grown.

    Example: relaxmpi sweep grid.toml --out runs/grid -n 4
    """
    world = on_ranks(ranks)
    from relaxmpi.cli.console import conclude_study
    from relaxmpi.studies import sweeps

    progress = None if quiet else lambda line: print(line + "\n", end="", file=sys.stderr, flush=True)
    sweeps.sweep(plan, out, force=force, progress=progress, command=command_line())
    world.on_root(lambda: conclude_study(out, report=report, json=json))
