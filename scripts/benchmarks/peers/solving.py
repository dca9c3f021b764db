"""The peers of the rules that solve: NumPy on a lattice with one plane per label, and other people's solvers.

Each returns labels, and imports its own library. As a script: NAME INPUTS.npz FOLDER.
"""

import sys

import numpy as np

from benchmarks.peers.relaxation import GridPlanes, normalized, relax

_PORTS = [np.s_[..., 1:, :], np.s_[..., :-1, :]], [np.s_[..., 1:], np.s_[..., :-1]]


def _planes(rows):
    return np.ascontiguousarray(np.moveaxis(rows, -1, 0))


def _red_black(unary, table, rounds, choose):
    """A symmetric table, on a lattice with even sides. Opposite neighbours are looked up together."""
    m, (height, width) = len(table), unary.shape[:2]
    wide = np.pad(table, [(0, 0), (0, 1)])  # label m stands for a missing neighbour
    both = (wide[:, :, None] + wide[:, None, :]).reshape(m, -1)
    labels = np.pad(unary.argmin(axis=2).astype(np.min_scalar_type(both.shape[1])), 1, constant_values=m)
    quarters = {(y, x): _planes(unary[y::2, x::2]) for y, x in ((0, 0), (1, 1), (0, 1), (1, 0))}

    def at(y, x):
        return labels[1 + y : 1 + y + height : 2, 1 + x : 1 + x + width : 2]

    for _ in range(rounds):
        before = labels.copy()
        for (y, x), own in quarters.items():
            costs = both.take(at(y - 1, x) * (m + 1) + at(y + 1, x), axis=1, mode="wrap")
            costs += both.take(at(y, x - 1) * (m + 1) + at(y, x + 1), axis=1, mode="wrap")
            costs += own
            at(y, x)[...] = choose(costs, at(y, x).copy())
        if np.array_equal(before, labels):
            break
    return labels[1:-1, 1:-1]


def icm(unary, table):
    def cheapest(costs, now):
        least, stays, best = costs.min(axis=0), np.zeros(now.shape, bool), np.zeros_like(now)
        searching = np.ones(now.shape, bool)
        for label, plane in enumerate(costs):
            stays |= (now == label) & (lowest := plane == least)
            searching &= ~lowest
            best += searching
        return best + stays * (now - best)

    return _red_black(unary, table, 1000, cheapest)


def gibbs(unary, table, rounds):
    rng = np.random.default_rng(0)

    def drawn(costs, now):
        weights = np.exp(np.subtract(costs.min(axis=0), costs, out=costs), out=costs)
        for label in range(1, len(weights)):
            weights[label] += weights[label - 1]
        return np.add.reduce(weights[:-1] < weights[-1] * rng.random(now.shape, np.float32), dtype=now.dtype)

    return _red_black(unary, table, rounds, drawn)


def bp(unary, table, rounds, marginals):
    """Lockstep with damping 0.5, under a symmetric table."""
    unary, odds = _planes(unary), np.exp(-table)
    ports = [(a, b) for ends in _PORTS for a, b in (ends, ends[::-1])]
    heard = [np.zeros_like(unary[a]) for a, _ in ports]
    for _ in range(rounds):
        belief = unary.copy()
        for (a, _), message in zip(ports, heard, strict=True):
            belief[a] += message
        sent = [belief[b] - heard[port ^ 1] for port, (_, b) in enumerate(ports)]
        for costs, message in zip(sent, heard, strict=True):
            if marginals:
                np.exp(np.subtract(costs.min(axis=0), costs, out=costs), out=costs)
                new = np.log(np.tensordot(odds, costs, 1))
                np.subtract(new.max(axis=0), new, out=new)
            else:
                costs -= costs.min(axis=0)
                new, term = table[0, :, None, None] + costs[0], np.empty_like(costs)
                for label in range(1, len(table)):
                    np.minimum(new, np.add(table[label, :, None, None], costs[label], out=term), out=new)
            message += new
            message *= 0.5
    return belief.argmin(axis=0)


def discrete(unary, table):
    """Up to 16 labels as the bits of a word, and a table of what each set supports."""
    bits = (1 << np.arange(len(table))).astype(np.uint16)
    sets, supports = np.packbits(unary.reshape(-1), bitorder="little").view(np.uint16), np.zeros(1, np.uint16)
    for row in table @ bits:
        supports = np.concatenate([supports, supports | row])
    sets, before = sets.reshape(unary.shape[:2]), None
    while not np.array_equal(sets, before):
        before, offered = sets.copy(), supports.take(sets, mode="wrap")
        for a, b in _PORTS:
            sets[a] &= offered[b]
            sets[b] &= offered[a]
    return np.bitwise_count(~sets & (sets - 1))


