"""What a host has: its cores and memory, and the ranks that share them."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import THREAD_VARIABLES


def bound_cores() -> list[int]:
    """The cores on which this process may run."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(bound_cores())


def _group_limits() -> list[int]:
    """The memory limits of this process's control groups and their parents, as containers and Slurm set them."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such controller, or "max"
                    limits.append(int(Path(f"/sys/fs/cgroup/{controllers}{level}", name).read_text()))
    return limits


@cache
def host_memory() -> int:
    """Bytes that the ranks on this host may use together. RELAXMPI_MEMORY_GB overrides it."""
    if given := os.environ.get("RELAXMPI_MEMORY_GB"):
        try:
            return int(float(given) * 1e9)
        except (ValueError, OverflowError):
            raise InputError(f"RELAXMPI_MEMORY_GB must be a number of gigabytes, not {given!r}") from None
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_group_limits()])


def limit_threads(cores: int) -> None:
    """One thread in each library, loaded or not. A user's own setting stands, up to this rank's share of `cores`."""
    from threadpoolctl import ThreadpoolController

    given = {name: os.environ.get(name, "1") for name in THREAD_VARIABLES}
    limits = {name: max(1, min(int(text) if text.isdecimal() else 1, cores)) for name, text in given.items()}
    os.environ.update({name: str(limit) for name, limit in limits.items()})
    for library in ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads, max(limits.values())))
