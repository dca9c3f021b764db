"""The links that carry one field: a queue of what each sender put on the wire, and a register at each receiver.

Every rank encodes its ghosts' rows as their owners do, and every draw is keyed by the link, so MPI moves only the
plain fields and where ranks are cut changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.draws import draw
from relaxmpi.hardware.machine import Hardware
from relaxmpi.hardware.words import Fixed, Rounder
from relaxmpi.model.graph import Ids
from relaxmpi.rules.processor import difference
from relaxmpi.vector.cache import register_bytes
from relaxmpi.vector.code import BOOL, INT, WORD, Code, DType, Value, Variable
from relaxmpi.vector.kernel import Arguments, Kernel, aligned_zeros
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.ops import largest, maximum, minimum, where

GROUP = 8  # links, or processors, that draw together in one register
_BLENDED_UNITS = 8  # longer messages are copied link by link
# Of a survey: how far a register is at most from its sender's value, and from one under way; how many differ from
# their sender's; and how many messages have passed a threshold.
STALE, MOVING, STALE_LINKS, SENDS = range(4)
_linked: dict[Hashable, Kernel] = {}


def run_kernel(body: Callable[..., None], shape: Hashable, arguments: Arguments, real: DType) -> None:
    """`body(code, shape)`, compiled once for each shape and each set of argument types."""
    key = (body, shape, arguments.signature(), real)
    if key not in _linked:
        kernel = Kernel(lambda code: body(code, shape), arguments, real)
        kernel.link()
        _linked[key] = kernel
    _linked[key](arguments)


@dataclass(frozen=True)
class Payload:
    """What a link carries, as far as a kernel must know when it is compiled."""

    field: str
    kind: str  # "vector", "label" or "set"
    labels: int
    words: int
    word_bits: int  # only where bit errors need it; else 0
    stride: int  # between the source rows of consecutive links in a run
    rounding: str


@dataclass(frozen=True)
class Runs:
    """Links by the phase of their sender, in runs with consecutive rows and keys and the same delay and fate."""

    starts: Ids
    by_phase: Ids  # the first run of each phase
    columns: dict[str, Ids]  # of each run's first link


def runs_of(columns: dict[str, Ids], stride: int, phases: Ids | None, num_phases: int) -> Runs:
    """`columns` has "row", "source" and "key", and may have "delays" and "until"."""
    count = len(columns["row"])
    if phases is not None:
        order = np.argsort(phases, kind="stable")
        phases, columns = phases[order], {name: column[order] for name, column in columns.items()}
    fresh = np.zeros(count + 1, np.bool_)
    for name, column in columns.items():
        fresh[1:-1] |= np.diff(column) != {"row": 1, "key": 1, "source": stride}.get(name, 0)
    limits = np.array([0, count]) if phases is None else np.searchsorted(phases, np.arange(num_phases + 1))
    fresh[limits] = True
    starts = np.flatnonzero(fresh)
    return Runs(starts, np.searchsorted(starts, limits), {name: c[starts[:-1]] for name, c in columns.items()})


class Channel:
    """The links of one field. Each step that writes the field has its own queue, a ring indexed by the round."""

    def __init__(
        self,
        payload: Payload,
        like: NDArray[Any],
        wire: Fixed | None,
        runs: Runs,
        steps: list[int],
        registers: int,
        longest_delay: int,
        hardware: Hardware,
        shared: dict[str, Any],
    ) -> None:
        self.payload, self.runs, self.steps, self.depth = payload, runs, steps, longest_delay + hardware.jitter + 1
        rows, entries = len(like), max(len(steps), 1) * self.depth
        storage = like.dtype if wire is None else wire.storage
        self.heard = aligned_zeros((registers, payload.words), storage)
        self.queue = aligned_zeros((entries, rows, payload.words), storage)
        self.real: DType = like.dtype if payload.kind == "vector" else np.dtype(np.float32)
        unit = np.dtype(f"u{np.gcd(payload.words * storage.itemsize, 8)}")  # a copy needs no lane per label
        self.arguments = arguments = Arguments()
        arguments.update(shared | runs.columns | (wire.arguments(f"link.{payload.field}") if wire else {}))
        arguments.update({"values": like, "heard": self.heard, "queue": self.queue, "starts": runs.starts})
        arguments.update({f"{name}.units": getattr(self, name).view(unit) for name in ("heard", "queue")})
        arguments.update({"rows": rows, "depth": self.depth, "delay": longest_delay, "found": np.zeros(3)})
        arguments.update(dict.fromkeys(("round", "step", "phase", "ring", "first_run", "last_run", "in_flight"), 0))
        arguments.update(
            {n: getattr(hardware, n) for n in ("loss", "jitter", "bit_error_rate") if getattr(hardware, n)}
        )
        self.by_sender: dict[str, NDArray[Any]] = {"queue": self.queue.swapaxes(0, 1)}
        if hardware.threshold is not None:
            arguments.update({"threshold": hardware.threshold, "sent": np.zeros((entries, rows), np.uint8)})
            arguments.update({"last": self.queue[0].copy(), "sends": np.zeros(rows, np.int64)})
            self.by_sender |= {"sent": arguments["sent"].T, "last": arguments["last"], "sends": arguments["sends"]}

    def _run(self, body: Callable[..., None], **values: Any) -> None:
        self.arguments.update(values)
        run_kernel(body, self.payload, self.arguments, self.real)

    def prime(self, values: NDArray[Any], number: int) -> None:
        """Load every register with its sender's value, as if it had been sent without fault for ever."""
        self._run(_encode, values=values, round=number, step=0, phase=-1, ring=0)
        self.queue[:] = self.queue[number % self.depth].copy()
        if "threshold" in self.arguments:
            self.arguments["last"][:] = self.queue[0]
            self.arguments["sent"][:] = self.arguments["sends"][:] = 0
        self._run(_load, first_run=0, last_run=len(self.runs.starts) - 1)

    def transmit(self, values: NDArray[Any], number: int, step: int, phase: int) -> None:
        """The senders of one phase put their values on the wire, and what is due from them arrives."""
        self._run(_encode, values=values, round=number, step=step, phase=phase, ring=self.steps.index(step))
        self._run(_deliver, first_run=int(self.runs.by_phase[phase]), last_run=int(self.runs.by_phase[phase + 1]))

    def on_wire(self, number: int, step: int, row: int) -> NDArray[Any] | None:
        """What a sender has just put on its links, if anything."""
        entry = self.steps.index(step) * self.depth + number % self.depth
        return self.queue[entry, row] if "sent" not in self.arguments or self.arguments["sent"][entry, row] else None

    def survey(self, number: int, *, in_flight: bool) -> NDArray[np.float64]:
        """The live links after a round, by the indices STALE to SENDS."""
        spans = {"first_run": 0, "last_run": len(self.runs.starts) - 1, "ring": max(len(self.steps) - 1, 0)}
        self._run(_survey, round=number, in_flight=int(in_flight), **spans)
        sends = self.arguments["sends"].sum() if "sends" in self.arguments else 0
        return np.array([*self.arguments["found"], sends], np.float64)


