"""One rank's share of the machine's processors and links: where they are, how late they are, and when they fail."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.array import ProcessorArray, Routes
from relaxmpi.hardware.faults import check_named, fails_from
from relaxmpi.hardware.links import Runs, runs_of
from relaxmpi.hardware.machine import NEVER, Hardware
from relaxmpi.hardware.wiring import Wires, Wiring, kept, row_ids, row_phases, row_writers, wiring_of
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.world import World


class Network:
    """Making one is collective. Arrays by row include the ghosts; those by link follow `wiring.wires`."""

    def __init__(self, hardware: Hardware, problem: Problem, layout: Layout, world: World, seed: int) -> None:
        self.hardware, self.problem, self.layout, self.world, self.seed = hardware, problem, layout, world, seed
        self.array = ProcessorArray(hardware) if hardware.topology else None
        self.count = self.array.count if self.array else problem.num_nodes
        self.routes: Routes | None = None
        with world.together():
            self._check()
            ends = [self.processors[end] for end in (self.wires.sender, self.wires.receiver)] if self.array else []
        if self.array:
            self.routes = self.array.route(ends[0], ends[1], world)

    def _check(self) -> None:
        hardware, edges = self.hardware, self.problem.graph.num_edges
        for fault in ("dead", "stuck"):
            check_named(hardware, fault, self.count, "processor")
        check_named(hardware, "cut", edges, "edge")
        if np.ndim(hardware.delay) and len(hardware.delay) != edges:
            raise InputError(f"delay has {len(hardware.delay)} entries, but the graph has {edges} edges")
        if (hardware.stuck_label or 0) >= self.problem.num_labels:
            raise InputError(f"stuck_label is {hardware.stuck_label}, but labels end at {self.problem.num_labels - 1}")

    @cached_property
    def wiring(self) -> Wiring:
        return wiring_of(self.layout, self.problem)

    @property
    def wires(self) -> Wires:
        return self.wiring.wires

    @cached_property
    def processors(self) -> Ids:
        ids = row_ids(self.layout)
        return self.array.place(self.problem, ids) if self.array else ids

    @cached_property
    def failures(self) -> dict[str, NDArray[np.int32]]:
        """The round from which each row is dead, and stuck."""
        return {fault: fails_from(self.hardware, fault, self.processors, self.seed) for fault in ("dead", "stuck")}

    @cached_property
    def cut_from(self) -> NDArray[np.int32]:
        """Both directions of an edge fail together. A link inside a hyperedge is drawn by itself."""
        keys, edges = self.wires.key, self.problem.graph.num_edges
        start = fails_from(self.hardware, "cut", np.where(keys < edges, keys, keys - edges), self.seed)
        return start if self.routes is None else np.where(self.routes.hops > 0, start, NEVER).astype(np.int32)

    @cached_property
    def _by_link(self) -> dict[str, Any]:
        """What differs from link to link: "delays", and "until", the round from which it delivers nothing."""
        hardware, wires, found = self.hardware, self.wires, {}
        if np.ndim(hardware.delay):
            found["delays"] = np.zeros(len(wires), np.int64)
            along_edges = wires.key[: self.wiring.along_edges]
            found["delays"][: len(along_edges)] = hardware.delay[along_edges % max(len(hardware.delay), 1)]
        if self.routes is not None:
            found["delays"] = found.get("delays", hardware.delay) + self.routes.delays
        if hardware.has("dead") or hardware.has("cut"):
            dead = self.failures["dead"]
            found["until"] = np.minimum(np.minimum(dead[wires.sender], dead[wires.receiver]), self.cut_from)
        return found

    @cached_property
    def longest_delay(self) -> int:
        return int(np.max(self.hardware.delay, initial=0)) + (self.routes.longest_delay if self.routes else 0)

    def carrying(self, field: str) -> Any:
        """An index of the links that carry a field. Two nodes on one processor need none."""
        split = self.wiring.along_edges
        part = {"messages": slice(split), "member_messages": slice(split, None)}.get(field, slice(None))
        return part if self.routes is None else np.flatnonzero(self.routes.hops[part]) + (part.start or 0)

    def sources(self, field: str) -> Ids:
        """The row of the field that each link carries."""
        return np.asarray(self.wires.message if field.endswith("messages") else self.wires.sender)

    def runs(self, field: str, colored: bool) -> Runs:
        def compute() -> Runs:
            chosen, wires = self.carrying(field), self.wires
            columns = {"row": wires.row, "source": self.sources(field), "key": wires.key, **self._by_link}
            phases = row_phases(self.layout)[wires.sender[chosen]] if colored else None
            picked = {name: column[chosen] for name, column in columns.items()}
            return runs_of(picked, source_stride(field), phases, len(self.layout.phases))

        return compute() if self._by_link else kept(self.layout, ("runs", field), compute)

    def of_writers(self, field: str, by_node: NDArray[Any]) -> NDArray[Any]:
        """For each row of a field, the value of the node that writes it."""
        return by_node[row_writers(self.layout, field)] if field.endswith("messages") else np.ascontiguousarray(by_node)

    def own_rows(self) -> Ids:
        """In the order of the layout's block."""
        return np.asarray(self.layout.own(np.arange(self.layout.local_nodes)).reshape(-1))

    def failed_by(self, number: int) -> dict[str, int]:
        """Collective. How many nodes are dead or stuck, and how many links are cut, in a round."""
        counts = {}
        for fault in filter(self.hardware.has, ("dead", "stuck")):
            counts[f"{fault}_nodes"] = np.count_nonzero(self.layout.own(self.failures[fault]) <= number)
        if self.hardware.has("cut"):
            counts["cut_links"] = np.count_nonzero(self.cut_from <= number)
        totals = self.world.reduce(np.array(list(counts.values()), np.int64), np.add)
        return dict(zip(counts, totals.tolist(), strict=True))

    def described_array(self) -> dict[str, Any]:
        """Collective."""
        assert self.array is not None and self.routes is not None
        hops, longest = self.routes.hops, sum(self.array.shape)
        counts = self.world.reduce(np.bincount(hops, minlength=longest), np.add)
        counts = np.trim_zeros(counts, "b")
        return {
            "processors": self.count,
            "mean_hops": float(counts @ np.arange(len(counts)) / max(counts.sum(), 1)),
            "most_hops": max(len(counts) - 1, 0),
            "links_by_hops": counts.tolist(),
            "busiest_link": self.routes.busiest,
            "longest_delay": self.routes.longest_delay,
        }


def source_stride(field: str) -> int:
    """Between the rows that consecutive links carry: an edge's two messages lie side by side."""
    return 2 if field == "messages" else 1
