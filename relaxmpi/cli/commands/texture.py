"""relaxmpi texture"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


@solving_command(rule="acyclic")
def texture(
    job: Job,
    image: Annotated[Path, Argument(help="A grey or colour picture.")],
    train: Annotated[
        Path | None, Option(metavar="MARKS", help="A picture of the same size: 0 unmarked, 1 to K on sample patches.")
    ] = None,
    model: Annotated[Path | None, Option(metavar="DIR", help="Apply a trained model: an earlier run's folder.")] = None,
    save_model: Annotated[
        Path | None, Option(metavar="DIR", help="Save the model here too, besides in the run folder.")
    ] = None,
    smoothness: Annotated[float, Option(help="Lower it to keep narrow regions; raise it to drop specks.")] = 1.0,
) -> None:
    """Segment a picture by texture, from a few marked patches.

    Example: relaxmpi texture mosaic.png --train marks.png --out runs/mosaic
    """
    import relaxmpi as rx
    from relaxmpi.apps.colors import picture
    from relaxmpi.apps.region_pictures import write_regions
    from relaxmpi.apps.texture import trained

    protect_inputs(job, (image, train), "labels.png", "overlay.png")
    with job.world.together():
        if (train is None) == (model is None):
            raise rx.InputError("give either --train or --model")
        pixels = picture(image)
    fitted = trained(pixels, train, model, job.options)
    result = rx.apps.texture(pixels, model=fitted, smoothness=smoothness, **job.options)
    if "tuning" in result.details:
        fitted = replace(fitted, tuned={name: result.options["params"][name] for name in ("q", "weights", "trees")})
    job.world.on_root(lambda: fitted.save(job.out / "model"))
    job.finish(result, lambda folder: write_regions(folder, pixels, result.labels, fitted.classes))
    if save_model is not None:
        job.world.on_root(lambda: fitted.save(save_model))
