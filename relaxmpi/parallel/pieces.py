"""Arrays that lie in pieces on the ranks: gathering, re-dealing and writing them. All of these are collective."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.result import Result
from relaxmpi.model.sources import ArraySource, Block, Piece, block_ids, whole
from relaxmpi.model.storage import write_header
from relaxmpi.parallel.directory import Directory, turns
from relaxmpi.parallel.world import World

_WRITE_BYTES = 1 << 26


def gather(world: World, piece: Piece, *, everywhere: bool = False) -> Piece:
    """The whole array on rank 0, or on all ranks. The others keep their piece."""
    if world.comm is None:
        return piece
    with world.together():
        array = np.empty((*piece.shape, *piece.row), piece.rows.dtype) if world.rank == 0 else None
    if array is None:
        world.comm.send(piece, 0)
    else:
        piece.place(array)
        for rank in range(1, world.size):
            world.comm.recv(source=rank).place(array)
    array = world.broadcast(array) if everywhere else array
    return piece if array is None else Piece(piece.shape, whole(piece.shape), array)


def with_all_gathered(result: Result, world: World) -> Result:
    """A run gathers only labels and state, but going on from a saved result needs its messages too."""
    if result.writers is None and world.size > 1:
        for name in world.broadcast([name for name in result.pieces if name not in ("labels", "state")]):
            if not world.broadcast(world.rank == 0 and result.pieces[name]().complete):
                result.pieces[name] = partial(replace, gather(world, result.pieces[name]()))
    return result


def save_together(result: Result, folder: Path, world: World, *, state: bool = True) -> None:
    """Whether the result is gathered or not, all ranks return once it is written, or all raise."""
    with world.together() if result.writers is None else nullcontext():
        result.save(folder, state=state, force=True)


def _flat(piece: Piece) -> tuple[NDArray[np.int64], NDArray[Any]]:
    ids = block_ids(piece.block, piece.shape).reshape(-1)
    return ids, piece.rows.reshape(len(ids), *piece.row)


def fetch(world: World, piece: Piece, wanted: Block) -> NDArray[Any]:
    """The rows of `wanted`, whichever ranks hold them. Rows meet their requests at a rank chosen by id."""
    same = isinstance(wanted, tuple) and isinstance(piece.block, tuple) and wanted == piece.block
    if world.reduce(piece.complete or same, min):
        return piece.rows if same else ArraySource(piece.assembled(), len(piece.shape)).read(wanted)
    directory = Directory(world, math.prod(piece.shape))
    return directory.look_up(directory.collect(*_flat(piece)), block_ids(wanted, piece.shape))


def _runs(world: World, piece: Piece) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The piece as stretches of rows that are consecutive in the file: the first id of each, and their rows."""
    block, boxes = piece.block, world.reduce(isinstance(piece.block, tuple), min)
    if world.reduce(piece.complete, min):
        return np.zeros(int(world.rank == 0), np.int64), piece.assembled().reshape(1, -1)
    if not boxes or not isinstance(block, tuple):
        directory = Directory(world, math.prod(piece.shape))
        return np.array([directory.start]), directory.collect(*_flat(piece))[None]
    starts = block_ids((*block[:-1], slice(block[-1].start, block[-1].start + 1)), piece.shape).reshape(-1)
    return starts, piece.rows.reshape(len(starts), math.prod(piece.rows.shape[len(block) - 1 :]))


def _write_alone(path: Path, piece: Piece) -> None:
    source = ArraySource(piece.assembled())
    with open(path, "r+b") as file:
        write_header(file, source.array.shape, source.dtype)
        for slab in source.slabs():
            file.write(np.ascontiguousarray(source.read(slab)).reshape(-1).view(np.uint8).data)


def write(world: World, path: Path, piece: Piece) -> None:
    """Write one .npy file through MPI-IO, each rank its own rows."""
    row_bytes = piece.rows.itemsize * math.prod(piece.row)

    def create() -> int:
        path.unlink(missing_ok=True)  # the old file may be mapped into memory
        with open(path, "wb") as file:
            write_header(file, (*piece.shape, *piece.row), piece.rows.dtype)
            if hasattr(os, "posix_fallocate"):  # a full disk then fails here, and not inside a collective write
                os.posix_fallocate(file.fileno(), 0, file.tell() + row_bytes * math.prod(piece.shape))
            return file.tell()

    header = world.on_root(create)
    if world.comm is None:
        _write_alone(path, piece)
        return
    from mpi4py import MPI

    starts, runs = _runs(world, piece)
    run_bytes = runs[:1].nbytes if len(starts) else 0
    file = MPI.File.Open(world.comm, str(path), MPI.MODE_WRONLY)
    try:
        # Short runs go several at a time, and long ones in parts, so no count comes near 2^31.
        for part in turns(world, run_bytes, _WRITE_BYTES):
            length = part.stop - part.start
            for turn in turns(world, len(starts), max(1, _WRITE_BYTES // max(world.reduce(length, max), 64))):
                places = (starts[turn] * row_bytes + part.start).tolist() if length else []
                data = np.ascontiguousarray(runs[turn]).reshape(len(places), -1).view(np.uint8) if places else None
                view = MPI.BYTE.Create_hindexed_block(length or 1, places or [0]).Commit()
                file.Set_view(header, MPI.BYTE, view)
                with world.together(), _as_os_error(path):
                    file.Write_all([b"" if data is None else np.ascontiguousarray(data[:, part]), MPI.BYTE])
                view.Free()
        with world.together(), _as_os_error(path):
            file.Sync()
    finally:
        file.Close()


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    from mpi4py import MPI

    try:
        yield
    except MPI.Exception as error:
        raise OSError(f"{path}: {error}") from None
