"""relaxmpi segment"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


@solving_command()
def segment(
    job: Job,
    image: Annotated[Path, Argument(help="A grey or colour picture.")],
    classes: Annotated[int | None, Option(min=1, metavar="K", help="The most colour classes to find.")] = None,
    train: Annotated[Path | None, Option(metavar="MAP", help="Instead, fit to this map of the true classes.")] = None,
    parameters: Annotated[
        Path | None, Option(metavar="JSON", help="Instead, apply an earlier parameters.json.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="contrast (the default), plain, compound, literal or constrained.")
    ] = None,
    lines: Annotated[
        str | None, Option(metavar="NAME", help="The other models' line field: single or bilevel.")
    ] = None,
    smoothness: Annotated[float, Option(min=0, help="Multiplies the fitted strength of the prior.")] = 1.0,
    keep_shading: Annotated[
        bool, Option("--keep-shading", help="Do not join regions that only a gentle gradient separates.")
    ] = False,
) -> None:
    """Segment a picture by colour, learning the classes from it.

    Example: relaxmpi segment photo.jpg --classes 5 --out runs/photo
    """
    import relaxmpi as rx
    from relaxmpi.apps.color_fields import SegmentParameters
    from relaxmpi.apps.colors import picture
    from relaxmpi.apps.region_pictures import write_regions

    protect_inputs(job, (image, train), "labels.png", "overlay.png")
    with job.world.together():
        if sum(given is not None for given in (classes, train, parameters)) != 1:
            raise rx.InputError("give one of --classes, --train and --parameters")
        pixels = picture(image)
    choices = {"model": model, "lines": lines, "smoothness": smoothness, "keep_shading": keep_shading}
    result = rx.apps.segment(pixels, classes, train=train, parameters=parameters, **choices, **job.options)

    def write(folder: Path) -> None:
        fitted = SegmentParameters.of(result.details["parameters"])
        fitted.save(folder / "parameters.json")
        write_regions(folder, pixels, result.labels, fitted.classes)

    job.finish(result, write)
