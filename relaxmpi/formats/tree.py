"""A nested document as a flat table of items, which is searched for many items at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxmpi.formats.scan import Ints, Text
from relaxmpi.formats.words import EMPTY, strings
from relaxmpi.vector.native import native

NAME, KIND, END = range(3)  # columns. The items inside an item follow it, up to row END.
ABSENT = 0  # the row that stands for no item; it is empty
ANY = -1  # name, or kind other than an XML attribute
ATTRIBUTE = -2


def blank_items(most: int) -> tuple[Any, Ints]:
    """For a scanner to fill from row 1: the columns, and each item's value as a word."""
    items, values = np.empty((most + 2, 3), np.int32), np.empty(most + 2, np.int64)
    items[ABSENT], values[ABSENT] = 0, EMPTY
    return items, values


@native
def _search(items: Any, owners: Ints, name: int, kind: int, first: int, rows: Ints, places: Ints) -> int:
    count = 0
    for place, owner in enumerate(owners):
        row, end = np.uint64(owner + 1), np.uint64(items[np.uint64(owner), END])
        if first:
            rows[place] = ABSENT
        while row < end:
            if (name < 0 or items[row, NAME] == name) and (items[row, KIND] == kind or items[row, KIND] > kind == ANY):
                if first:
                    rows[place] = row
                    break
                rows[count], places[count] = row, place
                count += 1
            row = np.uint64(items[row, END])
    return count


class Tree:
    """Items are rows. `names` lists the words that NAME, and in XML also KIND, refer to."""

    def __init__(self, text: Text, items: Any, values: Ints, known: Ints) -> None:
        self.text, self.items, self.values = text, items, values
        self.names = ["", *strings(text, known[1 : known[0, 0] + 1, 1].copy())]
        self.numbers = {name: number for number, name in enumerate(self.names)}

    def inside(self, owners: Ints, name: str | None = None, kind: int = ANY) -> tuple[Ints, Ints]:
        """The items directly inside distinct owners, and for each the position of its owner."""
        if name is not None and name not in self.numbers:
            return owners[:0], owners[:0]
        most = self.items[owners[0], END] - owners[0] if len(owners) == 1 else len(self.items)
        rows, places = np.empty(most, np.int64), np.empty(most, np.int64)
        count = _search(self.items, owners, ANY if name is None else self.numbers[name], kind, 0, rows, places)
        return rows[:count], places[:count]

    def first(self, owners: Ints, name: str | None = None, kind: int = ANY) -> Ints:
        """For each owner, the first such item directly inside it, or `ABSENT`."""
        rows = np.zeros(len(owners), np.int64)
        if name is None or name in self.numbers:
            _search(self.items, owners, ANY if name is None else self.numbers[name], kind, 1, rows, rows)
        return rows

    def strings(self, rows: Ints) -> list[str]:
        return strings(self.text, self.values[rows])
