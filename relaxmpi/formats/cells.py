"""Delimiters, titles and numbers of a text table, as people and spreadsheets save it."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata

from relaxmpi.formats.listing import Fault, quoted
from relaxmpi.formats.scan import Text

SAMPLE = 200  # rows that settle the layout
HEAD = 9999  # bytes at the start of a file that are searched for signs of its kind
MISSING = re.compile(r"nan|-?inf|n/?a|null|none|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
UNIT = re.compile(r"|-+|\[[^][]*\]")
_NO_LETTER = re.compile(r"[\W_]")


def _all_numbers(line: str) -> bool:
    return all(map(NUMBER.fullmatch, line.partition(" #")[0].split()))


def _is_spaced(lines: list[str], mark: str) -> bool:
    """Whether these are numbers between white space, although most lines hold `mark`."""
    if not _all_numbers(lines[-1]):
        return False
    if mark == "\t":  # it may only line the columns up
        return any(_all_numbers(line) for line in lines if mark not in line or " " in line or "\t\t" in line)
    return mark == "," and " " in lines[-1] and not re.search(r",\s|\s,", lines[-1])  # decimal commas


def delimiter_of(text: Text) -> str:
    """The first that splits most lines. Names may hold spaces, and numbers commas, so those come last."""
    lines = list(itertools.islice((line for line in map(str.strip, text.lines()) if line[:1] not in "#%`"), SAMPLE))
    joined = "\n".join(lines or map(str.strip, text.string(0, HEAD).split("\n")))
    lines = re.sub(r'"[^"\n]*"', "x", joined).split("\n")
    for mark in "\t;,|":
        if mark in joined and 2 * len([line for line in lines if mark in line]) > len(lines):
            return " " if _is_spaced(lines, mark) else mark
    return " "


def plain_title(title: str) -> str:
    return _NO_LETTER.sub("", title.lower())


def titled_column(pattern: re.Pattern[str], titles: list[str]) -> int | None:
    return next((place for place, title in enumerate(titles) if pattern.fullmatch(plain_title(title))), None)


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
