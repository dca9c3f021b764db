"""The folder of checkpoints inside a run folder. Only rank 0 uses it, and only one job at a time."""

from __future__ import annotations

import math
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from relaxmpi.model.errors import InputError
from relaxmpi.model.storage import write_json

_NAME = re.compile(r"run-(\d+)-(?:round-(\d+)|end)")
_PATIENCE = 10.0  # seconds for the ranks of a job that was just killed to go


class Shelf:
    def __init__(self, out: Path) -> None:
        self.folder = out / "checkpoint"
        self.request = self.folder / "request.json"
        self._held: IO[bytes] | None = None

    def place(self, run: int, round_number: int | None) -> Path:
        """Of a checkpoint after this round, or at the run's end."""
        return self.folder / f"run-{run}-{'end' if round_number is None else f'round-{round_number}'}"

    def checkpoints(self) -> dict[int, list[Path]]:
        """By the number of the run, the newest first."""
        found: dict[int, list[Path]] = {}
        matches = [match for path in self.folder.glob("run-*") if (match := _NAME.fullmatch(path.name))]
        for match in sorted(matches, key=lambda match: -float(match[2] or math.inf)):
            found.setdefault(int(match[1]), []).append(self.folder / match[0])
        return found

    def _lock(self) -> None:
        if sys.platform == "win32":
            return
        import fcntl

        self._held, deadline = open(self.request, "r+b"), time.monotonic() + _PATIENCE  # noqa: SIM115
        with suppress(OSError):  # some cluster file systems are mounted without locks
            while True:
                with suppress(BlockingIOError):
                    return fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if time.monotonic() > deadline:
                    self.unlock()
                    raise InputError(f"{self.folder.parent} is in use by a job that is still running")
                time.sleep(0.05)

    def unlock(self) -> None:
        if self._held is not None:
            self._held.close()

    def take_over(self) -> dict[int, list[Path]]:
        self._lock()
        return self.checkpoints()

    def start_afresh(self, request: dict[str, Any]) -> None:
        if self.request.exists():
            self._lock()
        self.remove()
        self.folder.mkdir(parents=True)
        write_json(self.request, request)
        self._lock()

    def prune(self, run: int, kept: list[Path]) -> None:
        for old in set(self.checkpoints()[run]) - set(kept):
            _remove(old)

    def remove(self) -> None:
        if self.folder.exists():
            if not self.request.exists() and any(path.suffix != ".part" for path in self.folder.iterdir()):
                raise InputError(f"{self.folder} has no {self.request.name}, so it is not overwritten by checkpoints")
            self.unlock()  # NFS cannot remove a folder that has an open file
            _remove(self.folder)


def _remove(folder: Path) -> None:
    """Renamed first, so that a kill leaves no half of it under its name."""
    spent = folder.with_name(".spent-checkpoint")
    shutil.rmtree(spent, ignore_errors=True)
    shutil.rmtree(folder.rename(spent), ignore_errors=True)
