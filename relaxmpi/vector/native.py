"""Scalar loops, written in Python and compiled by Numba into the same cache as the label-vector kernels."""

from __future__ import annotations

import hashlib
import inspect
import struct
import types
from collections.abc import Callable
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.vector import cache

_Kind = tuple[str, int]  # dtype and number of dimensions; 0 for a scalar


@lru_cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, which takes longer than a short call."""
    return dtype.name


class native:
    """Decorator for a function of C-contiguous arrays, ints and floats that returns a number or nothing.

    The function may call others so decorated. It may not allocate or raise: the caller passes its work arrays.
    Numba is imported only when the cache has no copy.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._entries: dict[tuple[_Kind, ...], cache.Entry] = {}

    def __call__(self, *arguments: Any) -> Any:
        returned = np.zeros(1, np.float64 if self.function.__annotations__.get("return") == "float" else np.int64)
        kinds, slots = [], []
        for value in (*arguments, returned):
            if isinstance(value, np.ndarray):
                if not value.flags.c_contiguous:
                    raise ValueError(f"{self.function.__name__} needs contiguous arrays")
                kinds.append((_name_of(value.dtype), value.ndim))
                slots.append(struct.pack(f"Q{value.ndim}q", value.ctypes.data, *value.shape))
            else:
                real = isinstance(value, float | np.floating)
                kinds.append(("float64" if real else "int64", 0))
                slots.append(struct.pack("d" if real else "q", value))
        key = tuple(kinds)
        if key not in self._entries:
            identity = "\n".join([self._identity, _source_hash(native), version("numba"), repr(key)])
            self._entries[key] = cache.load(identity, lambda: self._build(key))
        self._entries[key](b"".join(slots))
        return returned[0].item()

    def _globals_used(self) -> dict[str, Any]:
        scope = self.function.__globals__
        return {name: scope[name] for name in self.function.__code__.co_names if name in scope}

    @cached_property
    def _identity(self) -> str:
        parts = [self.function.__qualname__, _source_hash(self.function)]
        for name, value in self._globals_used().items():
            if not isinstance(value, types.ModuleType):
                parts.append(f"{name}={value._identity if isinstance(value, native) else value!r}")
        return "\n".join(parts)

    @cached_property
    def _jitted(self) -> Any:
        import numba

        used = {name: item._jitted if isinstance(item, native) else item for name, item in self._globals_used().items()}
        function = types.FunctionType(self.function.__code__, used, self.function.__name__)
        return numba.njit(function, error_model="numpy", forceinline=True)  # inlining folds reference counts away

    def _build(self, kinds: tuple[_Kind, ...]) -> tuple[str, str]:
        import numba
        from numba.extending import intrinsic

        @intrinsic  # type: ignore[untyped-decorator]
        def pointer(_: Any, address: Any) -> Any:
            def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
                return builder.inttoptr(operands[0], context.get_value_type(numba.types.voidptr))

            return numba.types.voidptr(address), emit

        slot, operands = 0, []
        for dtype, ndim in kinds:
            shape = "".join(f"slots[{slot + 1 + axis}], " for axis in range(ndim))
            array = f"carray(pointer(slots[{slot}]), ({shape}), np.{'bool_' if dtype == 'bool' else dtype})"
            operands.append(array if ndim else f"np.int64(slots[{slot}]).view(np.{dtype})")
            slot += 1 + ndim
        call = f"function({', '.join(operands[:-1])})"
        if self.function.__annotations__.get("return", "None") != "None":
            call = f"{operands[-1]}[0] = {call}"
        scope = {"np": np, "carray": numba.carray, "pointer": pointer, "function": self._jitted}
        exec(f"def entry(slots):\n    {call}", scope)
        signature = numba.types.void(numba.types.CPointer(numba.types.int64))
        compiled = numba.cfunc(signature, error_model="numpy")(scope["entry"])
        return compiled.inspect_llvm(), compiled.native_name


def _source_hash(item: Any) -> str:
    return hashlib.sha256(Path(inspect.getfile(item)).read_bytes()).hexdigest()
