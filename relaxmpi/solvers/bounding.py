"""The `trws` of rule="auto": plain rounds raise the bound, boosted ones find labelings, and those are fused."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.run import Run
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Row, Rule
from relaxmpi.rules.trws import gap_is_closed, trws
from relaxmpi.solvers.fusion import fuse

_PHASE = 32  # rounds
_BOOSTED_PHASES = (1, 3, 7, 15)
_BOOSTS = (0.08, 0.2)  # at the start and end of such a phase
_CLOSING = 1.6  # how many times smaller the gap must get when the rounds are tripled
_CUT_AFTER = 24  # rounds, which take about as long as a minimum cut
_BOUND = "sum:lower_bound"


def relative_gap(energy: float, bound: float, start: float) -> float:
    """As a share of the energy, or of its fall from `start` if that is less: an offset cannot hide a gap."""
    scale = min(abs(energy), start - bound)
    return (energy - bound) / scale if 0 < scale < math.inf else math.inf


def _is_whole(values: NDArray[Any]) -> bool:
    flat, step = values.reshape(-1), 1 << 16
    parts = (flat[start : start + step] for start in range(0, flat.size, step))
    return flat.dtype.kind != "f" or all((part == np.floor(part)).all() for part in parts)


class Bounding(Control):
    """One run's control. The best labeling so far lives in the rule's state, so checkpoints and `init` keep it."""

    def __init__(self, patient_above: float, cut_above: float | None = None) -> None:
        self.patient_above = patient_above  # at a greater relative gap, a rising bound is reason to go on
        self.cut_above = cut_above  # at a greater gap, a minimum cut is quicker; None if the tables allow none

    def hands_over(self) -> bool:
        """Collective. Whether one cut would give the optimum."""
        return self.cut_above is not None and self.weights_are_positive()

    def rule(self) -> Rule:
        return replace(trws, control=self, settled=self._settled, max_rounds=64 * _PHASE)

    def start(self, run: Run) -> None:
        arrays, world, as_given = run.machine.arguments.values, run.world, run.problem.form == "costs"
        weights = arrays.get("weights", np.ones(1))
        costs = [array for name, array in arrays.items() if name.startswith(("cost.", "weights"))]
        self.weights_are_positive = cache(lambda: world.reduce(weights.min(initial=0) >= 0, min))
        self._costs_are_whole = cache(lambda: world.reduce(as_given and all(map(_is_whole, costs)), min))

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        tally, (phase, turn) = run.machine.tally, divmod(run.round - 1, _PHASE)
        boosted = phase in _BOOSTED_PHASES and (run.measure_every or 1) <= _PHASE  # or no plain round might be measured
        boosted &= bool(run.machine.arguments["param.finite_tables"])
        boost = float(np.interp(turn, (0, _PHASE - 1), _BOOSTS)) if boosted else 0.0
        run.machine.arguments["param.boost"] = boost
        yield
        if _BOUND in tally.used:  # only measured rounds give labels
            if boost:
                tally.take(_BOUND)  # valid, but too loose to show
            fuse(run)
        if self.cut_above == 0 and run.history.rows[-1]["energy"] < math.inf and self.hands_over():
            run.closing = "converged"

    def proves(self, energy: float, bound: float) -> bool:
        """Collective. With whole costs, no energy lies between two whole numbers."""
        near = energy - bound < 1 - 1e-6 - 1e-9 * abs(bound)
        return gap_is_closed(energy, bound) or (near and self._costs_are_whole())

    def _settled(self, rows: Sequence[Row], tol: float) -> str | None:
        now = rows[-1]["round"]

        def reached(by_round: float) -> tuple[float, float]:
            kept = [row for row in rows if row["round"] <= by_round] or rows[:1]
            return kept[-1]["energy"], max(row.get("lower_bound", -math.inf) for row in kept)

        energy, bound = reached(now)
        if bound == math.inf:
            return "infeasible"
        if self.proves(energy, bound):
            return "optimal"
        if (gap := relative_gap(energy, bound, rows[0]["energy"])) <= tol:
            return "converged"
        if self.hands_over() and (gap > (self.cut_above or 0) or now >= _CUT_AFTER):
            return "converged"
        if now < 2 * _PHASE or now // _PHASE == rows[-2]["round"] // _PHASE:
            return None
        left, (early_energy, early_bound) = energy - bound, reached(now / 3)
        falling = reached(now - _PHASE)[0] - energy > left / 5
        closing = gap > self.patient_above and early_energy - early_bound > _CLOSING * left
        return None if falling or closing else "converged"
