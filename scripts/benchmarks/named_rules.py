"""The rules and plans that are not plain relaxation, each beside its peer, as a call and as a command."""

import json
import tempfile
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks.contest import File, Side, contest
from benchmarks.harness import Row, best_time, copy_time, group, random_inputs, shuffled_mesh
from benchmarks.peers import solving as peers
from benchmarks.scenes import classified

SHAPE, LABELS = (1400, 1800), 5
PLACE = f"{SHAPE[0]} x {SHAPE[1]}, {LABELS} labels"


def sides(pose, rule, peer_name, peer, inputs, params=None, **options):
    """Both are run once. `pose` makes the problem and its graph anew, so that set-up counts."""
    chosen = getattr(rx.rules, rule)(**params or {})
    words = ["solve", File("problem", lambda path: pose().save(path)), "--rule", rule]
    for name, value in (params or {}).items():
        words += ["--param", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", str(value).lower()]

    def call():
        result = rx.solve(pose(), chosen, **options)
        assert result.labels is not None
        return result

    script = ["solving", peer.__name__, File("inputs.npz", lambda path: np.savez(path, **inputs))]
    own, other = Side(f"`{rule}`", call, words), Side(peer_name, partial(peer, **inputs), script)
    own.run(), other.run()
    return own, other


def energies(own, peer):
    return own.answer.energy, own.answer.problem.energy(np.reshape(peer.answer, -1))


def same_labels(work, own, peer, share=0.9999):
    """Rounding may turn a near tie."""
    assert np.mean(own.answer.labels.reshape(-1) == np.reshape(peer.answer, -1)) >= share, work
    return with_copies(work, own, peer)


def with_copies(work, own, peer):
    first, *others = contest(work, own, peer)
    state, unary = own.answer.state, own.answer.problem.unary  # a round on labels reads the unary costs
    first.copy = own.answer.rounds * copy_time(max(state, unary, key=lambda array: array.nbytes))
    return first, *others


def on_lattice(make, unary, table):
    return lambda: make(rx.Lattice(unary.shape[:-1]), unary, table)


def potts(weight, labels=LABELS):
    return weight - weight * np.eye(labels, dtype=np.int32)


def noisy_costs(shape, labels, scale=20):
    return np.rint(-scale * np.log(classified(shape, labels)[0] + 1e-3)).astype(np.int32)


@group
def label_rules():
    """Whole jobs from new arrays under a dense table. Red-black NumPy gives the same labels, or as low an energy."""
    rng = np.random.default_rng(0)
    unary, half = (rng.integers(0, 64, shape).astype(np.float32) / 32 for shape in ((*SHAPE, LABELS), (LABELS,) * 2))
    inputs = {"unary": unary, "table": (half + half.T) / 2}
    pose = on_lattice(rx.Problem.from_costs, *inputs.values())
    yield from same_labels(f"to its end, {PLACE}", *sides(pose, "icm", "red-black NumPy", peers.icm, inputs), share=1)
    both = sides(pose, "gibbs", "red-black NumPy", peers.gibbs, inputs | {"rounds": 20}, max_rounds=20)
    np.testing.assert_allclose(*energies(*both), rtol=2e-3)
    yield from with_copies(f"20 rounds, {PLACE}", *both)
    domains, near = np.ones((*SHAPE, 16), bool), abs(np.subtract.outer(range(16), range(16))) <= 1
    y, x = rng.integers(0, SHAPE, (8000, 2)).T
    domains[y, x] = np.eye(16, dtype=bool)[abs((y + x) // 4 % 30 - 15)]
    inputs = {"unary": domains, "table": near}
    both = sides(
        on_lattice(rx.Problem.from_constraints, domains, near), "discrete", "NumPy on words", peers.discrete, inputs
    )
    yield from same_labels(f"{both[0].answer.rounds} rounds, {SHAPE[0]} x {SHAPE[1]}, 16 labels", *both, share=1)
    rounds = both[0].answer.history["seconds"].sum()
    yield Row(
        "of the call, those rounds, which apply the table on each edge and not once a node",
        rounds,
        "all of the peer's call",
        both[1].seconds,
    )


@group
def message_rules():
    """Whole jobs from new arrays. NumPy gives the same labels as `bp`, and expansion ends above `trws`."""
    for labels, shape, marginals in ((5, (600, 800), False), (33, (200, 300), True)):
        initial, table = random_inputs(rx.Lattice(shape), labels)
        inputs = {"unary": -np.log(initial), "table": table}
        pose, inputs = (
            on_lattice(rx.Problem.from_costs, *inputs.values()),
            inputs | {"rounds": 30, "marginals": marginals},
        )
        both = sides(pose, "bp", "NumPy", peers.bp, inputs, {"marginals": marginals}, max_rounds=30, tol=None)
        work = f"{'sum-product' if marginals else 'min-sum'}, 30 rounds, {shape[0]} x {shape[1]}, {labels} labels"
        yield from same_labels(work, *both, share=0.999)
    costs, odds = -np.log(initial).reshape(-1, labels), np.exp(-table)
    arithmetic = 4 * 30 * best_time(lambda: np.log(np.exp(costs) @ odds))
    yield Row("NumPy's `exp`, product and `log` alone", arithmetic, "all of the peer's call", both[1].seconds)
    unary = noisy_costs((900, 1100), LABELS)
    inputs = {"unary": unary, "table": potts(20), "cycles": 1}
    pose = on_lattice(rx.Problem.from_costs, unary, rx.Potts(20))
    both = sides(pose, "trws", "a cycle of bkgco", peers.expansion, inputs, max_rounds=10)
    assert np.less_equal(*energies(*both))
    yield from contest(f"10 rounds, 900 x 1100, {LABELS} labels", *both)


def spin_glass(shape):
    rng, edges = np.random.default_rng(0), rx.Lattice(shape).edges()
    fields, weights = (
        rng.normal(0, 0.3, np.prod(shape)).astype(np.float32),
        rng.normal(size=len(edges)).astype(np.float32),
    )
    costs = np.outer(fields, np.float32([-1, 1])), np.float32([[1, -1], [-1, 1]]), weights
    return lambda: rx.Problem.from_costs(rx.Lattice(shape), *costs), {
        "fields": fields,
        "edges": edges,
        "weights": weights,
    }


@group
def exact_rules():
    """Whole jobs from new arrays, beside peers that reach the same energy."""
    pose, inputs = spin_glass((150, 15))
    both = sides(pose, "exact", "dwave-samplers' elimination", peers.eliminate, inputs)
    np.testing.assert_allclose(*energies(*both), rtol=1e-9)
    yield from contest("a spin glass of 150 x 15", *both)
    for nodes, labels in ((20_000, 256), (2_000_000, 5)):
        rng = np.random.default_rng(0)
        inputs = {"unary": rng.random((nodes, labels)), "table": rng.random((labels, labels))}
        both = sides(on_lattice(rx.Problem.from_costs, *inputs.values()), "viterbi", "hmmlearn", peers.viterbi, inputs)
        np.testing.assert_allclose(*energies(*both), rtol=1e-12)
        yield from contest(f"a chain of {nodes:,} nodes, {labels} labels", *both)
    sweeps = both[0].answer.history["seconds"][1]
    yield Row("its sweeps alone, which also give `state`", sweeps, "hmmlearn's one sweep", both[1].seconds)


@group
def annealing():
    """Whole jobs from new arrays, with the same number of sweeps."""
    pose, inputs = spin_glass((500, 600))
    both = sides(pose, "anneal", "dwave-samplers", peers.anneal, inputs | {"sweeps": 200})
    yield from contest("200 sweeps, a spin glass of 500 x 600", *both)
    ours, theirs = energies(*both)
    yield Row("its energy, above -500,000", ours + 5e5, both[1].name, theirs + 5e5, within=1.01, unit="")


@group
def probability_plans():
    """Whole jobs from new arrays. NumPy gives the same labels; for `auto` it is told how many rounds to make."""
    shares, truth = classified((1100, 1300), LABELS)
    shares = shares + np.float32(1e-3)
    shares /= shares.sum(axis=-1, keepdims=True)
    pose, place = on_lattice(rx.Problem.from_probabilities, shares, rx.Potts()), f"1100 x 1300, {LABELS} labels"
    inputs = {"unary": shares, "rounds": 16}
    plain = sides(pose, "tempered", "NumPy", peers.tempered, inputs)
    yield from same_labels(f"16 rounds, {place}", *plain)
    both = sides(pose, "auto", "NumPy", peers.tempered, inputs | {"by_direction": True})
    yield from same_labels(f"probabilities, {place}", *both)
    yield Row("as many rounds that count no label pairs", plain[0].seconds, "all of the peer's call", both[1].seconds)
    cut = {"unary": noisy_costs(truth.shape, LABELS), "table": potts(20), "cycles": 1}
    own, other = sides(pose, "acyclic", "a cycle of bkgco", peers.expansion, cut, max_rounds=2)
    yield from contest(f"2 rounds, {place}", own, other, truth)


@group
def hyperedge_rule():
    """A whole job from new arrays, beside NumPy that gives the same labels."""
    from scipy.spatial import Delaunay

    rng, nodes = np.random.default_rng(0), 100_000
    triangles, part = Delaunay(rng.random((nodes, 2))).simplices.astype(np.int64), rng.random((3, LABELS), np.float32)
    inputs = {"unary": random_inputs(rx.Lattice(nodes), LABELS)[0], "table": np.einsum("ka,kb,kc->abc", *[part] * 3)}

    def pose():
        graph, hyperedges = rx.Graph([], nodes), [(triangles, inputs["table"])]
        return rx.Problem.from_probabilities(graph, inputs["unary"], np.ones((LABELS, LABELS)), hyperedges=hyperedges)

    both = sides(
        pose, "triple", "NumPy", peers.triple, inputs | {"triangles": triangles, "rounds": 30}, max_rounds=30, tol=None
    )
    yield from same_labels(f"30 rounds, the triangles of a mesh of {nodes:,} nodes, {LABELS} labels", *both)
    rounds = both[0].answer.history["seconds"].sum()
    yield Row("of the call, those rounds without the set-up", rounds, "all of the peer's call", both[1].seconds)


@group
def schemes():
    """Whole jobs from new arrays. NumPy makes only the rounds of the wrapped rule, and so less work than the scheme."""
    initial, table = random_inputs(rx.Lattice((700, 900)), LABELS)
    pose, place = on_lattice(rx.Problem.from_probabilities, initial, table), f"700 x 900, {LABELS} labels"
    name, inputs, rounds = "NumPy's plain rounds", {"unary": initial, "table": table}, {"max_rounds": 60, "tol": None}
    rhz, hz = ((name, peers.plain, inputs | {"rule": rule, "rounds": 60}) for rule in ("rhz", "hz"))
    yield from same_labels(
        f"60 `hz` rounds, {place}", *sides(pose, "backtrack", *hz, {"rule": "hz"}, **rounds), share=0.99
    )
    trigger = [5, 0, 0.0, [9000, 9001], np.eye(LABELS).tolist()]
    both = sides(pose, "broadcast", *rhz, {"triggers": [trigger]}, **rounds)
    yield from same_labels(f"60 `rhz` rounds, {place}", *both, share=0.999)
    yield from with_copies(f"twice 30 `rhz` rounds, {place}", *sides(pose, "perturb", *rhz, {"repeats": 2}))
    yield from levels(table)


def levels(table, nodes=300_000, parents=200):
    """Each parent has one child, so that the command can name the links."""
    edges, rows = shuffled_mesh(nodes).edges(), random_inputs(rx.Lattice(nodes + parents), LABELS)[0]
    links = np.column_stack([np.arange(parents)] * 2)
    inputs = {
        "unary": rows,
        "table": table,
        "rule": "rhz",
        "rounds": 60,
        "edges": np.vstack([edges, np.add(links, [0, nodes])]),
    }
    with tempfile.TemporaryDirectory() as folder:
        rx.Problem.from_probabilities(rx.Graph([], parents), rows[nodes:], table).save(f"{folder}/above")
        above = {"above": [[f"{folder}/above", links.tolist(), table.tolist()]]}

        def pose():
            return rx.Problem.from_probabilities(rx.Graph(edges, nodes), rows[:nodes], table)

        own, peer = sides(
            pose, "levels", "SciPy on the joined graph", peers.plain, inputs, above, max_rounds=60, tol=None
        )
        peer.answer = peer.answer[:nodes]
        yield from same_labels(f"60 `rhz` rounds, a shuffled mesh of {nodes:,} nodes", own, peer, share=0.999)
    shared = best_time(lambda: rx.solve(pose(), "rhz", max_rounds=60, tol=None))
    yield Row("`rhz` on that mesh alone, which looks up no table for each edge", shared, peer.name, peer.seconds)
