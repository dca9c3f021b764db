"""Measures the link between two ranks, by exchanges like those of a halo."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from numbers import Real
from time import perf_counter

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.parallel.world import World

_SIZES = [8, *(1 << power for power in range(10, 23, 2))]
_LONGEST = 0.05  # seconds for one exchange; larger messages are not tried after that
_SECONDS_PER_SIZE = 0.05


@dataclass(frozen=True)
class Link:
    """Seconds, and bytes a second each way for one rank.

    Only messages of up to `background` bytes travel while the ranks compute: MPI moves larger ones when it is called.
    """

    latency: float
    bandwidth: float
    background: float = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.latency, Real) and 0 <= self.latency < math.inf):
            raise InputError(f"latency must be a number of seconds, 0 or more, not {self.latency!r}")
        if not (isinstance(self.bandwidth, Real) and self.bandwidth > 0):
            raise InputError(f"bandwidth must be a number of bytes a second, above 0, not {self.bandwidth!r}")


def _exchange_seconds(world: World, peer: int, size: int, repeats: int, busy: float = 0.0) -> float:
    """The median time of an exchange, without the `busy` seconds that both ranks spend between its start and end."""
    inbox, outbox = np.ones((2, size), np.uint8)
    requests = [world.comm.Recv_init(inbox, peer, 2), world.comm.Send_init(outbox, peer, 2)]
    times = []
    for _ in range(repeats + 1):
        start = perf_counter()
        requests[0].Startall(requests)
        until = perf_counter() + busy
        while busy and perf_counter() < until:
            pass
        requests[0].Waitall(requests)
        times.append(perf_counter() - start - busy)
    for request in requests:
        request.Free()
    own = statistics.median(times[1:])
    return float(max(own, world.comm.sendrecv(own, peer, 2, source=peer, recvtag=2)))


def _probe(world: World, peer: int) -> Link:
    times, background = {}, 0
    for size in _SIZES:
        repeats = min(200, max(3, int(_SECONDS_PER_SIZE / _exchange_seconds(world, peer, size, 3))))
        times[size] = seconds = _exchange_seconds(world, peer, size, repeats)
        trivial = seconds <= 2 * times[8]  # the calls themselves take the time
        if trivial or _exchange_seconds(world, peer, size, repeats, 1.5 * seconds) < seconds / 2:
            background = size
        if seconds > _LONGEST:
            break
    return Link(times[8], size / max(seconds - times[8], seconds / 2), background)


def measure_link(world: World) -> Link:
    """Collective. Between the first rank and the last, which are on different hosts if any two are."""
    if world.size < 2:
        raise InputError("measuring a link takes 2 ranks or more")
    ends = (0, world.size - 1)
    link = _probe(world, sum(ends) - world.rank) if world.rank in ends else None
    return world.broadcast(link)  # type: ignore[return-value]
