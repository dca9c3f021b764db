"""The kernel template's way through a lattice tree: each box is visited outward from the root, or back toward it."""

from __future__ import annotations

from dataclasses import dataclass

from relaxmpi.engine.template import BlockVisitor
from relaxmpi.parallel.blocks import BlockWiring
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import maximum, minimum, where

_BAND = 8  # rows that advance together, so that a node need not wait for the one before it
_AHEAD = 24  # nodes fetched ahead in each row: the processor does not follow so many streams by itself


class _OutwardVisitor(BlockVisitor):
    def visit(self, schedule: str) -> None:
        """A row trails the one before it by two columns. With one, a load would overlap the last store, and wait."""
        code = self.code
        for visit in code.range(0, code["visit_count"]):
            top, left, bottom, right = (code["visits"].load(6 * visit + part) for part in (1, 2, 4, 5))
            downward = (top >= code["root.row"]) ^ self.build.backward
            rightward = (left >= code["root.column"]) ^ self.build.backward
            y, dy = where(downward, top, bottom - 1), where(downward, 1, -1)
            x, dx = where(rightward, left, right - 1), where(rightward, 1, -1)
            height, width = bottom - top, right - left
            for start in code.range(0, height, _BAND):
                depth = minimum(height - start, _BAND)
                for front in code.range(0, width + 2 * (depth - 1)):
                    for row in code.range(maximum(front - width + 2, 0) >> 1, minimum((front >> 1) + 1, depth)):
                        place = y + dy * (start + row), x + dx * (front - 2 * row)
                        self._fetch(place[0], place[1] + dx * _AHEAD)
                        self._node(0, *place)

    def _fetch(self, y: Value, x: Value) -> None:
        start = (self._index("local", 0, y) + x) * self.build.labels
        for name in ("scores", "filtered") if self.build.backward else ("filtered", "state", "mixture"):
            if name in self.code.arguments:
                self.code.prefetch(self.code[name], start)


@dataclass(frozen=True)
class OutwardWiring(BlockWiring):
    visitor = _OutwardVisitor
