"""The relaxation rules in NumPy and SciPy, with one plane per label: sums over labels are then sums of whole arrays.

As a script: RULE ROUNDS GRAPH.npz INITIAL.npy TABLE.npy FOLDER.
"""

import sys

import numpy as np

UNGUARDED_DEGREE = 8  # above it, a plain product underflows with ordinary tables


class GridPlanes:
    """A lattice with the nearest neighbours on each axis, by slices."""

    order = slice(None)

    def __init__(self, shape, periodic):
        self.shape, self.ports = (-1, *shape), []
        for axis in range(1, len(self.shape)):
            for pair in [np.s_[1:, :-1], np.s_[:1, -1:]][: 1 + bool(periodic)]:
                a, b = ((slice(None),) * axis + (part,) for part in pair)
                self.ports += [(a, b), (b, a)]
        self.share = 1 / self.summed(np.ones((1, np.prod(shape)), np.float32))[0]

    def view(self, p):
        return p.reshape(self.shape)

    def heard(self, values):
        return ((nodes, self.view(values)[neighbors]) for nodes, neighbors in self.ports)

    def summed(self, p):
        return folded(self, np.add, np.zeros_like(p), p)


class MeshPlanes:
    """Nodes are renumbered for locality and by falling degree, so that the k-th neighbours form one gather."""

    def __init__(self, edges, nodes):
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        def adjacency(ends):
            both = np.concatenate([ends, ends[:, ::-1]]).T.astype(np.int32)
            return csr_array((np.ones(both.shape[1], np.float32), both), (nodes, nodes))

        links = adjacency(edges)
        order = reverse_cuthill_mckee(links, True)
        self.order = order[np.argsort(-np.diff(links.indptr)[order], kind="stable")]
        self.links = adjacency(np.argsort(self.order)[edges])
        self.share = (1 / np.maximum(self.links.sum(axis=1), 1)).astype(np.float32)
        starts, degrees = self.links.indptr[:-1], np.diff(self.links.indptr)
        counts = np.searchsorted(-degrees, -np.arange(degrees.max()))
        self.ports = [self.links.indices[starts[:count] + k].astype(np.intp) for k, count in enumerate(counts)]

    def view(self, p):
        return p

    def heard(self, values):
        return ((np.s_[:, : len(column)], values.take(column, axis=1, mode="wrap")) for column in self.ports)

    def summed(self, p):
        return np.ascontiguousarray((self.links @ np.ascontiguousarray(p.T)).T)


def planes_of(shape, periodic=False, edges=None):
    return GridPlanes(shape, periodic) if edges is None else MeshPlanes(edges, shape[0])


def folded(planes, combine, into, values):
    view = planes.view(into)
    for nodes, heard in planes.heard(values):
        combine(view[nodes], heard, out=view[nodes])
    return into


def normalized(v):
    v *= 1 / v.sum(axis=0)
    return v


def projected(v):
    """Michelot's method on whole planes, which is faster here than sorting each node's labels."""
    level = np.maximum(v.max(axis=0) - 1, (v.sum(axis=0) - 1) / len(v))
    for _ in range(len(v)):
        above = np.maximum(v - level, 0)
        rise = (above.sum(axis=0) - 1) / np.add.reduce(above > 0, axis=0, dtype=np.min_scalar_type(len(v)))
        if rise.max() < 1e-6:
            break
        level += rise
    return above


def one_round(name, planes, p, table, first):
    """With the rule's default parameters and the `first` state. The table is symmetric, or its own reverse."""
    if name == "fuzzy":
        best = np.minimum(table[:, :1], p[0])
        for b in range(1, len(p)):
            np.maximum(best, np.minimum(table[:, b : b + 1], p[b]), out=best)
        return folded(planes, np.minimum, p.copy(), best)
    if name == "product" and len(planes.ports) <= UNGUARDED_DEGREE:
        return normalized(folded(planes, np.multiply, p.copy(), table @ p))
    if name in ("product", "guarded product"):
        logs = folded(planes, np.add, np.log(p), np.log(table @ p))
        logs -= logs.max(axis=0)
        return normalized(np.exp(logs, out=logs))
    if name == "peleg":
        sums = np.zeros_like(p)
        for nodes, support in planes.heard(table @ p):
            planes.view(sums)[nodes] += normalized(planes.view(p)[nodes] * support)
        sums *= planes.share
        return sums
    support = table @ planes.summed(p)
    if name == "sum":
        support *= p
        return normalized(support)
    support *= planes.share
    if name == "linear":
        return support
    if name == "hz":
        return projected(p + support / abs(table).sum(axis=1).max())
    if name in ("fb", "fbq"):
        error = p - support
        error -= table.T @ planes.summed(error * planes.share)
        slope = -1 - np.log(np.maximum(p, 1e-12)) if name == "fb" else 1 - 2 * p
        return projected(p - 0.4 * error - 0.05 * slope)
    if name == "anchored":
        support *= 2
        np.exp(support, out=support)
        support *= first
        return normalized(support)
    support += 1
    support *= p
    if name == "supervised":
        support *= 0.75 + 0.25 * len(p) * first
    return normalized(support)


def measures(planes, before, p, table, labels):
    """What relaxmpi records of a round: change, flips, consistency, gap and entropy. `labels` holds the last."""
    support = table @ planes.summed(p)
    local = (p * support).sum(axis=0)
    entropy = -np.vdot(p, np.log(np.maximum(p, 1e-30))) / p.shape[1]
    labels.append(p.argmax(axis=0))
    flips = np.count_nonzero(labels.pop(0) != labels[0])
    return abs(p - before).max(), flips, local.sum(), (support.max(axis=0) - local).sum(), entropy


def relax(name, rounds, graph, initial, table, measured=False):
    """The labels, and the history if it is `measured`. `graph` has the arguments of `planes_of`."""
    planes, history = planes_of(**graph), []
    p = first = np.ascontiguousarray(initial.reshape(-1, len(table))[planes.order].T)
    last = [p.argmax(axis=0)] if measured else []
    for _ in range(rounds):
        before, p = p, one_round(name, planes, p, table, first)
        if measured:
            history.append(measures(planes, before, p, table, last))
    labels = np.empty(p.shape[1], np.uint8)
    labels[planes.order] = p.argmax(axis=0)
    return labels, history


if __name__ == "__main__":
    name, rounds, *files, folder = sys.argv[1:]
    np.save(f"{folder}/labels.npy", relax(name, int(rounds), *map(np.load, files))[0])
