"""Charts of results, for the page and for notebooks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxmpi.model.result import Result
from relaxmpi.report.facts import title
from relaxmpi.report.style import literal, style
from relaxmpi.report.subjects import subjects_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Runs = Mapping[str, Result]
_POINTS = 1000
_BARS = 32
_UNCHARTED = ("round", "seconds", "bytes", "messages", "lower_bound")


def _series(result: Result, name: str) -> tuple[Any, Any]:
    values = np.asarray(result.history.get(name, ()))
    rounds = np.flatnonzero(np.isfinite(values)) if values.dtype.kind in "iuf" else np.zeros(0, int)
    if len(rounds) > _POINTS:  # dense at the start, where most happens
        places = np.union1d(
            np.geomspace(1, len(rounds), _POINTS // 2) - 1, np.linspace(0, len(rounds) - 1, _POINTS // 2)
        )
        rounds = rounds[np.unique(places.round().astype(int))]
    return (result.history["round"][rounds], values[rounds]) if len(rounds) else (rounds, rounds)


def charted(runs: Runs) -> list[str]:
    """The columns of the histories that vary, with the energy first, and without copies of an earlier one."""
    kept: dict[bytes, str] = {}
    for name in dict.fromkeys(["energy", "objective", *(name for run in runs.values() for name in run.history)]):
        columns = [_series(run, name)[1] for run in runs.values()]
        values = np.concatenate(columns).astype(np.float64)
        telling = not np.isin(values, (0, 1)).all() if name == "change" else len(np.unique(values)) > 1
        if name not in _UNCHARTED and max(map(len, columns)) > 1 and (telling or name == "energy"):
            kept.setdefault(values.tobytes(), name)
    return sorted(kept.values(), key=lambda name: name not in ("energy", "objective", "accuracy"))


def draw_history(axes: Axes, runs: Runs, name: str) -> None:
    """The energy comes with its lower bound."""
    from matplotlib.ticker import MaxNLocator

    drawn, later = [], []
    lines = {name: "-", "lower_bound": "--"} if name == "energy" else {name: "-"}
    for place, (label, run) in enumerate(runs.items()):
        for column, line in lines.items():
            rounds, values = _series(run, column)
            if name in ("flips", "change"):
                rounds, values = rounds[rounds > 0], values[rounds > 0]
            if len(rounds):
                text = title(column) if len(runs) == 1 else literal(label) + ", bound" * (line == "--")
                color = f"C{place + (len(runs) == 1 and line == '--')}"
                axes.plot(rounds, values, line, color=color, marker="." * (len(rounds) < 40), label=text)
                drawn.append(values)
                later.append(values[rounds > 0])
    everything, rest = np.concatenate(drawn or [[0.0]]), np.concatenate(later or [[0.0]])
    heading = {"flips": "Labels changed", "change": "Largest change"}.get(name, literal(title(name).capitalize()))
    positive = everything[everything > 0]
    if name in ("flips", "change") and positive.size and positive.max() > 100 * positive.min():
        axes.set_yscale("symlog", linthresh=positive.min(), linscale=0.5)
    elif len(rest) > 2 and 0 < 4 * np.ptp(rest) < np.ptp(everything):
        axes.set_ylim(rest.min() - np.ptp(rest) / 12, rest.max() + np.ptp(rest) / 12)
        heading += " (round 0 is off the scale)"
    axes.set(title=heading, xlabel="round")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(alpha=0.25)
    if len(drawn) > 1:
        axes.legend()


def draw_phases(axes: Axes, bars: Mapping[str, Mapping[str, float]]) -> None:
    """One bar of seconds by phase for each name."""
    names = list(bars)
    names = [names[place] for place in np.unique(np.linspace(0, len(names) - 1, _BARS).round().astype(int))]
    start = np.zeros(len(names))
    for phase in dict.fromkeys(phase for name in names for phase in bars[name]):
        seconds = np.array([bars[name].get(phase, 0.0) for name in names])
        axes.barh(range(len(names)), seconds, 0.7, start, label=literal(phase))
        start += seconds
    axes.set_yticks(range(len(names)), map(literal, names), size=9 if len(names) < 16 else 6)
    axes.set(title="Time by phase" + f", {len(names)} of {len(bars)}" * (len(names) < len(bars)), xlabel="seconds")
    axes.set_ylim(len(names) - 0.5 + (len(names) == 1), -0.5 - (len(names) == 1))
    axes.locator_params("x", nbins=6)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def seconds_by_rank(result: Result) -> dict[str, dict[str, float]]:
    return {f"rank {rank}": own["seconds"] for rank, own in enumerate(result.measurements.get("by_rank", ()))}


def draw_traffic(axes: Axes, result: Result) -> None:
    """Beyond 256 ranks, a cell sums a group of senders and a group of receivers."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    ranks = result.ranks
    group = -(-ranks // 256)
    sent = np.zeros((-(-ranks // group),) * 2)
    for sender, own in enumerate(result.measurements["by_rank"]):
        for receiver, count in own["bytes_to"].items():
            sent[sender // group, int(receiver) // group] += count
    edge = len(sent) * group - 0.5
    shown = axes.imshow(sent, "Blues", vmin=0, interpolation="nearest", extent=(-0.5, edge, edge, -0.5))
    axes.figure.colorbar(shown, ax=axes, format=EngFormatter("B"))
    axes.set(title="Bytes sent over the run", xlabel="to rank", ylabel="from rank")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True))


def _display_once(figure: Figure) -> None:
    """A notebook shows a cell's value, and then its open figures as well."""
    from matplotlib import pyplot

    del vars(figure)["_ipython_display_"]
    pyplot.close(figure)
    import_module("IPython.display").display(figure)


def _figure(count: int) -> tuple[Figure, list[Axes]]:
    from matplotlib import pyplot

    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = pyplot.figure(figsize=(4.4 * columns, 3.4 * rows), layout="constrained")
    if "inline" in pyplot.get_backend():
        vars(figure)["_ipython_display_"] = partial(_display_once, figure)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plot(result: Any, *others: Any) -> Figure:
    """A Matplotlib figure of a result: its input, its answer, and how it converged.

    Takes results or run folders. Several, or a list, or a dict by name, are compared side by side.
    """
    subjects = subjects_of((result, *others) if others else result)
    runs, pictures = {subject.name: subject.result for subject in subjects}, []
    for subject in subjects:
        panels = subject.panels()
        if len(runs) == 1:
            pictures = [(given.title, given) for given in panels.inputs()]
        if answer := panels.answer():
            pictures.append((answer.title if len(runs) == 1 else subject.name, answer))
    columns = charted(runs)[:2] or ["energy"] * (not pictures)
    with style():
        from matplotlib.patches import Patch

        figure, places = _figure(len(pictures) + len(columns))
        for axes, (name, panel) in zip(places, pictures, strict=False):
            axes.imshow(panel.pixels, interpolation="antialiased")
            axes.set(title=literal(name), xlabel=panel.note.replace("; ", "\n"), xticks=[], yticks=[], frame_on=False)
            if panel.legend:
                patches = [Patch(color=color, label=literal(label)) for label, color in panel.legend]
                axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
        for axes, name in zip(places[len(pictures) :], columns, strict=True):
            draw_history(axes, runs, name)
    return figure
