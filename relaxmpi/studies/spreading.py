"""The influence study: one node's data are changed, and the difference is followed by round and by hop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.machine import Hardware
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.deal import linked_graph
from relaxmpi.parallel.world import world_of
from relaxmpi.report.study import Drawing, check_no_study, write_study
from relaxmpi.solvers.solve import steps
from relaxmpi.studies.nodes import node_id

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["influence"]
_MOST_ROUNDS = 2000
_FAINT = 0.01  # the probability of the other labels, beside the one that a disturbed node favours


@dataclass
class Influence:
    """`largest` to `flipped` have a row per round from 1, and a column per hop from the disturbed node."""

    rule: str
    node: int
    label: int
    hops_per_round: int | None  # as the rule and schedule declare; None if they set no limit
    nodes: NDArray[Any]  # at each hop
    largest: NDArray[Any]  # difference in a state's entries; 1 between labels or sets
    mean: NDArray[Any]
    changed: NDArray[Any]  # nodes whose state differs
    flipped: NDArray[Any]  # nodes whose label differs
    arrival: NDArray[Any]  # the round in which each node first differed, or 0

    @property
    def farthest(self) -> NDArray[Any]:
        """By round, the last hop at which anything differs; -1 where nothing does."""
        return np.asarray(((self.changed > 0) * np.arange(1, len(self.nodes) + 1)).max(axis=1) - 1)

    def rows(self) -> Iterator[dict[str, Any]]:
        for number, farthest in enumerate(self.farthest.tolist()):
            for hop in range(max(farthest, 0) + 1):
                found = {
                    name: getattr(self, name)[number, hop].item() for name in ("changed", "flipped", "largest", "mean")
                }
                yield {"round": number + 1, "hop": hop, "nodes": int(self.nodes[hop]), **found}

    def draw_strength(self, axes: Axes) -> None:
        from matplotlib.colors import LogNorm
        from matplotlib.ticker import MaxNLocator

        rounds, hops = len(self.largest), min(len(self.nodes), int(self.farthest.max()) + 3)
        sizes = self.largest[:, :hops].T
        finite = sizes[(sizes > 0) & (sizes < math.inf)]
        top = float(finite.max()) if finite.size else 1.0
        scale = LogNorm(max(float(finite.min(initial=top / 10)), top * 1e-12), top, clip=True)
        edges = np.arange(rounds + 1) + 0.5, np.arange(hops + 1) - 0.5
        shown = axes.pcolormesh(*edges, np.ma.masked_equal(sizes.clip(0, top), 0), norm=scale, cmap="viridis")
        axes.figure.colorbar(shown, ax=axes, label="largest difference in the state")
        if self.hops_per_round is not None:
            limit = np.arange(1, rounds + 1) * self.hops_per_round + 0.5
            axes.stairs(limit, edges[0], baseline=None, color="crimson", label="the declared reach")
            axes.legend(loc="upper right", frameon=True)
        axes.set(title="How strongly the disturbance spreads", xlabel="round", ylabel="hops", ylim=(-0.5, hops - 0.5))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(8, integer=True))

    def draw_extent(self, axes: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        rounds = np.arange(1, len(self.changed) + 1)
        for counts, name in ((self.changed, "state differs"), (self.flipped, "label differs")):
            axes.plot(rounds, counts.sum(axis=1), marker=".", label=name)
        axes.set(title="How many nodes it reaches", xlabel="round", ylabel="nodes", yscale="symlog", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.legend()

    def draw_arrival(self, axes: Axes) -> None:
        """On a 2-D lattice."""
        from matplotlib.ticker import MaxNLocator

        places = np.argwhere(self.arrival)
        low, high = np.maximum(places.min(axis=0) - 2, 0), np.minimum(places.max(axis=0) + 3, self.arrival.shape)
        rounds = np.ma.masked_equal(self.arrival[low[0] : high[0], low[1] : high[1]], 0)
        extent = low[1] - 0.5, high[1] - 0.5, high[0] - 0.5, low[0] - 0.5
        axes.figure.colorbar(
            axes.imshow(rounds, "viridis_r", extent=extent), ax=axes, label="round", ticks=MaxNLocator(integer=True)
        )
        axes.set(title="When each node first differs", xlabel="column", ylabel="row")

    def save(self, out: str | PathLike[str], *, force: bool = False, **details: Any) -> None:
        """Write a study folder. On one rank."""
        check_no_study(Path(out), force)
        plots = [Drawing("strength", self.draw_strength), Drawing("extent", self.draw_extent)]
        plots += [Drawing("arrival", self.draw_arrival)] * bool(self.arrival.ndim == 2 and self.arrival.any())
        details |= {name: getattr(self, name) for name in ("rule", "node", "label", "hops_per_round")}
        title, farthest = f"The influence of node {self.node} under {self.rule}", self.farthest
        write_study(Path(out), "influence", title, list(self.rows()), plots, farthest_by_round=farthest, **details)


def _least_liked(row: NDArray[Any], costs: bool) -> int:
    """Among the labels that a node allows, if it allows several. Of equals, the last."""
    dislike = row * (1.0 if costs else -1.0)
    allowed = row < math.inf if costs else row > 0
    if allowed.sum() > 1:
        dislike[~allowed] = -math.inf
    return len(row) - 1 - int(dislike[::-1].argmax())


def _disturbed(problem: Problem, node: int, label: Any) -> tuple[Problem, int]:
    """The node favours one label, as strongly as the problem's own values allow, so default word ranges stay."""
    unary = np.array(problem.unary, order="C")  # so that `row` is a view of it
    unary = unary.astype(np.float32) if problem.family == "probabilities" and unary.dtype.kind != "f" else unary
    row, costs = unary.reshape(-1, problem.num_labels)[node], problem.family == "costs"
    count = problem.num_labels if problem.label_counts is None else int(problem.label_counts.reshape(-1)[node])
    if label is None:
        label = _least_liked(row[:count], costs)
    elif problem.label_names is not None and label in problem.label_names:
        label = list(problem.label_names).index(label)
    elif isinstance(label, str) and label.isdecimal():
        label = int(label)
    if not isinstance(label, Integral) or not 0 <= int(label) < count:
        raise InputError(f"the disturbed node has labels 0 to {count - 1}, not {label!r}")
    if costs:
        finite = unary[unary < math.inf]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        row[row < math.inf], row[label] = high + (high == low), low
    else:
        high = unary.max()
        row[row > 0], row[label] = high * _FAINT * (problem.family == "probabilities"), high
    return problem.replace(unary=unary), int(label)


