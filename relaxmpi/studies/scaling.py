"""Strong and weak scaling: takes points into a folder, here or in batch jobs, and collects them."""

from __future__ import annotations

import hashlib
import itertools
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.sheets import write_csv
from relaxmpi.model.storage import plain, read_json, saved_at, write_json
from relaxmpi.parallel.hosts import usable_cores
from relaxmpi.parallel.launch import call_on_ranks
from relaxmpi.parallel.probe import Link
from relaxmpi.parallel.subset import on_first_ranks
from relaxmpi.parallel.world import World, world_of
from relaxmpi.report.study import STUDY_FILE, check_no_study, write_study
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.solve import check_ranks
from relaxmpi.studies import speedup
from relaxmpi.studies.calibration import Processor
from relaxmpi.studies.prediction import predict
from relaxmpi.studies.rule_names import full_name
from relaxmpi.studies.speedup import SERIES, Row
from relaxmpi.studies.timing import Point, Protocol, Series, time_point
from relaxmpi.studies.workload import Workload

__all__ = ["Forecast", "collect_scaling", "scale"]


@dataclass(frozen=True)
class Forecast:
    """Rank counts to predict. A rate that is not given comes from the study's own points."""

    ranks: Sequence[int] = ()
    latency: float | None = None
    bandwidth: float | None = None
    compute_rate: float | None = None

    def __post_init__(self) -> None:
        Link(self.latency or 0.0, 1.0 if self.bandwidth is None else self.bandwidth)  # refuses bad rates early
        for count in self.ranks:
            check_ranks(count, World())

    def link(self, points: list[Point]) -> Link:
        given = {name: value for name in ("latency", "bandwidth") if (value := getattr(self, name)) is not None}
        if len(given) == 2:
            return Link(**given)
        probed = [point for point in points if point["link"]]
        if not probed:
            raise InputError(
                "a prediction needs a latency and a bandwidth, or a point on 2 or more cores to measure them"
            )
        return Link(**max(probed, key=lambda point: point["ranks"])["link"] | given)


def _point_file(out: Path, series: Series, ranks: int) -> Path:
    rule = series.rule if isinstance(series.rule, str) else full_name(find(series.rule))
    name = hashlib.sha256(json.dumps(plain([rule, *series[1:]])).encode()).hexdigest()[:12]
    return out / "points" / f"{name}-{ranks}.json"


def _stored_points(out: Path) -> list[Point]:
    return [read_json(path) for path in sorted((out / "points").glob("*.json"))]


def _check_protocol(out: Path, protocol: dict[str, Any], points: list[Point]) -> None:
    def flat(described: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in (described | described["workload"]).items() if name != "workload"}

    for stored in (flat(point["protocol"]) for point in points):
        for name, value in flat(protocol).items():
            if stored.get(name) != value:
                raise InputError(
                    f"{out} has points with {name} {stored.get(name)}, which cannot be compared with {value}: use"
                    " another folder"
                )


def add_points(out: Path, protocol: Protocol, lines: list[Series], force: bool, world: World | None = None) -> None:
    """Collective. A point that the folder has is kept unless `force`, so a study that was cut off goes on."""
    world = world or world_of()
    world.on_root(lambda: _check_protocol(out, asdict(protocol), _stored_points(out)))
    world.on_root(lambda: (out / "points").mkdir(parents=True, exist_ok=True))
    for series in lines:
        path = _point_file(out, series, world.size)
        if force or not world.on_root(path.exists):
            point = time_point(protocol, series, world)
            world.on_root(partial(write_json, path, point))


def _predicted(point: Point, baseline: Row, ranks: int, rule: Any, link: Link, compute_rate: float | None) -> Row:
    protocol = Protocol(**point["protocol"] | {"workload": Workload(**point["protocol"]["workload"])})
    problem, rule, options = protocol.case(Series(rule, point["partition"], point["overlap"]), ranks)
    working = baseline["seconds_per_round"] - baseline["exchange_seconds"] - baseline["wait_seconds"]
    measured = Processor(baseline["nodes"] / baseline["ranks"] / working)
    costs = predict(problem, rule, ranks, link, compute_rate=compute_rate or measured, **options)
    row = {"source": "predicted", "ranks": ranks, "oversubscribed": False, "nodes": problem.num_nodes}
    return row | {name: point[name] for name in SERIES} | {n.removeprefix("predicted_"): v for n, v in costs.items()}


