"""What a scaling study runs: a stored problem, or a generated one that may grow with the ranks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path

from relaxmpi.formats.problems import load
from relaxmpi.model.errors import InputError
from relaxmpi.model.generate import generate
from relaxmpi.model.problem import Problem

_DIMENSIONS = {"lattice": 2, "lattice3d": 3}
GRAPHS = (*_DIMENSIONS, "geometric", "power-law")


def _near_equal_factors(number: int, count: int) -> list[int]:
    if count == 1:
        return [number]
    least = max(factor for factor in range(1, round(number ** (1 / count)) + 1) if number % factor == 0)
    return [*_near_equal_factors(number // least, count - 1), least]


@dataclass(frozen=True)
class Workload:
    path: str | None = None
    nodes: int | None = None
    nodes_per_rank: int | None = None
    graph: str = "lattice"
    labels: int = 8
    neighbors: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        given = [value for value in (self.path, self.nodes, self.nodes_per_rank) if value is not None]
        if len(given) != 1:
            raise InputError("give one of: a problem or a number of nodes (strong scaling), or nodes per rank (weak)")
        if self.path is None and not (isinstance(given[0], Integral) and given[0] > 0):
            raise InputError(f"the number of nodes must be a whole number, 1 or more, not {given[0]!r}")
        if self.graph not in GRAPHS:
            raise InputError(f"graph must be one of {', '.join(GRAPHS)}, not {self.graph!r}")

    @property
    def weak(self) -> bool:
        return self.nodes_per_rank is not None

    @cached_property
    def _stored(self) -> Problem:
        return load(Path(str(self.path)))

    def problem(self, ranks: int, costs: bool) -> Problem:
        """A weak lattice is a grid of equal squares or cubes, one for each rank."""
        if self.path is not None:
            return self._stored
        nodes, copies = self.nodes or self.nodes_per_rank or 1, ranks if self.weak else 1
        form = "costs" if costs else "probabilities"
        generated = partial(generate, labels=self.labels, seed=self.seed, neighbors=self.neighbors, form=form)
        if (ndim := _DIMENSIONS.get(self.graph)) is None:
            return generated(self.graph, nodes=nodes * copies)
        side = max(1, round(math.pow(nodes, 1 / ndim)))
        return generated([side * factor for factor in _near_equal_factors(copies, ndim)])

    def __str__(self) -> str:
        if self.path is not None:
            return Path(self.path).name
        size = f"{self.nodes_per_rank:,} nodes a rank" if self.weak else f"{self.nodes:,} nodes"
        return f"{self.graph}, {size}, {self.labels} labels"
