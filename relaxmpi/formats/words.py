"""The words that a scanner finds, each as one integer: a whole number is itself, any other its place, inverted."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from relaxmpi.formats.scan import ZERO, Ints, Reals, Text, byte, digits, few_digits, first_bytes, real
from relaxmpi.formats.text import Bytes
from relaxmpi.vector.native import native, prefetch

EMPTY = -1
SEED = int.from_bytes(os.urandom(7))  # of hashes, so that no file makes them collide; no result depends on it
_LENGTH_BITS = 31
_LONGEST = (1 << _LENGTH_BITS) - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_SLOTS = 1 << 10
_AHEAD = 16  # steps by which a hash table is fetched before its use


@native
def placed(start: int, stop: int) -> int:
    return ~(start << _LENGTH_BITS | stop - start) if stop > start else EMPTY


@native
def place_of(word: int) -> tuple[int, int]:
    """Its start and length."""
    return ~word >> _LENGTH_BITS, ~word & _LONGEST


@native
def whole_number(text: Bytes, at: int) -> tuple[Any, int]:
    """The digits here and their end. With a leading zero they are no number, since 007 is a name, but `EMPTY`."""
    value, count = few_digits(text, at)
    end = at + count
    if count == 8:
        longer, end = digits(text, end, np.uint64(value))
        value = np.int64(longer)
    plain = end == at + 1 or (at < end <= at + 18 and byte(text, at) != ZERO)
    return value if plain else EMPTY, end


@native
def quoted_number(text: Bytes, at: int) -> tuple[Any, int]:
    """As `whole_number`, between the quote here and another like it."""
    value, end = whole_number(text, at + 1)
    return value if byte(text, end) == byte(text, at) else EMPTY, end + 1


@native
def word_of(text: Bytes, start: int, stop: int) -> Any:
    """No digit may follow it."""
    if not ZERO <= byte(text, start) <= ZERO + 9:  # reading eight bytes that were just written one by one is slow
        return placed(start, stop)
    value, end = whole_number(text, start)
    return value if end == stop and value >= 0 else placed(start, stop)


@native
def mixed(key: int) -> Any:
    """One to one."""
    product = np.uint64(key) * _MIXER
    return np.int64((product ^ product >> np.uint64(32)) * _MIXER)


@native
def _key(text: Bytes, word: int, seed: int) -> Any:
    if word >= 0:
        return mixed(word ^ seed)
    start, length = place_of(word)
    key = mixed(first_bytes(text, start, length) ^ seed)
    for at in range(8, length, 8):
        key = mixed(key ^ first_bytes(text, start + at, length - at))
    return key


@native
def _alike(text: Bytes, word: int, other: int) -> Any:
    """Given equal keys, which settle the first eight bytes once the rest is equal."""
    if word >= 0 or other >= 0:
        return word == other
    (start, length), (other_start, other_length) = place_of(word), place_of(other)
    at = 8
    while at < length == other_length:
        if first_bytes(text, start + at, length - at) != first_bytes(text, other_start + at, length - at):
            return False
        at += 8
    return length == other_length


def vocabulary(most: int) -> tuple[Any, Ints]:
    """A hash table, and the key and word of each number from 1. Row 0 has the count, and the part of the table used."""
    table, known = np.empty(_FIRST_SLOTS + 8 * most, np.int32), np.empty((most + 1, 2), np.int64)
    table[:_FIRST_SLOTS], known[0, 0], known[0, 1] = 0, 0, _FIRST_SLOTS - 1
    return table, known


@native
def _grow(table: Any, known: Ints) -> None:
    known[0, 1] = mask = 2 * known[0, 1] + 1
    for slot in range(mask + 1):
        table[slot] = 0
    for number in range(1, known[0, 0] + 1):
        slot = known[number, 0] >> 32
        while table[slot & mask]:
            slot += 1
        table[slot & mask] = number


@native
def _look_up(text: Bytes, word: int, key: int, table: Any, known: Ints) -> Any:
    slot, mask = key >> 32, known[0, 1]
    while table[np.uint64(slot & mask)]:
        number = np.uint64(table[np.uint64(slot & mask)])
        if known[number, 0] == key and _alike(text, word, known[number, 1]):
            return np.int64(number)
        slot += 1
    table[slot & mask] = known[0, 0] = count = known[0, 0] + 1
    known[count, 0], known[count, 1] = key, word
    if 4 * count > mask:
        _grow(table, known)
    return count


@native
def number_of(text: Bytes, word: int, seed: int, table: Any, known: Ints) -> Any:
    """Its number in a `vocabulary`, which it joins if it is new."""
    return _look_up(text, word, _key(text, word, seed), table, known)


@native
def _number_all(text: Bytes, words: Ints, seed: int, table: Any, known: Ints, numbers: Ints) -> None:
    for place in range(len(words)):
        numbers[place] = _key(text, words[place], seed)
    for place in range(len(words)):
        if place + 2 * _AHEAD < len(words):
            prefetch(table, numbers[place + 2 * _AHEAD] >> 32 & known[0, 1])
            prefetch(known, table[numbers[place + _AHEAD] >> 32 & known[0, 1]])
        numbers[place] = _look_up(text, words[place], numbers[place], table, known) - 1


def numbered(text: Text, words: Ints) -> tuple[Ints, Ints]:
    """Each word's position among the distinct ones, and those, in the order of their first use."""
    (table, known), numbers = vocabulary(words.size), np.empty(words.shape, np.int64)
    _number_all(text.codes, words.ravel(), SEED, table, known, numbers.ravel())
    return numbers, known[1 : known[0, 0] + 1, 1].copy()


