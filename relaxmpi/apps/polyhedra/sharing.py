"""Independent pieces of work, shared out over ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

from relaxmpi.model.errors import InputError
from relaxmpi.parallel.world import World, world_of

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
        if not isinstance(ranks, Integral) or int(ranks) < 1 or world.size > 1:
            wanted = f"the {world.size} that the launcher has started" if world.size > 1 else "1 or more"
            raise InputError(f"ranks must be {wanted}, not {ranks!r}")
    return call_on_ranks(int(ranks), lambda: work(world_of(), *arguments))
