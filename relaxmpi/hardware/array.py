"""Nodes placed on a mesh, torus or hypercube of physical processors, and their messages routed over its links."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from relaxmpi.hardware.machine import LONGEST_DELAY, Hardware
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.deal import linked_graph, visiting_order
from relaxmpi.parallel.indexing import inverse
from relaxmpi.parallel.world import World


@dataclass(frozen=True)
class Routes:
    hops: Ids  # per link of the graph on this rank; 0 inside one processor
    delays: Ids
    longest_delay: int  # on any rank
    busiest: dict[str, Any]  # the physical link that the most links of the graph share


def _longest(delays: Ids, world: World) -> int:
    longest = world.reduce(int(delays.max(initial=0)), max)
    with world.together():
        if longest > LONGEST_DELAY:
            raise InputError(f"this array delays a message by {longest} rounds, but the most is {LONGEST_DELAY}")
    return longest


class ProcessorArray:
    """Processors are numbered row-major. A hypercube is a mesh with two processors along each of its axes."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.count = hardware, math.prod(hardware.processors)
        self.cube, self.wraps = hardware.topology == "hypercube", hardware.topology == "torus"
        self.shape: tuple[int, ...] = hardware.processors
        if self.cube:
            self.shape = (2,) * (self.count.bit_length() - 1) or (1,)

    def ports(self, processors: Ids) -> Ids:
        """How many physical neighbours each has."""
        ports = np.zeros(processors.shape, np.int64)
        for x, size in zip(np.unravel_index(processors, self.shape), self.shape, strict=True):
            if self.wraps:
                ports += min(size - 1, 2)
            else:
                ports += x > 0
                ports += x < size - 1
        return ports

    def place(self, problem: Problem, ids: Ids) -> Ids:
        """The processor of each of these nodes. Neighbouring parts of the graph go to neighbouring processors."""
        given, graph = self.hardware.placement, problem.graph
        if given is not None:
            if len(given) != graph.num_nodes:
                raise InputError(f"placement has {len(given)} entries, but the graph has {graph.num_nodes} nodes")
            return np.asarray(given[ids])
        grid = self._grid(graph.shape) if isinstance(graph, Lattice) else None
        if grid is None:
            order = inverse(visiting_order(linked_graph(problem), "lockstep"))
            return self._along_path(order[ids] * self.count // max(graph.num_nodes, 1))
        cells = [
            x * parts // size
            for x, parts, size in zip(np.unravel_index(ids, graph.shape), grid, graph.shape, strict=True)
        ]
        if self.cube:
            cells = [cell ^ (cell >> 1) for cell in cells]  # the Gray code, in which consecutive numbers are neighbours
        return np.asarray(np.ravel_multi_index(cells, grid))

    def _grid(self, lattice: tuple[int, ...]) -> tuple[int, ...] | None:
        """Into how many blocks each axis of a lattice is cut."""
        if not self.cube:
            return self.shape + (1,) * (len(lattice) - len(self.shape)) if len(self.shape) <= len(lattice) else None
        parts = np.ones(len(lattice), np.int64)
        for _ in range(self.count.bit_length() - 1):
            parts[np.argmax(lattice / parts)] *= 2
        return tuple(parts.tolist())

    def _along_path(self, position: Ids) -> Ids:
        """The processors along a path that snakes through them all; on a hypercube, the Gray code."""
        coordinates = []
        for axis, size in enumerate(self.shape):
            laps, x = np.divmod(position // math.prod(self.shape[axis + 1 :]), size)
            coordinates.append(np.where(laps % 2, size - 1 - x, x))
        return np.asarray(np.ravel_multi_index(coordinates, self.shape))

    def _offsets(self, source: Ids, target: Ids) -> Iterator[tuple[int, int, int, Ids]]:
        """Each axis with its size and stride, and the signed hops along it, the shorter way round."""
        for axis, size in enumerate(self.shape):
            stride = math.prod(self.shape[axis + 1 :])
            left = target // stride % size - source // stride % size
            if self.wraps:
                half = (size - 1) // 2
                left = (left + half) % size - half
            yield axis, size, stride, left

    def _walk(self, source: Ids, target: Ids) -> Iterator[tuple[Ids, Ids]]:
        """One hop at a time, axis by axis: who moves, and over which link, numbered by (processor, axis, way)."""
        here = source.copy()
        for axis, size, stride, left in self._offsets(source, target):
            moving = np.flatnonzero(left)
            while len(moving):
                way, x = np.sign(left[moving]), here[moving] // stride % size
                link = (here[moving] * len(self.shape) + axis) * 2 + (way < 0)
                here[moving] += ((x + way) % size - x) * stride
                left[moving] -= way
                yield moving, link
                moving = moving[left[moving] != 0]

    def route(self, source: Ids, target: Ids, world: World) -> Routes:
        """Collective. `source` and `target` are the processors at the ends of this rank's links."""
        pairs, pair_of, copies = np.unique(source * self.count + target, return_inverse=True, return_counts=True)
        ends = np.divmod(pairs, self.count)
        hops = np.sum([abs(left) for *_, left in self._offsets(*ends)], axis=0)
        delays = np.maximum(hops - 1, 0) * self.hardware.hop_delay
        longest = _longest(delays, world)
        loads = np.zeros(self.count * len(self.shape) * 2, np.int64)
        for moving, link in self._walk(*ends):
            np.add.at(loads, link, copies[moving])
        loads = world.reduce(loads, np.add)
        if self.hardware.link_capacity is not None:
            worst = np.zeros(len(pairs), np.int64)
            for moving, link in self._walk(*ends):
                worst[moving] = np.maximum(worst[moving], loads[link])
            delays += np.maximum(worst - 1, 0) // self.hardware.link_capacity
            longest = _longest(delays, world)
        return Routes(hops[pair_of], delays[pair_of], longest, self._describe(int(loads.argmax()), int(loads.max())))

    def _describe(self, link: int, load: int) -> dict[str, Any]:
        start, axis, backward = np.unravel_index(link, (self.count, len(self.shape), 2))
        end = np.array(np.unravel_index(start, self.shape))
        end[axis] += -1 if backward else 1
        target = int(np.ravel_multi_index(tuple(end), self.shape, mode="wrap"))
        return {"from": int(start), "to": target, "messages": load} if load else {"messages": 0}
