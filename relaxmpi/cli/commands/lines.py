"""relaxmpi lines"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


@solving_command()
def lines(
    job: Job,
    source: Annotated[Path, Argument(metavar="INPUT", help="A picture of polyhedra, or a drawing (.json).")],
    boundary: Annotated[bool, Option("--boundary", help="Assume that the outline occludes the background.")] = False,
    count: Annotated[bool, Option("--count/--no-count", help="After filtering, find and count the labelings.")] = True,
) -> None:
    """Label the lines of a drawing as convex, concave or occluding.

    Example: relaxmpi lines cube.json --boundary --out runs/cube --report
    """
    from relaxmpi.apps.polyhedra.inputs import load_input
    from relaxmpi.apps.polyhedra.junctions import Junctions
    from relaxmpi.apps.polyhedra.labeling import label_junctions, line_marks
    from relaxmpi.apps.polyhedra.pictures import write_labeled

    protect_inputs(job, [source], "labeled.json")
    drawing, picture = job.world.on_root(lambda: load_input(source))
    junctions = job.world.on_root(lambda: Junctions.of(drawing))
    result = label_junctions(junctions, boundary, count, **job.options)

    def extras(folder: Path) -> None:
        write_labeled(folder, junctions, result, picture)
        drawing.save(folder / "labeled.json", labels=line_marks(junctions, result))

    job.finish(result, extras)
