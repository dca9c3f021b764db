"""Refuses a user's loop over edges that counts in Python. Its body is traced once, so the count would be 1."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Iterator
from numbers import Number
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")
_ADVICE = "Python cannot count or collect over a node's edges: use node.edges.count, or fold with node.edges.sum(...)"


def _python_values(frame: FrameType) -> dict[str, Any]:
    values = frame.f_locals.items()
    return {name: len(v) if isinstance(v, list) else v for name, v in values if isinstance(v, Number | list)}


def watched(loop: Iterator[T], caller: FrameType) -> Iterator[T]:
    """`loop`, checked if `caller` is outside the package."""
    if caller.f_globals.get("__name__", "").startswith("relaxmpi."):
        return loop
    if "CALL" in dis.opname[caller.f_code.co_code[caller.f_lasti]]:  # as by `enumerate` or `list`
        raise TypeError(_ADVICE)
    return _checked(loop, caller)


def _checked(loop: Iterator[T], caller: FrameType) -> Iterator[T]:
    if sys._getframe(1).f_code.co_flags & inspect.CO_GENERATOR:  # as in `sum(1 for edge in node.edges)`
        raise TypeError(_ADVICE)
    before = _python_values(caller)
    yield from loop
    after = _python_values(caller)
    if any(after[name] is not value and after[name] != value for name, value in before.items() if name in after):
        raise TypeError(_ADVICE)
