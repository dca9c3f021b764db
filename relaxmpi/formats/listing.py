"""The edges of a graph file as they are listed, and the simple graph that they make."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.repeats import merged
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph

MAX_UNLISTED_NODES = 1 << 20  # that a header may declare beyond what the edges could touch
_WHOLES = re.compile("(?:(?:0|-?[1-9][0-9]{0,17})\\0)*+")
_WHOLE_AS_REAL = re.compile(r"(0|[1-9][0-9]{0,14})(\.0+)?|[0-9](\.[0-9]+)?[eE]\+(0[0-9]|1[0-4])")


class Fault(Exception):
    """What is wrong with a file. `faults_of` adds the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause, self.line = cause, line


@contextmanager
def faults_of(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise InputError(f"{path}{f', line {fault.line}' if fault.line else ''}: {fault.cause}") from None


@dataclass
class Listing:
    pairs: NDArray[np.int64]  # positions in `names`
    names: Sequence[Hashable] | NDArray[np.int64]
    weights: NDArray[np.float64] | None = None
    node_data: dict[str, list[Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    oriented: bool = True
    mirrored: bool = False  # the format lists each edge at both ends, which is no repeat


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def natural_names(words: Sequence[str]) -> list[Any]:
    """Numbers if every word is a whole number, even as 3.0; otherwise the words, so that 007 is not 7."""
    joined = "\0".join([*words, ""])
    if _WHOLES.fullmatch(joined) and joined.count("\0") == len(words):
        return list(map(int, words))
    if all(map(is_whole, words)):
        return [int(float(unicodedata.normalize("NFKC", word))) for word in words]
    if joined.isascii():
        return list(words)
    return [word if word.isascii() else unicodedata.normalize("NFC", word).replace("\xa0", " ") for word in words]


def is_whole(word: str) -> bool:
    word = unicodedata.normalize("NFKC", word)
    return bool(_WHOLE_AS_REAL.fullmatch(word)) and float(word).is_integer()


def declared_names(count: int, edges: int, line: int, first: int = 1) -> range:
    if count > 2 * edges + MAX_UNLISTED_NODES:
        limit = f"the limit is {MAX_UNLISTED_NODES} nodes on no edge"
        raise Fault(f"the header declares {count} nodes for {counted(edges, 'edge')}, but {limit}", line)
    return range(first, first + count)


def check_count(declared: int, found: int, things: str, line: int) -> None:
    if declared != found:
        hint = ": it may be cut off" if found < declared else ""
        raise Fault(f"the header declares {declared} {things}, but the file has {found}{hint}", line)


class FileGraph(Graph):
    """A graph with what else its file held. Each pair of nodes is joined once, as it was first listed.

    `weights` has a value per row of `edges()`, or is None. `node_data` has a list per node attribute. `repeats` and
    `self_loops` count the entries that were merged and left out, and `notes` says so in words.
    """

    def __init__(self, listing: Listing, repeats: str = "mean") -> None:
        """It takes over the listing's arrays, which the reader has checked."""
        pairs, weights, self.self_loops, differing = merged(listing.pairs, len(listing.names), listing.weights, repeats)
        if weights is not None and listing.mirrored and repeats == "sum":
            weights /= 2
        if len(pairs) < len(listing.pairs) and weights is not None and not np.isfinite(weights).all():
            raise Fault("the weights of a repeated edge are too large to add up")
        pairs.flags.writeable = False
        self._edges, self.shape, self._names = pairs, (len(listing.names),), listing.names
        self.oriented, self.node_data = listing.oriented, listing.node_data
        self.weights: NDArray[np.float64] | None = weights
        self.repeats = (len(listing.pairs) - self.self_loops) // (1 + listing.mirrored) - len(pairs)
        self.notes = [f"{counted(self.repeats, 'repeated edge')} merged"] if self.repeats else []
        if differing:
            self.notes.append(f"the {repeats} taken for {counted(differing, 'edge')} with differing weights")
        if self.self_loops:
            self.notes.append(f"{counted(self.self_loops, 'self-loop')} left out")
        self.notes += listing.notes

    @cached_property
    def names(self) -> list[Hashable] | None:  # type: ignore[override]
        """Numbers become a list only if it is asked for."""
        if isinstance(self._names, np.ndarray):
            return list(self._names.tolist())
        return None if self._names == range(self.num_nodes) else list(self._names)

    def describe(self) -> str:
        edges = counted(self.num_edges, "edge" if self.weights is None else "weighted edge")
        return "; ".join([f"{counted(self.num_nodes, 'node')}, {edges}", *self.notes])

    def __repr__(self) -> str:
        return f"Graph({self.describe()})"
