"""What a solving command prints. Plain lines, as no launcher tells a rank whether it has a terminal."""

from __future__ import annotations

import sys
from time import perf_counter

from relaxmpi.cli.flags import Flags
from relaxmpi.model.result import Result
from relaxmpi.rules.rule import Row

_SHOWN = {"energy": "energy", "lower_bound": "bound", "objective": "objective", "change": "change", "flips": "flips"}


class Progress:
    """A line per measured round, but ever fewer as the run goes on."""

    def __init__(self) -> None:
        self._start = self._due = perf_counter()

    def __call__(self, row: Row) -> None:
        now = perf_counter()
        if now >= self._due:
            self._due = now + min(60, 0.1 + (now - self._start) / 8)
            repeated = ("objective", "change") if row.get("objective") == row.get("energy", "") else ()
            values = (
                f"{text} {row[name]:.8g}" for name, text in _SHOWN.items() if name in row and name not in repeated
            )
            print(
                f"round {row['round']:5}  {now - self._start:6.1f} s ", *values, sep="  ", file=sys.stderr, flush=True
            )


def conclude(result: Result, flags: Flags) -> None:
    """On rank 0, once the run folder is whole."""
    ranks = f"{result.ranks} rank{'s' * (result.ranks > 1)}"
    lines = {"rule": f"{result.rule}, {result.rounds} rounds on {ranks}, stop reason {result.stop_reason}"}
    lines |= {"conversion": result.conversion or "", "energy": f"{result.energy:.10g}"}
    if result.lower_bound is not None:
        gap = (
            (result.energy - result.lower_bound) / abs(result.energy) if 0 < abs(result.energy) < float("inf") else None
        )
        lines["lower bound"] = f"{result.lower_bound:.10g}" + ("" if gap is None else f" (gap {gap:.3%})")
    lines["verdict"] = result.verdict or ""
    for name, value in result.details.items():
        if isinstance(value, str | int | float):
            lines[name.replace("_", " ")] = f"{value:.4g}" if isinstance(value, float) else str(value)
    phases = result.measurements.get("time", {})
    lines["time"] = ", ".join(f"{name} {phase['seconds']:.2f} s" for name, phase in phases.items())
    if result.ranks > 1 and (locality := result.measurements.get("locality")):
        sent = f"{locality['bytes_per_round']} bytes in {locality['messages_per_round']} messages a round"
        lines["traffic"] = f"{locality['cut_edges']} cut edges, {sent}; imbalance {phases['compute']['imbalance']:.2f}"
    lines["run folder"] = str(flags.out)
    width = max(map(len, lines))
    print("\n".join(f"{name:{width}}  {text}" for name, text in lines.items() if text), flush=True)
