"""What `relaxmpi doctor` finds out about the MPI library, the ranks' places, the kernels and the network."""

from __future__ import annotations

import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from relaxmpi.parallel.hosts import bound_cores, host_memory
from relaxmpi.parallel.launch import describe_launcher, describe_library
from relaxmpi.parallel.probe import measure_link
from relaxmpi.parallel.world import World
from relaxmpi.vector.cache import cache_folder, register_bytes, target


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    return False


def _own_place(world: World) -> dict[str, Any]:
    from threadpoolctl import threadpool_info

    return {
        "rank": world.rank,
        "host": socket.gethostname(),
        "cores": bound_cores(),
        "share_of_cores": world.share_of_cores,
        "library_threads": max((library["num_threads"] for library in threadpool_info()), default=1),
        "load_per_core": os.getloadavg()[0] / (os.cpu_count() or 1),
        "host_bytes": host_memory(),
        "processor": target()[0],
        "vector_bits": 8 * register_bytes(),
        "cache_writable": _is_writable(cache_folder()),
    }


def _warnings(found: dict[str, Any]) -> list[str]:
    def hosts(faulty: Callable[[dict[str, Any]], bool]) -> str:
        return ", ".join(sorted({rank["host"] for rank in ranks if faulty(rank)}))

    ranks = found["ranks"]
    crowded, busy = hosts(lambda rank: rank["share_of_cores"] < 1), hosts(lambda rank: rank["load_per_core"] > 1.5)
    unwritable = hosts(lambda rank: not rank["cache_writable"])
    holds = {
        "no MPI library loads, so only one rank can run: install one, or the 'mpich' extra": found["mpi"] is None,
        "there is no mpiexec, so -n cannot start ranks": found["launcher"] is None,
        f"ranks outnumber their cores on {crowded}, so times mean little": crowded,
        f"other work keeps the cores of {busy} busy, so times mean little": busy,
        f"the cache is read-only on {unwritable}, so every run compiles: set RELAXMPI_CACHE": unwritable,
        "the processors differ, so each kind compiles its own kernels": len({rank["processor"] for rank in ranks}) > 1,
        "MPICH sleeps while it waits (MPIR_CVAR_ENABLE_HEAVY_YIELD), which adds to the latency": len(ranks) > 1
        and os.environ.get("MPIR_CVAR_ENABLE_HEAVY_YIELD") == "1",
    }
    return [text for text in holds if holds[text]]


def diagnose(world: World) -> dict[str, Any] | None:
    """Collective. The findings on rank 0, and None on the others."""
    link = asdict(measure_link(world)) if world.size > 1 else None
    ranks = world.gather(_own_place(world))
    if world.rank:
        return None
    kernels = list(cache_folder().glob("*.o"))
    cache = {"folder": str(cache_folder()), "kernels": len(kernels), "bytes": sum(k.stat().st_size for k in kernels)}
    found = {"mpi": describe_library(), "launcher": describe_launcher(), "ranks": ranks, "cache": cache, "link": link}
    return found | {"warnings": _warnings(found)}
