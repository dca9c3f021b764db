"""The halos of a machine's fields, made when first needed, and the traffic that they carry."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any

from numpy.typing import NDArray

from relaxmpi.engine.clock import Clock
from relaxmpi.parallel.halo import Halo
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.world import World
from relaxmpi.vector.kernel import Arguments

Moving = list[tuple[Halo, NDArray[Any]]]


class Exchange:
    def __init__(self, layout: Layout, world: World, clock: Clock) -> None:
        self.layout, self.world, self.clock = layout, world, clock
        self.bytes = self.messages = 0
        self._alone = world.size == 1 and layout.local_nodes == math.prod(layout.shape)  # with no ghosts
        self._uses: Counter[Halo] = Counter()
        self._halos: dict[tuple[str, int | None, bool], Halo] = {}
        self._buffers: defaultdict[str, dict[bool, NDArray[Any]]] = defaultdict(dict)

    def halo(
        self, field: str, space: str, like: NDArray[Any], phase: int | None = None, backward: bool = False
    ) -> Halo:
        """Moves the rows written in one phase, or all."""
        backward &= space == "edge"
        if (field, phase, backward) not in self._halos:
            sends, receives = (self.layout.plan(space, phase, backward, sending) for sending in (True, False))
            self._halos[field, phase, backward] = Halo(self.world, sends, receives, like, self._buffers[field])
        return self._halos[field, phase, backward]

    def moving(
        self,
        keys: dict[str, str],
        spaces: dict[str, str],
        arrays: Arguments,
        phase: int | None = None,
        backward: bool = False,
    ) -> Moving:
        """Of these fields, those with rows to move. `keys` names the argument that holds each."""
        if self._alone:
            return []
        halos = ((self.halo(f, spaces[f], arrays[key], phase, backward), arrays[key]) for f, key in keys.items())
        return [pair for pair in halos if not pair[0].empty]

    def begin(self, moving: Moving) -> None:
        for halo, array in moving:
            halo.begin(array)
            self.bytes += halo.bytes
            self.messages += halo.messages
            self._uses[halo] += 1
        self.clock.charge("exchange")

    def end(self, moving: Moving) -> None:
        for halo, _ in moving:
            halo.wait()
        self.clock.charge("wait")
        for halo, array in moving:
            halo.end(array)
        self.clock.charge("exchange")

    def sent_to(self) -> dict[int, int]:
        """The bytes sent to each other rank so far."""
        totals: Counter[int] = Counter()
        for halo, uses in self._uses.items():
            totals.update({peer: size * uses for peer, size in halo.sent_to.items()})
        return dict(totals)

    def free(self) -> None:
        for halo in self._halos.values():
            halo.free()