def _hops_from(problem: Problem, node: int) -> NDArray[Any]:
    """Nodes that cannot be reached are one hop past the last."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import dijkstra

    edges = linked_graph(problem).edges()
    links = coo_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (problem.num_nodes,) * 2)
    hops = dijkstra(links.tocsr(), directed=False, indices=node, unweighted=True)
    return np.asarray(np.nan_to_num(hops, posinf=hops[np.isfinite(hops)].max() + 1), np.int64)


def _differences(first: Result, second: Result) -> tuple[NDArray[Any], NDArray[Any]]:
    a, b = (result.state.reshape(result.labels.size, -1) for result in (first, second))
    differs = a != b
    sizes = np.abs(np.subtract(a, b, where=differs, out=np.zeros_like(a))) if a.dtype.kind == "f" else differs
    return sizes.max(axis=1).astype(np.float64), (first.labels != second.labels).reshape(-1)


def influence(
    problem: Problem, rule: Any = "auto", node: Any = None, *, label: Any = None, rounds: int = 20, **options: Any
) -> Influence:
    """Run a problem twice, once with `node` made to favour `label`, and compare the runs. Collective.

    node: a name, a number or lattice coordinates; by default the middle one.
    label: by default the one that the node's own data like least.
    options: those of `solve`, such as `hardware`, `schedule` and `seed`.
    """
    world = world_of(options.get("comm"))
    with world.together():
        if not isinstance(rounds, Integral) or not 1 <= rounds <= _MOST_ROUNDS:
            raise InputError(f"rounds must be a whole number from 1 to {_MOST_ROUNDS}, not {rounds!r}")
        if not isinstance(problem, Problem) or not problem.num_nodes:
            raise InputError("an influence study needs an rx.Problem with a node to disturb")
        middle = int(np.ravel_multi_index([size // 2 for size in problem.graph.shape], problem.graph.shape))
        node = middle if node is None else node_id(problem, node)
        other, label = _disturbed(problem, node, label)
        hops = _hops_from(problem, node)
    nodes, arrival, measured = np.bincount(hops), np.zeros(problem.num_nodes, np.int32), []
    options |= {"max_rounds": rounds, "tol": None, "gather": True}
    if getattr(rule, "name", rule) == "auto" and options.get("hardware") is None:
        options["hardware"] = Hardware()  # so that it chooses a rule with a reach
    with closing(steps(problem, rule, **options)) as plain, closing(steps(other, rule, **options)) as disturbed:
        for number, pair in enumerate(zip(plain, disturbed, strict=True), 1):
            if world.rank == 0:
                sizes, flipped = _differences(*pair)
                arrival[(arrival == 0) & (sizes > 0)] = number
                largest = np.zeros(len(nodes))
                np.maximum.at(largest, hops, sizes)
                sums = [np.bincount(hops, values, len(nodes)) for values in (sizes, sizes > 0, flipped)]
                measured.append([largest, sums[0] / nodes, sums[1].astype(np.int64), sums[2].astype(np.int64)])
    locality = pair[0].measurements["ullman"]["locality"]
    reach = locality["hops_per_round"] if locality["bounded"] else None

    def collected() -> Influence:
        largest, mean, changed, flipped = map(np.array, zip(*measured, strict=True))
        arrays = nodes, largest, mean, changed, flipped, arrival.reshape(problem.graph.shape)
        return Influence(pair[0].rule, node, label, reach, *arrays)

    return world.on_root(collected)
