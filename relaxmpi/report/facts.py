"""A result in words, for the terminal, the page and notebooks."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence
from typing import Any

from relaxmpi.formats.listing import FileGraph, counted
from relaxmpi.model.result import Result
from relaxmpi.solvers.footprint import show_bytes

Table = dict[str, str]
UNLISTED = ("command", "pictures", "rounds_caption")  # details that the page uses in other ways
HARDWARE_COSTS = ("operations", "bits_moved", "cycles", "seconds", "joules")  # those that a summary shows


def in_words(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.10g}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, dict):
        return ", ".join(f"{title(name)} {in_words(item)}" for name, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(in_words, value[:24])) + f", and {len(value) - 24} more" * (len(value) > 24)
    return "" if value is None else str(value)


def title(name: Any) -> str:
    return str(name).replace("_", " ")


def table_of(values: dict[str, Any]) -> Table:
    return {title(name): text for name, value in values.items() if (text := in_words(value))}


def gap(result: Result) -> float | None:
    """How far above the optimum the energy can be, as a share of it."""
    if result.lower_bound is None or not 0 < abs(result.energy) < math.inf or math.isinf(result.lower_bound):
        return None
    return (result.energy - result.lower_bound) / abs(result.energy)


def phase_seconds(result: Result) -> dict[str, float]:
    """Of the slowest rank in each phase."""
    phases = result.measurements.get("time", {})
    return {name: phase["seconds"] for name, phase in phases.items() if isinstance(phase, dict) and "seconds" in phase}


def command_line(command: Sequence[Any], ranks: int = 1) -> str:
    """For a POSIX shell. It has -n where a launcher had set the ranks."""
    words = [str(word) for word in command]
    if words and ranks > 1 and not any(word.startswith(("-n", "--ranks")) for word in words):
        words += ["-n", str(ranks)]
    return shlex.join(words)


def _is_short(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and len(value) <= 12 else [value]
    return all(isinstance(item, str | int | float) for item in items)


def _accuracy(result: Result) -> float | None:
    """Against `truth`, if the history has the labeling that was returned. A plan's last stage may leave no row."""
    row, history = int(result.details.get("kept_round", -1)), result.history
    if "accuracy" not in history or history["energy"][row] != result.energy or math.isnan(history["accuracy"][row]):
        return None
    return float(history["accuracy"][row])


def facts(result: Result) -> Table:
    work = f"{counted(result.rounds, 'round')} on {counted(result.ranks, 'rank')}"
    lines = {"rule": f"{result.rule}, {work}, stop reason {result.stop_reason}"}
    if result.problem is not None and isinstance(result.problem.graph, FileGraph):
        lines["graph"] = result.problem.graph.describe()
    lines |= {"conversion": result.conversion or "", "energy": f"{result.energy:.10g}"}
    if result.lower_bound is not None:
        share = gap(result)
        lines["lower bound"] = f"{result.lower_bound:.10g}" + ("" if share is None else f" (gap {share:.3%})")
    lines |= {"verdict": result.verdict or "", "accuracy": in_words(_accuracy(result))}
    details = {name: value for name, value in result.details.items() if name not in UNLISTED}
    lines |= table_of({name: value for name, value in details.items() if _is_short(value)})
    if hardware := result.measurements.get("hardware"):
        lines["hardware"] = in_words(result.options.get("hardware")) or "ideal"
        cost = {name: value for name, value in hardware.get("cost", {}).items() if name in HARDWARE_COSTS}
        lines["hardware cost"] = in_words(cost | {"stale_links": hardware.get("stale_links") or None})
    phases = sorted(phase_seconds(result).items(), key=lambda phase: -phase[1])
    lines["time"] = ", ".join(
        f"{name} {seconds:.2f} s" for place, (name, seconds) in enumerate(phases) if seconds >= 0.005 or not place
    )
    if result.ranks > 1 and (locality := result.measurements.get("locality")):
        sent = f"{show_bytes(locality['bytes_per_round'])} in {counted(locality['messages_per_round'], 'message')}"
        imbalance = result.measurements["time"]["compute"]["imbalance"]
        lines["traffic"] = f"{counted(locality['cut_edges'], 'cut edge')}, {sent} a round; imbalance {imbalance:.2f}"
    return {name: text for name, text in lines.items() if text}
