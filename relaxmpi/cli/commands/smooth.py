"""relaxmpi smooth"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option
from relaxmpi.model.errors import InputError

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job


def _span(text: str) -> tuple[int | None, int | None]:
    start, stop = (int(limit) if limit else None for limit in text.split(":"))
    return start, stop


def _listed(flag: str, text: str | None, parse: Callable[[str], Any], example: str) -> list[Any] | None:
    try:
        return None if text is None else [parse(part) for part in re.split(r"\s*[,x]\s*|\s+", text.strip())]
    except ValueError:
        raise InputError(f"--{flag} takes a list such as {example}, not {text!r}") from None


def _smooth_field(job: Job, data: Path, known: Path | None, options: dict[str, Any]) -> None:
    from relaxmpi.apps.maps import write_label_map, write_previews
    from relaxmpi.apps.smoothing import Smoothing

    smoothing = Smoothing(job.world, data, known=known, **options)
    result = smoothing.solve(**job.options)

    def extras(folder: Path) -> None:
        write_label_map(folder, smoothing, result.labels)
        write_previews(folder, smoothing, result.labels)

    job.finish(result, extras)


def _smooth_network(job: Job, data: Path, known: Path | None, options: dict[str, Any]) -> None:
    from relaxmpi.apps.maps import write_network
    from relaxmpi.apps.smooth import network_inputs
    from relaxmpi.apps.spreading import label_network

    with job.world.together():
        inputs = network_inputs(data, known, **options)
    result = label_network(*inputs, job.options)
    job.finish(result, lambda folder: write_network(folder, result))


@solving_command()
def smooth(
    job: Job,
    data: Annotated[Path, Argument(help="A classifier's output as .npy, TIFF or PNG; or a graph file.")],
    known: Annotated[
        Path | None, Option(metavar="FILE", help="Labels that stay fixed: an image, or a graph's node,label rows.")
    ] = None,
    strength: Annotated[float | None, Option(min=0, help="The cost of neighbours that differ; else estimated.")] = None,
    guide: Annotated[Path | None, Option(metavar="IMAGE", help="An image whose edges are respected.")] = None,
    mask: Annotated[Path | None, Option(metavar="IMAGE", help="Label only where this is not zero.")] = None,
    spacing: Annotated[str | None, Option(metavar="Z,Y,X", help="The voxel size; by default the file's.")] = None,
    window: Annotated[str | None, Option(metavar="Y0:Y1,X0:X1", help="Work on this part, to try settings.")] = None,
    kind: Annotated[str | None, Option(metavar="NAME", help="probabilities, scores, logits or labels.")] = None,
    axes: Annotated[str | None, Option(metavar="LETTERS", help="Such as CYX or ZYXC; C is the classes.")] = None,
    classes: Annotated[str | None, Option(metavar="V,V,...", help="The value to write for each class.")] = None,
    nodata: Annotated[float | None, Option(help="The value that marks a gap; by default the file's.")] = None,
    neighbors: Annotated[int | None, Option(help="4 or 8 in an image; 6, 18 or 26 in a volume.")] = None,
    format: Annotated[str | None, Option(metavar="NAME", help="Of a graph file that does not show it.")] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="A graph's edge weights, or 'none'.")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether an edge list starts with titles.")
    ] = None,
) -> None:
    """Clean up a classifier's image or volume, or label a network from a few known nodes.

    Example: relaxmpi smooth probabilities.tif --guide photo.tif --out runs/map

    Example: relaxmpi smooth citations.csv --known topics.csv --out runs/topics
    """
    from relaxmpi.apps.smooth import check_applicable, is_network

    protect_inputs(job, (data, known, guide, mask), "labels.tif", "labels.png", "labels.csv")
    with job.world.together():
        of_field: dict[str, Any] = {
            **{"strength": strength, "guide": guide, "mask": mask, "kind": kind, "axes": axes, "nodata": nodata},
            "spacing": _listed("spacing", spacing, float, "2.5,1,1"),
            "window": _listed("window", window, _span, "0:500,200:700"),
            "classes": _listed("classes", classes, int, "10,20,30"),
            "neighbors": neighbors,
        }
        of_network = {"format": format, "header": header, "weight": False if weight == "none" else weight}
        check_applicable(data, of_field, of_network)
    if is_network(data):
        _smooth_network(job, data, known, {name: value for name, value in of_network.items() if value is not None})
    else:
        _smooth_field(job, data, known, of_field)
