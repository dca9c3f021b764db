"""Gives a command the ranks that -n asks for."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from click.exceptions import Exit

from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import launched_ranks

if TYPE_CHECKING:
    from relaxmpi.parallel.world import World


def restart_on(ranks: int | None) -> None:
    """Unless a launcher has started the ranks, run the whole command again on them, and exit as it does."""
    if ranks is not None and ranks > 1 and launched_ranks() == 1:
        from relaxmpi.parallel.launch import run_python

        raise Exit(run_python(ranks, ["-m", "relaxmpi", *sys.argv[1:]]))


def check_started(ranks: int | None, world: World) -> None:
    if ranks not in (None, world.size):
        raise InputError(f"-n is {ranks}, but the launcher has started {world.size} ranks")


def on_ranks(ranks: int | None) -> World:
    """Collective. Call it before any slow import, which a process that only starts the ranks can do without."""
    restart_on(ranks)
    from relaxmpi.parallel.world import world_of

    world = world_of()
    with world.together():
        check_started(ranks, world)
    return world
