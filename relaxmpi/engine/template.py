"""The one kernel template: it takes what a node does and a layout's wiring, and visits the nodes it is given."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from relaxmpi.engine import prefetch
from relaxmpi.engine.list_visitor import Body, ListVisitor
from relaxmpi.parallel.blocks import BlockWiring
from relaxmpi.parallel.lists import ListWiring
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector import batches
from relaxmpi.vector.cache import register_bytes
from relaxmpi.vector.code import INT, WORD, CannotPack, Code, Value, Variable
from relaxmpi.vector.kernel import Arguments, Kernel
from relaxmpi.vector.lanes import PLANAR_LABELS, Alternate, Lanes
from relaxmpi.vector.ops import maximum, minimum

_IN_FLIGHT = {1: 4, 2: 4, 3: 2, 4: 2}  # nodes interleaved, by registers per vector: one alone is a long chain
_DENSE_IN_FLIGHT = 6  # a message through a dense table is a longer chain still
_PREFETCH_BYTES, _ROW_PREFETCH_BYTES = 1024, 5120  # ahead of a sweep, and of a row in lockstep
_WORD_LABELS, _MESSAGE_LABELS = 64, 8  # the most for planar sets; and for messages, which are slow to compile
_UNROLLED_CHUNKS = 48  # ports times registers per vector, above which ports stay a loop


def trace(body: Body, build: Build, wiring: Hashable, arguments: Arguments, *, ordered: bool) -> Kernel:
    """`ordered` kernels follow the schedule within their visits; the others take the nodes in memory order."""
    lanes = Lanes(build.labels, register_bytes() // build.dtype.itemsize)
    schedule = build.schedule if ordered else "lockstep"

    def traced(lanes: Lanes) -> Kernel:
        def kernel(code: Code) -> None:
            if isinstance(wiring, ListWiring):
                ListVisitor(code, body, lanes, wiring, build).visit(_batched(build, schedule))
            elif isinstance(wiring, BlockWiring):
                getattr(wiring, "visitor", BlockVisitor)(code, body, lanes, wiring, build).visit(schedule)

        return Kernel(kernel, arguments, build.dtype)

    for several in _packings(lanes, build, wiring, schedule, ordered):
        with suppress(CannotPack):
            return traced(several)
    return traced(lanes)


def _packings(lanes: Lanes, build: Build, wiring: Hashable, schedule: str, ordered: bool) -> Iterator[Lanes]:
    """Ways to put several nodes in a register, the fastest first."""
    if isinstance(wiring, ListWiring) and wiring.hyperedge_sizes:
        return
    if schedule != "lockstep" or build.state != "vector" or build.messages:
        if 1 < build.labels <= _most_planar_labels(build, wiring, schedule):
            narrow = build.state == "set" and ordered and build.labels <= 16  # twice as many words fit a register
            yield Lanes(build.labels, register_bytes() // 2 if narrow else lanes.register, planar=True)
        return
    # Transposing pays where lanes would be spare, and in measurements, which are mostly folds over labels.
    pays = build.labels.bit_count() > 1 or not ordered
    if build.ideal and pays and 1 < build.labels <= PLANAR_LABELS:
        yield replace(lanes, planar=True)
    if (packed := replace(lanes, packed=True)).group > 1:
        yield packed


def _most_planar_labels(build: Build, wiring: Hashable, schedule: str) -> int:
    """For labels, sets and messages, which no other packing takes."""
    if not build.ideal or schedule == "sweep" or (schedule == "colored" and build.state == "vector"):
        return 0
    if build.messages:
        return _MESSAGE_LABELS if isinstance(wiring, BlockWiring) else 0
    return _WORD_LABELS if build.state == "set" and build.table.sets else PLANAR_LABELS


def _batched(build: Build, schedule: str) -> bool:
    shares_table = build.table.scope in ("symmetric", "shared") and not build.table.sets
    return shares_table and schedule == "lockstep" and build.labels >= batches.LEAST_LABELS


def _lane_numbers(code: Code, lanes: Lanes) -> Value:
    return code.constant(list(range(lanes.width)), INT)


def _alternate(code: Code, site: Site) -> Site:
    """Every other node from the site's first on."""

    def ports(which: Which) -> Iterator[Port]:
        return (p._replace(neighbor=Alternate(p.neighbor), slot=Alternate(p.slot)) for p in site.ports(which))

    def ids() -> Value:
        return site.id() + _lane_numbers(code, site.lanes)

    return Site(site.lanes, Alternate(site.row), Alternate(site.own), ids, ports, site.count)


