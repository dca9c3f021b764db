"""What a host has: its cores and memory, and the ranks that share them."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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
        return int(float(given) * 1e9)
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_group_limits()])


def limit_threads() -> None:
    """One thread in each library, loaded or not, since the ranks fill the cores. The user's own setting stands."""
    from threadpoolctl import threadpool_limits

    if not any(name in os.environ for name in THREAD_VARIABLES):
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
        threadpool_limits(1)
