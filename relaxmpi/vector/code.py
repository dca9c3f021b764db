"""Values and control flow of a kernel under construction.

A kernel is an ordinary Python function that takes a `Code`. Running it against the LLVM back end writes machine
instructions; running it against the NumPy back end carries them out at once. Loops and branches are generators
(`for i in code.range(...)`, `for _ in code.when(...)`) so that one source serves both.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

DType = np.dtype[Any]
Value = Any  # a Python number, a Reg, or a Vector or LabelSet of them
T = TypeVar("T")

BOOL: DType = np.dtype(np.bool_)
INT: DType = np.dtype(np.int64)
WORD: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


class CannotPack(Exception):
    """The operation needs one node per register, so the kernel is built again without packing."""


def _operator(name: str, reflected: bool = False) -> Callable[[Reg, Value], Value]:
    def apply(self: Reg, other: Value) -> Value:
        if not isinstance(other, Reg | int | float | np.number | np.bool_):
            return NotImplemented
        left, right = self.code.unify(other, self) if reflected else self.code.unify(self, other)
        if name in ("lt", "le", "gt", "ge", "eq", "ne"):
            return self.code.compare(name, left, right)
        if name == "truediv" and left.dtype.kind != "f":
            left, right = left.astype(self.code.real), right.astype(self.code.real)
        elif left.dtype == BOOL and name not in ("and", "or", "xor"):
            left, right = left.astype(INT), right.astype(INT)
        if self.code.careful and name in ("floordiv", "mod") and left.dtype.kind == "i":
            return _floored(left, right)[name == "mod"]
        return self.code.binary(name, left, right)

    return apply


def _floored(left: Value, right: Value) -> tuple[Value, Value]:
    """Python's divmod, and NumPy's zeros for a divisor of 0. The machine rounds toward 0, and traps."""
    code, defined = left.code, right != 0
    left, right = left * defined, right + ~defined
    quotient, rest = (code.binary(name, left, right) for name in ("floordiv", "mod"))
    overshot = (rest != 0) & ((rest ^ right) < 0)
    return quotient - overshot, rest + right * overshot


def _ufuncs() -> Any:
    """That module is built on this one."""
    return import_module("relaxmpi.vector.ufuncs")


class Operators:
    """Python's operators, each sent to the function that `define` makes for its name."""

    __slots__ = ()

    @classmethod
    def define(cls, make: Callable[[str, bool], Any]) -> None:
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift"):
            setattr(cls, f"__{name}__", make(name, False))
            setattr(cls, f"__r{name}__", make(name, True))
        for name in ("lt", "le", "gt", "ge", "eq", "ne"):
            setattr(cls, f"__{name}__", make(name, False))

    def __neg__(self: Value) -> Value:
        return self * -1

    def __pow__(self, exponent: Value) -> Value:
        return _ufuncs().power(self, exponent)

    def __rpow__(self, base: Value) -> Value:
        return _ufuncs().power(base, self)

    def __matmul__(self, other: Value) -> Value:
        return _ufuncs().matrix_product(self, other)

    def __rmatmul__(self, other: Value) -> Value:
        return _ufuncs().matrix_product(other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **keywords: Any) -> Value:
        return _ufuncs().apply_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, _: Any, inputs: Any, keywords: Any) -> Value:
        return _ufuncs().apply_function(function.__name__, inputs, keywords)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a rule's values are not NumPy arrays: use the functions of relaxmpi.ops")

    def __bool__(self) -> bool:
        raise TypeError("a rule cannot branch on a value (if, and, or, min, max): use where, &, |, minimum, maximum")

    def __float__(self) -> float:
        raise TypeError("a rule's values are not Python numbers: use the functions of relaxmpi.ops")


