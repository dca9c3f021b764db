"""When a job writes checkpoints, and which it goes on from.

A plan is resumed by calling it again. Its runs are numbered as they start: one with a checkpoint jumps to it, and
one without is repeated, which gives the same bits.
"""

from __future__ import annotations

import math
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from relaxmpi.engine.checkpoint import restore_checkpoint, verified, write_checkpoint
from relaxmpi.engine.run import Run
from relaxmpi.model.errors import InputError
from relaxmpi.model.storage import content_digest, plain, write_json
from relaxmpi.parallel.world import World

FOLDER = "checkpoint"  # inside a run folder
REQUEST = "request.json"
PAUSED = 75  # EX_TEMPFAIL of sysexits.h
INTERVAL = 600.0  # seconds between checkpoints by default
_POLL = 0.25  # seconds between votes on whether one is due
_WORTH_KEEPING = 1.0  # seconds; a plan's shorter runs are repeated instead
_SLOW_DISK = 100e6  # bytes per second assumed until a checkpoint has been timed
_NAME = re.compile(r"run-(\d+)-(?:round-(\d+)|end)")


class Paused(SystemExit):
    """Raised on every rank once the last checkpoint before `wall_time` is written. Uncaught, it exits with 75."""

    def __init__(self, status: int = PAUSED, world: World | None = None) -> None:
        super().__init__(status)
        self.shared_by = world


def saved_checkpoints(folder: Path) -> dict[int, list[Path]]:
    """By the number of the run, the newest first."""
    found: dict[int, list[Path]] = {}
    matches = [match for path in folder.glob("run-*") if (match := _NAME.fullmatch(path.name))]
    for match in sorted(matches, key=lambda match: -float(match[2] or math.inf)):
        found.setdefault(int(match[1]), []).append(folder / match[0])
    return found


