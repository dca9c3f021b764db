"""When a job writes checkpoints, and which it goes on from.

A plan is resumed by calling it again. Its runs are numbered as they start: one with a checkpoint jumps to it, and
one without is repeated, which gives the same bits.
"""

from __future__ import annotations

import math
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from relaxmpi.engine.checkpoint import identity_of, restore_checkpoint, verified, write_checkpoint
from relaxmpi.engine.run import Run
from relaxmpi.engine.shelf import Shelf
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import check_unfinished
from relaxmpi.model.storage import content_digest
from relaxmpi.parallel.world import World
from relaxmpi.vector.versions import installed_versions

PAUSED = 75  # EX_TEMPFAIL of sysexits.h
INTERVAL = 600.0  # seconds between checkpoints by default
_POLL = 0.25  # seconds between votes on whether one is due
_WORTH_KEEPING = 1.0  # seconds; a plan's shorter runs are repeated instead
_SLOW_DISK = 100e6  # bytes per second assumed until a checkpoint has been timed
_NOT_DUE, _DUE, _LAST = range(3)


class Paused(SystemExit):
    """Raised on every rank once the last checkpoint before `wall_time` is written. Uncaught, it exits with 75."""

    def __init__(self, status: int = PAUSED, world: World | None = None) -> None:
        super().__init__(status)
        self.shared_by = world


def check_unused(out: Path, *, force: bool) -> None:
    if not force and Shelf(out).checkpoints():
        raise InputError(f"{out} holds an unfinished run: go on with `relaxmpi resume`, or start again with --force")
    check_unfinished(out, force)


