"""relaxmpi solve"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.options import Argument

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job

_GATHERED_ENTRIES = 1 << 24  # no rank collects a larger array


@solving_command()
def solve(job: Job, problem: Annotated[Path, Argument(help="A saved problem, or a .uai or .wcsp file.")]) -> None:
    """Solve a stored problem.

    Example: relaxmpi solve my-problem --out runs/first --rule trws -n 4
    """
    import relaxmpi as rx
    from relaxmpi.formats.problems import write_answers
    from relaxmpi.formats.text import plain_suffix
    from relaxmpi.parallel.pieces import gather
    from relaxmpi.report.pictures import write_ordered

    with job.world.together():
        loaded = rx.load(problem)
    shape = loaded.graph.shape
    small = loaded.num_nodes * loaded.num_labels <= _GATHERED_ENTRIES
    result = rx.solve(loaded, **{"gather": small or plain_suffix(problem) == ".uai", **job.options})
    result.details |= loaded.notes
    pictured = len(shape) == 2 and loaded.num_nodes <= _GATHERED_ENTRIES
    if pictured and result.writers is not None:
        labels = gather(job.world, result.pieces["labels"](), everywhere=True)
        result.pieces["labels"] = lambda: labels

    def extras(folder: Path) -> None:
        write_answers(result, problem, folder)
        if pictured:
            write_ordered(folder / "labels.png", result.labels.reshape(shape), loaded.num_labels)

    job.finish(result, extras)
