"""Arrays that lie in pieces on the ranks: gathering, re-dealing and writing them. All of these are collective."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.sources import ArraySource, Block, Piece, block_ids, block_shape, whole
from relaxmpi.model.storage import write_header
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


def _flat(piece: Piece) -> tuple[NDArray[np.int64], NDArray[Any]]:
    ids = block_ids(piece.block, piece.shape).reshape(-1)
    return ids, piece.rows.reshape(len(ids), *piece.row)


def _by_rank(ids: NDArray[np.int64], share: int, ranks: int) -> list[NDArray[np.intp]]:
    keepers = ids // share
    return np.split(np.argsort(keepers, kind="stable"), np.cumsum(np.bincount(keepers, minlength=ranks))[:-1])


def fetch(world: World, piece: Piece, wanted: Block) -> NDArray[Any]:
    """The rows of `wanted`, whichever ranks hold them. Rows meet their requests at a rank chosen by id."""
    same = isinstance(wanted, tuple) and isinstance(piece.block, tuple) and wanted == piece.block
    if world.reduce(piece.complete or same, min):
        return piece.rows if same else ArraySource(piece.assembled(), len(piece.shape)).read(wanted)
    share = -(-math.prod(piece.shape) // world.size)
    kept, start = np.zeros((share, *piece.row), piece.rows.dtype), world.rank * share
    ids, rows = _flat(piece)
    for held, values in world.alltoall([(ids[part], rows[part]) for part in _by_rank(ids, share, world.size)]):
        kept[held - start] = values
    ids = block_ids(wanted, piece.shape).reshape(-1)
    parts = _by_rank(ids, share, world.size)
    replies = world.alltoall([kept[asked - start] for asked in world.alltoall([ids[part] for part in parts])])
    found = np.empty((len(ids), *piece.row), piece.rows.dtype)
    found[np.concatenate(parts)] = np.concatenate(replies)
    return found.reshape((*block_shape(wanted), *piece.row))


def write(world: World, path: Path, piece: Piece) -> None:
    """Write one .npy file through MPI-IO, each rank its own rows."""
    from mpi4py import MPI

    def create() -> int:
        path.unlink(missing_ok=True)  # the old file may be mapped into memory
        with open(path, "wb") as file:
            write_header(file, (*piece.shape, *piece.row), piece.rows.dtype)
            return file.tell()

    header = world.on_root(create)
    row_bytes = piece.rows.itemsize * math.prod(piece.row)
    if isinstance(piece.block, tuple) and len(piece.block) > 1 and piece.rows.size:
        last = piece.block[-1]
        starts = block_ids((*piece.block[:-1], slice(last.start, last.start + 1)), piece.shape).reshape(-1)
        runs, order = piece.rows.reshape(len(starts), -1), np.arange(len(starts))
    else:
        starts, runs = _flat(piece)
        order = np.argsort(starts)
    run_bytes = runs[:1].nbytes or 1
    step = max(1, _WRITE_BYTES // max(run_bytes, 64))
    file = MPI.File.Open(world.comm, str(path), MPI.MODE_WRONLY)
    for turn in range(world.reduce(-(-len(order) // step), max)):
        chosen = order[turn * step : (turn + 1) * step]
        view = MPI.BYTE.Create_hindexed_block(run_bytes, (starts[chosen] * row_bytes).tolist() or [0]).Commit()
        file.Set_view(header, MPI.BYTE, view)
        with world.together():
            file.Write_all([runs[chosen].reshape(-1).view(np.uint8), MPI.BYTE])
        view.Free()
    file.Close()
