"""A text as UTF-8 bytes in memory, and the steps from which its compiled scanners are made."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.text import PADDING, Bytes, decoded, read_bytes, room_for
from relaxmpi.vector.native import native

Ints = NDArray[np.int64]
Reals = NDArray[np.float64]
TAB, NEWLINE, RETURN, SPACE, QUOTE, HASH, PLUS, MINUS, POINT, ZERO = b'\t\n\r "#+-.0'
_E = ord("e")
_XML_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z][-\w.]*)""")
_NEWLINE = re.compile(b"\n")
_WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_BLOCK = 1 << 14
_POWERS = 240  # of ten, each way
_ONES = np.uint64(0x0101010101010101)
_TENS = 10 ** np.arange(20, dtype=np.uint64)


def packed(word: str) -> int:
    """Up to seven bytes, as `first_bytes` gives them."""
    return int.from_bytes(word.encode(), "little")


def byte_set(pattern: bytes) -> NDArray[np.bool_]:
    """Which of the 256 bytes match."""
    members = np.zeros(256, bool)
    members[list(b"".join(re.findall(pattern, bytes(range(256)))))] = True
    return members


def _power_of_ten(power: int) -> tuple[float, float]:
    """As the sum of two floats."""
    above, below = 10 ** max(power, 0), 10 ** max(-power, 0)
    numerator, denominator = (above / below).as_integer_ratio()
    return above / below, (above * denominator - numerator * below) / (below * denominator)


_SCALES = np.array([_power_of_ten(power) for power in range(-_POWERS, _POWERS + 1)]).T.copy()
_BLANKS = byte_set(rb"[\t\v\f\r\x1c-\x20]")
_WIDE_BLANKS = tuple(map(packed, _WIDE_SPACES))


