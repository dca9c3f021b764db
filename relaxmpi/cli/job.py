"""One solving command on its ranks: flags become the keywords of `solve`, and the result a run folder."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from relaxmpi.cli.console import Progress, conclude, pictures_written
from relaxmpi.cli.flags import Flags
from relaxmpi.cli.inputs import protect_inputs
from relaxmpi.cli.parsing import parsed_partition, parsed_rule, parsed_tolerance
from relaxmpi.cli.ranks import check_started
from relaxmpi.engine.journal import Journal, check_unused
from relaxmpi.engine.options import Options
from relaxmpi.engine.shelf import Shelf
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, load_result
from relaxmpi.model.storage import nearest_folder, read_array
from relaxmpi.parallel.hosts import usable_cores
from relaxmpi.parallel.pieces import save_together, with_all_gathered
from relaxmpi.parallel.world import world_of
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.plan import Plan

_PASSED_ON = (
    "max_rounds",
    "seed",
    "schedule",
    "measure_every",
    "time_limit",
    "dtype",
    "gather",
    "overlap",
    "hardware",
    "stop",
    "keep",
    "checkpoint_every",
    "wall_time",
)


class Job:
    """Made on every rank. `options` holds only the keywords that the user gave, so an application's defaults stand."""

    resumed_with: ClassVar[dict[str, Any] | None] = None  # the flags that `resume` changes when it repeats a command

    def __init__(self, flags: Flags, ranks: int | None) -> None:
        repeated = self.resumed_with is not None
        self.flags = flags = replace(flags, **self.resumed_with or {})
        self.out, self.world = flags.out, world_of()
        resuming = repeated or (flags.resume and self.world.on_root(lambda: bool(Shelf(self.out).checkpoints())))
        with self.world.together():
            if not (repeated or flags.dry_run):
                check_started(ranks, self.world)
            self.options = self._options()
            if self.world.rank == 0 and not flags.dry_run:
                # Before the work, so that none is lost to a folder that cannot be written.
                check_unused(self.out, force=flags.force or resuming)
                if not _can_write(self.out):
                    raise InputError(f"{self.out}: the folder cannot be written")
        protect_inputs(self, [flags.truth, None if flags.force else flags.init])  # a run may go on in its own folder
        request = {"command": sys.argv[1:], "directory": os.getcwd()}
        self.journal = self.options["checkpoint"] = Journal(
            self.out, self.world, request, resuming=resuming and not flags.dry_run
        )
        if flags.dry_run:
            self.options["preview"] = self._dry_run

    def _dry_run(self, problem: Problem, rule: Rule | Plan, options: Options) -> None:
        from relaxmpi.cli.forecast import print_forecast

        ranks = self.flags.ranks or self.world.size
        # Far more ranks than cores are taken to mean several hosts like this one.
        here = ranks if ranks <= 4 * usable_cores() else usable_cores()
        here = self.world.ranks_on_host if self.world.size == ranks else here
        with self.world.together():
            if self.world.rank == 0:
                print_forecast(problem, rule, options, ranks, here, as_json=self.flags.json)
        raise SystemExit

    def _options(self) -> dict[str, Any]:
        flags = self.flags
        options = {name: getattr(flags, name) for name in _PASSED_ON if getattr(flags, name) is not None}
        if flags.rule or flags.param:
            options["rule"] = parsed_rule(flags.rule or "auto", flags.param)
        if flags.tol is not None:
            options["tol"] = parsed_tolerance(flags.tol)
        if flags.partition is not None:
            options["partition"] = parsed_partition(flags.partition)
        if flags.init is not None:
            options["init"] = load_result(flags.init) if flags.init.is_dir() else read_array(flags.init)
        if flags.truth is not None:
            options["truth"] = read_array(flags.truth)
        if not flags.quiet:
            options["progress"] = Progress()
        return options

    def finish(self, result: Result, extras: Callable[[Path], None] | None = None) -> None:
        """Write the run folder. `extras` adds pictures and the like, on rank 0, where the labels are whole."""
        flags = self.flags
        result.details["command"] = ["relaxmpi", *self.journal.request["command"]]
        with self.world.together():
            if self.world.rank == 0:
                self.out.mkdir(parents=True, exist_ok=True)
                whole = result.pieces["labels"]().complete
                result.details["pictures"] = pictures_written(extras, self.out) if extras and whole else []
        save_together(
            with_all_gathered(result, self.world) if flags.state else result, self.out, self.world, state=flags.state
        )
        with self.world.together():
            if self.world.rank == 0 and flags.save_problem is not None and result.problem is not None:
                result.problem.save(flags.save_problem or self.out / "problem")
        self.journal.discard()
        with self.world.together():
            if self.world.rank == 0:
                conclude(result, flags)


def _can_write(folder: Path) -> bool:
    nearest = nearest_folder(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK)
