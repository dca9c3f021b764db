"""relaxmpi stereo"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


def write_pictures(folder: Path, left: Any, labels: Any, disparities: int) -> None:
    from relaxmpi.apps.region_pictures import eight_bits
    from relaxmpi.formats.images import write_image
    from relaxmpi.report.pictures import ordered_colors

    write_image(folder / "input.png", eight_bits(left))
    write_image(folder / "disparity.png", ordered_colors(labels, disparities))


@solving_command()
def stereo(
    job: Job,
    left: Annotated[Path, Argument(help="The left image of a rectified pair.")],
    right: Annotated[Path, Argument(help="The right image.")],
    disparities: Annotated[int, Option(min=1, metavar="N", help="Search shifts of 0 to N - 1 pixels.")],
    smoothness: Annotated[float, Option(min=0, help="The cost of a step of one between neighbours.")] = 20,
    cap: Annotated[float, Option(min=0, help="Steps larger than this cost no more.")] = 2,
    match_cap: Annotated[int, Option(min=1, help="The most that a poor match costs.")] = 765,
) -> None:
    """Find the disparity of every pixel of a stereo pair.

    Example: relaxmpi stereo left.png right.png --disparities 16 --out runs/pair
    """
    import relaxmpi as rx
    from relaxmpi.formats.images import read_image

    protect_inputs(job, (left, right), "disparity.png")
    with job.world.together():
        images = read_image(left), read_image(right)
        problem = rx.apps.stereo_problem(*images, disparities, smoothness=smoothness, cap=cap, match_cap=match_cap)
    result = rx.solve(problem, **job.options)
    job.finish(result, lambda folder: write_pictures(folder, images[0], result.labels, disparities))
