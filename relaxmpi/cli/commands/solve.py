"""relaxmpi solve"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from relaxmpi.cli.flags import solving_command

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job

_PICTURED_NODES = 1 << 24  # above this, no rank collects the labels


@solving_command()
def solve(job: Job, problem: Annotated[Path, Argument(help="A saved problem.")]) -> None:
    """Solve a stored problem.

    Example: relaxmpi solve my-problem --out runs/first --rule trws -n 4
    """
    import relaxmpi as rx
    from relaxmpi.formats.images import write_image
    from relaxmpi.report.pictures import ordered_colors

    with job.world.together():
        loaded = rx.load(problem)
    shape = loaded.graph.shape
    pictured = len(shape) == 2 and loaded.num_nodes <= _PICTURED_NODES
    result = rx.solve(loaded, **{"gather": pictured, **job.options})

    def picture(folder: Path) -> None:
        write_image(folder / "labels.png", ordered_colors(result.labels.reshape(shape), loaded.num_labels))

    job.finish(result, picture if pictured else None)
