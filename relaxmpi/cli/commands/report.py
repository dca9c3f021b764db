"""relaxmpi report"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from relaxmpi.cli.options import Argument, Option


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="Run folders or study folders.")],
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="The page, or its folder; by default DIR for one and the current one for several."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite a file that is no report.")] = False,
    json: Annotated[bool, Option("--json", help="Print the page's path as JSON.")] = False,
) -> None:
    """Write one self-contained page about runs or studies.

    Several runs are compared side by side.

    Example: relaxmpi report runs/first runs/second --out compared.html
    """
    from json import dumps

    from relaxmpi.model.errors import InputError
    from relaxmpi.model.storage import FORMAT
    from relaxmpi.parallel.world import world_of
    from relaxmpi.report.files import PAGE, is_report
    from relaxmpi.report.page import write_report

    path = out or (folders[0] if len(folders) == 1 else Path())
    if out is None or path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        path /= PAGE
    world = world_of()
    with world.together():
        if world.rank == 0:
            if path.exists() and not (force or is_report(path)):
                raise InputError(f"{path} exists and is no report: choose another --out, or overwrite it with --force")
            write_report(folders, path)
            print(dumps({"format": FORMAT, "report": str(path)}) if json else path)
