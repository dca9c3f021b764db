"""The check of a single number that a user gave."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from relaxmpi.model.errors import InputError


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        raise InputError(f"{name} must be a {'whole ' * (kind is Integral)}number from {low} to {high}, not {value!r}")
