"""Independent pieces of work, shared out over ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from relaxmpi.parallel.world import World, world_of
from relaxmpi.solvers.solve import check_ranks

S = TypeVar("S")
T = TypeVar("T")


def shared_out(world: World, work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """Collective. Each rank takes every so many items, and all get all the answers, in order."""
    with world.together():
        answers = [work(item) for item in items[world.rank :: world.size]]
    by_rank = world.allgather(answers)
    return [by_rank[number % world.size][number // world.size] for number in range(len(items))]


def on_ranks(world: World, ranks: Any, work: Callable[..., T], *arguments: Any) -> T:
    """`work(world, *arguments)`, on new ranks if `ranks` asks for others than there are."""
    from relaxmpi.parallel.launch import call_on_ranks

    if ranks in (None, world.size):
        return work(world, *arguments)
    with world.together():
        check_ranks(ranks, world)
    return call_on_ranks(int(ranks), lambda: work(world_of(), *arguments))
