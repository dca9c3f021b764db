"""Splits a text table into rows and cells. Quotes are as in CSV, and a space as delimiter is any white space."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from relaxmpi.formats.listing import Fault, quoted
from relaxmpi.formats.scan import (
    HASH,
    NEWLINE,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    Ints,
    Text,
    after_blanks,
    blank,
    byte,
    byte_set,
    first_bytes,
    line_end,
    packed,
)
from relaxmpi.formats.text import Bytes
from relaxmpi.formats.words import EMPTY, quoted_number, spelled, strings, whole_number, word_of
from relaxmpi.vector.native import native

Row = tuple[int, list[str]]  # a line's number and its cells
_LONGEST_QUOTED = 1 << 17  # bytes
_PERCENT, _BANG, _ASK = b"%!?"
_SLASHES, _FENCE, _NOT_AVAILABLE = map(packed, ("//", "```", "#N/A"))
_MAY_COMMENT, _IN_TAG, _IN_ERROR = byte_set(rb"[#%/`]"), byte_set(rb"[\w\x80-\xff]"), byte_set(rb"[A-Z/0]")


@native
def _is_comment(text: Bytes, at: int, tags: int) -> bool:
    """A spreadsheet's errors, such as #N/A and #REF!, are none."""
    if byte(text, at) != HASH:
        slashes = first_bytes(text, at, 2) == _SLASHES and blank(text, at + 2) > 0
        return bool(slashes or byte(text, at) == _PERCENT or first_bytes(text, at, 3) == _FENCE)
    end = at + 1
    while _IN_ERROR[byte(text, end)]:
        end += 1
    error = first_bytes(text, at, 4) == _NOT_AVAILABLE or (end > at + 1 and byte(text, end) in (_BANG, _ASK))
    return not error and not (tags != 0 and _IN_TAG[byte(text, at + 1)])


@native
def _cell_start(text: Bytes, at: int, delimiter: int, tags: int) -> Any:
    """Between white space, a remark may end the line."""
    while byte(text, at) == SPACE or (byte(text, at) == TAB and delimiter != TAB):
        at += 1
    if delimiter == SPACE:
        at = after_blanks(text, at)
        remark = byte(text, at) == HASH and at > 0 and byte(text, at - 1) == SPACE
        if remark and (not tags or byte(text, at + 1) == SPACE):
            return line_end(text, at)
    return at


@native
def _cell(text: Bytes, at: int, size: int, start: int, delimiter: int) -> tuple[int, int, int]:
    """Copies it to `start`, without quotes and white space around it.

    Gives its end, the copy's end and the number of newlines in it, which is -1 if a quote seems to be left open.
    """
    inside, used, stop, newlines = byte(text, at) == QUOTE, start, start, 0
    at += inside
    while True:
        while QUOTE < byte(text, at) < 0xC2 and byte(text, at) != delimiter:
            text[np.uint64(used)] = byte(text, at)
            at, used, stop = at + 1, used + 1, used + 1
        code = byte(text, at)
        length = blank(text, at) + (code == NEWLINE)
        if at == size or (not inside and (code in (delimiter, NEWLINE) or (length > 0 and delimiter == SPACE))):
            break
        if inside and code == QUOTE:
            at, inside = at + 1, byte(text, at + 1) == QUOTE
            if not inside:
                continue
        if length:
            for place in range(length if used > start and code != RETURN else 0):
                text[used], used = byte(text, at + place), used + 1
            at, newlines = at + length, newlines + (code == NEWLINE)
        else:
            text[np.uint64(used)] = code
            at, used, stop = at + 1, used + 1, used + 1
    text[np.uint64(stop)] = 0
    return at, stop, -1 if newlines and (stop - start > _LONGEST_QUOTED or (inside and newlines > 1)) else newlines


