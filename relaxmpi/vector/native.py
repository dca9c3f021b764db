"""Scalar loops, written in Python and compiled by Numba into the same cache as the label-vector kernels."""

from __future__ import annotations

import hashlib
import struct
import types
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector import cache
from relaxmpi.vector.versions import installed_versions

_Kind = tuple[np.dtype[Any], int]  # 0 dimensions for a scalar
_WHOLE, _REAL = (np.dtype(np.int64), 0), (np.dtype(np.float64), 0)
# An array is passed as its own address, as asking NumPy for that of its data takes longer than a short call.
# A PyArrayObject starts with the object's head, then `data`, `nd` and `dimensions`, in words of 8 bytes.
_DATA = object.__basicsize__ // 8
_DIMENSIONS = _DATA + 2


def prefetch(array: NDArray[Any], row: int) -> None:
    """In a native function, starts to fetch a row that will be needed soon. It may lie outside the array."""


class native:
    """Decorator for a function of C-contiguous arrays, ints and floats that returns a number or nothing.

    The function may call others so decorated. It may not allocate or raise: the caller passes its work arrays.
    Numba is imported only when the cache has no copy.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._returns = _REAL if function.__annotations__.get("return") == "float" else _WHOLE
        self._entries: dict[tuple[_Kind, ...], tuple[cache.Entry, struct.Struct]] = {}

    def __call__(self, *arguments: Any) -> Any:
        returned = np.zeros(1, self._returns[0])
        kinds, slots = [], []
        for value in (*arguments, returned):
            if isinstance(value, np.ndarray):
                if not (value.flags.c_contiguous and value.ndim):
                    raise ValueError(f"{self.function.__name__} needs contiguous arrays")
                kinds.append((value.dtype, value.ndim))
                slots.append(id(value))
            else:
                kinds.append(_REAL if isinstance(value, (float, np.floating)) else _WHOLE)
                slots.append(value)
        entry, layout = self._entries.get(key := tuple(kinds)) or self._load(key)
        entry(layout.pack(*slots))
        return returned.item()

    def _load(self, kinds: tuple[_Kind, ...]) -> tuple[cache.Entry, struct.Struct]:
        named = [(dtype.name, ndim) for dtype, ndim in kinds]
        identity = "\n".join([self._identity, _source_hash(__file__), installed_versions()["numba"], repr(named)])
        layout = struct.Struct("".join("d" if kind == _REAL else "q" for kind in kinds))
        self._entries[kinds] = cache.load(identity, lambda: self._build(named)), layout
        return self._entries[kinds]

    def _globals_used(self) -> dict[str, Any]:
        scope = self.function.__globals__
        return {name: scope[name] for name in self.function.__code__.co_names if name in scope}

    @cached_property
    def _identity(self) -> str:
        parts = [self.function.__qualname__, _source_hash(self.function.__code__.co_filename)]
        for name, value in self._globals_used().items():
            if not (isinstance(value, types.ModuleType) or value is prefetch):
                parts.append(f"{name}={value._identity if isinstance(value, native) else value!r}")
        return "\n".join(parts)

    @cached_property
    def _jitted(self) -> Any:
        from numba.extending import register_jitable

        used = {
            name: item._jitted if isinstance(item, native) else _intrinsics()["prefetch"] if item is prefetch else item
            for name, item in self._globals_used().items()
        }
        function = types.FunctionType(self.function.__code__, used, self.function.__name__)
        # Inlining folds reference counts away.
        options = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True, "no_rewrites": True}
        return register_jitable(**options)(function)

    def _build(self, kinds: list[tuple[str, int]]) -> tuple[str, str]:
        import numba

        operands = []
        for slot, (dtype, ndim) in enumerate(kinds):
            shape = "".join(f"word(word(slots[{slot}], {_DIMENSIONS}), {axis}), " for axis in range(ndim))
            data = f"pointer(word(slots[{slot}], {_DATA}))"
            array = f"carray({data}, ({shape}), np.{'bool_' if dtype == 'bool' else dtype})"
            operands.append(array if ndim else f"np.int64(slots[{slot}]).view(np.{dtype})")
        call = f"function({', '.join(operands[:-1])})"
        if self.function.__annotations__.get("return", "None") != "None":
            call = f"{operands[-1]}[0] = {call}"
        scope = {"np": np, "carray": numba.carray, "function": self._jitted, **_intrinsics()}
        exec(f"def entry(slots):\n    {call}", scope)
        signature = numba.types.void(numba.types.CPointer(numba.types.int64))
        compiled = numba.cfunc(signature, error_model="numpy")(scope["entry"])
        return compiled.inspect_llvm(), compiled.native_name


@lru_cache
def _intrinsics() -> dict[str, Any]:
    from llvmlite import ir
    from numba import types as kinds
    from numba.extending import intrinsic

    whole, number, address = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()

    def pointer(_: Any, place: Any) -> Any:
        return kinds.voidptr(place), lambda context, builder, signature, given: builder.inttoptr(given[0], address)

    def word(_: Any, place: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return builder.load(builder.gep(builder.inttoptr(given[0], whole.as_pointer()), [given[1]]))

        return kinds.int64(kinds.int64, kinds.int64), emit

    def fetch_row(_: Any, array: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            rows = context.make_array(array)(context, builder, given[0])
            offset = builder.mul(given[1], builder.extract_value(rows.strides, 0))
            kind = ir.FunctionType(ir.VoidType(), [address, number, number, number])
            hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
            # For reading, into every level of the data cache.
            builder.call(hint, [builder.gep(builder.bitcast(rows.data, address), [offset]), *map(number, (0, 3, 1))])

        return kinds.void(array, kinds.int64), emit

    return {"pointer": intrinsic(pointer), "word": intrinsic(word), "prefetch": intrinsic(fetch_row)}


@lru_cache
def _source_hash(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
