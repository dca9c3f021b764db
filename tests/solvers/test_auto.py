"""Rules auto and anneal on energies, and their parts, against brute force and known optima."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

import relaxmpi as rx
from relaxmpi.solvers import auto, expansion, fusion
from relaxmpi.solvers.cuts import Cuts
from relaxmpi.solvers.local_search import stream
from relaxmpi.solvers.moves import fused, tree_moves
from relaxmpi.solvers.network import Network

from brute_force import ALL, M, N, slow_cycle, small_problem
from support import assert_same_bits, mpirun, random_graph


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(auto, "elimination_order", lambda *_: None)


def frustrated(nodes, seed=0):
    """Too wide for elimination, and with a loose bound."""
    graph, rng = random_graph(nodes, 5 * nodes, seed), np.random.default_rng(seed)
    tables = rng.random((graph.num_edges, M, M))
    return rx.Problem.from_costs(graph, rng.random((nodes, M)), tables, np.ones(graph.num_edges))


def picture(shape=(40, 50), weight=3, offset=0):
    unary = np.random.default_rng(0).integers(0, 12, (*shape, M))
    return rx.Problem.from_costs(rx.Lattice(shape), unary + offset, rx.Potts(weight))


@pytest.mark.parametrize("seed", range(30))
def test_the_default_proves_small_problems(seed):
    problem, energies = small_problem(seed, triples=seed % 2 * 2)
    result = rx.solve(problem)
    assert (result.energy, result.lower_bound, problem.energy(result.labels)) == (energies.min(),) * 3
    assert (result.stop_reason, result.rule) == ("optimal" if energies.min() < math.inf else "infeasible", "exact")


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.usefixtures("no_elimination")
def test_without_elimination_the_optimum_is_found_and_claims_are_true(seed):
    problem, energies = small_problem(seed, triples=seed % 2 * 2)
    result = rx.solve(problem)
    assert result.lower_bound <= result.energy == energies.min() == problem.energy(result.labels)
    assert (result.stop_reason in ("optimal", "infeasible")) == (result.lower_bound == result.energy)
    assert (result.stop_reason == "infeasible") == (energies.min() == math.inf)


@pytest.mark.parametrize("seed", range(1, 80, 2))
def test_the_bound_on_hyperedges_is_valid_in_every_round(seed):
    problem, energies = small_problem(seed, triples=2)
    bounds = rx.solve(problem, rx.rules.trws(boost=seed % 3 * 0.1), max_rounds=12, tol=None).history["lower_bound"]
    assert (bounds[1:] <= energies.min() + 1e-9).all()


def test_boost_cannot_rule_out_a_possible_label():
    """Around cycles of hard constraints, boosted messages would grow until they overflow."""
    unary, equal = np.random.default_rng(0).random((40, 50, M), np.float32), np.where(np.eye(M), 0, np.inf)
    result = rx.solve(
        rx.Problem.from_costs(rx.Lattice((40, 50)), unary, equal), rx.rules.trws(boost=0.5), max_rounds=40, tol=None
    )
    assert np.isfinite(result.messages).all()


def test_the_bound_is_tight_on_a_tree_of_hyperedges():
    rng = np.random.default_rng(0)
    hyperedges = [([[2, 0, 1], [3, 2, 4]], rng.random((2, M, M, M)), [1.0, 2.0])]
    problem = rx.Problem.from_costs(
        rx.Graph([(5, 4)]), rng.random((N, M)), rng.random((1, M, M)), [1.0], hyperedges=hyperedges
    )
    result = rx.solve(problem, "trws", max_rounds=100, tol=None)
    assert result.lower_bound == pytest.approx(min(map(problem.energy, ALL)))
    assert result.energy == pytest.approx(result.lower_bound)


@pytest.mark.parametrize("seed", range(20))
def test_moves_never_lose(seed):
    problem, energies = small_problem(seed, triples=seed % 2 * 2)
    network, rng = Network(problem), np.random.default_rng(seed)
    for one, other in rng.choice(np.flatnonzero(energies < math.inf), (10, 2)) if energies.min() < math.inf else ():
        assert problem.energy(fused(network, ALL[one], ALL[other])) <= min(energies[[one, other]])
        assert problem.energy(tree_moves(network, ALL[one], np.zeros(2), 1e6, stream(seed))[0]) <= energies[one]


@pytest.mark.parametrize("seed", range(10))
def test_a_tree_move_solves_a_forest(seed):
    problem, energies = small_problem(seed, forest=True)
    moved, _ = tree_moves(Network(problem), ALL[energies.argmax()], np.zeros(1), 1e6, stream(seed))
    assert problem.energy(moved) == energies.min()


@pytest.mark.parametrize(
    "lattice", [rx.Lattice((5, 7), 8), rx.Lattice((3, 4, 5), periodic=(True, False, True))], ids=str
)
def test_regions_of_a_lattice_are_its_connected_components(lattice):
    rng = np.random.default_rng(0)
    for _ in range(10):
        ids = np.flatnonzero(rng.random(lattice.num_nodes) < 0.3)
        saved = dict(zip(ids.tolist(), rng.normal(size=len(ids)), strict=True))
        regions = nx.connected_components(lattice.to_networkx().subgraph(saved))
        expected = sorted(node for region in regions if sum(saved[node] for node in region) > 0 for node in region)
        gains = np.column_stack([np.zeros(len(ids)), list(saved.values())])
        assert ids[fusion.gaining(lattice, ids, gains)].tolist() == expected


@pytest.mark.parametrize("seed", range(20))
def test_expansion_ends_where_no_expansion_gains(seed):
    """Against all moves. The tables are metrics plus a cost for each end, and so not symmetric."""
    rng, graph = np.random.default_rng(seed), random_graph(N, 12, seed)
    ends, unary = rng.random((2, graph.num_edges, 1, M)), np.where(rng.random((N, M)) < 0.1, np.inf, rng.random((N, M)))
    tables, unary[:, 0] = abs(np.subtract.outer(range(M), range(M))) + ends[0] + ends[1].swapaxes(1, 2), 1
    problem = rx.Problem.from_costs(graph, unary, tables, rng.random(graph.num_edges) / 4)
    found = expansion.Expansion(problem).expand(ALL[0], 0.0, 100, lambda: False)
    moves = [labels for alpha in range(M) for labels in ALL[((found == ALL) | (alpha == ALL)).all(axis=1)]]
    assert problem.energy(found) == pytest.approx(min(map(problem.energy, moves)))


@pytest.mark.parametrize("seed", range(3))
def test_expansion_finds_the_minimum_cut_of_two_labels(seed):
    rng, lattice = np.random.default_rng(seed), rx.Lattice((25, 30), 8)
    unary, weights = rng.integers(0, 30, (lattice.num_nodes, 2)), rng.integers(0, 6, lattice.num_edges)
    problem, flows = rx.Problem.from_costs(lattice, unary, rx.Potts(), weights), nx.Graph()
    flows.add_weighted_edges_from(zip(*lattice.edges().T.tolist(), weights.tolist(), strict=True))
    flows.add_weighted_edges_from((node, -1 - label, int(cost)) for (node, label), cost in np.ndenumerate(unary))
    found = expansion.Expansion(problem).expand(np.zeros(lattice.num_nodes, int), 0.0, 100, lambda: False)
    assert problem.energy(found) == nx.minimum_cut_value(flows, -1, -2, "weight") == rx.solve(problem).energy


@pytest.mark.parametrize("seed", range(40))
def test_the_cut_leaves_the_fewest_nodes_with_the_sink(seed):
    """Where few nodes have an excess, the forests grow deep and are often repaired."""
    rng, nodes = np.random.default_rng(seed), 400
    edges = (rx.Lattice((20, 20)) if seed % 2 else random_graph(nodes, 700, seed)).edges()
    room = rng.integers(0, 9, edges.shape)
    excess = rng.integers(-30, 31, nodes) * (rng.random(nodes) < (0.05, 0.3, 1)[seed % 3])
    capacity = np.zeros((nodes + 2, nodes + 2), np.int32)
    np.add.at(capacity, (edges, edges[:, ::-1]), room)
    capacity[nodes, :nodes], capacity[:nodes, nodes + 1] = excess.clip(0), (-excess).clip(0)
    left = csr_array(capacity - csgraph.maximum_flow(csr_array(capacity), nodes, nodes + 1).flow.toarray())
    expected = sorted(csgraph.breadth_first_order(left.T, nodes + 1)[0][1:])
    found = Cuts(edges, nodes).sink_side(room.astype(float), excess.astype(float))
    assert np.flatnonzero(found).tolist() == expected


def seeded(shape=(7, 200)):
    """Two labels, known at a few nodes, under unsymmetric submodular tables. Messages need many rounds."""
    rng, lattice = np.random.default_rng(0), rx.Lattice(shape)
    unary, tables = np.zeros((*shape, 2)), rng.random((lattice.num_edges, 2, 2)) / 50 + (1 - np.eye(2))
    unary[:, 0, 0] = unary[:, -1, 1] = unary[3, 90, 1] = np.inf
    return rx.Problem.from_costs(lattice, unary, tables, rng.random(lattice.num_edges))


def test_one_cut_proves_two_labels_under_submodular_tables():
    problem = seeded()
    result = rx.solve(problem)
    assert (result.details["plan"], result.stop_reason) == ("trws, cut", "optimal")
    assert result.lower_bound == result.energy == pytest.approx(rx.solve(problem, "exact").energy, rel=1e-12)
    impossible = problem.unary.copy()
    impossible.reshape(-1, 2)[3] = np.inf
    assert (result.rounds, rx.solve(problem.replace(unary=impossible)).stop_reason) == (1, "infeasible")
    weights, tables = problem.weights.read_all().copy(), problem.pairwise.copy()
    weights[5], tables[5] = -1, np.eye(2)
    for spoilt in (problem.replace(weights=weights), problem.replace(pairwise=tables)):
        assert "cut" not in rx.solve(spoilt).details["plan"]


@pytest.mark.parametrize("by_region", [True, False])
def test_the_energy_never_rises_and_beats_trws(monkeypatch, by_region):
    monkeypatch.setattr(fusion, "REGION_NODES", 10**6 * by_region)
    problem = picture()
    result = rx.solve(problem, rx.rules.auto(effort=0))
    plain = rx.solve(problem, "trws", max_rounds=32, tol=None, measure_every=4)
    energies = result.history["energy"][~np.isnan(result.history["energy"])]
    assert (np.diff(energies) <= 0).all()
    assert plain.lower_bound <= result.lower_bound <= result.energy == problem.energy(result.labels)
    assert result.energy <= np.nanmin(plain.history["energy"]) - by_region
    assert len(result.history["round"]) == result.rounds + 1


def test_a_wide_gap_is_annealed_on_all_ranks(monkeypatch):
    monkeypatch.setattr(auto, "_SMALL", 0)
    problem = frustrated(400)
    result = rx.solve(problem)
    assert (result.details["plan"], result.stop_reason) == ("trws, icm, anneal", "converged")
    assert result.lower_bound < result.energy < result.details["stages"][1]["energy"]
    assert result.energy == pytest.approx(problem.energy(result.labels))
    assert "serial" not in result.details


def test_limits_and_starts_are_honoured():
    problem, seen = frustrated(300), []
    short = rx.solve(problem, max_rounds=10, progress=seen.append)
    assert (short.rounds, short.stop_reason, seen[-1]["round"]) == (10, "max_rounds", 10)
    assert rx.solve(problem, time_limit=0).stop_reason == "time_limit"
    assert_same_bits(rx.solve(problem, max_rounds=7, tol=None), rx.solve(problem, "trws", max_rounds=7, tol=None))
    assert_same_bits(
        rx.solve(problem, max_rounds=8, init=rx.solve(problem, max_rounds=8)), rx.solve(problem, max_rounds=16)
    )
    good = rx.solve(problem, "anneal")
    assert rx.solve(problem, init=good.labels, max_rounds=5).energy <= good.energy < short.energy


def test_anneal():
    problem = frustrated(300)
    result, greedy = rx.solve(problem, "anneal"), rx.solve(problem, "icm")
    assert result.energy < 0.98 * greedy.energy
    assert (result.rule, rx.solve(problem, "icm", init=result.labels).rounds) == ("anneal", 0)
    assert rx.solve(problem, "anneal", seed=1).labels.tolist() != result.labels.tolist()
    assert rx.solve(problem, "anneal", max_rounds=30).rounds <= 30
    scaled = problem.replace(unary=1024 * problem.unary, weights=np.full(problem.graph.num_edges, 1024.0))
    assert rx.solve(scaled, "anneal").energy == pytest.approx(1024 * result.energy, rel=0.01)
    with pytest.raises(rx.InputError, match="temperature of rule anneal"):
        rx.solve(problem, rx.rules.anneal(temperature=-1))


def coloring(nodes, edges):
    return rx.apps.coloring_problem(random_graph(nodes, edges), M)


def check_on_ranks():
    from relaxmpi.parallel.world import World

    tree = rx.Graph([(node, node // 2) for node in range(1, 1500)])
    on_tree = rx.Problem.from_costs(tree, np.random.default_rng(0).integers(0, 2, (1500, M)), rx.Potts(-1))
    problems = [picture(), frustrated(300), small_problem(1, triples=2)[0], on_tree, coloring(60, 120), slow_cycle(40)]
    cases = [(problem, rx.rules.auto(effort=0.02)) for problem in problems]
    cases += [(seeded(), "auto"), (picture((1, 900)), "viterbi"), (picture((900,)), "viterbi")]
    cases += [(problems[1], "anneal"), (problems[2], "trws"), (problems[2], "bp"), (on_tree, "viterbi")]
    for small, regions in ((auto._SMALL, fusion.REGION_NODES), (0, 0)):
        auto._SMALL, fusion.REGION_NODES = small, regions
        for problem, rule in cases if small else cases[:2]:
            alone, apart = rx.solve(problem, rule, comm=World()), rx.solve(problem, rule, gather=False)
            assert_same_bits(rx.solve(problem, rule), alone)
            assert (apart.energy, apart.lower_bound, apart.rounds) == (alone.energy, alone.lower_bound, alone.rounds)


def test_same_bits_on_three_ranks():
    done = mpirun(3, __file__, PYTHONPATH="tests:.")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("last_round", [44, 120])
def test_a_killed_plan_resumes_to_the_same_bits(tmp_path, monkeypatch, last_round):
    monkeypatch.setattr(auto, "_SMALL", 0)
    problem = frustrated(300)

    def interrupt(row):
        if row["round"] >= last_round:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rx.solve(problem, checkpoint=tmp_path, checkpoint_every=19, progress=interrupt)
    assert list((tmp_path / "checkpoint").glob("run-*"))
    assert_same_bits(rx.resume(tmp_path), rx.solve(problem))


if __name__ == "__main__":
    check_on_ranks()