@native
def _scan(text: Bytes, size: int, used: int, delimiter: int, tags: int, words: Ints, rows: Any) -> int:
    """The number of rows, or minus the line of an open quote. `rows` gets their starts in `words`, widths and lines."""
    at, line, count, total = np.int64(0), 1, 0, 0
    while at <= size:
        first, filled, content = total, total, after_blanks(text, at)
        if _MAY_COMMENT[byte(text, content)] and _is_comment(text, content, tags):
            at = line_end(text, content)
        while byte(text, at) != NEWLINE:
            word, end = whole_number(text, at)
            if end == at:
                at = _cell_start(text, at, delimiter, tags)
                word, end = quoted_number(text, at) if byte(text, at) == QUOTE else whole_number(text, at)
            if word >= 0 and byte(text, end) in (delimiter, RETURN):
                words[np.uint64(total)], total, filled, at = word, total + 1, total + 1, end + 1
                continue
            if word < 0 or byte(text, end) != NEWLINE:
                end, stop, newlines = _cell(text, at, size, used, delimiter)
                if newlines < 0:
                    return -line
                word, line = word_of(text, used, stop), line + newlines
                used = stop + 1 if word < EMPTY else used
            words[np.uint64(total)], total, at = word, total + 1, end
            filled = filled if word == EMPTY else total
            if byte(text, at) == NEWLINE:
                break
            at += byte(text, at) == delimiter
        rows[0, np.uint64(count)], rows[1, np.uint64(count)], rows[2, np.uint64(count)] = first, filled - first, line
        at, line, count, total = at + 1, line + 1, count + (filled > first), filled
    return count


@native
def _gather(words: Ints, starts: Any, widths: Any, columns: Ints, cells: Ints) -> None:
    for row in range(len(cells)):
        for place, column in enumerate(columns):
            cells[row, place] = words[np.uint64(starts[row] + column)] if column < widths[row] else EMPTY


@native
def _mark_filled(words: Ints, starts: Any, widths: Any, present: Any) -> None:
    for row in range(len(starts)):
        for column in range(min(widths[row], len(present))):
            present[column] |= words[starts[row] + column] != EMPTY


def wrong_width(cells: list[str], width: int, line: int) -> Fault:
    return Fault(f"expected {width} values, not the {len(cells)} of {quoted(' '.join(cells))}", line)


@dataclass
class Table:
    """Without comments, empty rows and empty cells at a row's end. An index or a mask selects rows."""

    text: Text
    words: Ints
    starts: Any
    widths: Any
    lines: Any

    @classmethod
    def of(cls, text: Text, delimiter: str, tags: bool = False) -> Table:
        """With `tags`, #name is a cell and no comment."""
        most = text.num_lines + (text.most_words if delimiter == " " else text.count(delimiter.encode()))
        words, rows = np.empty(most + 1, np.int64), np.empty((3, text.num_lines), np.int32)
        if (count := _scan(text.codes, text.size, text.spare, ord(delimiter), tags, words, rows)) < 0:
            raise Fault("a quote may be left open", -count)
        return cls(text, words, *rows[:, :count])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> Table:
        return Table(self.text, self.words, self.starts[rows], self.widths[rows], self.lines[rows])

    def rows(self) -> list[Row]:
        if not len(self):
            return []
        cells = strings(self.text, self.words[self.starts[0] : self.starts[-1] + self.widths[-1]])
        places = zip(self.lines.tolist(), (self.starts - self.starts[0]).tolist(), self.widths.tolist(), strict=True)
        return [(line, cells[start : start + width]) for line, start, width in places]

    def row(self, place: Any) -> Row:
        return self[place : place + 1].rows()[0]

    def columns(self, *columns: int) -> Ints:
        """The words in them, a row for each row. They may share the table's memory."""
        size = len(self) * len(columns)
        if (
            size
            and columns == (0, 1)
            and self.starts[-1] - self.starts[0] == size - 2
            and self.widths.min() == 2 == self.widths[-1]
        ):
            return self.words[self.starts[0] :][:size].reshape(-1, 2)
        cells = np.empty((len(self), len(columns)), np.int64)
        _gather(self.words, self.starts, self.widths, np.array(columns), cells)
        return cells

    def filled(self, width: int) -> list[int]:
        """Those of the first `width` columns in which some row has a value."""
        present = np.zeros(width, bool)
        _mark_filled(self.words, self.starts, self.widths, present)
        return list(np.flatnonzero(present).tolist())

    def check_width(self, most: int) -> None:
        if self.widths.max(initial=0) > most:
            line, cells = self.row((self.widths > most).argmax())
            raise wrong_width(cells, most, line)

    def equal_to(self, titles: list[str]) -> Any:
        """Which rows repeat a header, as in files that were joined."""
        alike = self.widths == len(titles)
        for column, title in enumerate(titles):
            if alike.any():
                alike &= spelled(self.text, self.columns(column).ravel(), title)
        return alike
