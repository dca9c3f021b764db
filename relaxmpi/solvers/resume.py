"""Goes on with a run that was killed or paused."""

from __future__ import annotations

from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.engine.journal import Journal
from relaxmpi.engine.shelf import Shelf
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import SUMMARY_FILE, Result, load_result
from relaxmpi.model.storage import read_json
from relaxmpi.parallel.world import World, world_of
from relaxmpi.solvers.request import recalled_call
from relaxmpi.solvers.solve import check_ranks, solve


def unfinished_request(out: Path, world: World) -> dict[str, Any] | None:
    """Collective. What was asked of the run in this folder, or None if it has finished."""

    request = Shelf(out).request

    def read() -> dict[str, Any] | None:
        if request.exists():
            return read_json(request)
        if not (out / SUMMARY_FILE).exists():
            raise InputError(f"{out} holds no run to resume: there is no {request.relative_to(out)}")
        return None

    return world.on_root(read)


def resume(
    path: str | PathLike[str],
    problem: Problem | None = None,
    *,
    comm: Any = None,
    ranks: int | None = None,
    **given: Any,
) -> Result:
    """Finish `solve(..., checkpoint=path)` on any number of ranks, with the bits of an unbroken run.

    `path` then is the run folder. Pass a rule of your own again as `rule=`. The partition, `progress` and `wall_time`
    are not stored, and `checkpoint_every` may be changed.
    """
    out, world = Path(path), world_of(comm)
    with world.together():
        check_ranks(ranks, world)
    request = unfinished_request(out, world)
    if request is None:
        with world.together():
            return load_result(out, problem)
    if "command" in request:
        with world.together():
            raise InputError(f"{out} was started by a command: go on with `relaxmpi resume {out}`")
    given |= {} if problem is None else {"problem": problem}
    if ranks not in (None, world.size):
        from relaxmpi.parallel.launch import call_on_ranks

        call_on_ranks(ranks, _resume_stored, out, given)
        return load_result(out, problem)
    with world.together():
        try:
            call = recalled_call(Shelf(out).folder, request, given)
        except (KeyError, TypeError) as error:
            raise InputError(f"{Shelf(out).request}: an entry is missing or malformed ({error})") from None
    with closing(Journal(out, world, request, resuming=True)) as journal:
        return solve(**call, comm=world, checkpoint=journal)


def _resume_stored(out: Path, given: dict[str, Any]) -> None:
    given["gather"] = False
    resume(out, **given)
