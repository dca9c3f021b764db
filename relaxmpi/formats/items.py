"""Points (x, y) or segments (x1, y1, x2, y2), one to a row of a text table or a .npy array."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.cells import MISSING, NUMBER, delimiter_of, number_in, plain_title
from relaxmpi.formats.listing import Fault, check_count, faults_of, quoted
from relaxmpi.formats.scan import Text
from relaxmpi.formats.table import Row, Table, wrong_width
from relaxmpi.model.storage import read_array

_TITLES = [
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xstart", "ystart", "xend", "yend"),
    ("startx", "starty", "endx", "endy"),
    ("x", "y"),
]


def _titled_columns(cells: list[str]) -> list[int] | None:
    titles = [plain_title(re.sub(r"[(\[].*", "", cell)) for cell in cells]  # without a unit
    columns = next(([titles.index(name) for name in names] for names in _TITLES if set(names) <= set(titles)), None)
    if columns is not None and {"z", "z1"} & set(titles):
        raise Fault("it has a column z, but matching is in two dimensions")
    return columns


def _is_data(cells: list[str]) -> bool:
    """Or a row with a fault, which must not pass for a title, as every later index would shift."""
    numbers = sum(bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell)) for cell in cells)
    return 2 * numbers >= sum(map(bool, cells)) > 1


def _numeric_columns(rows: list[Row]) -> list[int]:
    """Without a column of names, or a first one that counts the rows."""
    columns = [
        place
        for place in range(max(len(cells) for _, cells in rows))
        if 2 * sum(len(cells) > place and bool(NUMBER.fullmatch(cells[place])) for _, cells in rows) > len(rows)
    ]
    if len(columns) in (3, 5):
        first = [cells[columns[0] : columns[0] + 1] for _, cells in rows]
        if any(first == [[str(number)] for number in range(start, start + len(rows))] for start in (0, 1)):
            return columns[1:]
    if len(columns) not in (2, 4):
        raise Fault(f"it has {len(columns)} columns of numbers, but needs x y or x1 y1 x2 y2: title those columns so")
    return columns


def _table(text: Text) -> NDArray[np.float64]:
    delimiter = delimiter_of(text)
    rows = Table.of(text, delimiter).rows()
    start = next((p for p, (_, cells) in enumerate(rows) if _is_data(cells) or _titled_columns(cells)), None)
    if start is None:
        raise Fault("there are no rows of coordinates in it")
    columns = _titled_columns(rows[start][1])
    above, rows = rows[: start + bool(columns)], rows[start + bool(columns) :]
    titles = above[-1][1] if above else []
    rows = [row for row in rows if row[1] != titles]  # files that were joined
    if columns and rows and not any(re.search("[0-9]", cell) or MISSING.fullmatch(cell) for cell in rows[0][1]):
        rows = rows[1:]  # units
    if not rows:
        raise Fault("there are no rows of coordinates in it")
    if len(titles) == 1 and NUMBER.fullmatch(titles[0]):
        if not titles[0].isdecimal():
            raise Fault(f"expected a point or a segment, not only {quoted(titles[0])}", above[-1][0])
        check_count(int(titles[0]), len(rows), "rows", above[-1][0])
    width = max(len(titles), int(np.median([len(cells) for _, cells in rows])))
    columns = columns or _numeric_columns(rows)
    for line, cells in rows:
        if not max(columns) < len(cells) <= width:
            raise wrong_width(cells, width, line)
    written = [(line, cells[place]) for line, cells in rows for place in columns]
    # 7,125 alone may be thousands, but not between semicolons or beside 12,75.
    plain = delimiter == ";" or any(re.search(",([0-9]{1,2}|[0-9]{4,})$", cell) for _, cell in written)
    if plain and not any("." in cell for _, cell in written):
        written = [(line, cell.replace(",", ".")) for line, cell in written]
    return np.reshape([number_in(cell, line, "coordinate") for line, cell in written], (len(rows), -1))


def read_items(path: str | PathLike[str]) -> NDArray[Any]:
    if Path(path).suffix.lower() == ".npy":
        return read_array(Path(path))
    with faults_of(path):
        return _table(Text.read(path))
