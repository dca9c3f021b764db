"""A CSV file with a row for each node."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.sheets import to_cell, write_csv


def _line(cells: Sequence[Any]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(to_cell, cells))
    return text.getvalue()


def write_by_node(
    path: Path, columns: Sequence[str], names: Sequence[Any], codes: NDArray[Any], cells: Callable[[int], Sequence[Any]]
) -> None:
    """A node's name is followed by the `cells` of its code, which is 0 or more."""
    used = np.flatnonzero(np.bincount(codes)).tolist()
    if {*map(type, names)} != {int}:
        write_csv(path, columns, ((name, *cells(code)) for name, code in zip(names, codes.tolist(), strict=True)))
        return
    # Numbers need no quotes, and the rest of a row is one of few: joining those is far quicker.
    endings = np.empty(used[-1] + 1, object)
    endings[used] = [_line((0, *cells(code)))[1:] for code in used]
    rows = [f"{name}{ending}" for name, ending in zip(names, endings[codes].tolist(), strict=True)]
    path.write_text(_line(columns) + "".join(rows), "utf-8", "backslashreplace", newline="")