class Journal:
    """Methods are collective unless they say otherwise. `request` is what `resume` needs to start the job again."""

    def __init__(self, out: Path, world: World, request: dict[str, Any], *, resuming: bool = False) -> None:
        self.out, self.shelf, self.world, self.request, self.resuming = out, Shelf(out), world, request, resuming
        self.every: int | None = None
        self.wall_time: float | None = None
        self.store_inputs: Callable[[], None] | None = None  # called before the first checkpoint
        self._started = self._written = perf_counter()
        self._saved = world.on_root(self.shelf.take_over) if resuming else {}
        self._opened, self._asked, self.has_written = resuming, False, bool(self._saved)
        self._runs = self._unsaved_rounds = 0
        self._write_seconds: float | None = None
        self._digests: WeakKeyDictionary[Problem, str] = WeakKeyDictionary()
        self._handler: Any = None
        if hasattr(signal, "SIGUSR1") and threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGUSR1, self._ask) or signal.SIG_DFL

    def __repr__(self) -> str:
        return str(self.out)

    def _ask(self, *_: Any) -> None:
        self._asked = True

    def open(self) -> None:
        """Note the request, so that a job killed before its first checkpoint can be resumed too."""
        if not self._opened:
            self.world.on_root(lambda: self.shelf.start_afresh(self.request))
            self._opened = True

    def discard(self) -> None:
        """Once the result is safe."""
        if self._opened:
            self.world.on_root(self.shelf.remove)
            self._opened = False

    def withdraw(self) -> None:
        """After bad input, leave no empty run folder behind. Not collective."""
        if self.world.rank == 0 and self._opened and not (self.resuming or self.has_written):
            self.shelf.remove()
            if not any(self.out.iterdir()):
                self.out.rmdir()
        self._opened &= self.resuming or self.has_written

    def close(self) -> None:
        """Not collective."""
        self.shelf.unlock()
        if self._handler is not None:
            signal.signal(signal.SIGUSR1, self._handler)

    def _say(self, text: str) -> None:
        if self.world.rank == 0:
            print(f"relaxmpi: {text}", file=sys.stderr, flush=True)

    def _with_digest(self, identity: dict[str, str], problem: Problem) -> dict[str, str]:
        """The digest reads the whole problem, so it waits until a checkpoint needs it."""
        if problem not in self._digests:
            self._digests[problem] = content_digest(problem, self.world)
        return {"problem": self._digests[problem], **identity}

    def _restore(self, run: Run, number: int, identity: dict[str, str]) -> None:
        faults = []
        for folder in list(self._saved[number]):
            try:
                content = verified(folder, self.world)
            except InputError as fault:
                faults.append(str(fault))
                self._saved[number].remove(folder)
                continue
            if changed := [what for what in identity if content["identity"].get(what) != identity[what]]:
                fault_text = f"{folder}: the {changed[0]} has changed since this checkpoint was written"
                with self.world.together():
                    if number == 0 and content.get("release") == installed_versions()["relaxmpi"]:
                        raise InputError(fault_text)
                # A plan under a time limit, or another release, need not make the same runs twice.
                self._say(f"{fault_text}, so that work is repeated")
                self._saved[number] = []
                return
            for fault_text in faults:
                self._say(f"a checkpoint is damaged, so the one before it is used: {fault_text}")
            restore_checkpoint(run, folder, content)
            if run.options.progress is not None or faults:
                self._say(f"going on from round {run.round} of {run.rule.name}")
            return
        with self.world.together():
            raise InputError(f"the checkpoint is damaged: {faults[0]}; remove its folder to repeat that work")

    def _write(self, run: Run, number: int, identity: dict[str, str]) -> None:
        """While a run goes on, the checkpoint before is kept as well, in case this one is damaged later."""
        began, folder = perf_counter(), self.shelf.place(number, None if run.stop_reason else run.round)
        self._asked, self._unsaved_rounds = False, 0
        try:
            if self.store_inputs is not None:
                self.store_inputs()
                self.store_inputs = None
            write_checkpoint(run, folder, identity)
        finally:
            self._written = perf_counter()
        self._saved[number] = [folder, *self._saved.get(number, [])[: 0 if run.stop_reason else 1]]
        self.world.on_root(lambda: self.shelf.prune(number, self._saved[number]))
        self.has_written, self._write_seconds = True, self._written - began

    def _writing_time(self, run: Run) -> float:
        if self._write_seconds is not None:
            return self._write_seconds
        return self.world.size * sum(run.machine.arguments[name].nbytes for name in run.machine.spaces) / _SLOW_DISK

    def _urgency(self, run: Run, seconds_per_round: float) -> int:
        """This rank's view."""
        now, writing = perf_counter(), self._writing_time(run)
        if self.wall_time is not None:
            reserve = min(60, self.wall_time / 10) + 2 * writing + 2 * _POLL + 4 * seconds_per_round
            if now - self._started + reserve > self.wall_time:
                return _LAST
        waited = now - self._written if self.every is None else -math.inf
        return _DUE if self._asked or waited > max(INTERVAL, 20 * (self._write_seconds or 0)) else _NOT_DUE

    def finish(self, run: Run, *, of_plan: bool) -> None:
        """Take a run that has just started to its last round."""
        if run.stop_reason is not None:
            return
        number, began, self._runs = self._runs, perf_counter(), self._runs + 1
        identity = cache(partial(self._with_digest, identity_of(run), run.problem))
        self.open()
        if self._saved.get(number):
            self._restore(run, number, identity())
        if run.stop_reason is not None:
            return
        first_round, next_vote = run.round, run.round + 1
        votes: Callable[[], Any] | None = None
        since, rounds = perf_counter(), 0
        while run.stop_reason is None:
            run.advance()
            self._unsaved_rounds += 1
            rounds += 1
            urgency = _DUE if 0 < (self.every or 0) <= self._unsaved_rounds else _NOT_DUE
            if votes is not None:  # they travelled during that round
                (voted, pace), votes = votes(), None
                urgency = max(urgency, int(voted))
                next_vote = run.round + min(int(_POLL / max(pace, 1e-6)), 4 * (run.round - first_round))
            if urgency and (run.stop_reason is None or of_plan):
                self._checkpoint(run, number, identity(), last=urgency == _LAST)
                if run.stop_reason is not None:
                    return
                since, rounds = perf_counter(), 0
            if run.round >= next_vote and run.stop_reason is None:
                pace = (perf_counter() - since) / rounds if rounds else _POLL
                votes = self.world.begin_reduction(np.array([self._urgency(run, pace), pace]), "MAX")
                since, rounds = perf_counter(), 0
        if of_plan:
            long = perf_counter() - began > max(_WORTH_KEEPING, self._writing_time(run))
            wanted = self.has_written or self.every or self.wall_time is not None
            urgency = self.world.reduce(max(self._urgency(run, 0), _DUE if long and wanted else _NOT_DUE), max)
            if urgency:
                self._checkpoint(run, number, identity(), last=urgency == _LAST)

    def _checkpoint(self, run: Run, number: int, identity: dict[str, str], *, last: bool) -> None:
        asked, place = self._asked, f"round {run.round} of {run.rule.name}"
        try:
            self._write(run, number, identity)
        except OSError as error:
            if last:
                raise
            self._say(f"no checkpoint of {place}, but earlier ones are kept and the run goes on: {error}")
            return
        if last:
            going_on = shlex.join(["relaxmpi", "resume", str(self.out)])
            self._say(f"paused at {place}, before the wall time ends; go on with: {going_on}")
            raise Paused(world=self.world)
        if asked:
            self._say(f"wrote a checkpoint of {place}")
