"""The exchange of boundary rows, planned once and run as a begin and end pair."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.world import World

_MESSAGE_BYTES = 1 << 30  # Open MPI counts elements in 32 bits


@dataclass(frozen=True)
class Transfers:
    """Rows to send or to receive. Both sides give a row the same `key`, so they agree on the order without talking.

    `sender` and `receiver` are the phases in which the two nodes are visited.
    """

    peer: Ids
    key: Ids
    row: Ids
    sender: Ids
    receiver: Ids

    def ahead(self, backward: bool) -> NDArray[np.bool_]:
        """Which transfers go to a node that is visited later in this direction."""
        return self.receiver < self.sender if backward else self.receiver > self.sender

    def ordered(self, keep: NDArray[np.bool_]) -> tuple[Ids, Ids]:
        """The peers and rows of the kept transfers, by peer and key, without repeats."""
        kept = slice(None) if keep.all() else keep
        order = np.argsort(self.key[kept])  # twice as fast as lexsort
        order = order.take(np.argsort(self.peer[kept].take(order), kind="stable"))
        peer, key, row = (column[kept].take(order) for column in (self.peer, self.key, self.row))
        del order
        fresh = np.ones(len(peer), np.bool_)
        fresh[1:] = (peer[1:] != peer[:-1]) | (key[1:] != key[:-1])
        return peer[fresh], row[fresh]


class Halo:
    """Moves the rows of any array like `like`, on persistent buffers and requests. Ranks call it in the same order.

    Halos that are never under way together may share `buffers`, a dict that is empty at first.
    """

    def __init__(
        self,
        world: World,
        sends: tuple[Ids, Ids],
        receives: tuple[Ids, Ids],
        like: NDArray[Any],
        buffers: dict[bool, NDArray[Any]] | None = None,
    ) -> None:
        self._row = np.dtype((np.void, like.itemsize * math.prod(like.shape[1:])))
        self._sent_rows, self._received_rows = sends[1], receives[1]
        buffers = {} if buffers is None else buffers
        for outward, (_, rows) in ((True, sends), (False, receives)):
            if outward not in buffers or len(buffers[outward]) < len(rows):
                buffers[outward] = np.empty(len(rows), self._row)
        self._outbox, self._inbox = buffers[True][: len(sends[1])], buffers[False][: len(receives[1])]
        self._requests: list[Any] = []
        self._own = [slice(0, 0), slice(0, 0)]  # a periodic lattice can be its own neighbour
        self.sent_to: dict[int, int] = {}
        self.messages = 0
        for outward, (peers, _), box in ((False, receives, self._inbox), (True, sends, self._outbox)):
            stretches = np.unique(peers, return_index=True, return_counts=True) if len(peers) else ()
            for peer, start, count in zip(*stretches, strict=True):
                if peer == world.rank:
                    self._own[outward] = slice(start, start + count)
                    continue
                raw = box[start : start + count].view(np.uint8)
                for offset in range(0, len(raw), _MESSAGE_BYTES):
                    plan = world.comm.Send_init if outward else world.comm.Recv_init
                    self._requests.append(plan(raw[offset : offset + _MESSAGE_BYTES], int(peer), 1))
                    self.messages += outward
                if outward:
                    self.sent_to[int(peer)] = len(raw)
        self.bytes = sum(self.sent_to.values())
        self.empty = not (len(self._inbox) or len(self._outbox))

    def begin(self, array: NDArray[Any]) -> None:
        array.reshape(-1).view(self._row).take(self._sent_rows, out=self._outbox, mode="clip")
        if self._requests:
            self._requests[0].Startall(self._requests)
        self._inbox[self._own[False]] = self._outbox[self._own[True]]

    def wait(self) -> None:
        if self._requests:
            self._requests[0].Waitall(self._requests)

    def end(self, array: NDArray[Any]) -> None:
        array.reshape(-1).view(self._row)[self._received_rows] = self._inbox

    def free(self) -> None:
        while self._requests:
            self._requests.pop().Free()
