"""Passes 2^31 elements in a halo, a broadcast, a file and a problem. Needs 5 GB of memory and 3 GB of disk.

mpiexec -n 2 python scripts/trials/past_32_bits.py
"""

import tempfile
from pathlib import Path

import numpy as np

import relaxmpi as rx
from relaxmpi.model.sources import ArraySource, Piece
from relaxmpi.parallel.halo import Halo
from relaxmpi.parallel.world import World, world_of

ROWS, WIDTH = 2**15 + 3, 2**16
PATTERN = np.random.default_rng(0).integers(0, 256, (7, WIDTH), np.uint8)
world = world_of()


def halo(_):
    """Rank 0 sends the same seven rows over and over, and rank 1 keeps the last of each."""
    array = PATTERN.copy() if world.rank == 0 else np.zeros_like(PATTERN)
    moved, nothing = (np.full(ROWS, 1 - world.rank), np.arange(ROWS) % 7), (np.zeros(0, int),) * 2
    exchange = Halo(world, *((moved, nothing) if world.rank == 0 else (nothing, moved)), array)
    exchange.begin(array)
    exchange.wait()
    exchange.end(array)
    exchange.free()
    return np.array_equal(array, PATTERN)


def broadcast(_):
    array = np.zeros((ROWS, WIDTH), np.uint8)
    array[-7:] = PATTERN * (world.rank == 0)
    return np.array_equal(world.broadcast(array)[-7:], PATTERN)


def file(folder):
    """Rank 0 writes all but the last column."""
    columns = slice(WIDTH - 1, WIDTH) if world.rank else slice(0, WIDTH - 1)
    rows = np.broadcast_to(PATTERN[0, columns], (ROWS, columns.stop - columns.start))
    world.write(folder / "array.npy", Piece((ROWS, WIDTH), (slice(0, ROWS), columns), rows))
    found = ArraySource(np.load(folder / "array.npy", "r"), 2).read((ROWS - 1) * WIDTH + np.arange(WIDTH))
    return np.array_equal(found, PATTERN[0])


def problem(folder):
    """Each node has one label that is much the cheapest. The first pass has all of it on one rank."""
    side, labels = 2900, 256
    best = (np.arange(side * side) % 251).reshape(side, side)

    def write():
        costs = np.lib.format.open_memmap(folder / "array.npy", "w+", np.int8, (side, side, labels))
        np.put_along_axis(costs, best[..., None], -100, axis=-1)

    world.on_root(write)
    posed = rx.Problem.from_costs(rx.Lattice((side, side)), np.load(folder / "array.npy", "r"), rx.Potts(1))
    alone = world.on_root(lambda: rx.solve(posed, "icm", max_rounds=1, comm=World()).labels)
    return np.array_equal(alone, best) and np.array_equal(rx.solve(posed, "icm", max_rounds=1).labels, best)


def main():
    with tempfile.TemporaryDirectory() as own:
        folder = Path(world.broadcast(own))
        for trial in (halo, broadcast, file, problem):
            passed = world.reduce(trial(folder), min)
            if world.rank == 0:
                print(f"{'ok' if passed else 'FAILED'}: {trial.__name__}", flush=True)
            if not passed:
                raise SystemExit(1)


if __name__ == "__main__":
    main()
