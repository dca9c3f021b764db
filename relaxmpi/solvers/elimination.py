"""Variable elimination: the number of solutions or the marginals of a partial k-tree."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.solvers.network import Network, Reals

Scope = tuple[int, ...]  # turns in the order of elimination, ascending
Factor = tuple[Scope, NDArray[Any]]


def _soft_minimum(costs: Reals, axis: Any) -> Reals:
    least = costs.min(axis=axis, keepdims=True)
    least[least == math.inf] = 0
    with np.errstate(divide="ignore"):
        return np.asarray((least - np.log(np.exp(least - costs).sum(axis=axis, keepdims=True))).squeeze(axis))


def _bucket_of(scope: Scope) -> int:
    return scope[0] if scope else -1


class Elimination:
    """Each factor waits in the bucket of its first node to go. The last bucket holds the constants."""

    def __init__(self, network: Network, sets: NDArray[Any], order: list[int]) -> None:
        self.sets, self.order = sets, order
        self.labels = [np.flatnonzero(row) for row in sets]
        self.sizes = [len(self.labels[node]) for node in order]
        turns = {node: turn for turn, node in enumerate(order)}
        given = [([node], network.unary[node, kept].astype(np.float64)) for node, kept in enumerate(self.labels)]
        given += [(s, network.table(f, [self.labels[node] for node in s])) for f, s in enumerate(network.scopes())]
        self.factors: list[Factor] = []
        for nodes, table in given:
            scope = [turns[node] for node in nodes if node in turns]
            table = table.reshape([self.sizes[turn] for turn in scope])
            self.factors.append((tuple(sorted(scope)), table.transpose(np.argsort(scope))))

    def _joined(self, bucket: list[Factor], join: np.ufunc) -> Factor:
        scope = tuple(sorted({turn for turns, _ in bucket for turn in turns}))
        joined = None
        for turns, table in sorted(bucket, key=lambda factor: factor[1].size):
            spread = table.reshape([self.sizes[turn] if turn in turns else 1 for turn in scope])
            joined = spread if joined is None else join(joined, spread)
        return scope, np.asarray(joined)

    def _forward(
        self, factors: list[Factor], join: np.ufunc, fold: Callable[[Any, int], Any]
    ) -> tuple[list[list[Factor]], list[Factor]]:
        """The filled buckets, and what each sent on."""
        buckets: list[list[Factor]] = [[] for _ in range(len(self.order) + 1)]
        for factor in factors:
            buckets[_bucket_of(factor[0])].append(factor)
        sent = []
        for bucket in buckets[:-1]:
            scope, table = self._joined(bucket, join)
            sent.append((scope[1:], np.asarray(fold(table, 0), table.dtype)))
            buckets[_bucket_of(scope[1:])].append(sent[-1])
        return buckets, sent

    def count(self) -> int:
        """How many labelings have a finite energy. Floats are exact below 2^53; beyond, Python's integers count."""

        def counted(dtype: type) -> Any:
            allowed: list[Factor] = [(s, np.array(t < math.inf, np.int64).astype(dtype)) for s, t in self.factors]
            return math.prod(table.item() for _, table in self._forward(allowed, np.multiply, np.sum)[0][-1])

        with np.errstate(over="ignore", invalid="ignore"):
            rough = counted(float)
        return int(rough if rough < 2**53 else counted(object))

    def marginals(self) -> tuple[Reals, float]:
        """Each label's probability under exp(-energy), and the logarithm of that weight's sum over labelings."""
        buckets, sent = self._forward(self.factors, np.add, _soft_minimum)
        log_sum = -math.fsum(table.item() for _, table in buckets[-1])
        if log_sum == -math.inf:
            return np.zeros(self.sets.shape), log_sum
        children: list[list[int]] = [[] for _ in buckets]
        for turn, (scope, _) in enumerate(sent):
            children[_bucket_of(scope)].append(turn)
        marginals = self.sets.astype(np.float64)
        for turn, node in reversed(list(enumerate(self.order))):
            scope, belief = self._joined(buckets[turn], np.add)
            buckets[turn].clear()
            own = _soft_minimum(belief, tuple(range(1, len(scope))))
            marginals[node, self.labels[node]] = np.exp(_soft_minimum(own, 0) - own)
            for child in children[turn]:
                shared, upward = sent[child]
                both = _soft_minimum(belief, tuple(axis for axis, t in enumerate(scope) if t not in shared))
                buckets[child].append((shared, both - np.where(upward < math.inf, upward, 0)))
        return marginals, log_sum
