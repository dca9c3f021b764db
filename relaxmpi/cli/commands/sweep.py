"""relaxmpi sweep"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from relaxmpi.cli import study_flags as flags
from relaxmpi.cli.options import Argument, Option
from relaxmpi.cli.ranks import on_ranks


def sweep(
    plan: Annotated[Path, Argument(help="A TOML file with the problem and the grids.")],
    out: flags.Out,
    ranks: flags.Ranks = None,
    force: Annotated[bool, Option("--force", help="Make every run again.")] = False,
    report: flags.Report = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Try a grid of rules, hardware settings and seeds on one problem.

    The ranks share out the runs. The same command goes on with a sweep that was stopped, or whose grids have grown.

    Example: relaxmpi sweep grid.toml --out runs/grid -n 4
    """
    world = on_ranks(ranks)
    from relaxmpi.cli.console import conclude_study
    from relaxmpi.studies import sweeps

    def tell(line: str) -> None:
        print(line + "\n", end="", file=sys.stderr, flush=True)  # in one write, so that the ranks' lines do not mix

    sweeps.sweep(plan, out, force=force, progress=None if quiet else tell, command=flags.command_line())
    world.on_root(lambda: conclude_study(out, report=report, json=json))
