"""relaxmpi resume"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from relaxmpi.cli.options import Argument, Option
from relaxmpi.cli.ranks import on_ranks


def resume(
    folder: Annotated[Path, Argument(metavar="DIR", help="The run folder of a run that was killed or paused.")],
    ranks: Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks.")] = None,
    partition: Annotated[str | None, Option(help="As for solve; by default the one that suits the ranks.")] = None,
    checkpoint_every: Annotated[int | None, Option(min=0, help="Rounds between checkpoints; 0 for none.")] = None,
    wall_time: Annotated[float | None, Option(min=0, metavar="SECONDS", help="Pause again before this ends.")] = None,
    report: Annotated[bool, Option("--report", help="Also write report.html.")] = False,
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Go on from the last checkpoint, on any number of ranks, to the bits of an unbroken run.

    Example: relaxmpi resume runs/first -n 8
    """
    world, out = on_ranks(ranks), folder.absolute()
    from relaxmpi.cli.console import Progress, conclude
    from relaxmpi.cli.flags import Flags
    from relaxmpi.cli.job import Job
    from relaxmpi.cli.main import main
    from relaxmpi.cli.parsing import parsed_partition
    from relaxmpi.model.errors import InputError
    from relaxmpi.model.result import SUMMARY_FILE
    from relaxmpi.solvers import resume as stored

    request = stored.unfinished_request(out, world)
    changes: dict[str, Any] = {"partition": partition, "wall_time": wall_time}
    changes |= {} if checkpoint_every is None else {"checkpoint_every": checkpoint_every}
    shown: dict[str, Any] = {name: on for name, on in {"report": report, "json": json, "quiet": quiet}.items() if on}
    if request is None:
        if world.rank == 0:
            print((out / SUMMARY_FILE).read_text(encoding="utf-8") if json else f"{folder} has already finished")
        return
    if "command" not in request:  # it was started from Python
        changes["partition"] = partition and parsed_partition(partition)
        result = stored.resume(out, ranks=ranks, progress=None if quiet else Progress(), **changes)
        with world.together():
            if world.rank == 0:
                conclude(result, Flags(folder, **shown))
        return
    if partition is not None and partition.endswith(".npy"):
        changes["partition"] = os.path.abspath(partition)
    with world.together():
        if not os.path.isdir(request.get("directory", "")):
            raise InputError(f"{folder}: the run was started in {request.get('directory')}, which no longer exists")
        os.chdir(request["directory"])  # the command's relative paths start there
    Job.resumed_with = changes | {"out": out, "force": True} | shown
    sys.argv[1:] = [*request["command"], "--ranks", "1"]  # the last one counts, so no more ranks are started
    main()
