"""Weighted constraint problems in toulbar2's wcsp format, with cost functions given as tables."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.factors import MAX_ORDER, Factors, Words
from relaxmpi.model.problem import Problem


def read_wcsp(path: Path) -> Problem:
    """A cost of `top` or more forbids."""
    words = Words(path)
    words.take(1, "the problem's name")
    num_nodes, _ = words.integer("the number of variables", 1), words.integer("the largest domain size")
    count, top = words.integer("the number of cost functions"), float(words.reals(1, "the upper bound")[0])
    factors = Factors(words, num_nodes)
    shared: list[NDArray[Any]] = []
    for number in range(count):
        what = f"cost function {number}"
        order = words.integer(f"the arity of {what}", -MAX_ORDER, MAX_ORDER)
        nodes = factors.scope(abs(order), what)
        table = _table(words, factors.shape(nodes), shared, what)
        if order < 0:
            shared.append(table)
        factors.add(nodes, table)
    words.finish()
    factors.tables = {nodes: np.where(table >= top, math.inf, table) for nodes, table in factors.tables.items()}
    problem = factors.problem()
    problem.notes["model"] = f"wcsp, {num_nodes} variables, {count} cost functions, top {top:.17g}"
    return problem


def _table(words: Words, shape: tuple[int, ...], shared: list[NDArray[Any]], what: str) -> NDArray[Any]:
    """A default cost and its exceptions; or, after a negative count, an earlier table that was marked as shared."""
    if (default := words.reals(1, f"the default cost of {what}", -1)[0]) < 0:
        raise words.error(f"{what} is given by a keyword, but only tables are read")
    count = words.integer(f"the number of tuples of {what}", -len(shared))
    if count < 0:
        if shared[-count - 1].shape != shape:
            raise words.error(f"{what} reuses a table of shape {shared[-count - 1].shape}, but needs {shape}")
        return shared[-count - 1]
    width = len(shape) + 1
    rows = words.reals(count * width, f"the list of tuples of {what}").reshape(count, width)
    labels, table = rows[:, :-1], np.full(shape, default)
    if (wrong := np.argwhere((labels >= shape) | (labels % 1 != 0))).size:
        row, place = wrong[0].tolist()
        cause = f"{what} has the value {labels[row, place]:g} for a variable whose values are 0 to {shape[place] - 1}"
        raise words.error(cause, (count - row) * width - place)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    table.reshape(-1)[(labels @ strides).astype(np.int64)] = rows[:, -1]
    return table
