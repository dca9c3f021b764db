"""relaxmpi edges"""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


def _write_pictures(folder: Path, image: Any, labels: Any) -> None:
    import numpy as np

    from relaxmpi.apps.edges import NO_EDGE
    from relaxmpi.apps.region_pictures import eight_bits
    from relaxmpi.formats.images import write_image
    from relaxmpi.report.views import SIDE

    step = math.ceil(max(labels.shape) / SIDE)
    shown = image[::step, ::step].astype(np.float64)  # so that a faint 8-bit picture is stretched too
    write_image(folder / "input.png", eight_bits(shown))
    write_image(folder / "edges.png", (labels != NO_EDGE) * np.uint8(255))


@solving_command()
def edges(
    job: Job,
    image: Annotated[Path, Argument(help="A grey or colour picture, or a .npy array.")],
    contrast: Annotated[
        float | None, Option(help="The height of a step that is surely an edge; by default from the image.")
    ] = None,
) -> None:
    """Find the edges of an image of any contrast: eight directions, or 8 for no edge.

    Example: relaxmpi edges photo.png --out runs/edges
    """
    import relaxmpi as rx
    from relaxmpi.formats.images import read_image

    protect_inputs(job, [image], "edges.png")
    with job.world.together():
        pixels = read_image(image)
    result = rx.apps.edges(pixels, contrast=contrast, **job.options)
    job.finish(result, lambda folder: _write_pictures(folder, pixels, result.labels))
