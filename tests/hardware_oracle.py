"""An independent model of the hardware: plain Python processors, and on every link a real queue of dated messages.

It shares only the definition of the random draws with the package, and computes those with Python's integers.
"""

import heapq
import math
import zlib
from collections import Counter
from dataclasses import dataclass, field

import oracle

MASK = 2**64 - 1


def chance(seed, purpose, *keys):
    state = 0
    for key in (seed, zlib.crc32(purpose.encode()), *keys):
        state = (state + (key + 1) * 0x9E3779B97F4A7C15) & MASK
        state = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & MASK
        state = ((state ^ state >> 27) * 0x94D049BB133111EB) & MASK
        state ^= state >> 31
    return ((state >> 12) + 0.5) / 2**52


@dataclass
class Word:
    bits: int
    step: float
    lowest: int = 0

    def level(self, value, rounding="nearest", draw=None):
        exact = value / self.step
        below = math.floor(exact + 1e-9)
        level = math.floor(exact + 0.5) if rounding == "nearest" else below
        if rounding == "random":
            level += draw < exact - below
        return min(max(level, self.lowest), self.lowest + 2**self.bits - 1)


@dataclass
class Wire:
    """One direction of an edge. `end` is the receiver's `oracle.Link`."""

    key: int
    edge: int
    sender: oracle.Processor
    receiver: oracle.Processor
    end: oracle.Link
    delay: int = 0
    hops: int = 1
    queue: list = field(default_factory=list)  # a heap of (due, sent, words)
    held_since: int = 0
    last: object = None  # what was last sent


