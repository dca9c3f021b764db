"""CSV files in which users' text stays text when a spreadsheet opens them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

# Apostrophes count too, so that `from_cell` can undo every mark.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")


def to_cell(value: Any) -> Any:
    """None and NaN are empty. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, int | float | np.number):
        return value if value == value else ""
    text = "" if value is None else str(value)
    return "'" + text if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def from_cell(text: str) -> str:
    """The text that `to_cell` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, columns: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    """The file appears only once it is whole. `rows` may be a generator."""
    draft = path.with_name(f"{path.name}.part")
    with open(draft, "w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(to_cell, columns))
        writer.writerows([value if type(value) is int else to_cell(value) for value in row] for row in rows)
    draft.replace(path)
