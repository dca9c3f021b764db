"""Keeps a command from writing its results over its own input files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from relaxmpi.model.errors import InputError

if TYPE_CHECKING:
    from relaxmpi.cli.job import Job

_ALWAYS_WRITTEN = ("labels.npy", "state.npy", "history.csv", "input.png", "answer.png")


def protect_inputs(job: Job, inputs: Iterable[Path | None], *written: str) -> None:
    """Collective. `written` names the command's own files in the run folder."""
    with job.world.together():
        outputs = [job.out / name for name in (*_ALWAYS_WRITTEN, *written) if (job.out / name).exists()]
        for path in inputs:
            if path is not None and path.exists() and any(map(path.samefile, outputs)):
                raise InputError(f"{path} is an input, but the run would write over it: choose another --out")
