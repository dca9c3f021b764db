"""The traces of the package's own kernels, kept on disk: tracing them again would take longer than a short run."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Hashable, Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from relaxmpi.vector import cache
from relaxmpi.vector.kernel import Kernel

_PACKAGE = Path(__file__).parents[1]


def _sources(folder: str | Path) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path, entry.stat().st_mtime_ns, entry.stat().st_ctime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path)


# Taken now, so that a process that outlives an upgrade does not store its traces as those of the new source.
_SOURCE = hashlib.sha256(repr([sorted(_sources(_PACKAGE)), sys.version, np.__version__]).encode()).hexdigest()


def _described(value: Any) -> Any:
    """The same in every process. Raises TypeError for anything that the package's source does not fully define."""
    if value is None or isinstance(value, str | int | float | np.dtype | np.generic):
        return repr(value)
    if isinstance(value, tuple):
        return list(map(_described, value))
    if isinstance(value, frozenset):
        return sorted(map(_described, value), key=repr)
    if isinstance(value, type | FunctionType):
        own = value.__module__ == "builtins" or value.__module__.startswith(("relaxmpi.", "numpy"))
        if own and "<" not in value.__qualname__:  # neither a lambda nor made by a call
            return f"{value.__module__}:{value.__qualname__}"
    elif is_dataclass(value):
        return [_described(type(value)), *(_described(getattr(value, field.name)) for field in fields(value))]
    raise TypeError(value)


def _path(key: Hashable) -> Path | None:
    """A changed source keeps the name, so its trace takes the place of the old one."""
    try:
        described = repr([str(_PACKAGE), cache.target(), _described(key)])
    except TypeError:
        return None
    return cache.cache_folder() / f"trace_{hashlib.sha256(described.encode()).hexdigest()[:40]}"


def _encoded(kernel: Kernel) -> bytes:
    outputs = {name: [shape, dtype.str] for name, (shape, dtype) in kernel.outputs.items()}
    facts = [kernel.real.str, kernel.names, sorted(kernel.written), sorted(kernel.heard), outputs]
    return "\n".join([_SOURCE, json.dumps(facts), kernel.assembly]).encode()


def _decoded(content: bytes) -> Kernel | None:
    source, facts, assembly = content.decode().split("\n", 2)
    if source != _SOURCE:
        return None
    real, names, written, heard, outputs = json.loads(facts)
    kernel = Kernel.__new__(Kernel)
    kernel.real, kernel.assembly, kernel.entry = np.dtype(real), assembly, None
    kernel.names, kernel.written, kernel.heard = names, set(written), set(heard)
    kernel.outputs = {name: (tuple(shape), np.dtype(dtype)) for name, (shape, dtype) in outputs.items()}
    return kernel


class StoredTraces(dict[Hashable, Kernel]):
    """Kernels by all that went into their traces. One that comes from disk can be linked, but not interpreted."""

    def __contains__(self, key: Hashable) -> bool:
        if super().__contains__(key):
            return True
        content = (path := _path(key)) and cache.read_entry(path)
        if content and (kernel := _decoded(content)):
            super().__setitem__(key, kernel)
            return True
        return False

    def __setitem__(self, key: Hashable, kernel: Kernel) -> None:
        super().__setitem__(key, kernel)
        if path := _path(key):
            cache.write_entry(path, _encoded(kernel))
