"""relaxmpi scale"""

from __future__ import annotations

import itertools
import re
import sys
from pathlib import Path
from typing import Annotated

from relaxmpi.cli import study_flags as flags
from relaxmpi.cli.options import Argument, Option
from relaxmpi.model.errors import InputError
from relaxmpi.parallel.failure import under_launcher

_OVERLAPS = {"on": [True], "off": [False], "both": [True, False]}


def _words(given: list[str] | None) -> list[str]:
    return [word for text in given or () for word in re.split(r"[,\s]+", text) if word]


def _count(word: str, flag: str) -> int:
    if not re.fullmatch(r"\d+(_\d+)*|\d+(\.\d+)?[eE]\d\d?", word) or float(word) % 1 or float(word) < 1:
        raise InputError(f"{flag} takes whole numbers of 1 or more, such as 4 or 1e6, not {word!r}")
    return int(float(word))


def scale(
    out: Annotated[Path, Option(metavar="DIR", help="The study folder. Batch jobs may share it.")],
    problem: Annotated[Path | None, Argument(help="A stored problem, for strong scaling.")] = None,
    nodes: Annotated[str | None, Option(metavar="N", help="Strong scaling of a generated problem.")] = None,
    nodes_per_rank: Annotated[str | None, Option(metavar="N", help="Weak scaling of a generated problem.")] = None,
    graph: Annotated[str, Option(metavar="KIND", help="lattice, lattice3d, geometric or power-law.")] = "lattice",
    labels: Annotated[int, Option(min=1, help="Of a generated problem.")] = 8,
    neighbors: Annotated[int | None, Option(help="Of a generated problem's nodes.")] = None,
    seed: flags.Seed = 0,
    ranks: Annotated[
        list[str] | None, Option("--ranks", "-n", metavar="LIST", help="By default, powers of two up to the cores.")
    ] = None,
    rules: Annotated[list[str] | None, Option("--rule", "--rules", metavar="LIST", help="By default rhz.")] = None,
    partitions: Annotated[
        list[str] | None, Option("--partition", "--partitions", metavar="LIST", help="blocks, metis, random.")
    ] = None,
    overlap: Annotated[str, Option(metavar="on|off|both", help="Exchange during interior work.")] = "on",
    schedule: flags.Schedule = None,
    dtype: Annotated[str | None, Option(metavar="TYPE", help="float32 or float64, for the state.")] = None,
    rounds: Annotated[int, Option(min=1, help="Rounds in one timing.")] = 20,
    warmup: Annotated[int, Option(min=1, help="Rounds before the first timing.")] = 3,
    repeats: Annotated[int, Option(min=1, help="Timings of each point.")] = 5,
    collect: Annotated[bool, Option("--collect", help="Time nothing: make the table of DIR's points.")] = False,
    predict: Annotated[list[str] | None, Option(metavar="LIST", help="Rank counts to predict.")] = None,
    latency: Annotated[float | None, Option(metavar="SECONDS", help="For --predict; else measured.")] = None,
    bandwidth: Annotated[float | None, Option(metavar="BYTES/S", help="Of one rank, likewise.")] = None,
    compute_rate: Annotated[float | None, Option(metavar="NODES/S", help="Of one rank, likewise.")] = None,
    force: Annotated[bool, Option("--force", help="Overwrite a finished study, or this job's points.")] = False,
    report: flags.Report = False,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Measure strong or weak scaling, and predict it further.

    Under a launcher and without --ranks, this adds the job's own rank count to DIR, for a later --collect.

    Example: relaxmpi scale --nodes-per-rank 1e6 --ranks 1,2,4 --rule rhz,trws --predict 1000 --out runs/weak
    """
    from relaxmpi.cli.console import conclude_study
    from relaxmpi.parallel.world import world_of
    from relaxmpi.studies import scaling
    from relaxmpi.studies.timing import Protocol, Series
    from relaxmpi.studies.workload import Workload

    world = world_of()

    def tell(text: str) -> None:
        if world.rank == 0 and not quiet:
            print(text, file=sys.stderr, flush=True)

    with world.together():
        forecast = scaling.Forecast([_count(w, "--predict") for w in _words(predict)], latency, bandwidth, compute_rate)
        counts = [_count(word, "--ranks") for word in _words(ranks)]
        if overlap not in _OVERLAPS:
            raise InputError(f"--overlap takes on, off or both, not {overlap!r}")
        if not collect:
            path = None if problem is None else str(problem.absolute())
            in_all = _count(nodes, "--nodes") if nodes else None
            per_rank = _count(nodes_per_rank, "--nodes-per-rank") if nodes_per_rank else None
            workload = Workload(path, in_all, per_rank, graph, labels, neighbors, seed)
            protocol = Protocol(workload, rounds, warmup, repeats, schedule, dtype)
    divisions: list[str | None] = [*_words(partitions)] or [None]
    choices = _words(rules) or ["rhz"], divisions, _OVERLAPS[overlap]
    lines = list(itertools.starmap(Series, itertools.product(*choices)))
    if not (collect or counts) and under_launcher():
        scaling.add_points(out, protocol, lines, force, world)
        tell(
            f"{out} has its points on {world.size} ranks; when all jobs are done: relaxmpi scale --collect --out {out}"
        )
        return
    if not collect:
        counts = counts or scaling.default_ranks(world)
        scaling.take_study(
            out.absolute(), protocol, lines, counts, force, lambda count: tell(f"timing on {count} ranks")
        )

    def conclude() -> None:
        scaling.collect_scaling(out, forecast, command=flags.command_line())
        conclude_study(out, report=report, json=json)

    world.on_root(conclude)
