"""NetworkX ends each line of an edge list with the edge's attributes, as a dict."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from relaxmpi.formats.scan import NEWLINE, RETURN, SPACE, Text, byte, byte_set, first_bytes, line_end, packed
from relaxmpi.formats.text import Bytes
from relaxmpi.vector.native import native

_LINE = re.compile(r"^\S+ \S+ \{(?:'.*)?\}$", re.MULTILINE)
_OPEN, _CLOSE, _APOSTROPHE, _CALL = b"{}'("
_KEY, _AFTER_KEY = packed("'weight"), packed("': ")
_IN_VALUE = byte_set(rb"[^,})\r\n]")


@native
def _is_weight_key(text: Bytes, at: int) -> Any:
    return first_bytes(text, at, 7) == _KEY and first_bytes(text, at + 7, 3) == _AFTER_KEY


@native
def _keep_weights(text: Bytes, size: int, default: int) -> None:
    at = np.int64(1)
    while at < size:
        if byte(text, at) == _OPEN and byte(text, at - 1) == SPACE:
            after = byte(text, at + 1 + (byte(text, at + 1) == _CLOSE))
            if byte(text, at + 1) == _APOSTROPHE or after in (NEWLINE, RETURN):
                start, end = at, line_end(text, at)
                while start < end and not _is_weight_key(text, start):
                    start += 1
                start = stop = min(start + 10, end)
                while _IN_VALUE[byte(text, stop)]:
                    start, stop = stop + 1 if byte(text, stop) == _CALL else start, stop + 1  # as in np.float64(2.0)
                for place in range(at, end):
                    text[place] = byte(text, place + start - at) if place < at + stop - start else SPACE
                text[at], at = byte(text, at) if start < stop else default, end
        at += 1


def blank_dicts(text: Text, head: str) -> None:
    """If the `head` of the text shows such dicts, only their weights are left, and 1 for any that has none."""
    if "{" in head and _LINE.search(head):
        weighted = text.count(b"'") and re.search(b"'weight': ", text.codes.data[: text.size])
        _keep_weights(text.codes, text.size, ord("1" if weighted else " "))
