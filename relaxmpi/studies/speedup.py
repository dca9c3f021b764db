"""The tables and plots of a scaling study."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from relaxmpi.report.study import Drawing, Lines
from relaxmpi.report.style import literal
from relaxmpi.studies.timing import PHASES, Point

Row = dict[str, Any]
SERIES = ("rule", "partition", "overlap")


def measured_row(point: Point) -> Row:
    """A repeat takes as long as its slowest rank. Phases are means over the ranks in the median repeat."""
    rounds = point["protocol"]["rounds"]
    by_name = {
        name: np.array([[repeat[name] for repeat in rank["repeats"]] for rank in point["by_rank"]]) / rounds
        for name in ("total", *PHASES, "bytes", "messages")
    }
    totals = by_name["total"].max(axis=0)
    median = {name: values[:, np.argsort(totals)[(len(totals) - 1) // 2]] for name, values in by_name.items()}
    return {
        "source": "measured",
        **{name: point[name] for name in (*SERIES, "ranks", "oversubscribed")},
        "seconds_per_round": float(median["total"].max()),
        "imbalance": float(median["compute"].max() / median["compute"].mean()),
        "bytes_per_round": round(median["bytes"].sum()),
        "messages_per_round": round(median["messages"].sum()),
        **{f"{phase}_seconds": float(median[phase].mean()) for phase in PHASES},
        "fastest_repeat": float(totals.min()),
        "slowest_repeat": float(totals.max()),
        "setup_seconds": max(rank["setup_seconds"] for rank in point["by_rank"]),
        "nodes": point["nodes"],
        "hosts": len({rank["host"] for rank in point["by_rank"]}),
    }


def compared(row: Row, baseline: Row, weak: bool) -> Row:
    """Speed-up is in nodes a second, so in a weak study it is the scaled one."""
    speedup = row["nodes"] / baseline["nodes"] * baseline["seconds_per_round"] / row["seconds_per_round"]
    factor = row["ranks"] / baseline["ranks"]
    serial = None if weak or factor <= 1 else (1 / speedup - 1 / factor) / (1 - 1 / factor)
    first = {name: row[name] for name in ("source", *SERIES, "ranks", "oversubscribed", "seconds_per_round")}
    figures = {"speedup": speedup, "efficiency": speedup / factor, "karp_flatt": serial}
    return first | figures | row | {"baseline_ranks": baseline["ranks"]}


def raw_rows(points: list[Point]) -> Iterator[Row]:
    for point in points:
        for number, rank in enumerate(point["by_rank"]):
            place = {"rank": number, "host": rank["host"], "cores": " ".join(map(str, rank["cores"]))}
            for repeat, values in enumerate(rank["repeats"]):
                named = {name if name in ("bytes", "messages") else f"{name}_seconds": v for name, v in values.items()}
                counts = {"repeat": repeat, "rounds": point["protocol"]["rounds"]}
                yield {name: point[name] for name in (*SERIES, "ranks")} | place | counts | named


def _draw_phases(rows: list[Row], axes: Any) -> None:
    bottom = np.zeros(len(rows))
    for phase in PHASES:
        share = np.array([row[f"{phase}_seconds"] / sum(row[f"{p}_seconds"] for p in PHASES) for row in rows])
        bars = axes.bar(range(len(rows)), share, bottom=bottom, label=phase)
        for bar, row in zip(bars, rows, strict=True):
            bar.set_alpha(0.45 if row["source"] == "predicted" else 1)
        bottom += share
    notes = [
        "\npredicted" if row["source"] == "predicted" else "\nshared cores" * row["oversubscribed"] for row in rows
    ]
    axes.set_xticks(range(len(rows)), [f"{row['ranks']}{note}" for row, note in zip(rows, notes, strict=True)], size=6)
    series = f"{rows[0]['rule']}, {rows[0]['partition']}{'' if rows[0]['overlap'] else ', no overlap'}"
    axes.set(title=literal(f"Time by phase: {series}", 70), xlabel="ranks", ylabel="share of a round")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def plots(lines: list[list[Row]], weak: bool) -> list[Lines | Drawing]:
    against = partial(Lines, "ranks", by=("source", *SERIES), log_x=True, hollow="oversubscribed")
    baselines = {row["baseline_ranks"] for rows in lines for row in rows}
    ideal = (lambda ranks: ranks / min(baselines)) if len(baselines) == 1 else None
    return [
        against("speedup", title="Scaled speed-up" if weak else "Speed-up", log_y=True, ideal=ideal),
        against("efficiency", title="Efficiency", ideal=lambda _: 1),
        against("seconds_per_round", title="Time of a round", log_y=True),
        against("karp_flatt", title="Serial fraction (Karp-Flatt)"),
        against("imbalance", title="Slowest rank's compute time over the mean"),
        against("bytes_per_round", title="Halo bytes of all ranks", log_y=True),
        *(Drawing(f"phases-{number}", partial(_draw_phases, rows)) for number, rows in enumerate(lines, 1)),
    ]