def collect_scaling(
    out: str | PathLike[str], forecast: Forecast | None = None, *, rules: Sequence[Any] = (), **details: Any
) -> list[Row]:
    """On one rank. Writes the table and plots of the points in a folder, and returns the table.

    `rules` are those of the study that have no name to find them by; only a prediction needs them.
    """
    out, forecast = Path(out), forecast or Forecast()
    points = sorted(_stored_points(out), key=lambda point: (*(str(point[name]) for name in SERIES), point["ranks"]))
    if not points:
        raise InputError(f"{out} has no points of a scaling study")
    _check_protocol(out, points[0]["protocol"], points)
    workload, link = Workload(**points[0]["protocol"]["workload"]), forecast.link(points) if forecast.ranks else None
    named = {full_name(find(rule)): rule for rule in rules if not isinstance(rule, str)}
    first_of_rule: dict[str, Point] = {}
    lines = []
    for _, (first, *others) in itertools.groupby(points, lambda point: [point[name] for name in SERIES]):
        rows = [speedup.measured_row(point) for point in (first, *others)]
        if not workload.weak:
            reference = first_of_rule.setdefault(first["rule"], first)["bits"]
            rows = [row | {"same_bits": p["bits"] == reference} for row, p in zip(rows, (first, *others), strict=True)]
        if link is not None:
            rule = named.get(first["asked"], first["asked"])
            rows += [
                _predicted(first, rows[0], n, rule, link, forecast.compute_rate) for n in sorted({*forecast.ranks})
            ]
        lines.append([speedup.compared(row, rows[0], workload.weak) for row in rows])
    table, raw = [row for rows in lines for row in rows], list(speedup.raw_rows(points))
    write_csv(out / "times.csv", raw[0], (row.values() for row in raw))
    title = f"{'Weak' if workload.weak else 'Strong'} scaling: {workload}"
    details |= {name: value for name, value in points[0]["protocol"].items() if name != "workload" and value}
    details |= {} if link is None else {f"assumed_{name}": value for name, value in asdict(link).items()}
    write_study(out, "scaling", title, table, speedup.plots(lines, workload.weak), table="scaling.csv", **details)
    if differing := [row for row in table if row.get("same_bits") is False]:
        raise InputError(
            f"{out}: rule {differing[0]['rule']} ended with other bits on {differing[0]['ranks']} ranks than on"
            f" {first_of_rule[differing[0]['rule']]['ranks']}: the jobs did not run the same problem, rule and version"
        )
    return table


def take_study(
    out: Path, protocol: Protocol, lines: list[Series], ranks: Sequence[int], force: bool, tell: Callable[[int], None]
) -> None:
    """Collective. Under a launcher each count takes the job's first ranks; otherwise its ranks are started here."""
    world = world_of()
    with world.together():
        for count in ranks:
            check_ranks(count, World())
            if 1 < world.size < count:
                raise InputError(f"the study goes up to {count} ranks, but the launcher has started {world.size}")
        if world.rank == 0:
            check_no_study(out, force)
            for series in lines:
                protocol.case(series, min(ranks))  # refuses a bad rule or problem before anything is removed
            for stale in (out / STUDY_FILE, *(out / "points").glob("*.json")) if force else ():
                stale.unlink(missing_ok=True)
    for count in sorted({*ranks}):
        tell(count)
        if world.size > 1 or count == 1:
            on_first_ranks(world, count, partial(add_points, out, protocol, lines, False))
        else:
            unloaded = replace(protocol, workload=replace(protocol.workload))  # each rank opens the problem itself
            call_on_ranks(count, add_points, out, unloaded, lines, False)


def default_ranks(world: World) -> list[int]:
    most = world.size if world.size > 1 else usable_cores()
    return sorted({most, *(1 << power for power in range(most.bit_length()))})


def scale(
    problem: Problem | str | PathLike[str] | None = None,
    *,
    ranks: Sequence[int] | None = None,
    rules: Sequence[Any] = ("rhz",),
    partitions: Sequence[str | None] = (None,),
    overlap: Sequence[bool] = (True,),
    rounds: int = 20,
    warmup: int = 3,
    repeats: int = 5,
    schedule: str | None = None,
    dtype: str | None = None,
    forecast: Forecast | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    **generated: Any,
) -> list[Row]:
    """Time rounds on several rank counts, and return one row for each point. Under mpirun, every rank calls this.

    problem: for strong scaling. Or generate one: `nodes` for strong scaling or `nodes_per_rank` for weak, with
        `graph` ("lattice", "lattice3d", "geometric" or "power-law"), `labels`, `neighbors` and `seed`.
    ranks: by default the powers of two up to the cores at hand.
    rules, partitions, overlap: every combination is timed.
    rounds, warmup, repeats: the rounds in one timing, the rounds before the first, and the number of timings.
    forecast: further rank counts, whose rows are predicted.
    out: a folder for the table, the raw times and the plots.
    """
    world = world_of()
    with tempfile.TemporaryDirectory(prefix="relaxmpi-") as scratch:
        with world.together():
            if world.size > 1 and out is None:
                raise InputError("under a launcher, scale needs out=, a folder that all ranks can reach")
        folder = Path(out or scratch).absolute()
        if isinstance(problem, Problem) and problem not in saved_at:
            with world.together():
                if world.rank == 0:
                    check_no_study(folder, force)
                    problem.save(folder / "problem")
        path = saved_at.get(problem, folder / "problem") if isinstance(problem, Problem) else problem
        with world.together():
            workload = Workload(None if path is None else str(Path(path).absolute()), **generated)
            protocol = Protocol(workload, rounds, warmup, repeats, schedule, dtype)
        lines = list(itertools.starmap(Series, itertools.product(rules, partitions, overlap)))
        take_study(folder, protocol, lines, ranks or default_ranks(world), force, lambda _: None)
        return world.on_root(lambda: collect_scaling(folder, forecast, rules=rules))
