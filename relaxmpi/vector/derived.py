"""Costs that are read from a table of another form."""

from __future__ import annotations

import math
from dataclasses import dataclass

from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import where
from relaxmpi.vector.products import DenseTable, SetTable, Table


@dataclass
class DerivedCosts(Table):
    """Of correlations, or of `sets` of allowed labels. It gives entries only, which is all that an energy needs."""

    sets: bool = False

    def entry(self, own: Value, other: Value) -> Value:
        stored = (SetTable if self.sets else DenseTable)(self.lanes, self.array, self.number, self.dtype)
        value, zero = stored.entry(own, other), self.array.code.constant(0.0, self.dtype)
        return self._scaled(where(value, zero, math.inf) if self.sets else zero - value)
