"""The one kernel template: it takes what a node does and a layout's wiring, and visits the nodes it is given."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from relaxmpi.parallel.blocks import BlockWiring
from relaxmpi.parallel.lists import ListWiring
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector.cache import register_bytes
from relaxmpi.vector.code import INT, WORD, CannotPack, Code, Value, Variable
from relaxmpi.vector.kernel import Arguments, Kernel
from relaxmpi.vector.labels import Lanes
from relaxmpi.vector.ops import maximum, minimum

Body = Callable[[Code, Site], None]
_ROWS_IN_FLIGHT = 4  # of a sweep: each node waits for the one before it, so one row alone leaves the processor idle
_UNROLLED_CHUNKS = 48  # ports times registers per vector, above which ports stay a loop


def trace(body: Body, build: Build, wiring: Hashable, arguments: Arguments, *, ordered: bool) -> Kernel:
    """`ordered` kernels follow the schedule within their visits; the others take the nodes in memory order."""
    lanes = Lanes(build.labels, register_bytes() // build.dtype.itemsize)
    schedule = build.schedule if ordered else "lockstep"

    def traced(lanes: Lanes) -> Kernel:
        def kernel(code: Code) -> None:
            if isinstance(wiring, ListWiring):
                _visit_lists(code, body, lanes, wiring, build.backward)
            elif isinstance(wiring, BlockWiring):
                _BlockVisitor(code, body, lanes, wiring).visit(schedule, build.backward)

        return Kernel(kernel, arguments, build.dtype)

    packed = replace(lanes, packed=True)
    if isinstance(wiring, BlockWiring) and schedule == "lockstep" and build.state == "vector" and packed.group > 1:
        try:
            return traced(packed)
        except CannotPack:
            pass
    return traced(lanes)


def _visit_lists(code: Code, body: Body, lanes: Lanes, wiring: ListWiring, backward: bool) -> None:
    for visit in code.range(0, code["visit_count"]):
        start, stop = (code["visits"].load(2 * visit + end) for end in (0, 1))
        for position in code.range(start, stop):
            body(code, _list_site(code, lanes, wiring, start + stop - 1 - position if backward else position))


def _list_site(code: Code, lanes: Lanes, wiring: ListWiring, row: Value) -> Site:
    def span(which: Which) -> tuple[Value, Value]:
        start = code["later_starts" if which == "later" else "port_starts"].load(row)
        return start, code["later_starts"].load(row) if which == "earlier" else code["port_starts"].load(row + 1)

    def ports(which: Which) -> Iterator[Port]:
        for port in code.range(*span(which)):
            end = code["ends"].index(port)
            yield Port(code["neighbors"].index(port), end >> 1, end & 1, None)

    def count(which: Which) -> Value:
        start, stop = span(which)
        return stop - start

    return Site(lanes, row, row, lambda: code["ids"].load(row), ports, count, wiring.hyperedge_sizes)


class _BlockVisitor:
    """Visits boxes of a lattice block. Nodes with the usual mask get their ports unrolled; the rest loop over bits."""

    def __init__(self, code: Code, body: Body, lanes: Lanes, wiring: BlockWiring) -> None:
        self.code, self.body, self.lanes, self.wiring = code, body, lanes, wiring
        self.single = replace(lanes, packed=False)
        self.unrolled = wiring.ports * lanes.chunks <= _UNROLLED_CHUNKS

    def visit(self, schedule: str, backward: bool) -> None:
        code = self.code
        for visit in code.range(0, code["visit_count"]):
            z0, y0, x0, z1, y1, x1 = (code["visits"].load(6 * visit + part) for part in range(6))
            for z in code.range(z0, z1):
                if schedule == "sweep":
                    self._sweep_plane(z0 + z1 - 1 - z if backward else z, (y0, y1), (x0, x1), backward)
                    continue
                for y in code.range(y0, y1):
                    if schedule == "colored":
                        colors = code["colors"]
                        behind = (self._index("color", z, y) + x0 + colors - code["phase"]) % colors
                        for x in code.range(x0 + (colors - behind) % colors, x1, colors):
                            self._node(z, y, x)
                    else:
                        self._row(z, y, x0, x1)

    def _index(self, name: str, z: Value, y: Value) -> Value:
        return self.code[f"{name}.start"] + z * self.code[f"{name}.plane"] + y * self.code[f"{name}.row"]

    def _masks(self, z: Value, y: Value) -> Value:
        return self.code["row_masks"].load(z * self.code["rows"] + y)

    def _sweep_plane(self, z: Value, rows: tuple[Value, Value], columns: tuple[Value, Value], backward: bool) -> None:
        code, skew = self.code, self.wiring.skew
        height, width = rows[1] - rows[0], columns[1] - columns[0]
        for top in code.range(0, height, _ROWS_IN_FLIGHT):
            band = minimum(height - top, _ROWS_IN_FLIGHT)
            for front in code.range(0, width + (band - 1) * skew):
                for row in code.range(maximum(front - width + skew, 0) // skew, minimum(front // skew + 1, band)):
                    down, along = top + row, front - row * skew
                    if backward:
                        self._node(z, rows[1] - 1 - down, columns[1] - 1 - along)
                    else:
                        self._node(z, rows[0] + down, columns[0] + along)

    def _row(self, z: Value, y: Value, x0: Value, x1: Value) -> None:
        code, group, masks = self.code, self.lanes.group, self._masks(z, y)
        if group == 1:
            for x in code.range(x0, x1):
                self._node(z, y, x, masks)
            return
        for start in code.range(x0, x1, group):
            packs = Variable(start + group <= x1)
            for _ in code.when(packs.get()):
                packs.set(code.lane_bits(code["masks"].load(masks + start, group) != self.wiring.usual) == 0)
            for _ in code.when(packs.get()):
                self.body(code, self._site(self.lanes, z, y, start, self.wiring.usual))
            for _ in code.when(~packs.get()):
                for x in code.range(start, minimum(start + group, x1)):
                    self.body(code, self._site(self.single, z, y, x, code["masks"].load(masks + x).astype(WORD)))

    def _node(self, z: Value, y: Value, x: Value, masks: Value = None) -> None:
        code = self.code
        mask = code["masks"].load((self._masks(z, y) if masks is None else masks) + x).astype(WORD)
        usual = mask == self.wiring.usual if self.unrolled else False
        for _ in code.when(usual):
            self.body(code, self._site(self.single, z, y, x, self.wiring.usual))
        for _ in code.when(usual ^ True):
            self.body(code, self._site(self.single, z, y, x, mask))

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

        return Site(lanes, row, self._index("own", z, y) + x, lambda: self._index("id", z, y) + x, ports, number)
