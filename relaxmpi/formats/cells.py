"""Rows and cells of a text table, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

from relaxmpi.formats.listing import Fault, quoted
from relaxmpi.formats.text import lines_of

Row = tuple[int, list[str]]  # a line's number and its cells
_SAMPLE = 200  # rows that settle the layout
HEAD = 9999  # characters at the start of a file that are searched for signs of its kind
MISSING = re.compile(r"nan|-?inf|n/?a|null|none|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(?:%|//\s|```|#(?!N/A|[A-Z/0]+[!?]))")
_TAG = re.compile(r"\s*#\w")
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")


def rows_of(text: str, delimiter: str, skipped: int = 0, tags: bool = False) -> Iterator[Row]:
    """Without comments, empty rows and empty cells at the end. With `tags`, #name is a node and no comment."""
    lines: Iterable[str] = itertools.islice(lines_of(text), skipped, None)
    lines = ("" if _COMMENT.match(line) and not (tags and _TAG.match(line)) else line for line in lines)
    if delimiter == " ":
        lines = (" ".join(line.partition(" #" + " " * tags)[0].split()) for line in lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield skipped + reader.line_num, cells
    except csv.Error as error:
        raise Fault(f"a quote may be left open ({error})", skipped + reader.line_num) from None


def first_rows(text: str, delimiter: str, tags: bool = False) -> list[Row]:
    return list(itertools.islice(rows_of(text, delimiter, tags=tags), _SAMPLE))


def _is_spaced(lines: list[str], mark: str) -> bool:
    """Whether these are numbers between white space, although most lines hold `mark`."""
    numbers = [line for line in lines if all(map(NUMBER.fullmatch, line.partition(" #")[0].split()))]
    if numbers[-1:] != lines[-1:]:
        return False
    if mark == "\t":  # it may only line the columns up
        return any(mark not in line or " " in line or "\t\t" in line for line in numbers)
    return mark == "," and " " in lines[-1] and not re.search(r",\s|\s,", lines[-1])  # decimal commas


def delimiter_of(text: str) -> str:
    """The first that splits most lines. Names may hold spaces, and numbers commas, so those come last."""
    lines = list(itertools.islice((line for line in lines_of(text) if line.strip()[:1] not in "#%`"), _SAMPLE))
    lines = [re.sub(r'"[^"]*"', "x", line.strip()) for line in lines or text[:HEAD].split("\n")]
    for mark in "\t;,|":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return " " if _is_spaced(lines, mark) else mark
    return " "


def plain_title(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())


def titled_column(pattern: re.Pattern[str], titles: list[str]) -> int | None:
    return next((place for place, title in enumerate(titles) if pattern.fullmatch(plain_title(title))), None)


def filled_columns(rows: list[Row], width: int) -> list[int]:
    """Those of the first `width` in which some row has a value."""
    return [place for place in range(width) if any(place < len(cells) and cells[place] for _, cells in rows)]


def wrong_width(cells: list[str], width: int, line: int) -> Fault:
    return Fault(f"expected {width} values, not the {len(cells)} of {quoted(' '.join(cells))}", line)


def number_in(cell: str, line: int, what: str = "weight") -> float:
    """It may have a decimal comma, or marks between thousands."""
    try:
        value = float(cell)
    except ValueError:
        if re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", cell):
            raise Fault(f"the comma in {cell} may mark decimals or thousands: use a point or nothing", line) from None
        spelled = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
        if grouped := re.fullmatch(r"-?[0-9]{1,3}([,. '])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?", spelled):
            spelled = spelled.replace(grouped[1], "")
        try:
            value = float(spelled.replace(",", "."))
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise Fault(f"the {what} {quoted(cell)} is no finite number" if cell else f"the {what} is missing", line)
    return value