def triple(unary, table, triangles, rounds):
    """A table that is the same in any order of its axes."""
    p, m = _planes(unary), len(table)
    for _ in range(rounds):
        first, second, third = (p.take(nodes, axis=1, mode="wrap") for nodes in triangles.T)
        by_third, by_first = ((table.reshape(-1, m) @ known).reshape(m, m, -1) for known in (third, first))
        terms = [np.einsum("abn,bn->an", *pair) for pair in ((by_third, second), (by_third, first), (by_first, second))]
        nodes = triangles.T.reshape(-1)
        p = normalized(p * np.array([np.bincount(nodes, row, len(unary)) for row in np.hstack(terms)], np.float32))
    return p.argmax(axis=0)


def _trust(p):
    """For each axis and label, the weight that `auto` gives it: more, the less often it ends along that axis."""
    top, labels = p[0].copy(), np.zeros(p.shape[1:], np.uint8)
    for label in range(1, len(p)):
        np.maximum(labels, (p[label] > top) * np.uint8(label), out=labels)
        np.maximum(top, p[label], out=top)
    counts = np.empty((2, 2, len(p)))
    for axis, (a, b) in enumerate(_PORTS):
        for label in range(len(p)):
            has = labels == label
            ends = np.count_nonzero(has[a]) + np.count_nonzero(has[b])
            counts[:, axis, label] = ends, np.count_nonzero(has[a] ^ has[b])
    seen, differing = counts
    trust = ((differing + 8 * differing.sum() / seen.sum()) / (seen + 8) + 0.05) ** -3
    return (2 * trust / trust.sum(axis=0)).astype(np.float32)[..., None, None]


def tempered(unary, rounds, by_direction=False):
    """Under a Potts table, whose support is 2p - 1."""
    planes, p = GridPlanes(unary.shape[:-1], False), _planes(unary)
    anchor, twice_share = 0.18 * np.log(p), 2 * planes.share.reshape(p.shape[1:])
    for _ in range(rounds):
        scores = np.zeros_like(p)
        for (a, b), trust in zip(_PORTS, _trust(p) if by_direction else (None, None), strict=True):
            heard = p * trust if by_direction else p
            scores[a] += heard[b]
            scores[b] += heard[a]
        scores *= twice_share
        scores += anchor
        scores += np.multiply(np.log(p, out=p), 0.82, out=p)
        p = normalized(np.exp(scores, out=scores))
    return p.argmax(axis=0)


def plain(unary, table, rule, rounds, edges=None):
    """The rounds of the rule that a scheme wraps, without the scheme's own work."""
    return relax(str(rule), rounds, {"shape": unary.shape[:-1], "edges": edges}, unary, table)[0]


def expansion(unary, table, cycles):
    """From each node's cheapest label, which is quicker than its own start. It stops once a cycle gains nothing."""
    from bkgco import GCO

    cut = GCO.grid(unary.shape[:2], len(table)).set_data_cost(unary).set_smooth_cost(table)
    cut.set_labeling(unary.argmin(axis=2).astype(np.int32)).expansion(int(cycles))
    return cut.get_labeling().reshape(unary.shape[:2])


def minimum_cut(unary, edges, weights):
    import maxflow

    unary = unary.reshape(-1, 2)
    graph = maxflow.Graph[float](len(unary), len(edges))
    nodes = graph.add_nodes(len(unary))
    graph.add_edges(*edges.T, weights, weights)
    graph.add_grid_tedges(nodes, unary[:, 1], unary[:, 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def viterbi(unary, table):
    """The compiled loop behind `decode`, without the checks around it."""
    from hmmlearn import _hmmc

    return _hmmc.viterbi(np.ones(len(table)), np.exp(-table), -unary)[1]


def _spins(fields, edges, weights, sampler, **settings):
    import dimod

    model = dimod.BinaryQuadraticModel.from_numpy_vectors(fields, (*edges.T, weights), 0.0, "SPIN")
    found = sampler.sample(model, **settings)
    return found.record.sample[0][np.argsort(list(found.variables))] > 0


def anneal(fields, edges, weights, sweeps):
    from dwave.samplers import SimulatedAnnealingSampler

    settings = {"num_sweeps": int(sweeps), "beta_range": (0.3, 5.0), "seed": 0}
    return _spins(fields, edges, weights, SimulatedAnnealingSampler(), **settings)


def eliminate(fields, edges, weights):
    from dwave.samplers import TreeDecompositionSolver

    order = list(range(len(fields)))  # row by row, which is narrower than its own choice
    return _spins(fields, edges, weights, TreeDecompositionSolver(), elimination_order=order)


def satisfy(unary, edges, table):
    """A variable for each node and label, and a clause for each forbidden pair."""
    from pysat.solvers import Minisat22

    literals, (edge, one, other) = np.arange(1, unary.size + 1).reshape(unary.shape), np.nonzero(~table)
    with Minisat22(literals.tolist()) as solver:
        solver.append_formula((-literals[~unary, None]).tolist())
        solver.append_formula(
            (-np.column_stack([literals[edges[edge, 0], one], literals[edges[edge, 1], other]])).tolist()
        )
        assert solver.solve()
        return (np.reshape(solver.get_model(), unary.shape) > 0).argmax(axis=1)


if __name__ == "__main__":
    name, inputs, folder = sys.argv[1:]
    np.save(f"{folder}/labels.npy", globals()[name](**np.load(inputs)))
