"""Points (x, y) or segments (x1, y1, x2, y2), one to a row of a text table or a .npy array."""

from __future__ import annotations

import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.cells import MISSING, NUMBER, SAMPLE, delimiter_of, number_in, plain_title
from relaxmpi.formats.listing import Fault, check_count, faults_of, quoted
from relaxmpi.formats.scan import Text
from relaxmpi.formats.table import Table, wrong_width
from relaxmpi.formats.words import reals, strings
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


def _numeric_columns(table: Table) -> list[int]:
    """Without a column of names, or a first one that counts the rows."""
    rows = [cells for _, cells in table[:SAMPLE].rows()]
    numbers = Counter(place for cells in rows for place, cell in enumerate(cells) if NUMBER.fullmatch(cell))
    columns = sorted(place for place, count in numbers.items() if 2 * count > len(rows))
    if len(columns) in (3, 5):
        first = table.columns(columns[0]).ravel()
        if first[0] in (0, 1) and (np.diff(first) == 1).all():
            return columns[1:]
    if len(columns) not in (2, 4):
        raise Fault(f"it has {len(columns)} columns of numbers, but needs x y or x1 y1 x2 y2: title those columns so")
    return columns


def _coordinates(table: Table, columns: list[int], delimiter: str) -> NDArray[np.float64]:
    words = table.columns(*columns).ravel()
    values, others = reals(table.text, words)
    # 7,125 alone may be thousands, but not between semicolons or beside 12,75.
    plain = delimiter == ";" or any(re.search(",([0-9]{1,2}|[0-9]{4,})$", cell) for cell in others.values())
    commas = plain and others and "." not in "".join(strings(table.text, words))
    for place, cell in others.items():
        line = int(table.lines[place // len(columns)])
        values[place] = number_in(cell.replace(",", ".") if commas else cell, line, "coordinate")
    return values.reshape(len(table), -1)


def _table(text: Text) -> NDArray[np.float64]:
    table = Table.of(text, delimiter := delimiter_of(text))
    rows = (cells for at in range(0, len(table), SAMPLE) for _, cells in table[at : at + SAMPLE].rows())
    start = next((place for place, cells in enumerate(rows) if _is_data(cells) or _titled_columns(cells)), None)
    if start is None:
        raise Fault("there are no rows of coordinates in it")
    columns = _titled_columns(table.row(start)[1])
    start += bool(columns)
    (title_line, titles), table = table.row(start - 1) if start else (0, []), table[start:]
    table = table[~table.equal_to(titles)]
    if (
        columns
        and len(table)
        and not any(re.search("[0-9]", cell) or MISSING.fullmatch(cell) for cell in table.row(0)[1])
    ):
        table = table[1:]  # units
    if not len(table):
        raise Fault("there are no rows of coordinates in it")
    if len(titles) == 1 and NUMBER.fullmatch(titles[0]):
        if not (titles[0].isdecimal() and len(titles[0]) < 19):
            raise Fault(f"expected a point or a segment, not only {quoted(titles[0])}", title_line)
        check_count(int(titles[0]), len(table), "rows", title_line)
    width, columns = max(len(titles), int(np.median(table.widths))), columns or _numeric_columns(table)
    if (wrong := (table.widths <= max(columns)) | (table.widths > width)).any():
        line, cells = table.row(wrong.argmax())
        raise wrong_width(cells, width, line)
    return _coordinates(table, columns, delimiter)


def read_items(path: str | PathLike[str]) -> NDArray[Any]:
    if Path(path).suffix.lower() == ".npy":
        return read_array(Path(path))
    with faults_of(path):
        return _table(Text.read(path))