@native
def byte(text: Bytes, at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # a signed index is first tested for counting from the end


@native
def eight_bytes(text: Bytes, at: int) -> Any:
    """The first is lowest. LLVM makes one load of this."""
    word = 0
    for place in range(8):
        word |= byte(text, at + place) << 8 * place
    return word


@native
def first_bytes(text: Bytes, at: int, count: int) -> Any:
    return eight_bytes(text, at) & ((1 << 8 * count) - 1 if count < 8 else -1)


@native
def blank(text: Bytes, at: int) -> int:
    """The length of the white space character here, or 0. A newline is none."""
    code = byte(text, at)
    if code < 0xC2:
        return int(_BLANKS[code])
    length = 2 if code == 0xC2 else 3
    return length if code <= 0xE3 and first_bytes(text, at, length) in _WIDE_BLANKS else 0


@native
def after_blanks(text: Bytes, at: int) -> int:
    while True:
        while byte(text, at) == SPACE:
            at += 1
        length = 0 if SPACE < byte(text, at) < 0xC2 else blank(text, at)
        if not length:
            return at
        at += length


@native
def line_end(text: Bytes, at: int) -> int:
    while byte(text, at) != NEWLINE:
        at += 1
    return at


@native
def _trailing_zeros(bits: Any) -> int:
    """LLVM makes one instruction of this."""
    below, count = (bits - np.uint64(1)) & ~bits, 0
    while below:
        below, count = below & (below - np.uint64(1)), count + 1
    return count


@native
def few_digits(text: Bytes, at: int) -> tuple[Any, int]:
    """The value of up to eight digits here, all taken at once, and how many they are."""
    word = np.uint64(eight_bytes(text, at)) ^ _ONES * np.uint64(ZERO)
    others = ((word + _ONES * np.uint64(0x76)) | word) & _ONES * np.uint64(0x80)  # the top bits of bytes over 9
    count = _trailing_zeros(others) >> 3
    word = word << np.uint64(32 - 4 * count) << np.uint64(32 - 4 * count)  # at once, 64 would shift by 0
    word = (word * np.uint64(10 << 8 | 1) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100 << 16 | 1) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    return np.int64(word * np.uint64(10000 << 32 | 1) >> np.uint64(32)), count


@native
def digits(text: Bytes, at: int, value: Any) -> tuple[Any, int]:
    """`value` with the digits here appended, and their end. It rises no higher than 10^19."""
    while True:
        part, count = few_digits(text, at)
        if count < 8:
            fits = value < _TENS[np.uint64(19 - count)]
            return value * _TENS[np.uint64(count)] + np.uint64(part) if fits else _TENS[19], at + count
        value, at = value * _TENS[8] + np.uint64(part) if value < _TENS[11] else _TENS[19], at + 8


@native
def _upper_half(value: float) -> float:
    scaled = 134217729.0 * value  # 2^27 + 1, which splits a float into two parts whose products are exact
    return scaled - (scaled - value)


@native
def _scaled(whole: Any, power: int) -> Any:
    """whole * 10^power, correctly rounded, by Dekker's exact product; NaN if it is too near a tie to tell."""
    if whole < _TENS[15] and -22 <= power <= 0:  # both are exact, so one division rounds correctly
        return np.int64(whole) / _SCALES[0, np.uint64(_POWERS - power)]
    if abs(power) > _POWERS or whole == _TENS[19]:
        return np.nan
    a, b = float(whole), _SCALES[0, np.uint64(_POWERS + power)]
    product, a1, b1 = a * b, _upper_half(a), _upper_half(b)
    rest = (a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1 + (a - a1) * (b - b1)
    rest += a * _SCALES[1, np.uint64(_POWERS + power)] + np.int64(whole - np.uint64(a)) * b
    doubt = product * 1e-28
    return product + rest if product + (rest + doubt) == product + (rest - doubt) else np.nan


@native
def real(text: Bytes, at: int) -> tuple[float, int]:
    """The decimal number here and its end. NaN leaves the word to Python's `float`."""
    part, count = few_digits(text, at)
    if count and byte(text, at + count) <= SPACE:
        return float(part), at + count
    negative = byte(text, at) == MINUS
    at += negative
    if byte(text, at + 1) == POINT and ZERO <= byte(text, at) <= ZERO + 9:
        whole, end = np.uint64(byte(text, at) - ZERO), at + 1
    else:
        whole, end = digits(text, at, np.uint64(0))
    count, power = end - at, 0
    if byte(text, end) == POINT:
        at = end + 1
        whole, end = digits(text, at, whole)
        count, power = count + end - at, at - end
    if byte(text, end) | 32 == _E:  # in either case
        mark, exponent = byte(text, end + 1), 0
        end = at = end + 2 if mark in (MINUS, PLUS) else end + 1
        while ZERO <= byte(text, end) <= ZERO + 9 and end < at + 9:
            exponent, end = 10 * exponent + byte(text, end) - ZERO, end + 1
        power, count = power + (-exponent if mark == MINUS else exponent), count * (at < end)
    return (1 - 2 * negative) * _scaled(whole, power) if count else np.nan, end


@native
def _survey(text: Bytes, size: int, counts: Ints) -> None:
    for start in range(0, size, _BLOCK):
        lines = words = returns = odd = np.int16(0)  # narrow counters fill a vector with more bytes
        for at in range(start, min(start + _BLOCK, size)):
            code, after = text[np.uint64(at)], text[np.uint64(at + 1)]
            lines = np.int16(lines + (code == NEWLINE))
            words = np.int16(words + ((code != SPACE) & (code != NEWLINE) & (code != TAB) & (np.int8(after) <= SPACE)))
            returns = np.int16(returns + ((code == RETURN) & (after != NEWLINE)))
            odd = np.int16(odd + (np.int8(code) <= 0))
        counts[0], counts[1], counts[2], counts[3] = (
            counts[0] + lines,
            counts[1] + words,
            counts[2] | returns,
            counts[3] | odd,
        )


@native
def _count(text: Bytes, one: int, other: int) -> int:
    total = np.int32(0)
    for code in text:
        total = np.int32(total + ((code == np.uint8(one)) | (code == np.uint8(other))))
    return int(total)


class Text:
    """`codes` has `size` bytes, a newline and zeros, which stop every loop, and room to write from `spare` on.

    A line ends with a newline, perhaps after a carriage return. `most_words` bounds the words between white space.
    """

    def __init__(self, codes: Bytes, size: int) -> None:
        self.codes, self.size, self.spare = codes, size, size + PADDING
        codes[size : self.spare].data[:] = b"\n".ljust(PADDING, b"\0")
        _survey(codes, size, counts := np.zeros(4, np.int64))
        if counts[2]:
            codes[:size][(codes[:size] == RETURN) & (codes[1 : size + 1] != NEWLINE)] = NEWLINE
            _survey(codes, size, counts := np.zeros(4, np.int64))
        newlines, self.most_words, _, self._beyond_ascii = counts.tolist()
        self.num_lines = newlines + 1

    @classmethod
    def of(cls, content: bytes) -> Text:
        codes = room_for(len(content))
        codes.data[: len(content)] = content
        return cls(codes, len(content))

    @classmethod
    def read(cls, path: str | PathLike[str], encoding: str | None = None) -> Text:
        codes, size = read_bytes(path)
        start = codes[: min(size, 200)].tobytes()
        if encoding is None:
            declared = _XML_ENCODING.match(start)
            encoding = declared[1].decode() if declared else json.detect_encoding(start)
        if encoding.lower() != "utf-8":
            return cls.of(decoded(codes[:size], path, encoding).encode(errors="replace"))
        text = cls(codes, size)
        if text._beyond_ascii:
            decoded(codes[:size], path, encoding)  # refuses what is not text
        return text

    def count(self, marks: bytes) -> int:
        """How many bytes are one of these one or two."""
        return int(_count(self.codes[: self.size], marks[0], marks[-1]))

    def string(self, start: int = 0, length: int = 1 << 31) -> str:
        """A character that `length` cuts is left out."""
        found = str(self.codes.data[start : min(start + length, self.size)], "utf-8", "ignore")
        return found.replace("\r", "") if "\r" in found else found

    def lines(self) -> Iterator[str]:
        """For headers and messages, so only as much is decoded as is asked for."""
        start = 0
        while start <= self.size:
            end = _NEWLINE.search(self.codes.data, min(4 * start + 256, start + (1 << 20), self.size)).start()  # type: ignore[union-attr]
            yield from self.string(start, end - start).split("\n")
            start = end + 1

    def first_line(self, comments: str) -> tuple[int, str]:
        """The number and content of the first that is not empty, and starts with none of these."""
        lines = enumerate(map(str.strip, self.lines()), 1)
        return next(((number, line) for number, line in lines if line and line[0] not in comments), (1, ""))

    def line(self, number: int) -> str:
        return next(itertools.islice(self.lines(), number - 1, None)).strip()

    def line_at(self, place: int) -> int:
        return int(np.count_nonzero(self.codes[:place] == NEWLINE)) + 1
