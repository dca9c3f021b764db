"""The pictures of one result: its input, its answer, its rounds and its partition."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.result import Result
from relaxmpi.parallel.deal import linked_graph
from relaxmpi.report.pictures import class_colors, hex_color
from relaxmpi.report.replay import replay
from relaxmpi.report.sample import Sample
from relaxmpi.report.views import View, at_a_cut, field_view, view_of

_LEGEND = 12  # the most entries; longer lists show five, evenly spread


@dataclass
class Panel:
    title: str
    pixels: NDArray[np.uint8]
    note: str = ""
    legend: tuple[tuple[str, str], ...] = ()  # a name and its colour, as #rrggbb


def _legend(names: Any, colors: NDArray[np.uint8]) -> tuple[tuple[str, str], ...]:
    shown = np.unique(np.linspace(0, len(names) - 1, 5 if len(names) > _LEGEND else len(names)).round().astype(int))
    return tuple((str(names[place])[:40], hex_color(colors[place])) for place in shown)


class Panels:
    """Each is None where the result and the sample do not hold what it needs."""

    def __init__(self, result: Result, sample: Sample | None) -> None:
        self.result, self.sample = result, sample
        self._colors = class_colors(0)
        if sample is not None:
            pair = sample.problem.pair
            self._colors = class_colors(sample.problem.num_labels, pair.scope == "band" and len(pair.values) > 2)

    @cached_property
    def _view(self) -> View:
        """Of the sample."""
        assert self.sample is not None
        return view_of(self.sample.problem.graph if self.sample.field else linked_graph(self.sample.problem))

    def _of_sample(self, title: str, shown: NDArray[Any], note: str = "") -> Panel:
        assert self.sample is not None
        notes = (note, "" if self.sample.ids is None else self.sample.where, self._view.note)
        return Panel(title, self._view.picture(self._colors[shown]), "; ".join(filter(None, notes)))

    def _input(self) -> Panel | None:
        if self.sample is None:
            return None
        problem, ids = self.sample.problem, self._view.ids
        rows = problem.unary_source.read(ids.reshape(-1))
        best = rows.min(axis=-1) if problem.family == "costs" else rows.max(axis=-1)
        favoured = rows == best[:, None]
        ties = favoured.sum(axis=-1)
        unsure = ties > 1 if problem.family == "constraints" else ties == max(2, problem.num_labels)
        shown = np.where(unsure, -1, favoured.argmax(axis=-1)).reshape(ids.shape)
        return self._of_sample("Input", shown, "each node's own best label" + ", grey for none" * bool(unsure.any()))

    def answer(self) -> Panel | None:
        """An application may have put the labels in its user's terms: any values, and perhaps fewer of them."""
        labels, sample = self.result.labels, self.sample
        if labels is None or not labels.size or labels.dtype.kind not in "iub" or not 1 <= labels.ndim <= 3:
            return None
        by_node = sample is not None and labels.size == sample.nodes
        if sample is None or not by_node or sample.field:
            view = field_view(sample.field if sample and sample.field and by_node else labels.shape)
            shown, note = view.pick(labels).astype(np.int64), view.note
        else:
            view, note = self._view, self._view.note if sample.ids is None else sample.where
            shown = view.pick(labels if sample.ids is None else labels.reshape(-1)[sample.ids]).astype(np.int64)
        names: Any = sample and (sample.problem.label_names or range(sample.problem.num_labels))
        colors = self._colors
        if not names or shown.min() < 0 or shown.max() >= len(names):
            names, places = np.unique(shown, return_inverse=True)
            shown, colors = places.reshape(shown.shape), class_colors(len(names))
        return Panel("Answer", view.picture(colors[shown]), note, _legend(names, colors))

    def _final(self) -> NDArray[Any] | None:
        """The run's labels in the sample's view, unless an application has put them in other terms."""
        labels, sample = self.result.labels, self.sample
        if sample is None or labels is None or labels.size != sample.nodes or labels.dtype.kind not in "iu":
            return None
        ids = self._view.ids if sample.ids is None else sample.ids[self._view.ids]
        shown = View(ids).pick(labels)
        return shown if shown.min() >= 0 and shown.max() < sample.problem.num_labels else None

    def inputs(self) -> list[Panel]:
        """The input, and where that is a window of a field, the answer in the same window."""
        given, sample = self._input(), self.sample
        if given and sample and sample.field and sample.ids is not None and (final := self._final()) is not None:
            return [given, self._of_sample("Answer in that window", final)]
        return [given] if given else []

    def rounds(self, rule: Any = None) -> tuple[list[Panel], str]:
        if self.sample is None:
            return [], "The folder holds no problem to replay. Run with --report or --save-problem to see the rounds."
        replayed, view = replay(self.result, self.sample, rule), self._view
        frames = [
            Panel(f"Round {number}", view.picture(self._colors[view.pick(labels)]))
            for number, labels in replayed.frames.items()
        ]
        final = self._final() if frames else None
        if final is not None and not np.array_equal(final, view.pick(replayed.frames[max(replayed.frames)])):
            frames.append(Panel("The run's answer", view.picture(self._colors[final]), f"round {self.result.rounds}"))
        if frames:
            problem = self.sample.problem
            frames[-1].legend = _legend(problem.label_names or range(problem.num_labels), self._colors)
        return frames, replayed.caption + f" Shown: {view.note}." * bool(frames and view.note)

    def partition(self) -> Panel | None:
        sample, ranks = self.sample, self.result.ranks
        if sample is None or sample.owners is None:
            return None
        colors = class_colors(ranks) if ranks <= _LEGEND else _shuffled(ranks)
        legend = _legend([f"rank {rank}" for rank in range(ranks)], colors) if ranks <= _LEGEND else ()
        if sample.field:
            return Panel("Partition", colors[sample.owners], field_view(sample.field).note, legend)
        graph = linked_graph(sample.problem)
        view = view_of(graph, at_a_cut(graph, sample.owners))
        note = view.note if sample.ids is None else sample.where
        return Panel("Partition", view.picture(colors[view.pick(sample.owners)]), note, legend)


def _shuffled(count: int) -> NDArray[np.uint8]:
    """So that ranks next to each other differ in colour."""
    return np.random.default_rng(0).permutation(class_colors(count)[:-1])
