"""Folds over a node's edges or hyperedges."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from relaxmpi.rules.loops import watched
from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import Code, Value
from relaxmpi.vector.ops import INFINITY, maximum, minimum
from relaxmpi.vector.scaled import scaled_product

Link = TypeVar("Link")


class Links(Generic[Link]):
    """Some of a node's edges or hyperedges. Folds take them in an order that the graph fixes."""

    def __init__(self, code: Code, links: Callable[[], Iterator[Link]], count: Callable[[], Value]) -> None:
        self._code, self._links, self._count = code, links, count

    def __iter__(self) -> Iterator[Link]:
        """For sending and recording. To carry a value from one edge to the next, use a fold."""
        return watched(self._links(), sys._getframe(1))

    def __len__(self) -> int:
        raise TypeError("a node's edges are not a list: use node.edges.count, or a fold such as node.edges.sum(...)")

    @property
    def count(self) -> Value:
        return self._count()

    def fold(self, combine: Callable[[Value, Value], Value], identity: Value, term: Callable[[Link], Value]) -> Value:
        fold = Fold(self._code, combine, identity)
        for link in self:
            fold.add(term(link))
        return fold.get()

    def sum(self, term: Callable[[Link], Value]) -> Value:
        return self.fold(operator.add, -0.0, term)

    def product(self, term: Callable[[Link], Value]) -> Value:
        return self.fold(operator.mul, 1.0, term)

    def scaled_product(self, term: Callable[[Link], Value], start: Value) -> Value:
        """`start` times the product of non-negative vectors, up to a factor that keeps it from underflowing."""
        return scaled_product(start, map(term, self))

    def min(self, term: Callable[[Link], Value]) -> Value:
        return self.fold(minimum, INFINITY, term)

    def max(self, term: Callable[[Link], Value]) -> Value:
        return self.fold(maximum, -INFINITY, term)

    def all(self, term: Callable[[Link], Value]) -> Value:
        """The intersection of sets, or the conjunction of booleans."""
        return self.fold(operator.and_, True, term)
