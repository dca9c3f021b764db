"""The look that all charts share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from relaxmpi.report.pictures import class_colors, hex_color


@contextmanager
def style() -> Iterator[None]:
    from matplotlib import cycler, rc_context  # type: ignore[attr-defined]

    settings: Any = {
        "axes.prop_cycle": cycler(color=[hex_color(color) for color in class_colors(12)[:-1]]),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.formatter.useoffset": False,
        "font.size": 9,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "relaxmpi",
    }
    with rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # users' names may be in any script
        yield


def literal(text: object, longest: int = 40) -> str:
    """Matplotlib takes what lies between dollar signs for a formula, and hides a label that starts with _."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(shown) > longest:
        shown = f"{shown[: longest // 2 - 2]}...{shown[1 - longest // 2 :]}"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")
