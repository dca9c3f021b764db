"""Kernels that can be called, and the named arguments that they are called with."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from relaxmpi.vector import cache
from relaxmpi.vector.code import Code, DType
from relaxmpi.vector.eager import EagerCode
from relaxmpi.vector.llvm import ENTRY_NAME, LlvmCode


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no register straddles two."""
    size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class Arguments:
    """Arrays, integers and floats by name, each kept with the 8 bytes that a kernel reads for it."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self.values: dict[str, Any] = {}
        self.slots: dict[str, bytes] = {}
        self.update(values or {})

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self.values and self.values[name] is value:  # as for most of a round's arguments
            return
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise ValueError(f"kernel argument {name} must be contiguous")
            self.slots[name] = struct.pack("Q", value.ctypes.data)
        else:
            self.slots[name] = struct.pack("d" if isinstance(value, float) else "q", value)
        self.values[name] = value

    def update(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self[name] = value

    def adopt(self, others: Arguments) -> None:
        self.values.update(others.values)
        self.slots.update(others.slots)

    def swap(self, first: str, second: str) -> None:
        for table in (self.values, self.slots):
            table[first], table[second] = table[second], table[first]

    def signature(self) -> Hashable:
        """All that a trace can learn from the arguments: their names and types."""
        return frozenset((name, getattr(value, "dtype", type(value))) for name, value in self.values.items())


class Kernel:
    """A function of a `Code`, traced for arguments of these types. It is compiled by `link`."""

    def __init__(self, body: Callable[[Code], None], arguments: Arguments, real: DType) -> None:
        code = LlvmCode(arguments.values, real)
        try:
            code.run(body)
        finally:  # the trace is a reference cycle, which would keep a run's arrays until the next full collection
            code.arguments.clear()
        self.body, self.real = body, real
        self.assembly, self.names, self.written, self.heard = code.assembly(), code.names, code.written, code.heard
        self.outputs = {name: (array.shape, array.dtype) for name, array in code.outputs.items()}
        self.entry: cache.Entry | None = None

    def link(self) -> None:
        self.entry = cache.load(self.assembly, lambda: (self.assembly, ENTRY_NAME))

    def __call__(self, arguments: Arguments) -> None:
        assert self.entry is not None
        self.entry(b"".join(map(arguments.slots.__getitem__, self.names)))

    def interpret(self, arguments: Arguments) -> None:
        """Run the Python source itself, with NumPy values."""
        with np.errstate(all="ignore"):
            EagerCode(arguments.values, self.real).run(self.body)
