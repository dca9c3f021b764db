"""Compiled readers for large, regular text. They give None for anything else, which the careful readers then take."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.native import native

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Reals = NDArray[np.float64]
LEAST_LENGTH = 1 << 19  # shorter text is not worth compiling for
_POWERS = 60  # of ten, each way
_NEWLINE, _TAB, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _E = b'\n\t "#+-.0e'
_SKIPPED, _WEIGHT = -1, 2  # roles of columns; 0 and 1 are an edge's ends
_MOST_PROBES = 1 << 10


@cache
def _powers() -> Reals:
    """Each as the sum of two floats."""
    exact = [Fraction(10) ** power for power in range(-_POWERS, _POWERS + 1)]
    return np.array([(float(value), float(value - Fraction(float(value)))) for value in exact])


@native
def _upper_half(value: float) -> float:
    scaled = 134217729.0 * value  # 2^27 + 1, which splits a float into two parts whose products are exact
    return scaled - (scaled - value)


@native
def _scaled(digits: int, power: int, powers: Reals) -> float:
    """digits * 10^power, correctly rounded, by Dekker's exact product; NaN if it is too near a tie to tell."""
    if abs(power) > _POWERS:
        return np.nan
    if digits < 1 << 53 and -22 <= power <= 0:  # both are exact, so one division rounds correctly
        return digits / powers[_POWERS - power, 0]  # type: ignore[no-any-return]
    a, b = float(digits), powers[_POWERS + power, 0]
    product, a1, b1 = a * b, _upper_half(a), _upper_half(b)
    rest = (a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1 + (a - a1) * (b - b1)
    rest += a * powers[_POWERS + power, 1] + (digits - int(a)) * b
    doubt = product * 1e-28
    return product + rest if product + (rest + doubt) == product + (rest - doubt) else np.nan


@native
def _real(text: Bytes, at: int, powers: Reals, values: Reals, row: int) -> int:
    """Each cell reader gives the place after its cell, or -1."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += sign < 0
    digits = power = count = point = 0
    while _ZERO <= text[at] <= _ZERO + 9 or (text[at] == _POINT and not point):
        if text[at] == _POINT:
            point = 1
        elif digits < 9 * 10**17:
            digits, power, count = 10 * digits + (text[at] - _ZERO), power - point, count + 1
        else:
            return -1
        at += 1
    if text[at] | 32 == _E:  # in either case
        negative, exponent = text[at + 1] == _MINUS, 0
        start = at = at + 1 + (negative or text[at + 1] == _PLUS)
        while _ZERO <= text[at] <= _ZERO + 9 and exponent < 999:
            exponent, at = 10 * exponent + (text[at] - _ZERO), at + 1
        power, count = power + (-exponent if negative else exponent), count * (at > start)
    values[row] = sign * _scaled(digits, power, powers)
    return at if count and values[row] == values[row] else -1


@native
def _whole(text: Bytes, at: int, values: Ints, place: int) -> int:
    """Without sign or leading zero, since 007 is a name."""
    start, value = at, 0
    while _ZERO <= text[at] <= _ZERO + 9:
        value, at = 10 * value + (text[at] - _ZERO), at + 1
    values[place] = value
    return at if at == start + 1 or (start < at <= start + 18 and text[start] != _ZERO) else -1


@native
def _word(text: Bytes, at: int, delimiter: int, spans: Ints, place: int) -> int:
    """Stores its start and its length in one integer."""
    quoted = 1 if text[at] == _QUOTE else 0
    at += quoted
    start = at
    if quoted:
        while text[at] != _QUOTE and text[at] >= _SPACE and (text[at] != _HASH or delimiter != _SPACE):
            at += 1
    else:
        while text[at] != delimiter and text[at] >= _SPACE:
            at += 1
    spans[place] = start << 32 | (at - start)
    return at + quoted if (text[at] == _QUOTE if quoted else text[start] != _HASH and text[start] != _SPACE) else -1


@native
def _after_blanks(text: Bytes, at: int, delimiter: int) -> int:
    while text[at] == _SPACE or (text[at] == _TAB and delimiter == _SPACE):
        at += 1
    return at


@native
def _rows(
    text: Bytes, delimiter: int, marker: int, named: int, roles: Ints, powers: Reals, ends: Ints, weights: Reals
) -> int:
    """How many there are, or -1."""
    at = row = 0
    while at < len(text):
        at = _after_blanks(text, at, delimiter)
        if text[at] != _NEWLINE:
            if marker:
                if text[at] != marker:
                    return -1
                at = _after_blanks(text, at + 1, delimiter)
            for column in range(len(roles)):
                role = roles[column]
                if role == _WEIGHT:
                    end = _real(text, at, powers, weights, row)
                elif role == _SKIPPED:
                    end = _word(text, at, delimiter, ends, len(ends) - 1)
                else:
                    place = 2 * row + role
                    end = _word(text, at, delimiter, ends, place) if named else _whole(text, at, ends, place)
                if end < 0 or (role == _SKIPPED and not column and text[at] < _ZERO and text[at] != _QUOTE):
                    return -1
                at = _after_blanks(text, end, delimiter)
                if column + 1 == len(roles):
                    break
                if text[at] == delimiter:
                    at = _after_blanks(text, at + 1, delimiter)
                elif delimiter != _SPACE or at == end:
                    return -1
            if text[at] != _NEWLINE:
                return -1
            row += 1
        at += 1
    return row


@native
def _number_words(text: Bytes, ends: Ints, table: NDArray[np.int32], starts: Ints, words: Bytes) -> int:
    """Replaces each span by the number of its word, and copies new words out, one a line. Gives how many, or -1."""
    count = 0
    for place in range(len(ends)):
        start, length, key = ends[place] >> 32, ends[place] & 0xFFFFFFFF, 0
        for at in range(start, start + length):
            key = (key ^ text[at]) * 0x2545F4914F6CDD1D
        for probe in range(_MOST_PROBES + 1):
            slot = ((key >> 32) + probe) & (len(table) - 1)
            word = table[slot] - 1
            if probe == _MOST_PROBES or 2 * count > len(table):
                return -1
            if word < 0:
                for at in range(length):
                    words[starts[count] + at] = text[start + at]
                words[starts[count] + length], starts[count + 1] = _NEWLINE, starts[count] + length + 1
                word, count = count, count + 1
                table[slot] = count
                break
            same = 0
            while same < length and words[starts[word] + same] == text[start + same]:
                same += 1
            if same == length and words[starts[word] + same] == _NEWLINE:
                break
        ends[place] = word
    return count


@native
def _lists(text: Bytes, values: Ints, counts: Ints) -> int:
    at = line = total = 0
    while at < len(text):
        at = _after_blanks(text, at, _SPACE)
        if text[at] == _NEWLINE:
            at, line = at + 1, line + 1
        else:
            at = _whole(text, at, values, total)
            if at < 0:
                return -1
            counts[line] += 1
            total += 1
    return total


def _below(text: str, skipped: int) -> Bytes:
    """The lines after the first `skipped`. A newline at the end stops every loop."""
    content, start = (text if text.endswith("\n") else text + "\n").encode(errors="surrogatepass"), 0
    for _ in range(skipped):
        start = content.find(b"\n", start) + 1 or len(content)
    return np.frombuffer(content, np.uint8, offset=start)


def _count_lines(content: Bytes) -> int:
    return sum(
        int(np.count_nonzero(content[at : at + (1 << 18)] == _NEWLINE)) for at in range(0, len(content), 1 << 18)
    )


@dataclass
class Scanned:
    pairs: Ints  # the file's numbers, or positions in `words`
    weights: Reals | None
    words: list[str]


def _words_of(content: Bytes, spans: Ints) -> tuple[Ints, list[str]] | None:
    """The table starts small, so that it stays in the cache."""
    starts, words = np.zeros(len(spans) + 1, np.int64), np.empty(len(content) + 1, np.uint8)
    for size in (1 << 20, 4 << len(spans).bit_length()):
        ends = spans.copy()
        if (count := _number_words(content, ends, np.zeros(size, np.int32), starts, words)) >= 0:
            return ends, words[: starts[count]].tobytes().decode(errors="surrogatepass").split("\n")[:-1]
    return None


def scan_edges(
    text: str, skipped: int, columns: list[int], width: int, delimiter: str = " ", marker: str = "", named: bool = False
) -> Scanned | None:
    """`columns` are the source, target and perhaps weight. A space as `delimiter` stands for tabs too."""
    if len(text) < LEAST_LENGTH or len({*columns}) < len(columns) or max(columns) >= width:
        return None
    content, roles = _below(text, skipped), np.full(width, _SKIPPED)
    roles[columns] = range(len(columns))
    lines = min(_count_lines(content), len(content) // 2 + 1)
    ends, weights = np.empty(2 * lines + 1, np.int64), np.empty(lines * (len(columns) > 2))
    rows = _rows(content, ord(delimiter), ord(marker or "\0"), named, roles, _powers(), ends, weights)
    if rows <= 0:
        return None
    pairs, words = ends[: 2 * rows], list[str]()
    if named:
        if (numbered := _words_of(content, pairs)) is None:
            return None
        pairs, words = numbered
    return Scanned(pairs.reshape(-1, 2), weights[:rows] if len(columns) > 2 else None, words)


def scan_lists(text: str, skipped: int) -> tuple[Ints, Ints] | None:
    """Whole numbers, and how many of them each line has."""
    if len(text) < LEAST_LENGTH:
        return None
    content = _below(text, skipped)
    lines = _count_lines(content) + text.endswith("\n")  # as `lines_of` counts them
    values, counts = np.empty(len(content) // 2 + 1, np.int64), np.zeros(lines, np.int64)
    total = _lists(content, values, counts)
    return None if total < 0 else (values[:total], counts)
