"""Turns the text of flags into the values that `solve` takes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError
from relaxmpi.model.storage import read_array
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.plan import Plan


def _parameter(text: str) -> tuple[str, Any]:
    import tomllib

    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--param takes KEY=VALUE, not {text!r}")
    key = key.replace("-", "_")
    if value.lower() in ("true", "false"):  # TOML has no "False", which as text would count as true
        return key, value.lower() == "true"
    for parse in (int, float, lambda word: tomllib.loads(f"value = {word}")["value"]):
        try:
            return key, parse(value)
        except ValueError:
            continue
    return key, value


def parsed_rule(name: str, params: list[str] | None) -> Rule | Plan:
    return find(name)(**dict(map(_parameter, params or ())))


def parsed_tolerance(text: str) -> float | str | None:
    try:
        return {"none": None, "auto": "auto"}[text.lower()] if text.isalpha() else float(text)
    except (KeyError, ValueError):
        raise InputError(f"--tol takes a number, 'none' or 'auto', not {text!r}") from None


def parsed_partition(text: str) -> Any:
    if re.fullmatch(r"\d+([x,]\d+)*", text):
        return tuple(map(int, re.split("[x,]", text)))
    return read_array(Path(text)) if text.endswith(".npy") else text
