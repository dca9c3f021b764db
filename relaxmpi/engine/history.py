"""What was measured, round by round."""

from __future__ import annotations

import math
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.parallel.world import World
from relaxmpi.rules.records import MEAN, UNMET
from relaxmpi.rules.rule import Row

COSTS = ("seconds", "bytes", "messages")  # of every round; unlike the other columns, they depend on the ranks
_SMALL = 1 << 16  # nodes times labels, up to which every round is measured
SPARSE_EVERY = 32  # rounds between the measurements of a larger problem
OVERLAPPED = 1 << 25  # nodes times labels, above which a measurement is combined during the round after it


def is_small(size: int) -> bool:
    return size <= _SMALL


def is_measured(number: int, every: int | None, size: int) -> bool:
    """Fixed by the round's number, so that a run that is continued stops where an unbroken one does."""
    if every is not None or is_small(size):
        return number % (every or 1) == 0
    return number == 1 or number % SPARSE_EVERY == 0


@cache
def _prefixed(names: tuple[str, ...]) -> tuple[list[str], ...]:
    return tuple([name for name in names if name.startswith(prefix)] for prefix in (UNMET, MEAN))


def derive(row: Row, nodes: int) -> str | None:
    """Makes columns of what the nodes recorded. Returns the first requirement that a node did not meet."""
    requirements, means = _prefixed(tuple(row))
    for name in requirements:
        if row.pop(name):
            return name.removeprefix(UNMET)
    for name in means:
        row[name.removeprefix(MEAN)] = row.pop(name) / max(nodes, 1)
    if "known" in row:
        known = max(row.pop("known"), 1)
        row |= {name: row[name] / known for name in ("accuracy", "log_loss") if name in row}
    if "consistency" in row:
        row.setdefault("objective", row["consistency"])
    return None


class History:
    def __init__(self, earlier: dict[str, NDArray[Any]] | None = None) -> None:
        self._earlier = np.array([earlier[name] for name in COSTS] if earlier else [[0.0]] * len(COSTS)).T
        self._costs: list[tuple[float, int, int]] = []
        self.rows: list[Row] = []  # of the measured rounds
        measured = {name: column.tolist() for name, column in (earlier or {}).items() if name not in COSTS}
        for values in zip(*measured.values(), strict=True):
            row = {name: value for name, value in zip(measured, values, strict=True) if not math.isnan(value)}
            if len(row) > 1:  # more than the round's number
                self.rows.append(row)

    def add_costs(self, seconds: float, sent_bytes: int, messages: int) -> None:
        self._costs.append((seconds, sent_bytes, messages))

    def end_at(self, number: int) -> None:
        """Drop the rounds after `number`, which changed nothing. It gets the next measurements if it has none."""
        following = next((row for row in self.rows if row["round"] > number), {})
        self.rows = [row for row in self.rows if row["round"] <= number]
        if self.rows[-1]["round"] < number:
            self.rows.append({**following, "round": number, "change": 1.0})

    def costs(self, world: World) -> NDArray[np.float64]:
        """Collective. Per round of this run: the slowest rank's seconds, and the bytes and messages of all."""

        def combine(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
            return np.column_stack([np.maximum(a, b)[:, 0], (a + b)[:, 1:]])

        return np.asarray(world.reduce(np.array(self._costs, np.float64).reshape(-1, len(COSTS)), combine))

    def columns(self, costs: NDArray[np.float64], rounds: int) -> dict[str, NDArray[Any]]:
        """One entry per round from 0, with NaN where a round was not measured."""
        names = dict.fromkeys(chain(("change", "flips", "objective", "energy"), *self.rows))
        columns = {"round": np.arange(rounds + 1)}
        measured = np.array([row["round"] for row in self.rows], np.int64)
        for name in (name for name in names if name != "round"):
            columns[name] = np.full(rounds + 1, math.nan)
            columns[name][measured] = [row.get(name, math.nan) for row in self.rows]
        seconds, sent, messages = np.concatenate([self._earlier, costs])[: rounds + 1].T
        return columns | {"seconds": seconds, "bytes": sent.astype(np.int64), "messages": messages.astype(np.int64)}
