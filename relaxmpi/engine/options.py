"""The keywords of `solve` that shape one run of one rule."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.rules.rule import Row


@dataclass(frozen=True)
class Options:
    max_rounds: int | None = None
    tol: float | Literal["auto"] | None = "auto"
    seed: int = 0
    init: Any = None
    schedule: str | None = None
    partition: Any = None
    hardware: Any = None
    stop: Any = None
    keep: Any = None
    truth: Any = None
    checkpoint: Any = None
    checkpoint_every: int | None = None
    wall_time: float | None = None
    measure_every: int | None = None
    time_limit: float | None = None
    dtype: Any = None
    gather: bool = True
    overlap: bool = True
    progress: Callable[[Row], None] | None = None

    def __post_init__(self) -> None:
        self._check("max_rounds", Integral, 0)
        self._check("measure_every", Integral, 1)
        self._check("checkpoint_every", Integral, 0)
        self._check("wall_time", Real, 0)
        self._check("time_limit", Real, 0)
        if self.tol != "auto":
            self._check("tol", Real, 0)
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 1 << 63:
            raise InputError(f"seed must be a whole number from 0 to 2^63 - 1, not {self.seed!r}")
        if self.dtype is not None and not any(np.dtype(name) == self.dtype for name in ("float32", "float64")):
            raise InputError(f"dtype must be float32 or float64, not {self.dtype!r}")
        if self.schedule == "coloured":
            object.__setattr__(self, "schedule", "colored")
        if self.hardware is not None:
            from relaxmpi.hardware.machine import Hardware

            object.__setattr__(self, "hardware", Hardware.of(self.hardware))

    def _check(self, name: str, kind: type, least: int) -> None:
        value = getattr(self, name)
        if value is not None and not (isinstance(value, kind) and least <= value < math.inf):  # type: ignore[operator]
            number = "whole number" if kind is Integral else "number"
            raise InputError(f"{name} must be a {number}, {least} or more, not {value!r}")

    def described(self) -> dict[str, Any]:
        """For a summary: arrays and results by kind only."""
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "progress"}
        given["init"] = None if self.init is None else "result" if hasattr(self.init, "pieces") else "labels"
        given["partition"] = "given" if np.size(self.partition) > 3 else np.asarray(self.partition).tolist()
        given["hardware"] = None if self.hardware is None else self.hardware.described(brief=True)
        given["truth"] = None if self.truth is None else "given"
        given["dtype"] = None if self.dtype is None else np.dtype(self.dtype).name
        return given