class BlockVisitor:
    """Visits boxes of a lattice block. Nodes with the usual mask get their ports unrolled; the rest loop over bits."""

    def __init__(self, code: Code, body: Body, lanes: Lanes, wiring: BlockWiring, build: Build) -> None:
        self.code, self.body, self.lanes, self.wiring, self.build = code, body, lanes, wiring, build
        self.single = replace(lanes, packed=False, planar=False)
        self.unrolled = wiring.ports * self.single.chunks <= _UNROLLED_CHUNKS
        self.in_flight = _IN_FLIGHT.get(lanes.chunks, 1) if wiring.ports <= 8 and self.unrolled else 1
        if self.in_flight > 1 and lanes.chunks == 1 and build.labels > 8 and build.messages == "edge":
            self.in_flight = self.in_flight if build.table.scope == "band" else _DENSE_IN_FLIGHT

    def visit(self, schedule: str) -> None:
        code = self.code
        for visit in code.range(0, code["visit_count"]):
            z0, y0, x0, z1, y1, x1 = (code["visits"].load(6 * visit + part) for part in range(6))
            for z in code.range(z0, z1):
                if schedule == "sweep":
                    self._sweep_plane(z0 + z1 - 1 - z if self.build.backward else z, (y0, y1), (x0, x1))
                    continue
                if _batched(self.build, schedule):
                    self._plane_in_batches(z, y0, x0, y1 - y0, x1 - x0)
                    continue
                for y in code.range(y0, y1):
                    if schedule == "colored":
                        colors = code["colors"]
                        behind = (self._index("color", z, y) + x0 + colors - code["phase"]) % colors
                        self._row_of_color(z, y, x0 + (colors - behind) % colors, x1)
                    else:
                        self._row(z, y, x0, x1)

    def _index(self, name: str, z: Value, y: Value) -> Value:
        return self.code[f"{name}.start"] + z * self.code[f"{name}.plane"] + y * self.code[f"{name}.row"]

    def _masks(self, z: Value, y: Value) -> Value:
        return self.code["row_masks"].load(z * self.code["rows"] + y)

    def _together(self, lanes: Lanes, z: Value, places: list[tuple[Value, Value]]) -> None:
        """Usual nodes that do not depend on each other."""
        sites = (self._site(lanes, z, *places[copy], self.wiring.usual) for copy in self.code.interleaved(len(places)))
        for records in [self.body(self.code, site) for site in sites]:
            records.close()

    def _node(self, z: Value, y: Value, x: Value, unrolled: bool = False) -> None:
        code = self.code
        mask = code["masks"].load(self._masks(z, y) + x).astype(WORD)
        usual = mask == self.wiring.usual if unrolled else False
        for _ in code.when(usual):
            self._together(self.single, z, [(y, x)])
        for _ in code.when(usual ^ True):
            self.body(code, self._site(self.single, z, y, x, mask)).close()

    def _plane_in_batches(self, z: Value, y0: Value, x0: Value, height: Value, width: Value) -> None:
        def node(position: Value) -> None:
            y, x = y0 + position // width, x0 + position % width
            mask = self.code["masks"].load(self._masks(z, y) + x).astype(WORD)
            self.body(self.code, self._site(self.single, z, y, x, mask)).close()

        def upcoming(position: Value, size: int) -> batches.Rows:
            site = self._site(self.single, z, y0 + position // width, x0 + position % width, 0)
            return prefetch.for_batch(self.code, self.single, site.row, site.own, self._farthest + size)

        batches.in_batches(self.code, self.single, (0, height * width), node, upcoming)

    @property
    def _farthest(self) -> Value:
        """In rows, to the last of a node's neighbours."""
        moves = (self.code["moves"].index(port) for port in range(self.wiring.ports))
        return self.code.once("farthest", lambda: reduce(maximum, moves, 0))

    def _row(self, z: Value, y: Value, x0: Value, x1: Value) -> None:
        """Take as many nodes at a time as are usual and left."""
        code, masks, position = self.code, self._masks(z, y), Variable(self.code.lift(x0, INT))
        for _ in code.loop(lambda: position.get() < x1):
            x = position.get()
            for lanes, copies in self._strides():
                nodes = copies * lanes.group
                for _ in code.when((position.get() == x) & (x + nodes <= x1)):
                    for _ in code.when(self._are_usual(masks + x, nodes)):
                        for _ in code.when(self._share_tables(z, y, x, lanes, nodes)):
                            self._together(lanes, z, [(y, x + copy * lanes.group) for copy in range(copies)])
                            self._prefetch_along(z, y, x, nodes)
                            position.set(x + nodes)
            for _ in code.when(position.get() == x):
                self._node(z, y, x)
                position.set(x + 1)

    def _row_of_color(self, z: Value, y: Value, x0: Value, x1: Value) -> None:
        """With two colours, planar lanes take every other node."""
        code, masks, position = self.code, self._masks(z, y), Variable(self.code.lift(x0, INT))
        reach = 2 * self.lanes.group
        for _ in code.loop(lambda: position.get() < x1):
            x = position.get()
            for _ in code.when(self.lanes.planar and self.unrolled and (code["colors"] == 2) & (x + reach <= x1)):
                for _ in code.when(self._are_usual(masks + x, reach)):
                    self.body(code, _alternate(code, self._site(self.lanes, z, y, x, self.wiring.usual))).close()
                    self._prefetch_along(z, y, x, reach)
                    position.set(x + reach)
            for _ in code.when(position.get() == x):
                self._node(z, y, x, self.unrolled)
                position.set(x + code["colors"])

    def _strides(self) -> list[tuple[Lanes, int]]:
        """How a row advances, the longest step first: a packing, and how many copies of it are interleaved."""
        lanes = self.lanes
        if not self.unrolled:
            return []
        if lanes.planar:
            packs = self.build.state == "vector" and not self.build.messages
            return [(lanes, 1), (replace(self.single, packed=packs), 1)]
        most = min(self.in_flight, 32 // lanes.group)
        return [(lanes, most)] + [(lanes, 1)] * (lanes.group > 1 and most > 1)

    def _are_usual(self, first: Value, count: int) -> Value:
        masks = self.code["masks"]
        if count == 1:
            return masks.load(first) == self.wiring.usual
        return self.code.lane_bits(masks.load(first, count) != self.wiring.usual) == 0

    def _share_tables(self, z: Value, y: Value, x: Value, lanes: Lanes, count: int) -> Value:
        code = self.code
        if "table_numbers" not in code.arguments or lanes.group == 1:
            return True
        numbers, slots = code["table_numbers"], self._site(lanes, z, y, x, self.wiring.usual).ports("all")
        others = (code.lane_bits(numbers.load(port.slot, count) != numbers.load(port.slot)) for port in slots)
        return reduce(operator.or_, others) == 0

    def _prefetch_along(self, z: Value, y: Value, x: Value, count: int) -> None:
        """The processor's own prefetching falls behind when several rows are read at once."""
        code, lanes, farthest = self.code, self.single, self._farthest
        x = x + _ROW_PREFETCH_BYTES // (lanes.labels * self.build.dtype.itemsize)
        prefetch.rows(code, lanes, code.written, self._index("local", z, y) + x, count)
        prefetch.rows(code, lanes, code.heard, self._index("local", z, y) + x + farthest, count)
        prefetch.rows(code, lanes, {"unary"}.intersection(code.touched), self._index("own", z, y) + x, count)

    def _sweep_plane(self, z: Value, rows: tuple[Value, Value], columns: tuple[Value, Value]) -> None:
        """Bands of rows advance as a slanted front, as each node must wait for the one before it in its row."""
        code, skew, band, backward = self.code, self.wiring.skew, max(2, self.in_flight), self.build.backward
        height, width = rows[1] - rows[0], columns[1] - columns[0]

        def place(down: Value, along: Value) -> tuple[Value, Value]:
            return (rows[1] - 1 - down, columns[1] - 1 - along) if backward else (rows[0] + down, columns[0] + along)

        for top in code.range(0, height, band):
            depth = minimum(height - top, band)
            masks = [self._masks(z, place(top + minimum(row, depth - 1), 0)[0]) for row in range(band)]
            for front in code.range(0, width + (depth - 1) * skew):
                ahead = front + max(2, _PREFETCH_BYTES // (self.build.labels * self.build.dtype.itemsize))
                wraps = ahead >= width
                for row in range(band):
                    self._prefetch(z, *place(top + row + band * wraps, ahead - width * wraps))
                whole = Variable(
                    (depth == band) & (front >= (band - 1) * skew) & (front < width) & (self.in_flight > 1)
                )
                if self.in_flight > 1:
                    places = [place(top + row, front - row * skew) for row in range(band)]
                    for _ in code.when(whole.get()):
                        usual = (
                            code["masks"].load(m + x) == self.wiring.usual
                            for m, (_, x) in zip(masks, places, strict=True)
                        )
                        whole.set(reduce(operator.and_, usual))
                    for _ in code.when(whole.get()):
                        self._together(self.single, z, places)
                for _ in code.when(~whole.get()):
                    for row in code.range(maximum(front - width + skew, 0) // skew, minimum(front // skew + 1, depth)):
                        self._node(z, *place(top + row, front - row * skew), self.unrolled)

    def _prefetch(self, z: Value, y: Value, x: Value) -> None:
        """A tile's rows are too short for the processor to see them coming."""
        code, m = self.code, self.build.labels
        if not prefetch.is_short(self.lanes) or self.build.messages != "edge":
            return
        site = self._site(self.single, z, y, x, self.wiring.usual)
        rows = [(code["unary"], site.own), *((code["messages"], port.slot) for port in site.ports("later"))]
        for array, row in rows:
            prefetch.span(array, row * m, m)

    def _site(self, lanes: Lanes, z: Value, y: Value, x: Value, mask: Value) -> Site:
        code, count = self.code, self.wiring.ports
        row = self._index("local", z, y) + x

        def chosen(which: Which) -> Value:
            return mask if which == "all" else mask >> count if which == "later" else mask & (1 << count) - 1

        def move(name: str, port: Value) -> Value:
            if isinstance(port, int):
                return code.once((name, port), lambda: code[name].load(port))
            return code[name].load(port)

        def ports(which: Which) -> Iterator[Port]:
            bits = chosen(which)
            for bit in (b for b in range(2 * count) if bits >> b & 1) if isinstance(bits, int) else code.set_bits(bits):
                port = bit % count
                yield Port(row + move("moves", port), row + move("slot_moves", port), 1 - port % 2, port // 2)

        def number(which: Which) -> Value:
            bits = chosen(which)
            return bits.bit_count() if isinstance(bits, int) else code.call("ctpop", bits).astype(INT)

        def ids() -> Value:
            return self._index("id", z, y) + x + (_lane_numbers(code, lanes) if lanes.planar else 0)

        return Site(lanes, row, self._index("own", z, y) + x, ids, ports, number)
