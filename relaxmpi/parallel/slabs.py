"""Saves a problem that exists only where it is read: the ranks take its slabs in turn, one in memory at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import Patchwork, Piece, Source
from relaxmpi.model.storage import PROBLEM_FILE, replacing_problem, stored_arrays, stored_description, write_json
from relaxmpi.parallel.world import World


@dataclass(frozen=True)
class _Turns:
    """This rank's slabs of a source, as the boxes of a `Patchwork`."""

    source: Source
    world: World

    def __iter__(self) -> Iterator[tuple[int, Piece]]:
        for slab in itertools.islice(self.source.slabs(), self.world.rank, None, self.world.size):
            yield 0, Piece(self.source.shape, slab, self.source.read(slab))


class _Unread(Patchwork):
    """A piece whose boxes are read only as they are written."""

    boxes: _Turns  # type: ignore[assignment]

    @property
    def row(self) -> tuple[int, ...]:
        return self.boxes.source.row

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.boxes.source.dtype

    @property
    def complete(self) -> bool:
        return False


def save_in_slabs(problem: Problem, path: Path, world: World, extra: Mapping[str, Source]) -> None:
    """Collective. The folder of `Problem.save`, with `extra` arrays. It appears whole or not at all."""
    with ExitStack() as stack:
        draft = world.on_root(lambda: stack.enter_context(replacing_problem(path)))
        for name, source in {**stored_arrays(problem), **extra}.items():
            turns: Any = _Turns(source, world)
            world.write(draft / f"{name}.npy", _Unread(source.shape, boxes=turns))
        world.on_root(lambda: write_json(draft / PROBLEM_FILE, stored_description(problem)))
        world.on_root(stack.close)
