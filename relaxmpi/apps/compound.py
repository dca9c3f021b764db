"""The energies of Nanda and Panda (2012) as problems: bonds with a line field, and the constraint as hyperedges."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.apps.colors import Planes
from relaxmpi.apps.filters import blurred
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem

Table = NDArray[np.float64]
Weights = list[NDArray[np.float32]]  # of the bonds along rows, and of those down columns
COMPOUND_MODELS = ("plain", "compound", "literal", "constrained")
THRESHOLD = 0.5  # a difference above this, in units of noise, switches a line on
CONSTRAINT = 0.1  # the weight of the constrained model's penalty
_CONSTRAINED_CLASSES, _CONSTRAINED_PIXELS = 24, 1 << 22


def bond_tables(levels: Table, model: str) -> Table:
    """What alpha and beta multiply: (2, K, K), with rows for the left or upper pixel. `levels` is (K, 3)."""
    steps = levels[None] - levels[:, None]
    terms = [(steps, steps)]
    if model == "literal":
        terms.append((levels[None] - np.roll(levels, -1, axis=1)[:, None],) * 2)
    elif model != "plain":
        terms.append((steps, np.roll(steps, -1, axis=2)))
    one, other = np.concatenate(terms, axis=3)
    lines = np.maximum(abs(one), abs(other)) > THRESHOLD
    return np.array([np.where(lines, 0, one * other).sum(axis=2), lines.sum(axis=2)])


def squared_steps(plane: NDArray[np.float32], unit: float) -> Weights:
    """Of the blurred plane. A `unit` of its own size keeps the squares within float32."""
    smooth = blurred(plane, 1)
    smooth /= np.float32(unit)
    return [np.square(np.diff(smooth, axis=axis)) for axis in (1, 0)]


def bilevel_weights(planes: Planes) -> Weights:
    """A line costs 1 where the picture has no edge, 0.25 on a strong edge, and in between on a weak one."""
    unit = float(np.ptp(planes)) or 1
    steps = squared_steps(planes[0], unit)
    for plane in planes[1:]:
        steps = [total + more for total, more in zip(steps, squared_steps(plane, unit), strict=True)]
    largest = max(step.max(initial=0) for step in steps) or 1
    nearness = (np.exp(step / largest / -(0.2**2)) for step in steps)
    return [np.where(near > 0.91, 1, np.maximum(near, 0.25)) for near in nearness]


def _constraint_table(levels: Table, bond: Table, neighbors: int) -> Table:
    """By a pixel's neighbours' labels: the squared distance from their mean level to its own expected level."""
    around = np.ix_(*[range(len(levels))] * neighbors)
    costs = np.asarray(sum(bond[labels] for labels in around))
    chances = np.exp(costs.min(axis=-1, keepdims=True) - costs)
    chances /= chances.sum(axis=-1, keepdims=True)
    gaps = sum(levels[labels] for labels in around) / neighbors - np.einsum("...a,ak->...k", chances, levels)
    return np.asarray(np.square(gaps).sum(axis=-1))


def _constraints(shape: tuple[int, ...], levels: Table, bond: Table, weight: float) -> list[Any]:
    if min(shape) < 2 or shape[0] * shape[1] > _CONSTRAINED_PIXELS or len(levels) > _CONSTRAINED_CLASSES:
        raise InputError(
            f"the constrained model takes 2 x 2 to {_CONSTRAINED_PIXELS} pixels and up to {_CONSTRAINED_CLASSES}"
            f" classes, not {shape[0]} x {shape[1]} and {len(levels)}"
        )
    ids = np.pad(np.arange(shape[0] * shape[1]).reshape(shape), 1, constant_values=-1)
    around = np.stack([ids[:-2, 1:-1], ids[1:-1, :-2], ids[1:-1, 2:], ids[2:, 1:-1]], axis=-1).reshape(-1, 4)
    degrees, hyperedges = (around >= 0).sum(axis=1), []
    for degree in np.unique(degrees).tolist():
        centres = np.flatnonzero(degrees == degree)
        nodes = around[centres][around[centres] >= 0].reshape(-1, degree)
        table = weight * _constraint_table(levels, bond, degree)
        if degree == 2:  # a hyperedge needs three nodes, so the corner itself joins, to no effect
            nodes, table = np.column_stack([centres, nodes]), np.broadcast_to(table, (len(levels), *table.shape))
        hyperedges.append((nodes, table))
    return hyperedges


def compound_problem(
    shape: tuple[int, ...],
    unary: Any,
    levels: ArrayLike,
    alpha: float,
    beta: float,
    *,
    model: str = "plain",
    line_weights: Weights | None = None,
    constraint: float = CONSTRAINT,
) -> Problem:
    """`levels` is each class's mean colour over the noise, (K, 3). `line_weights` scales beta bond by bond."""
    if model not in COMPOUND_MODELS:
        raise InputError(f"model must be one of {', '.join(COMPOUND_MODELS)}, not {model!r}")
    means = np.asarray(levels, np.float64)
    hyperedges = []
    if model == "constrained":
        squares, lines = bond_tables(means, "plain")
        hyperedges = _constraints(shape, means, alpha * squares + beta * lines, constraint)
    squares, lines = bond_tables(means, model)
    if line_weights is None:
        return Problem.from_costs(Lattice(shape), unary, alpha * squares + beta * lines, hyperedges=hyperedges)
    # Only the lines are weighted, so each bond is two edges.
    lattice, one = Lattice(shape, [(0, 1), (1, 0)] * 2), np.float32(1)
    tables = [alpha * squares] * 2 + [beta * lines] * 2
    return Problem.from_costs(lattice, unary, tables, [one, one, *line_weights], hyperedges=hyperedges)