def _lanes(code: Code, payload: Payload) -> Lanes:
    return Lanes(payload.words, register_bytes() // code.real.itemsize)


def _row(code: Code, payload: Payload, name: str, row: Value) -> Value:
    return Vector.load(_lanes(code, payload), code[name], row, code[name].dtype)


def _entry(code: Code, number: Value) -> Value:
    """The first row of the queue's entry for a round."""
    return (code["ring"] * code["depth"] + (number + code["depth"]) % code["depth"]) * code["rows"]


def _distance(code: Code, payload: Payload, first: Value, second: Value) -> Value:
    """The largest difference between two messages' values; 1 between different labels or sets."""
    if payload.kind != "vector":
        return largest(first != second)
    if wire := Rounder.find(code, f"link.{payload.field}"):
        return largest(abs(first.astype(code.real) - second.astype(code.real))) * wire.step
    return largest(abs(difference(first, second)))


def _encode(code: Code, payload: Payload) -> None:
    wire, entry = Rounder.find(code, f"link.{payload.field}", payload.rounding), _entry(code, code["round"])
    for row in code.range(0, code["rows"]):
        due = (code["phase"] < 0) | (code["phases"].index(row) == code["phase"]) if "phases" in code.arguments else True
        for _ in code.when(due):
            words = _row(code, payload, "values", row)
            if wire is not None:
                words = wire.encoded(words, partial(_row_key, code, row), code["queue"].dtype)
            words.store(code["queue"], entry + row)
            if "threshold" in code.arguments:
                limit = code["threshold"].astype(code.real) if payload.kind == "vector" else 0.0
                sends = _distance(code, payload, words, _row(code, payload, "last", row)) > limit
                sends &= code["round"] < code["dies"].index(row) if "dies" in code.arguments else True
                code["sent"].store(entry + row, sends)
                for _ in code.when(sends):
                    words.store(code["last"], row)
                    code["sends"].store(row, code["sends"].load(row) + 1)


def _row_key(code: Code, row: Value) -> tuple[Value]:
    return (code["row_keys"].load(row),)


@dataclass(frozen=True)
class _Run:
    count: Value
    row: Value
    source: Value
    key: Value
    delay: Value


def _runs(code: Code, *, live: bool = True) -> Iterator[_Run]:
    for run in code.range(code["first_run"], code["last_run"]):
        for _ in code.when(code["round"] < code["until"].index(run) if live and "until" in code.arguments else True):
            count = code["starts"].load(run + 1) - code["starts"].load(run)
            delay = code["delays"].index(run) if "delays" in code.arguments else code["delay"]
            row, source, key = (code[name].index(run) for name in ("row", "source", "key"))
            yield _Run(count, row, source, key, delay)


def _units(code: Code, payload: Payload) -> int:
    return int(payload.words * code["heard"].dtype.itemsize // code["heard.units"].dtype.itemsize)


def _copy(code: Code, payload: Payload, source: Value, row: Value) -> None:
    queue = code["queue.units"]
    lanes = Lanes(_units(code, payload), register_bytes() // queue.dtype.itemsize)
    Vector.load(lanes, queue, source, queue.dtype).store(code["heard.units"], row)


def _load(code: Code, payload: Payload) -> None:
    for run in _runs(code, live=False):
        for link in code.range(0, run.count):
            _copy(code, payload, run.source + link * payload.stride, run.row + link)


def _draw(code: Code, purpose: str, sent_in: Value, *keys: Value) -> Value:
    return draw(code["seed"], purpose, sent_in, code["step"], *keys)


def _deliver(code: Code, payload: Payload) -> None:
    for run in _runs(code):
        newest, grouped = code["round"] - run.delay, run.count // GROUP * GROUP
        for _ in code.when(newest >= 1):
            for lanes, start, stop in ((GROUP, 0, grouped), (0, grouped, run.count)):
                for link in code.range(start, stop, lanes or 1):
                    place = run.source + link * payload.stride, run.row + link, run.key + link
                    _Links(code, payload, lanes, *place).deliver(newest)


@dataclass(frozen=True)
class _Links:
    """`lanes` consecutive links of a run, which draw together; or one alone, if that is 0."""

    code: Code
    payload: Payload
    lanes: int
    source: Value
    row: Value
    key: Value

    def _draw(self, purpose: str, sent_in: Value) -> Value:
        keys = self.key + self.code.constant(list(range(self.lanes)), INT) if self.lanes else self.key
        return _draw(self.code, purpose, sent_in, keys)

    def _travelling(self, sent_in: Value, source: Value) -> Value:
        """Where a message was sent in that round, and not lost."""
        code, stride, found = self.code, self.payload.stride, self.code.constant(True, BOOL, self.lanes)
        if "threshold" in code.arguments:
            sent = code["sent"].load(source, self.lanes * stride, max(self.lanes * stride - stride + 1, 0))
            found = (code.shuffle(sent, sent, range(0, sent.lanes, stride)) if self.lanes else sent) != 0
        return found & (self._draw("loss", sent_in) >= code["loss"]) if "loss" in code.arguments else found

    def _take(self, arrives: Value, sent_in: Value, source: Value) -> None:
        code, payload, units = self.code, self.payload, _units(self.code, self.payload)
        if self.lanes and payload.stride == 1 and units <= _BLENDED_UNITS and not payload.word_bits:
            heard, width = code["heard.units"], self.lanes * units
            chosen = code.shuffle(arrives, arrives, [lane // units for lane in range(width)])
            arrived, held = code["queue.units"].load(source * units, width), heard.load(self.row * units, width)
            heard.store(self.row * units, where(chosen, arrived, held))
            return
        for lane in code.set_bits(code.lane_bits(arrives)) if self.lanes else (0 for _ in code.when(arrives)):
            _receive(code, payload, source + lane * payload.stride, self.row + lane, self.key + lane, sent_in)

    def deliver(self, newest: Value) -> None:
        """With jitter, the newest message to have arrived wins, so one that was overtaken is dropped."""
        code = self.code
        if "jitter" not in code.arguments:
            source = _entry(code, newest) + self.source
            self._take(self._travelling(newest, source), newest, source)
            return
        age, waiting = Variable(code.constant(0, INT)), Variable(code.constant(True, BOOL, self.lanes))

        def more() -> Value:
            some = code.lane_bits(waiting.get()) != 0 if self.lanes else waiting.get()
            return some & (age.get() <= minimum(code["jitter"], newest - 1))

        for _ in code.loop(more):
            waited = age.get()
            sent_in = newest - waited
            source = _entry(code, sent_in) + self.source
            drawn = (self._draw("jitter", sent_in) * (code["jitter"] + 1)).astype(INT)
            arrived = waiting.get() & (drawn <= waited) & self._travelling(sent_in, source)
            self._take(arrived & (drawn == waited), sent_in, source)
            waiting.set(waiting.get() & ~arrived)
            age.set(waited + 1)


def _receive(code: Code, payload: Payload, source: Value, row: Value, key: Value, sent_in: Value) -> None:
    if "bit_error_rate" not in code.arguments:
        return _copy(code, payload, source, row)
    width = payload.word_bits
    used = payload.labels if payload.kind == "set" else payload.words * width
    for word in code.range(0, payload.words):
        value = code["queue"].load(source * payload.words + word).astype(WORD)
        for start in range(0, width, GROUP):
            place = code.constant(list(range(start, start + GROUP)), INT)
            bit = word * width + place
            flips = _draw(code, f"errors.{payload.field}", sent_in, key, bit) < code["bit_error_rate"]
            value = value ^ (code.lane_bits(flips & (place < width) & (bit < used)) << start)
        if payload.kind == "label":  # a number past the last label would index outside the tables
            value = minimum(value, payload.labels - 1)
        code["heard"].store(row * payload.words + word, value)
    return None


def _survey(code: Code, payload: Payload) -> None:
    found = [Variable(code.constant(0, dtype)) for dtype in (code.real, code.real, INT)]
    newest = _entry(code, code["round"])
    for run in _runs(code):
        ages = (run.delay + (code["jitter"] if "jitter" in code.arguments else 0)) * code["in_flight"]
        for link in code.range(0, run.count):
            source, held = run.source + link * payload.stride, _row(code, payload, "heard", run.row + link)
            apart = _distance(code, payload, held, _row(code, payload, "queue", newest + source))
            found[STALE].set(maximum(found[STALE].get(), apart))
            found[STALE_LINKS].set(found[STALE_LINKS].get() + (apart > 0))
            for age in code.range(0, ages):
                entry = _entry(code, code["round"] - age) + source
                for _ in code.when(code["sent"].load(entry) != 0 if "threshold" in code.arguments else True):
                    apart = _distance(code, payload, held, _row(code, payload, "queue", entry))
                    found[MOVING].set(maximum(found[MOVING].get(), apart))
    for position, value in enumerate(found):
        code["found"].store(position, value.get())
