"""Work on some of a job's ranks while the others sleep."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from relaxmpi.parallel.world import World, world_of

T = TypeVar("T")


def on_first_ranks(world: World, count: int, work: Callable[[World], T]) -> T:
    """Collective. Gives every rank what `work` returns on rank 0, or the error that it raised on all of its ranks."""
    if count == world.size:
        return world.broadcast(work(world))
    comm, value, failure = world.comm.Split(int(world.rank >= count)), None, None
    if world.rank < count:
        part = world_of(comm)
        try:
            value = work(part)
        except Exception as error:
            if count > 1 and getattr(error, "shared_by", None) is not part:
                raise
            failure = error
    request = world.comm.Ibarrier()
    while not request.Test():  # a blocking wait would spin on a core beside those being timed
        time.sleep(0.02)
    with world.together():
        if failure is not None:
            raise failure
    return world.broadcast(value)  # type: ignore[return-value]
