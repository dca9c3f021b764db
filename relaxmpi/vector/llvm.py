"""The back end that writes a kernel as LLVM assembly.

Text is written directly because it is also the cache key, so it is produced on warm runs too and must be cheap.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from relaxmpi.vector.code import BOOL, FLOAT32, FLOAT64, INT, WORD, Array, Code, DType, Reg, T, Value

ENTRY_NAME = "relaxmpi_entry"
_BINARY = {  # for floats, signed integers, unsigned integers
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "floordiv": (None, "sdiv", "udiv"),
    "mod": (None, "srem", "urem"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}


@dataclass
class _Block:
    """Lines, with nested blocks where later additions go. Its values die when the loop or branch around it ends."""

    parent: _Block | None = None
    lines: list[str | _Block] = field(default_factory=list)
    closed: bool = False

    def text(self) -> str:
        return "\n".join(line if isinstance(line, str) else line.text() for line in self.lines)


class _Name(NamedTuple):
    text: str
    scope: _Block | None = None


def _type(dtype: DType, lanes: int = 0) -> str:
    element = {FLOAT32: "float", FLOAT64: "double", BOOL: "i1"}.get(dtype) or f"i{8 * dtype.itemsize}"
    return f"<{lanes} x {element}>" if lanes else element


def _suffix(dtype: DType, lanes: int) -> str:
    return (f"v{lanes}" if lanes else "") + ("f" if dtype.kind == "f" else "i") + str(8 * dtype.itemsize)


def _literal(value: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(value))).hex()
    return str(bool(value)).lower() if dtype == BOOL else str(int(value))


def _name(reg: Reg) -> str:
    text, scope = reg.content
    if scope is not None and scope.closed:
        raise TypeError("a value made inside a loop over edges is used after it: fold with node.edges.sum(...) instead")
    return str(text)


def _typed(reg: Reg) -> str:
    return f"{_type(reg.dtype, reg.lanes)} {_name(reg)}"


class LlvmCode(Code):
    compiles = True

    def __init__(self, arguments: Mapping[str, Any], real: DType) -> None:
        super().__init__(arguments, real)
        self.names: list[str] = []  # the arguments, in the order of their 8-byte slots
        self._declarations: dict[str, None] = {}
        self._count = 0
        self._stack = _Block()
        self.entry = _Block()
        self._body = self._block = _Block()

    def assembly(self) -> str:
        parts = [self._function(f"void @{ENTRY_NAME}(ptr noalias readonly %arguments)"), *self._declarations]
        return "\n".join([*parts, 'attributes #0 = { "prefer-vector-width"="512" "min-legal-vector-width"="512" }'])

    def _function(self, head: str) -> str:
        blocks = (block.text() for block in (self._stack, self.entry, self._body))
        return "\n".join([f"define {head} nounwind #0 {{", *blocks, "ret void }"])

    def call_seldom(self, body: Callable[..., None], *values: Array | Reg) -> None:
        kinds = tuple((value.dtype, isinstance(value, Array)) for value in values)
        self._declarations |= _procedure(body, kinds)
        passed = (f"ptr {value.content}" if isinstance(value, Array) else _typed(value) for value in values)
        self._block.lines.append(f"call void @{body.__name__}({', '.join(passed)}) cold")

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _assign(self, instruction: str) -> str:
        name = "%" + self._fresh()
        self._block.lines.append(f"{name} = {instruction}")
        return name

    def _reg(self, instruction: str, dtype: DType, lanes: int) -> Reg:
        return Reg(self, _Name(self._assign(instruction), self._block.parent), dtype, lanes)

    def _intrinsic(self, returns: str, name: str, operands: Sequence[tuple[str, str]]) -> str:
        self._declarations[f"declare {returns} @llvm.{name}({', '.join(kind for kind, _ in operands)})"] = None
        return f"call {returns} @llvm.{name}({', '.join(' '.join(operand) for operand in operands)})"

    def argument(self, name: str) -> Value:
        value = self.arguments[name]
        slot = self._assign(f"getelementptr i64, ptr %arguments, i64 {len(self.names)}")
        self.names.append(name)
        if isinstance(value, np.ndarray):
            dtype = np.dtype(np.uint8) if value.dtype == BOOL else value.dtype
            return Array(self, self._assign(f"load ptr, ptr {slot}"), dtype, name)
        dtype = FLOAT64 if isinstance(value, float) else INT
        return self._reg(f"load {_type(dtype)}, ptr {slot}", dtype, 0)

    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> Value:
        if isinstance(value, list):
            text = "<" + ", ".join(f"{_type(dtype)} {_literal(item, dtype)}" for item in value) + ">"
            return Reg(self, _Name(text), dtype, len(value))
        text = _literal(value, dtype)
        return Reg(self, _Name(f"splat ({_type(dtype)} {text})" if lanes else text), dtype, lanes)

    def binary(self, name: str, left: Reg, right: Reg) -> Value:
        opcode = _BINARY[name][{"f": 0, "i": 1}.get(left.dtype.kind, 2)]
        if opcode is None:
            raise TypeError(f"'{name}' does not apply to {left.dtype} values")
        return self._reg(f"{opcode} {_typed(left)}, {_name(right)}", left.dtype, left.lanes)

    def compare(self, name: str, left: Reg, right: Reg) -> Value:
        if left.dtype.kind == "f":
            test = "fcmp une" if name == "ne" else f"fcmp o{name}"
        else:
            test = "icmp " + ("" if name in ("eq", "ne") else "s" if left.dtype.kind == "i" else "u") + name
        return self._reg(f"{test} {_typed(left)}, {_name(right)}", BOOL, left.lanes)

    def select(self, condition: Reg, chosen: Reg, other: Reg) -> Value:
        return self._reg(f"select {_typed(condition)}, {_typed(chosen)}, {_typed(other)}", chosen.dtype, chosen.lanes)

    def convert(self, value: Reg, dtype: DType) -> Value:
        source, signed = value.dtype, value.dtype.kind == "i"
        if dtype == BOOL:
            return self.compare("ne", value, self.constant(0, source, value.lanes))
        if source.kind == "f":
            opcode = {"f": "fpext" if dtype == FLOAT64 else "fptrunc", "i": "fptosi", "u": "fptoui"}[dtype.kind]
        elif dtype.kind == "f":
            opcode = "sitofp" if signed else "uitofp"
        elif source == BOOL or source.itemsize < dtype.itemsize:
            opcode = "sext" if signed else "zext"
        else:
            opcode = "trunc" if source.itemsize > dtype.itemsize else "bitcast"
        return self._reg(f"{opcode} {_typed(value)} to {_type(dtype, value.lanes)}", dtype, value.lanes)

    def bitcast(self, value: Reg, dtype: DType) -> Value:
        return self._reg(f"bitcast {_typed(value)} to {_type(dtype, value.lanes)}", dtype, value.lanes)

    def lane_bits(self, mask: Reg) -> Value:
        bits = self._assign(f"bitcast {_typed(mask)} to i{mask.lanes}")
        return self._reg(f"zext i{mask.lanes} {bits} to i64", WORD, 0)

    def call(self, name: str, *values: Reg) -> Value:
        dtype, lanes = values[0].dtype, values[0].lanes
        kind = _type(dtype, lanes)
        operands = [(kind, _name(value)) for value in values] + ([("i1", "false")] if name == "cttz" else [])
        return self._reg(self._intrinsic(kind, f"{name}.{_suffix(dtype, lanes)}", operands), dtype, lanes)

    def splat(self, value: Reg, lanes: int) -> Value:
        single = self._reg(f"insertelement {_type(value.dtype, 1)} poison, {_typed(value)}, i32 0", value.dtype, 1)
        return self.shuffle(single, single, [0] * lanes)

    def extract(self, value: Reg, lane: int) -> Value:
        return self._reg(f"extractelement {_typed(value)}, i32 {lane}", value.dtype, 0)

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Value:
        picks = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self._reg(f"shufflevector {_typed(first)}, {_typed(second)}, {picks}", first.dtype, len(lanes))

    def scratch(self, dtype: DType, count: int) -> Array:
        with self.at(self._stack):
            return Array(self, self._assign(f"alloca [{count} x {_type(dtype)}], align 64"), dtype)

    def _address(self, array: Array, index: Reg) -> str:
        return self._assign(f"getelementptr {_type(array.dtype)}, ptr {array.content}, {_typed(index)}")

    def _mask(self, lanes: int, count: int) -> tuple[str, str]:
        return _type(BOOL, lanes), _name(self.constant([lane < count for lane in range(lanes)], BOOL))

    def load(self, array: Array, index: Reg, lanes: int, count: int, volatile: bool) -> Value:
        dtype, address, kind = array.dtype, self._address(array, index), _type(array.dtype, lanes)
        if count == lanes:
            return self._reg(f"load {'volatile ' * volatile}{kind}, ptr {address}, align 1", dtype, lanes)
        if count == 1:  # LLVM's optimiser can abort on a vector of one lane
            zeros, scalar = self.constant(0, dtype, lanes), self.load(array, index, 0, 0, volatile)
            return self._reg(f"insertelement {_typed(zeros)}, {_typed(scalar)}, i32 0", dtype, lanes)
        if count & (count - 1) == 0:
            part = self.load(array, index, count, count, volatile)
            return self.shuffle(part, self.constant(0, dtype, count), [min(lane, count) for lane in range(lanes)])
        operands = [("ptr", address), ("i32", "1"), self._mask(lanes, count), (kind, "zeroinitializer")]
        return self._reg(self._intrinsic(kind, f"masked.load.{_suffix(dtype, lanes)}.p0", operands), dtype, lanes)

    def store(self, array: Array, index: Reg, value: Reg, count: int) -> None:
        address = self._address(array, index)
        if count == 1:
            line = f"store {_typed(self.extract(value, 0))}, ptr {address}, align 1"
        elif count & (count - 1) == 0 or count == value.lanes:
            part = value if count == value.lanes else self.shuffle(value, value, range(count))
            line = f"store {_typed(part)}, ptr {address}, align 1"
        else:
            stored = (_type(value.dtype, value.lanes), _name(value))
            operands = [stored, ("ptr", address), ("i32", "1"), self._mask(value.lanes, count)]
            line = self._intrinsic("void", f"masked.store.{_suffix(value.dtype, value.lanes)}.p0", operands)
        self._block.lines.append(line)

    def prefetch(self, array: Array, index: Value) -> None:
        operands = [("ptr", self._address(array, index)), ("i32", "0"), ("i32", "3"), ("i32", "1")]
        self._block.lines.append(self._intrinsic("void", "prefetch.p0", operands))

    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        head = self._fresh()
        self._block.lines += [f"br label %{head}", f"{head}:"]
        return self._enter(condition(), head)

    def interleaved(self, count: int) -> Iterator[int]:
        copies = [_Block(self._block.parent) for _ in range(count)]
        for number, copy in enumerate(copies):
            with self.at(copy):
                yield number
        listings = [copy.text().split("\n") for copy in copies]
        straight = not any(line.endswith(":") for listing in listings for line in listing)
        self._block.lines += itertools.chain(
            *(itertools.zip_longest(*listings, fillvalue="") if straight else listings)
        )

    def branch(self, condition: Reg) -> Iterator[None]:
        return self._enter(condition, None)

    def _enter(self, condition: Reg, then: str | None) -> Iterator[None]:
        inside, after, scope = self._fresh(), self._fresh(), _Block()
        body = _Block(scope)
        self._block.lines += [f"br {_typed(condition)}, label %{inside}, label %{after}", f"{inside}:", body]
        self._block.lines += [f"br label %{then or after}", f"{after}:"]
        outer, self._block = self._block, body
        try:
            yield
        finally:
            self._block, scope.closed = outer, True

    def trial(self, compute: Callable[[], T]) -> tuple[T, int]:
        before = self._count
        with self.at(_Block(self._block.parent)):
            value = compute()
        return value, self._count - before

    def place(self) -> Hashable:
        return id(self._block), self.stores

    def here(self) -> Any:
        mark = _Block(self._block.parent)
        self._block.lines.append(mark)
        return mark

    @contextmanager
    def at(self, mark: Any) -> Iterator[None]:
        previous, self._block = self._block, mark
        yield
        self._block = previous


@cache
def _procedure(body: Callable[..., None], kinds: tuple[tuple[DType, bool], ...]) -> dict[str, None]:
    """Its definition, and the declarations that it needs. `kinds` has each value's type, and whether it is an array."""
    code, values, parameters = LlvmCode({}, FLOAT64), list[Array | Reg](), []
    for number, (dtype, is_array) in enumerate(kinds):
        values.append(Array(code, f"%p{number}", dtype) if is_array else Reg(code, _Name(f"%p{number}"), dtype))
        parameters.append(f"{'ptr' if is_array else _type(dtype)} %p{number}")
    body(code, *values)
    return code._declarations | {code._function(f"void @{body.__name__}({', '.join(parameters)}) noinline"): None}
