"""What applications share: the ranks that they run on, and labels put into the user's terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World, world_of


def world_in(options: Mapping[str, Any]) -> World:
    """The ranks that `solve` will use for these options."""
    return world_of(options.get("comm"))


def with_labels(result: Result, rows: NDArray[Any]) -> Result:
    """The same result with other values in this rank's piece of the labels."""
    piece = replace(result.pieces["labels"](), rows=rows)
    return replace(result, pieces=result.pieces | {"labels": partial(replace, piece)})
