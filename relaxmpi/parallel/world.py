"""The ranks of a run and what they do together. Every method that communicates must be called by all of them."""

from __future__ import annotations

import atexit
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import Piece
from relaxmpi.model.storage import raw_bytes
from relaxmpi.parallel.failure import abort_at_exit, launched_ranks
from relaxmpi.parallel.hosts import bound_cores, limit_threads

T = TypeVar("T")
_FINE, _FAILED, _LEFT = range(3)
_SUM_BYTES = 280  # holds any sum of float64 values as a whole multiple of the least one


def _carried(digits: NDArray[np.int64]) -> int:
    """The two's complement number whose 32-bit digits have overflowed."""
    low, high = (int.from_bytes(half.tobytes(), "little") for half in digits.view("<u4").reshape(-1, 2).T)
    sign = 1 << 8 * _SUM_BYTES - 1
    return (low + (high << 32) + sign) % (2 * sign) - sign


class World:
    """One rank alone needs no MPI: `comm` is then None."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size
        self.busy = False  # others may be waiting for this rank's halo
        self._ended = False
        self._under_way: dict[int, Any] = {}  # MPI writes to these buffers even if an error means that no one waits

    def reduce(self, value: T, combine: Callable[[T, T], T]) -> T:
        """Combine one small Python value from each rank, in rank order."""
        return value if self.comm is None else self.comm.allreduce(value, combine)

    def allgather(self, value: T) -> list[T]:
        return [value] if self.comm is None else list(self.comm.allgather(value))

    def maximum(self, values: NDArray[T]) -> NDArray[T]:  # type: ignore[type-var]
        return self.reduce(values, np.maximum)

    def begin_reduction(self, values: NDArray[Any], operation: Literal["MAX", "SUM"]) -> Callable[[], NDArray[Any]]:
        """Start a reduction in place that goes on in the background. Call what is returned to wait for it."""
        if self.comm is None:
            return lambda: values
        from mpi4py import MPI

        request = self.comm.Iallreduce(MPI.IN_PLACE, values, getattr(MPI, operation))
        self._under_way[id(request)] = request, values

        def wait() -> NDArray[Any]:
            request.Wait()
            self._under_way.pop(id(request), None)
            return values

        return wait

    def begin_totals(self, sums: list[int], peaks: list[int]) -> Callable[[], list[int]]:
        """As `begin_reduction`, for exact sums of very long integers and then maxima of ones from 0 to 2^64 - 1."""
        digits = np.frombuffer(b"".join(n.to_bytes(_SUM_BYTES, "little", signed=True) for n in sums), "<u4")
        added = self.begin_reduction(digits.astype("<i8").reshape(-1, _SUM_BYTES // 4), "SUM")
        greatest = self.begin_reduction(np.array([n - (1 << 63) for n in peaks], np.int64), "MAX")
        return lambda: [*map(_carried, added()), *(n + (1 << 63) for n in greatest().tolist())]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list on the others."""
        return [value] if self.comm is None else list(self.comm.gather(value) or ())

    def barrier(self) -> None:
        if self.comm is not None:
            self.comm.Barrier()

    @cached_property
    def host_bindings(self) -> list[list[int]]:
        """For each rank that shares this one's memory, itself included, the cores on which it may run."""
        if self.comm is None:
            return [bound_cores()]
        from mpi4py import MPI

        sharing = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        bindings = list(sharing.allgather(bound_cores()))
        sharing.Free()
        return bindings

    @property
    def ranks_on_host(self) -> int:
        return len(self.host_bindings)

    @property
    def share_of_cores(self) -> float:
        """This rank's cores, divided among all ranks that may run on any of them."""
        own = set(bound_cores())
        return len(own) / max(1, sum(not own.isdisjoint(cores) for cores in self.host_bindings))

    def broadcast(self, value: T) -> T:
        return value if self.comm is None else self.comm.bcast(value)

    def swap_counts(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """From how many rows this rank has for each rank, how many each has for it."""
        self.comm.Alltoall(counts, theirs := np.empty_like(counts))
        return theirs

    def swap_rows(self, rows: NDArray[Any], sent: NDArray[np.int64], received: NDArray[np.int64]) -> NDArray[Any]:
        """`rows` lie in the order of the ranks that get them, and those returned in the order of their senders."""
        from mpi4py import MPI

        arrived = np.empty((received.sum(), *rows.shape[1:]), rows.dtype)
        row = MPI.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()
        self.comm.Alltoallv([raw_bytes(rows), sent.tolist(), row], [raw_bytes(arrived), received.tolist(), row])
        row.Free()
        return arrived

    def _roll_call(self, status: int, patient: bool = False) -> tuple[int, int]:
        """The worst status of any rank, and the lowest rank that has it."""
        from mpi4py import MPI

        worst = np.array([status * self.size + self.size - 1 - self.rank])  # one maximum finds both
        request = self.comm.Iallreduce(MPI.IN_PLACE, worst, MPI.MAX)
        while patient and not request.Test():
            time.sleep(0.002)
        request.Wait()
        status, rest = divmod(int(worst[0]), self.size)
        self._ended = status == _LEFT
        return status, self.size - 1 - rest

    @contextmanager
    def together(self) -> Iterator[None]:
        """A stretch without communication. An error in it on any rank is raised on every rank."""
        if self.comm is None:
            yield
            return
        error: BaseException | None = None
        try:
            yield
        except Exception as caught:
            error = caught
        status, culprit = self._roll_call(_FINE if error is None else _FAILED)
        if status == _LEFT:
            raise RuntimeError(f"rank {culprit} exited while the others were still working") from error
        if status == _FAILED:
            kind = type(error) if isinstance(error, InputError | MemoryError | OSError) else RuntimeError
            text = str(error) if kind is not RuntimeError else f"rank {self.rank}: {type(error).__name__}: {error}"
            kind, text = self.comm.bcast((kind, text), root=culprit)
            shared = error if self.rank == culprit and error is not None else kind(text)
            shared.shared_by = self  # type: ignore[union-attr]
            raise shared

    def on_root(self, compute: Callable[[], T]) -> T:
        """Compute on rank 0 alone, and give every rank the value or the error."""
        with self.together():
            value = compute() if self.rank == 0 else None
        return self.broadcast(value)  # type: ignore[return-value]

    def write(self, path: Path, piece: Piece) -> None:
        from relaxmpi.parallel.pieces import write

        write(self, path, piece)

    def _leave(self) -> None:
        """At exit: tell any rank that expects more of this one that it has gone."""
        from mpi4py import MPI

        if MPI.Is_finalized() or self._ended:
            return
        failure = getattr(sys, "last_value", None)
        if self.busy or (failure is not None and getattr(failure, "shared_by", None) is not self):
            abort_at_exit(1)
        else:
            self._roll_call(_LEFT, patient=True)


@cache
def _keyval() -> int:
    from mpi4py import MPI

    return MPI.Comm.Create_keyval()


def world_of(comm: Any = None) -> World:
    """The ranks of `comm`; by default all that the launcher started, or this process alone."""
    if isinstance(comm, World):
        return comm
    if comm is None:
        launched = launched_ranks()
        if os.environ.get("RELAXMPI_ALONE") or (launched == 1 and not _mpi_is_running()):
            return World()
        comm = _launched_world(launched)
    if comm.size == 1:
        return World()
    world: World | None = comm.Get_attr(_keyval())
    if world is None:
        from mpi4py.util.pkl5 import Intracomm  # its messages may exceed 2 GiB

        world = World(Intracomm(comm.Dup()))
        comm.Set_attr(_keyval(), world)
        atexit.register(world._leave)
        limit_threads(int(world.share_of_cores))
    return world


def _mpi_is_running() -> bool:
    """A PMIx launcher other than Open MPI's or Slurm's names no size, only the rank."""
    mpi = sys.modules.get("mpi4py.MPI")
    return (mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()) or "PMIX_RANK" in os.environ


def _launched_world(launched: int) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise InputError("no MPI library was found: install one, or the package's 'mpich' extra") from None
    if MPI.COMM_WORLD.size == 1 < launched:
        raise InputError(
            f"the launcher started {launched} ranks, but {MPI.get_vendor()[0]} sees this one alone, so they do not"
            " match: use that library's mpiexec, or set RELAXMPI_ALONE=1 if the processes are meant to be separate"
        )
    return MPI.COMM_WORLD
