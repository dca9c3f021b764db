"""Pictures and charts as parts of a page that needs no other file."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.report.facts import title
from relaxmpi.report.panels import Panel
from relaxmpi.report.style import style
from relaxmpi.report.views import SIDE

Part = dict[str, Any]


def render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("relaxmpi.report")
    return Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(template).render(values).strip()


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded(panel: Panel, photograph: bool = False) -> Part:
    from PIL import Image

    image, content = Image.fromarray(panel.pixels), io.BytesIO()
    kind = "jpeg" if photograph else "png"
    if not photograph and image.getcolors(256):
        image = image.quantize(256)
    image.save(content, kind, quality=88)
    return vars(panel) | {"source": _address(kind, content.getvalue()), "sharp": max(image.size) < 300}


def stored_picture(path: Path, side: int = SIDE) -> Part | None:
    """None if it is missing or unreadable."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            size = image.size
            # Blending would invent labels, so a picture of few colours is sampled.
            flat = image.mode.startswith(("I", "F")) or image.getcolors(256) is not None
            image.thumbnail((side, side), Image.Resampling.NEAREST if flat else Image.Resampling.LANCZOS)
            if image.mode.startswith(("I", "F")):
                values = np.asarray(image, np.float32)
                shown = Image.fromarray((values * (255 / max(values.max(), 1))).astype(np.uint8))
            else:
                shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    note = f"reduced from {size[0]} x {size[1]}" * (shown.size != size)
    panel = Panel(title(path.stem).capitalize(), np.asarray(shown.convert("RGB")), note)
    return embedded(panel, photograph=shown.getcolors(8192) is None)


def chart(name: str, draw: Callable[[Any], None]) -> Part:
    from matplotlib.figure import Figure

    content = io.BytesIO()
    with style():
        figure = Figure((5.2, 3.2), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return {"title": name, "source": _address("svg+xml", content.getvalue())}