class Machine:
    """`update(processor)` gives the new state. With `by_port` it also sets each `link.outbox`, which is sent."""

    def __init__(self, graph, processors, settings, seed=0, word=None, link=None, by_port=False):
        self.processors, self.settings, self.seed, self.by_port = processors, settings, seed, by_port
        self.word, self.link, self.labels = word, link or word, len(processors[0].unary)
        self.home = settings.get("placement", range(len(processors)))
        self.rounding, self.round, self.count = settings.get("rounding", "nearest"), 0, Counter()
        edges, self.wires = graph.edges().tolist(), []
        for number, (u, v) in enumerate(edges):
            repeat = edges[:number].count([u, v])
            first = [k for k in processors[u].links if k.other.id == v and k.first][repeat]
            self.wires.append(Wire(number, number, processors[v], processors[u], first))
            self.wires.append(Wire(len(edges) + number, number, processors[u], processors[v], first.twin))
        delay = settings.get("delay", 0)
        for wire in self.wires:
            wire.delay = delay if isinstance(delay, int) else delay[wire.edge]
        if "topology" in settings:
            self._route()

    def _path(self, here, there):
        """The physical links taken: axis by axis, the shorter way round, upward on a tie."""
        shape, topology = self.settings["processors"], self.settings["topology"]
        shape = (2,) * (shape.bit_length() - 1) if topology == "hypercube" else shape
        path = []
        for axis, size in enumerate(shape):
            stride = math.prod(shape[axis + 1 :])
            while (x := here // stride % size) != (goal := there // stride % size):
                up = (goal - x) % size <= (x - goal) % size if topology == "torus" else goal > x
                path.append((here, here + ((x + (1 if up else -1)) % size - x) * stride))
                here = path[-1][1]
        return path

    def _route(self):
        paths = [self._path(self.home[wire.sender.id], self.home[wire.receiver.id]) for wire in self.wires]
        self.loads = Counter(link for path in paths for link in path)
        for wire, path in zip(self.wires, paths, strict=True):
            wire.hops = len(path)
            wire.delay += max(len(path) - 1, 0) * self.settings.get("hop_delay", 1)
            if path and "link_capacity" in self.settings:
                wire.delay += math.ceil(max(self.loads[link] for link in path) / self.settings["link_capacity"]) - 1

    def _has(self, fault, which):
        given, start = self.settings.get(fault, []), self.settings.get(f"{fault}_from", 1)
        if not isinstance(given, list):
            return self.round >= start and chance(self.seed, fault, which) < given
        return which in given and self.round >= (start[given.index(which)] if isinstance(start, list) else start)

    def _dead(self, processor):
        return self._has("dead", self.home[processor.id])

    def _levels(self, word, purpose, values, key):
        draws = (chance(self.seed, purpose, self.round, 0, key, label) for label in range(self.labels))
        return [word.level(value, self.rounding, draw) for value, draw in zip(values, draws, strict=True)]

    def stored(self, values, name, key):
        if self.word is None or not isinstance(values, list):
            return values
        return [level * self.word.step for level in self._levels(self.word, f"word.{name}", values, key)]

    def _value(self, wire):
        return wire.end.twin.outbox if self.by_port else wire.sender.state

    def _message_key(self, wire):
        return 2 * wire.edge + (wire.key == wire.edge)

    def _words(self, wire):
        value = self._value(wire)
        if self.link is None or not isinstance(value, list):
            return value
        purpose, key = ("link.messages", self._message_key(wire)) if self.by_port else ("link.state", wire.sender.id)
        return [level - self.link.lowest for level in self._levels(self.link, purpose, value, key)]

    def _values(self, words):
        fixed = self.link is not None and isinstance(words, list)
        return [(word + self.link.lowest) * self.link.step for word in words] if fixed else words

    def _corrupted(self, words, wire):
        def flips(bit):
            purpose = "errors.messages" if self.by_port else "errors.state"
            return chance(self.seed, purpose, self.round, 0, wire.key, bit) < self.settings["bit_error_rate"]

        def flipped(word, width, start=0):
            return word ^ sum(flips(start + bit) << bit for bit in range(width))

        if isinstance(words, set):
            return words ^ set(filter(flips, range(self.labels)))
        if isinstance(words, list):
            return [flipped(word, self.link.bits, place * self.link.bits) for place, word in enumerate(words)]
        return min(flipped(words, (self.labels - 1).bit_length()), self.labels - 1)

    def _send(self, wire):
        words, settings = self._words(wire), self.settings
        if "threshold" in settings:
            now, before = self._values(words), self._values(wire.last)
            if isinstance(now, list):
                if max(abs(a - b) for a, b in zip(now, before, strict=True)) <= settings["threshold"]:
                    return
            elif now == before:
                return
        wire.last = words
        self.count.update(messages=1, hops=wire.hops)
        if chance(self.seed, "loss", self.round, 0, wire.key) >= settings.get("loss", 0):
            extra = int(chance(self.seed, "jitter", self.round, 0, wire.key) * (settings.get("jitter", 0) + 1))
            words = self._corrupted(words, wire) if "bit_error_rate" in settings else words
            heapq.heappush(wire.queue, (self.round + wire.delay + extra, self.round, words))

    def live(self, wire):
        return wire.hops and not (self._dead(wire.sender) or self._dead(wire.receiver) or self._has("cut", wire.edge))

    def _transmit(self, wire):
        if not wire.hops:
            wire.end.mailbox = self._value(wire)
            return
        if not self._dead(wire.sender):
            self._send(wire)
        while wire.queue and wire.queue[0][0] <= self.round:
            _, sent, words = heapq.heappop(wire.queue)
            if sent > wire.held_since and self.live(wire):
                wire.held_since, wire.end.mailbox = sent, self._values(words)

    def _fire(self, processor, update):
        home = self.home[processor.id]
        if self._dead(processor):
            return
        if self._has("stuck", home):
            if (label := self.settings.get("stuck_label")) is not None:
                certain = [float(other == label) for other in range(self.labels)]
                processor.state = {set: {label}, list: certain}.get(type(processor.state), label)
        elif chance(self.seed, "activity", self.round, home) < self.settings.get("activity", 1):
            self.count["firings"] += 1
            processor.state = self.stored(update(processor), "state", processor.id)
            for wire in (wire for wire in self.wires if self.by_port and wire.sender is processor):
                wire.end.twin.outbox = self.stored(wire.end.twin.outbox, "messages", self._message_key(wire))

    def run(self, start, update, rounds, colors=None):
        for processor in self.processors:
            processor.state = self.stored(start(processor), "state", processor.id)
        for wire in self.wires:
            wire.last = self._words(wire)
            wire.end.mailbox = self._values(wire.last) if wire.hops else self._value(wire)
        colors = [0] * len(self.processors) if colors is None else list(colors)
        for self.round in range(1, rounds + 1):
            for color in sorted(set(colors)):
                for processor in (p for p in self.processors if colors[p.id] == color):
                    self._fire(processor, update)
                for wire in (w for w in self.wires if colors[w.sender.id] == color):
                    self._transmit(wire)
        return [processor.state for processor in self.processors]

    def stale_links(self):
        return sum(wire.end.mailbox != self._values(self._words(wire)) for wire in filter(self.live, self.wires))


def wire(graph, unary, tables, weights=None):
    """The oracle's processors, with each one's links in the order of the edges, incoming first, and marked by end."""
    processors = [oracle.Processor(number, row) for number, row in enumerate(unary.tolist())]
    for number, (u, v) in enumerate(graph.edges().tolist()):
        weight = 1 if weights is None else weights[number].item()
        there = oracle.Link(processors[v], tables[number].tolist(), weight)
        back = oracle.Link(processors[u], tables[number].T.tolist(), weight, twin=there)
        there.twin, there.first, back.first = back, True, False
        there.outbox, back.outbox = [0] * unary.shape[1], [0] * unary.shape[1]
        processors[u].links.append(there)
        processors[v].links.append(back)
    for processor in processors:
        processor.links.sort(key=lambda link: link.first)
    return processors


def integer_bp(accumulator_bits=None, damped=False, rounding="nearest"):
    """Min-sum with Python's integers alone. Damping by a half is a sum and a shift."""

    def update(node):
        labels, heard = range(len(node.unary)), [0] * len(node.unary)
        for link in node.links:
            heard = [min(heard[a] + link.mailbox[a], 2 ** (accumulator_bits or 60) - 1) for a in labels]
        belief = [node.unary[a] + heard[a] for a in labels]
        for link in node.links:
            costs = [belief[a] - link.mailbox[a] for a in labels]
            new = [min(costs[a] - min(costs) + link.weight * link.table[a][b] for a in labels) for b in labels]
            mixed = [(a + b + (rounding == "nearest")) >> 1 for a, b in zip(new, link.outbox, strict=True)]
            link.outbox = mixed if damped else new
            assert all(type(value) is int for value in link.outbox)
        return [value - min(belief) for value in belief]

    return update
