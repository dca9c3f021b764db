"""Ends the whole job when one rank fails, where MPI alone would leave the others waiting for ever."""

from __future__ import annotations

import os
import sys
from types import TracebackType
from typing import Any, NoReturn

# In this order: Hydra inside a Slurm allocation shows a step of one task to all its ranks.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "TIFFFILE")),
    "VECLIB_MAXIMUM_THREADS",
)


def launched_ranks() -> int:
    """How many ranks the launcher says that it started."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def under_launcher() -> bool:
    """Even one that started a single rank."""
    return any(name in os.environ for name in _SIZE_VARIABLES)


def abort_at_exit(status: Any) -> None:
    if "mpi4py.MPI" in sys.modules and sys.modules["mpi4py.MPI"].COMM_WORLD.size > 1:
        from mpi4py.run import set_abort_status

        set_abort_status(status)


class _Exit(SystemExit):
    """Python has no hook for the exit status, but it drops the exception that ends a program outside any frame."""

    def __del__(self, frame: Any = sys._getframe) -> None:
        if frame().f_back is None:
            abort_at_exit(self)


def guard_job() -> None:
    """Make an uncaught error or a failing `sys.exit` on this rank abort all ranks."""
    show = sys.excepthook
    # Before NumPy loads, or every rank would start a thread for every core of its host.
    os.environ.update({name: "1" for name in THREAD_VARIABLES if name not in os.environ})

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        shared_by = getattr(error, "shared_by", None)
        if shared_by is None or shared_by.rank == 0:
            show(kind, error, trace)
        if shared_by is None or shared_by.size < launched_ranks():
            abort_at_exit(1)

    def leave(status: Any = None) -> NoReturn:
        raise _Exit(status)

    sys.excepthook, sys.exit = report, leave
