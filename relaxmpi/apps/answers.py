"""What applications share: the ranks that they run on, and labels put into the user's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.history import is_small
from relaxmpi.engine.options import Options
from relaxmpi.model.checks import real_array
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World, world_of


def world_in(options: Mapping[str, Any]) -> World:
    """The ranks that `solve` will use for these options."""
    return world_of(options.get("comm"))


def seed_in(options: Mapping[str, Any]) -> int:
    """The seed that `solve` will use, checked as it checks it."""
    return Options(seed=options.get("seed", 0)).seed


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()  # finds NumPy's, which takes milliseconds


def one_thread() -> Any:
    """A context in which the bits of NumPy's products do not depend on the cores."""
    return _thread_pools().limit(limits=1)


def prompt_tests(problem: Problem) -> int | None:
    """A `measure_every` for rules that reach their fixed point long before the round 32 at which it would be seen."""
    return None if is_small(problem.num_nodes * problem.num_labels) else 8


def with_own_labels(result: Result, rows: NDArray[Any]) -> Result:
    """The same result with other values in this rank's piece of the labels, in the order of that piece."""
    piece = replace(result.pieces["labels"](), rows=rows)
    return replace(result, pieces=result.pieces | {"labels": partial(replace, piece)})


def positions_in(classes: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int16]:
    """The place of each value among the classes, or -1."""
    if values.dtype == np.uint8 and values.size > 256:
        return np.asarray(positions_in(classes, np.arange(256, dtype=np.uint8))[values])
    order = np.argsort(classes)
    places = order.astype(np.int16)[np.searchsorted(classes[order][:-1], values)]
    return np.where(classes[places] == values, places, np.int16(-1))


def smallest_type(values: Sequence[Any]) -> np.dtype[Any]:
    """The narrowest integer type that holds them all. It is signed only if one is negative."""
    low, high = min(values), max(values)
    return np.min_scalar_type(high if low >= 0 else min(low, -high - 1))


def in_label_numbers(options: Mapping[str, Any], classes: NDArray[Any]) -> dict[str, Any]:
    """The options of `solve`, where `truth` and `init` hold the user's class values. Any other value is unknown."""
    numbered, init = dict(options), options.get("init")
    if isinstance(init, Result):
        rows = positions_in(classes, init.pieces["labels"]().rows)
        numbered["init"] = with_own_labels(init, np.maximum(rows, 0))
    for name, unknown in (("init", 0), ("truth", -1)):
        if not isinstance(options.get(name), Result | Mapping | None):
            numbered[name] = np.maximum(positions_in(classes, real_array(options[name], name)), unknown)
    return numbered