class Reg(Operators):
    """One machine value: a scalar (`lanes` is 0) or a SIMD register."""

    __slots__ = ("code", "content", "dtype", "lanes")

    def __init__(self, code: Code, content: Any, dtype: DType, lanes: int = 0) -> None:
        self.code, self.content, self.dtype, self.lanes = code, content, dtype, lanes

    def __repr__(self) -> str:
        return str(self.content)

    def astype(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else self.code.convert(self, dtype)

    def __invert__(self: Value) -> Value:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        return self.code.call("fabs", self if self.dtype.kind == "f" else self.astype(self.code.real))


Reg.define(_operator)


@dataclass(eq=False)
class Array:
    """Flat memory, indexed in elements."""

    code: Code
    content: Any
    dtype: DType
    name: str | None = None

    def load(self, index: Value, lanes: int = 0, count: int | None = None, *, volatile: bool = False) -> Value:
        """Read a scalar, or a register whose first `count` lanes come from memory and whose others are zero."""
        if isinstance(index, Reg) and index.lanes:
            raise CannotPack
        if self.name:
            self.code.touched.append(self.name)
        return self.code.load(self, self.code.lift(index, INT), lanes, count or lanes, volatile)

    def index(self, at: Value) -> Value:
        return self.load(at).astype(INT)

    def store(self, index: Value, value: Value, count: int | None = None) -> None:
        reg = self.code.lift(value, self.dtype)
        if self.name:
            self.code.written.add(self.name)
            self.code.touched.append(self.name)
            self.code.stores += 1
        self.code.store(self, self.code.lift(index, INT), reg, count or reg.lanes)


class Variable:
    """A value that changes inside loops and branches."""

    def __init__(self, initial: Reg) -> None:
        self.dtype, self.lanes = initial.dtype, initial.lanes
        self.memory = initial.code.scratch(np.dtype(np.uint8) if self.dtype == BOOL else self.dtype, self.lanes or 1)
        self.set(initial)

    def get(self) -> Value:
        return self.memory.load(0, self.lanes).astype(self.dtype)

    def set(self, value: Value) -> None:
        if isinstance(value, Reg) and value.lanes and not self.lanes:
            raise CannotPack
        self.memory.store(0, self.memory.code.lift(value, self.dtype, self.lanes))


class Code(ABC):
    """The operations that a back end provides, and the conveniences built on them."""

    compiles = False  # only then are long vectors looped, and products batched
    batch: Any = None

    def __init__(self, arguments: Mapping[str, Any], real: DType) -> None:
        self.arguments = dict(arguments)
        self.outputs: dict[str, Any] = {}
        self.real = real  # the type that Python floats and integer quotients take
        self.careful = False  # a user's function is being traced, so no value may crash the process
        self.touched: list[str] = []  # the argument of each load and store so far
        self.written: set[str] = set()
        self.stores = 0  # to arguments, so far
        self.heard: set[str] = set()  # arrays read at a neighbour's row
        self._hoisted: dict[Hashable, Any] = {}
        self.entry: Any = None
        self.endings: list[Callable[[], None]] = []  # run after the kernel's body

    def run(self, body: Callable[[Code], None]) -> None:
        body(self)
        for ending in self.endings:
            ending()

    def call_seldom(self, body: Callable[..., None], *values: Array | Reg) -> None:
        """`body(code, *values)`, which is compiled once and kept out of the caller's loops."""
        body(self, *values)

    def __getitem__(self, name: str) -> Value:
        """A kernel argument: an `Array`, or a scalar."""
        return self.once(("argument", name), lambda: self.argument(name))

    def output(self, name: str, dtype: DType, count: int) -> Value:
        """An array argument that the kernel itself asks for. The caller supplies zeros like those in `outputs`."""
        self.outputs[name] = self.arguments.setdefault(name, np.zeros(count, dtype))
        return self[name]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Compute something at the start of the kernel, the first time that it is asked for."""
        if key not in self._hoisted:
            with self.at(self.entry):
                self._hoisted[key] = make()
        found: T = self._hoisted[key]
        return found

    def lift(self, value: Value, dtype: DType, lanes: int = 0) -> Value:
        """A number or register as a register of this type, with a scalar copied to every lane."""
        if not isinstance(value, Reg):
            return self.constant(value, dtype, lanes)
        value = value.astype(dtype)
        return self.splat(value, lanes) if lanes and not value.lanes else value

    def unify(self, *values: Value, lanes: int = 0) -> list[Reg]:
        regs = [value for value in values if isinstance(value, Reg)]
        floats = [reg.dtype for reg in regs if reg.dtype.kind == "f"]
        integers = [reg.dtype for reg in regs if reg.dtype.kind in "iu"]
        if floats:
            dtype = FLOAT64 if FLOAT64 in floats else FLOAT32
        elif any(isinstance(value, float | np.floating) for value in values):
            dtype = self.real
        elif integers:
            dtype = max(integers, key=lambda kind: (kind.itemsize, kind.kind))
        else:
            dtype = BOOL if all(isinstance(value, Reg | bool | np.bool_) for value in values) else INT
        lanes = max([lanes, *(reg.lanes for reg in regs)])
        return [self.lift(value, dtype, lanes) for value in values]

    def when(self, condition: Value) -> Iterator[None]:
        """Run the loop body once if the condition holds."""
        if isinstance(condition, Reg):
            if condition.lanes:
                raise CannotPack
            yield from self.branch(condition)
        elif condition:
            yield

    def range(self, start: Value, stop: Value, step: Value = 1) -> Iterator[Value]:
        """Count upward."""
        if any(isinstance(end, Reg) and end.lanes for end in (start, stop)):
            raise CannotPack
        counter = Variable(self.lift(start, INT))
        for _ in self.loop(lambda: counter.get() < stop):
            position = counter.get()
            yield position
            counter.set(position + step)

    def set_bits(self, word: Value) -> Iterator[Value]:
        """The positions of a word's set bits, lowest first."""
        rest = Variable(word)
        for _ in self.range(0, self.call("ctpop", word).astype(INT)):
            bits = rest.get()
            rest.set(bits & (bits - 1))
            yield self.call("cttz", bits).astype(INT)

    def trial(self, compute: Callable[[], T]) -> tuple[T, int]:
        """Where it `compiles`: a value whose instructions are thrown away, and how many they were."""
        raise NotImplementedError

    def place(self) -> Hashable:
        """Where it `compiles`: equal at two points of one loop's body, if no argument is written between them."""
        raise NotImplementedError

    @abstractmethod
    def argument(self, name: str) -> Value: ...
    @abstractmethod
    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> Value:
        """One number, or a list with one per lane."""

    @abstractmethod
    def binary(self, name: str, left: Reg, right: Reg) -> Value: ...
    @abstractmethod
    def compare(self, name: str, left: Reg, right: Reg) -> Value: ...
    @abstractmethod
    def select(self, condition: Reg, chosen: Reg, other: Reg) -> Value: ...
    @abstractmethod
    def convert(self, value: Reg, dtype: DType) -> Value: ...
    @abstractmethod
    def bitcast(self, value: Reg, dtype: DType) -> Value: ...
    @abstractmethod
    def lane_bits(self, mask: Reg) -> Value:
        """A register of booleans as the low bits of a word."""

    @abstractmethod
    def call(self, name: str, *values: Reg) -> Value:
        """One of fma, fabs, sqrt, floor, ctpop and cttz."""

    @abstractmethod
    def splat(self, value: Reg, lanes: int) -> Value: ...
    @abstractmethod
    def extract(self, value: Reg, lane: int) -> Value: ...
    @abstractmethod
    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Value:
        """Pick lanes from two registers laid end to end."""

    @abstractmethod
    def scratch(self, dtype: DType, count: int) -> Array: ...
    @abstractmethod
    def load(self, array: Array, index: Reg, lanes: int, count: int, volatile: bool) -> Value: ...
    @abstractmethod
    def store(self, array: Array, index: Reg, value: Reg, count: int) -> None: ...
    @abstractmethod
    def prefetch(self, array: Array, index: Value) -> None:
        """A hint only: the index may lie outside the array."""

    @abstractmethod
    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Run the loop body while the condition holds."""

    @abstractmethod
    def interleaved(self, count: int) -> Iterator[int]:
        """Run independent copies of the loop body, whose instructions may be mixed so that their waits overlap."""

    @abstractmethod
    def branch(self, condition: Reg) -> Iterator[None]: ...
    @abstractmethod
    def here(self) -> Any:
        """Mark this point, so that `at` can add to it later."""

    @abstractmethod
    def at(self, mark: Any) -> AbstractContextManager[None]: ...
