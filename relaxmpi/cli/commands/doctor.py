"""relaxmpi doctor"""

from __future__ import annotations

import itertools
from json import dumps
from typing import Annotated, Any

from relaxmpi.cli.options import Option
from relaxmpi.cli.ranks import on_ranks
from relaxmpi.parallel.failure import under_launcher


def _spans(numbers: list[int]) -> str:
    """[0, 1, 2, 5] as 0-2,5."""
    runs = ([n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _lines(found: dict[str, Any]) -> list[tuple[str, str]]:
    from relaxmpi.solvers.footprint import show_bytes

    ranks, mpi, cache, link = (found[name] for name in ("ranks", "mpi", "cache", "link"))
    lines = [
        ("MPI library", "none" if mpi is None else f"{mpi['name']} {mpi['version']}, {mpi['path'] or 'path unknown'}"),
        ("launcher", found["launcher"] or "none"),
    ]
    hosts: dict[str, list[dict[str, Any]]] = {}
    for rank in ranks:
        hosts.setdefault(rank["host"], []).append(rank)
    for host, there in hosts.items():
        bound: dict[str, list[int]] = {}
        for rank in there:
            bound.setdefault(_spans(rank["cores"]), []).append(rank["rank"])
        places = "; ".join(f"rank {_spans(numbers)} on core {cores}" for cores, numbers in bound.items())
        lines.append(("placement", f"{host}, {show_bytes(there[0]['host_bytes'])}: {places}"))
    lines += [
        ("library threads", f"at most {max(rank['library_threads'] for rank in ranks)} per rank"),
        ("vector width", "; ".join(sorted({f"{rank['vector_bits']} bits, {rank['processor']}" for rank in ranks}))),
        ("kernel cache", f"{cache['folder']}: {cache['kernels']} kernels, {show_bytes(cache['bytes'])}"),
    ]
    if link is None:
        lines.append(("latency", "not measured, nor bandwidth: that takes 2 ranks"))
    else:
        ends = f"between rank 0 on {ranks[0]['host']} and rank {len(ranks) - 1} on {ranks[-1]['host']}"
        lines += [("latency", f"{link['latency'] * 1e6:,.1f} us {ends}")]
        lines += [("bandwidth", f"{show_bytes(link['bandwidth'])}/s each way")]
    return lines + [("warning", text) for text in found["warnings"]]


def doctor(
    ranks: Annotated[int | None, Option("--ranks", "-n", min=1, help="Start this many ranks; by default 2.")] = None,
    json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Show the MPI library, launcher, rank placement, vector width and cache; measure latency and bandwidth.

    Under a launcher, it looks at that job's ranks.

    Example: srun --nodes 2 relaxmpi doctor
    """
    from relaxmpi.parallel.launch import describe_launcher, describe_library

    if ranks is None and not under_launcher() and describe_launcher() and describe_library():
        ranks = 2
    world = on_ranks(ranks)
    from relaxmpi.studies.diagnosis import diagnose

    if (found := diagnose(world)) is not None:
        print(dumps(found) if json else "\n".join(f"{name:16} {text}" for name, text in _lines(found)), flush=True)
