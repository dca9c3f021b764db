"""Arrays that lie in pieces on the ranks: gathering, re-dealing and writing them. All of these are collective."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.result import Result
from relaxmpi.model.sources import ArraySource, Block, Patchwork, Piece, block_ids, block_shape, whole
from relaxmpi.model.storage import write_header
from relaxmpi.parallel.directory import Directory
from relaxmpi.parallel.world import World

_WRITE_BYTES = 1 << 25


def gather(world: World, piece: Piece, *, everywhere: bool = False) -> Piece:
    """The whole array on rank 0, or on all ranks. The others keep their piece."""
    if world.comm is None:
        return piece
    with world.together():
        array = np.empty((*piece.shape, *piece.row), piece.dtype) if world.rank == 0 else None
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


def _boxes(world: World, piece: Piece) -> Sequence[tuple[int, Piece]]:
    """What this rank writes: boxes, each of an array that starts at some row of the file."""
    boxed = isinstance(piece, Patchwork) or isinstance(piece.block, tuple)
    if world.size > 1 and world.reduce(piece.complete, min):
        return _boxes(World(), piece) if world.rank == 0 else []
    if world.reduce(boxed, min):
        return piece.boxes if isinstance(piece, Patchwork) else [(0, piece)]
    home = Directory(world, math.prod(piece.shape))
    return [(home.start, Piece((home.count,), whole((home.count,)), home.collect(*_flat(piece))))]


def _runs(first: int, box: Piece) -> Iterator[tuple[list[int], NDArray[np.uint8]]]:
    """A bounded part at a time: the rows at which stretches of equal length start in the file, and their bytes."""
    assert isinstance(box.block, tuple)
    block, sizes = list(box.block), block_shape(box.block)
    if box.rows.nbytes > _WRITE_BYTES and max(sizes) > 1:
        axis = next(axis for axis, size in enumerate(sizes) if size > 1)
        start = block[axis].start
        for rows in np.array_split(box.rows, 2, axis):
            block[axis], start = slice(start, start + rows.shape[axis]), start + rows.shape[axis]
            yield from _runs(first, Piece(box.shape, tuple(block), rows))
    elif box.rows.size:
        cut = max((axis for axis, size in enumerate(sizes) if size < box.shape[axis]), default=0)
        corners = (*block[:cut], *(slice(axis.start, axis.start + 1) for axis in block[cut:]))
        starts = first + block_ids(corners, box.shape).reshape(-1)
        yield starts.tolist(), np.ascontiguousarray(box.rows).reshape(len(starts), -1).view(np.uint8)


def write(world: World, path: Path, piece: Piece) -> None:
    """Write one .npy file through MPI-IO, each rank its own rows, in parts so small that no count nears 2^31."""
    row_bytes = piece.dtype.itemsize * math.prod(piece.row)

    def create() -> int:
        path.unlink(missing_ok=True)  # the old file may be mapped into memory
        with _naming(path), open(path, "wb") as file:
            write_header(file, (*piece.shape, *piece.row), piece.dtype)
            if hasattr(os, "posix_fallocate"):  # a full disk then fails here, and not inside a collective write
                os.posix_fallocate(file.fileno(), 0, file.tell() + row_bytes * math.prod(piece.shape))
            return file.tell()

    header = world.on_root(create)
    parts = (part for box in _boxes(world, piece) for part in _runs(*box))
    if world.comm is None:
        with _naming(path), open(path, "r+b") as alone:
            for starts, runs in parts:
                for start, run in zip(starts, runs, strict=True):
                    alone.seek(header + start * row_bytes)
                    alone.write(run.data)
        return
    from mpi4py import MPI

    with world.together(), _as_os_error(path):
        file = MPI.File.Open(world.comm, str(path), MPI.MODE_WRONLY)
    try:
        while world.reduce((part := next(parts, None)) is not None, max):
            starts, runs = part or ([0], np.zeros((0, 1), np.uint8))
            view = MPI.BYTE.Create_hindexed_block(runs.shape[1], [start * row_bytes for start in starts]).Commit()
            file.Set_view(header, MPI.BYTE, view)
            with world.together(), _as_os_error(path):
                file.Write_all([runs, MPI.BYTE])
            view.Free()
        with world.together(), _as_os_error(path):
            file.Sync()
    finally:
        file.Close()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"{path}: {error.strerror}") from None


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    from mpi4py import MPI

    try:
        yield
    except MPI.Exception as error:
        raise OSError(f"{path}: {error}") from None
