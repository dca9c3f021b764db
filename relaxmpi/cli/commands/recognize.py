"""relaxmpi recognize"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


@solving_command()
def recognize(
    job: Job,
    scene: Annotated[Path, Argument(help="A picture of polyhedra, or a drawing (.json).")],
    index: Annotated[Path, Option(metavar="DIR", help="An index made by `relaxmpi index`.")],
    mode: Annotated[
        str, Option(metavar="NAME", help="Votes: tuple (normalised) or coefficient (the paper's).")
    ] = "tuple",
    candidates: Annotated[int | None, Option(min=1, help="How many views to try on each object.")] = None,
    threshold: Annotated[float | None, Option(help="The least score, up to 1, that earns a name.")] = None,
    tolerance: Annotated[float | None, Option(help="How far a line may stray, as a share of its object.")] = None,
) -> None:
    """Name the polyhedra in a scene, and match their vertices to an indexed view.

    Example: relaxmpi recognize scene.png --index solids --out runs/scene
    """
    from relaxmpi.apps.polyhedra import recognition
    from relaxmpi.apps.polyhedra.inputs import load_input
    from relaxmpi.apps.polyhedra.pictures import write_recognized

    protect_inputs(job, [scene], "drawing.png")
    given: dict[str, Any] = {"candidates": candidates, "threshold": threshold, "tolerance": tolerance}
    options = job.options | {name: value for name, value in given.items() if value is not None}
    drawing, picture = job.world.on_root(lambda: load_input(scene))
    result = recognition.recognize(drawing, index, mode=mode, **options)

    def extras(folder: Path) -> None:
        write_recognized(folder, drawing, result.details["objects"], picture)
        if picture is not None:
            drawing.save(folder / "extracted.json")

    job.finish(result, extras)