class Journal:
    """Every method is collective. `request` is what `resume` needs to start the job again."""

    def __init__(self, out: Path, world: World, request: dict[str, Any], *, resuming: bool = False) -> None:
        self.out, self.folder, self.world, self.request, self.resuming = out, out / FOLDER, world, request, resuming
        self.inside_plan = False
        self.store_inputs: Callable[[], None] | None = None  # called before the first checkpoint
        self._saved = world.on_root(lambda: saved_checkpoints(self.folder)) if resuming else {}
        self._opened, self._asked, self.has_written = resuming, False, bool(self._saved)
        self._started = self._written = perf_counter()
        self._runs = self._unsaved_rounds = 0
        self._write_seconds: float | None = None
        self._handler: Any = None
        if hasattr(signal, "SIGUSR1") and threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGUSR1, self._ask) or signal.SIG_DFL

    def __repr__(self) -> str:
        return str(self.out)

    def _ask(self, *_: Any) -> None:
        self._asked = True

    def stop_listening(self) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGUSR1, self._handler)

    def open(self) -> None:
        """Note the request, so that a job killed before its first checkpoint can be resumed too."""

        def start_afresh() -> None:
            self._remove()
            self.folder.mkdir(parents=True)
            write_json(self.folder / REQUEST, self.request)

        if not self._opened:
            self.world.on_root(start_afresh)
            self._opened = True

    def _remove(self) -> None:
        if self.folder.exists():
            if not (self.folder / REQUEST).exists() and any(path.suffix != ".part" for path in self.folder.iterdir()):
                raise InputError(f"{self.folder} has no {REQUEST}, so it is not overwritten by checkpoints")
            spent = self.folder.with_name(f".{FOLDER}.spent")
            shutil.rmtree(spent, ignore_errors=True)
            shutil.rmtree(self.folder.rename(spent), ignore_errors=True)

    def discard(self) -> None:
        """Once the result is safe."""
        if self._opened:
            self.world.on_root(self._remove)
            self._opened = False

    def withdraw(self) -> None:
        """After bad input, leave no empty run folder behind. Not collective."""
        if self.world.rank == 0 and self._opened and not (self.resuming or self.has_written):
            self._remove()
            if not any(self.out.iterdir()):
                self.out.rmdir()
        self._opened &= self.resuming or self.has_written

    def _say(self, text: str) -> None:
        if self.world.rank == 0:
            print(f"relaxmpi: {text}", file=sys.stderr, flush=True)

    def _identity(self, run: Run) -> Any:
        return plain(
            {
                "problem": content_digest(run.problem, self.world),
                "rule": [run.rule.name, dict(run.rule.params), run.schedule, sorted(run.machine.spaces)],
                "seed or limits": [run.options.seed, run.max_rounds, run.tol, run.inputs.dtype.name],
                "hardware": run.options.hardware is not None,
            }
        )

    def _restore(self, run: Run, number: int) -> None:
        faults = []
        for folder in list(self._saved[number]):
            try:
                content = verified(folder, self.world)
            except InputError as fault:
                faults.append(str(fault))
                self._saved[number].remove(folder)
                continue
            identity = self._identity(run)
            with self.world.together():
                for what, value in identity.items():
                    if content["identity"][what] != value:
                        raise InputError(f"{folder}: the {what} has changed since this checkpoint was written")
            for fault_text in faults:
                self._say(f"a checkpoint is damaged, so the one before it is used: {fault_text}")
            restore_checkpoint(run, folder, content)
            if run.options.progress is not None or faults:
                self._say(f"going on from round {run.round} of {run.rule.name}")
            return
        with self.world.together():
            raise InputError(f"the checkpoint is damaged: {faults[0]}; remove its folder to repeat that work")

    def _write(self, run: Run, number: int, identity: Any) -> None:
        """The checkpoint before it is kept as well, in case this one is damaged later."""
        began = perf_counter()
        folder = self.folder / f"run-{number}-{'end' if run.stop_reason else f'round-{run.round}'}"
        self._asked, self._unsaved_rounds = False, 0
        try:
            if self.store_inputs is not None:
                self.store_inputs()
                self.store_inputs = None
            write_checkpoint(run, folder, identity)
        finally:
            self._written = perf_counter()
        kept = self._saved[number] = [folder, *self._saved.get(number, [])[:1]]
        if self.world.rank == 0:
            for old in set(saved_checkpoints(self.folder)[number]) - set(kept):
                shutil.rmtree(old.rename(old.with_name(f"spent-{old.name}")), ignore_errors=True)
        self.has_written, self._write_seconds = True, self._written - began

    def _urgency(self, run: Run, seconds_per_round: float) -> int:
        """This rank's view: 1 if a checkpoint is due, and 2 if it must be the last."""
        now, options, writing = perf_counter(), run.options, self._write_seconds
        if options.wall_time is not None:
            if writing is None:
                arrays = (run.machine.arguments[name] for name in run.machine.spaces)
                writing = self.world.size * sum(array.nbytes for array in arrays) / _SLOW_DISK
            reserve = min(60, options.wall_time / 10) + 2 * writing + 2 * _POLL + 4 * seconds_per_round
            if now - self._started + reserve > options.wall_time:
                return 2
        periodic = options.checkpoint_every is None and now - self._written > max(INTERVAL, 20 * (writing or 0))
        return int(self._asked or periodic)

    def finish(self, run: Run) -> None:
        """Take a run that has just started to its last round."""
        number, began, options = self._runs, perf_counter(), run.options
        self._runs += 1
        self.open()
        if self._saved.get(number):
            self._restore(run, number)
        if run.stop_reason is not None:
            return
        identity, first_round, next_vote = None, run.round, run.round + 1
        votes: Callable[[], Any] | None = None
        since, rounds = perf_counter(), 0
        while run.stop_reason is None:
            run.advance()
            self._unsaved_rounds += 1
            rounds += 1
            urgency = int(0 < (options.checkpoint_every or 0) <= self._unsaved_rounds)
            if votes is not None:  # they travelled during that round
                (voted, pace), votes = votes(), None
                urgency = max(urgency, int(voted))
                next_vote = run.round + min(int(_POLL / max(pace, 1e-6)), 4 * (run.round - first_round))
            if urgency and run.stop_reason is None:
                identity = identity or self._identity(run)
                self._checkpoint(run, number, identity, last=urgency == 2)
                since, rounds = perf_counter(), 0
            if run.round >= next_vote and run.stop_reason is None:
                pace = (perf_counter() - since) / rounds if rounds else _POLL
                votes = self.world.begin_maximum(np.array([self._urgency(run, pace), pace]))
                since, rounds = perf_counter(), 0
        wanted = self.has_written or options.checkpoint_every or options.wall_time is not None
        if self.inside_plan and wanted and self.world.reduce(perf_counter() - began > _WORTH_KEEPING, max):
            self._checkpoint(run, number, identity or self._identity(run), last=False)

    def _checkpoint(self, run: Run, number: int, identity: Any, *, last: bool) -> None:
        asked = self._asked
        try:
            self._write(run, number, identity)
        except OSError as error:
            if last:
                raise
            self._say(f"no checkpoint of round {run.round}, but earlier ones are kept and the run goes on: {error}")
            return
        if last:
            self._say(f"paused at round {run.round}, before the wall time ends; go on with: relaxmpi resume {self.out}")
            raise Paused(world=self.world)
        if asked:
            self._say(f"wrote a checkpoint of round {run.round}")


def check_unsaved(out: Path, force: bool) -> None:
    if not force and saved_checkpoints(out / FOLDER):
        raise InputError(f"{out} holds an unfinished run: go on with `relaxmpi resume`, or start again with --force")
