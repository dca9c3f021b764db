"""relaxmpi match"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from relaxmpi.cli.flags import solving_command
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.options import Argument, Option

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job

_SIDE = 1200  # drawn at twice the size, for smooth lines
_NUMBERED = 100  # the most items whose indices are written beside them


def _draw(path: Path, rows: Any, labels: Any) -> None:
    """Each item in the colour of its model index, and clutter in grey. y runs down, as in a picture."""
    import numpy as np
    from PIL import Image, ImageDraw

    from relaxmpi.apps.region_pictures import font
    from relaxmpi.formats.images import write_image
    from relaxmpi.report.pictures import class_colors

    ends = rows.reshape(len(rows), -1, 2)
    low, high = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
    ends = _SIDE / 2 + (ends - (low + high) / 2) * (0.86 * _SIDE / ((high - low).max() or 1))
    radius, colors = int(np.clip(200 / np.sqrt(len(rows)), 2, 10)), list(map(tuple, class_colors(10).tolist()))
    numbered = _NUMBERED if labels.max() < _NUMBERED else 0
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    pen = ImageDraw.Draw(image)
    middles, lines = ends.mean(axis=1), ends.shape[1] > 1
    shapes = ends.reshape(-1, 4) if lines else np.hstack([middles - radius, middles + radius])
    for number, (shape, label) in enumerate(zip(shapes.tolist(), labels.tolist(), strict=True)):
        color = colors[label % 10 if label >= 0 else -1]
        if lines:
            pen.line(shape, color, radius)
        else:
            pen.ellipse(shape, color)
        if 0 <= label < numbered:
            pen.text((middles[number, 0] + radius + 2, middles[number, 1] + 2), str(label), (40, 44, 52), font(28))
    write_image(path, np.asarray(image.reduce(2)))


@solving_command()
def match(
    job: Job,
    model: Annotated[Path, Argument(help="Rows of x y, or of x1 y1 x2 y2, as text or .npy.")],
    scene: Annotated[Path, Argument(help="The same for the scene, in any order, with clutter.")],
    tolerance: Annotated[
        float | None, Option(help="How far an item may lie from where its neighbours put it; else estimated.")
    ] = None,
    unique: Annotated[
        bool, Option("--unique/--no-unique", help="Whether a model item is matched at most once.")
    ] = True,
) -> None:
    """Find which model point or segment each one of a scene is, or -1 for clutter.

    Example: relaxmpi match landmarks.csv detected.csv --out runs/match
    """
    import numpy as np

    from relaxmpi.apps.match import Matching
    from relaxmpi.model.sheets import write_csv

    protect_inputs(job, (model, scene), "labels.csv")
    matching = Matching(job.world, model, scene, tolerance, unique)
    result = matching.solve(**job.options)
    result.details["rounds_caption"] = "The scene, in a replay of the first rounds of the default rule."

    def extras(folder: Path) -> None:
        write_csv(folder / "labels.csv", ("scene", "model"), enumerate(result.labels.tolist()))
        _draw(folder / "input.png", matching.model, np.arange(len(matching.model)))
        _draw(folder / "answer.png", matching.scene, result.labels)
        (folder / "rounds").mkdir(exist_ok=True)
        assert result.problem is not None
        for number, labels in matching.replay(result.problem, (1, 4, 16)):
            _draw(folder / "rounds" / f"{number:04}.png", matching.scene, labels)

    job.finish(result, extras)
