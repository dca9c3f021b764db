"""The kernel template's way through adjacency lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from relaxmpi.engine import prefetch
from relaxmpi.parallel.lists import ListWiring
from relaxmpi.rules.records import Records
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector import batches
from relaxmpi.vector.code import CannotPack, Code, Value, Variable
from relaxmpi.vector.lanes import Lanes, Scattered

Body = Callable[[Code, Site], Records]
_NEARBY_ROWS = 4096  # neighbours in lists are numbered nearby, but met in no order that the processor can foresee


def _narrower(lanes: Lanes, build: Build) -> list[Lanes]:
    """The packing that takes the nodes that planar registers leave over, if there is one."""
    packed = replace(lanes, planar=False, packed=True)
    return [packed] if lanes.planar and packed.group > 1 and build.state == "vector" else []


class ListVisitor:
    """Visits ranges of nodes in adjacency lists."""

    def __init__(self, code: Code, body: Body, lanes: Lanes, wiring: ListWiring, build: Build) -> None:
        self.code, self.body, self.lanes, self.wiring, self.build = code, body, lanes, wiring, build
        self.single = replace(lanes, packed=False, planar=False)

    def visit(self, batched: bool) -> None:
        code, lanes = self.code, self.lanes
        for visit in code.range(0, code["visit_count"]):
            start, stop = (code["visits"].load(2 * visit + end) for end in (0, 1))
            if batched:
                batches.in_batches(code, lanes, (start, stop), self._node, self._upcoming)
            elif lanes.group > 1:
                self._alike(start, stop)
            else:
                for position in code.range(start, stop):
                    self._node(row := start + stop - 1 - position if self.build.backward else position)
                    prefetch.rows(code, lanes, code.heard, row + _NEARBY_ROWS, 1)

    def _upcoming(self, row: Value, size: int) -> batches.Rows:
        return prefetch.for_batch(self.code, self.lanes, row, row, 2 * self.code["reach"] + size)

    def _node(self, row: Value) -> None:
        self.body(self.code, self._site(row)).close()

    def _alike(self, start: Value, stop: Value) -> None:
        """Packs nodes of equal degree, which the layout puts next to each other."""
        code, position = self.code, Variable(start)
        for _ in code.loop(lambda: position.get() < stop):
            row = position.get()
            first = code["port_starts"].index(row)
            degree = code["port_starts"].index(row + 1) - first
            for lanes in (self.lanes, *_narrower(self.lanes, self.build)):
                for _ in code.when((position.get() == row) & (row + lanes.group <= stop)):
                    starts, ends = (code["port_starts"].load(row + end, lanes.group) for end in (0, 1))
                    for _ in code.when(code.lane_bits(ends - starts != degree) == 0):
                        self.body(code, self._packed_site(lanes, row, first, degree)).close()
                        prefetch.rows(code, self.single, code.heard, row + _NEARBY_ROWS, lanes.group)
                        position.set(row + lanes.group)
            for _ in code.when(position.get() == row):
                self._node(row)
                position.set(row + 1)

    def _packed_site(self, lanes: Lanes, row: Value, first: Value, degree: Value) -> Site:
        code, starts = self.code, [first + node * degree for node in range(lanes.group)]

        def ports(which: Which) -> Iterator[Port]:
            for number in code.range(0, count(which)):
                together = [start + number for start in starts]
                ends = [code["ends"].index(port) for port in together]
                sides = lanes.spread([(end & 1).astype(np.dtype(f"i{code.real.itemsize}")) for end in ends])
                neighbors = Scattered([code["neighbors"].index(port) for port in together])
                with prefetch.behind_ports(code, self.build, together):
                    yield Port(neighbors, Scattered([end >> 1 for end in ends]), sides, None)

        def count(which: Which) -> Value:
            if which != "all":
                raise CannotPack
            return degree

        return Site(lanes, row, row, lambda: lanes.load_each(code["ids"], row), ports, count)

    def _site(self, row: Value) -> Site:
        code = self.code

        def span(which: Which) -> tuple[Value, Value]:
            start = code["later_starts" if which == "later" else "port_starts"].load(row)
            return start, code["later_starts"].load(row) if which == "earlier" else code["port_starts"].load(row + 1)

        def ports(which: Which) -> Iterator[Port]:
            for port in code.range(*span(which)):
                end = code["ends"].index(port)
                with prefetch.behind_ports(code, self.build, [port]):
                    yield Port(code["neighbors"].index(port), end >> 1, end & 1, None)

        def count(which: Which) -> Value:
            start, stop = span(which)
            return stop - start

        return Site(self.single, row, row, lambda: code["ids"].load(row), ports, count, self.wiring.hyperedge_sizes)