@native
def _spell(text: Bytes, words: Ints, letters: Bytes) -> int:
    """How many bytes they take with a zero after each. Only those that fit are written."""
    used = 0
    for word in words:
        start, length = place_of(word) if word < 0 else (0, 1)
        rest = word
        while rest > 9:
            rest, length = rest // 10, length + 1
        if used + length < len(letters):
            rest = word
            for at in range(length - 1, -1, -1):
                letters[used + at] = byte(text, start + at) if word < 0 else ZERO + rest % 10
                rest //= 10
            letters[used + length] = 0
        used += length + 1
    return used


def _letters(text: Text, words: Ints) -> memoryview:
    letters = np.empty(24 * len(words), np.uint8)
    if (used := _spell(text.codes, words, letters)) > len(letters):
        _spell(text.codes, words, letters := np.empty(used, np.uint8))
    return letters.data[:used]


def strings(text: Text, words: Ints) -> list[str]:
    return str(_letters(text, words), "utf-8").split("\0")[:-1]


@native
def _split(text: Bytes, words: Ints) -> None:
    at = np.int64(0)
    for place in range(len(words)):
        start = at
        while byte(text, at):
            at += 1
        words[place], at = placed(start, at), at + 1


def positions(text: Text, words: Ints, names: Sequence[Any]) -> Ints:
    """Of the words among distinct names, or -1. It finds them only if the names are all text or all whole numbers."""
    kinds, wanted = set(map(type, names)), words[:0]
    if kinds == {int} and (numbers := np.array(names)).dtype == np.int64 and numbers.min() >= 0:
        wanted = np.concatenate([numbers, words])
    elif kinds == {str} and (joined := "\0".join(names)).count("\0") == len(names) - 1:
        text = Text.of(b"\0".join([joined.encode(errors="surrogatepass"), _letters(text, words)]))
        _split(text.codes, wanted := np.empty(len(names) + len(words), np.int64))
    found = numbered(text, wanted)[0][len(names) :] if len(wanted) else np.full(len(words), -1)
    return np.where(found < len(names), found, -1)


@native
def _reals(text: Bytes, words: Ints, values: Reals) -> None:
    for place, word in enumerate(words):
        value = float(word)
        if word < 0:
            start, length = place_of(word)
            value, end = real(text, start)
            value = value if end == start + length and length else np.nan
        values[place] = value


def real_values(text: Text, words: Ints) -> Reals:
    """NaN for any that is no plain decimal number."""
    _reals(text.codes, words, values := np.empty(len(words)))
    return values


def reals(text: Text, words: Ints) -> tuple[Reals, dict[int, str]]:
    """With the words that gave NaN by position, for the caller to fill in or refuse."""
    others = np.flatnonzero(np.isnan(values := real_values(text, words)))
    return values, dict(zip(others.tolist(), strings(text, words[others]) if len(others) else (), strict=True))


@native
def _spelled(text: Bytes, words: Ints, letters: Bytes, value: int, same: Any) -> None:
    for place, word in enumerate(words):
        start, length = place_of(word)
        at = 0
        while word < 0 and at < length == len(letters) and byte(text, start + at) == letters[at]:
            at += 1
        same[place] = word == value if word >= 0 else at == length == len(letters)


def spelled(text: Text, words: Ints, wanted: str) -> Any:
    """Which words are this one."""
    value = int(wanted) if re.fullmatch("0|[1-9][0-9]{0,17}", wanted) else EMPTY
    _spelled(text.codes, words, np.frombuffer(wanted.encode(), np.uint8), value, same := np.empty(len(words), bool))
    return same
