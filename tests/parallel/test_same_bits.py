"""Any number of ranks and any partition give the bits of one rank."""

from functools import cache

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel import orders, tiles
from relaxmpi.parallel.world import World, world_of

from support import assert_same_bits, mesh, random_graph

pytestmark = pytest.mark.mpi
GRAPHS = {
    "chain": lambda: rx.Lattice(101),
    "grid": lambda: rx.Lattice((37, 41)),
    "one tile": lambda: rx.Lattice((11, 12)),
    "eight": lambda: rx.Lattice((29, 11), neighbors=8),
    "torus": lambda: rx.Lattice((18, 26), neighbors=8, periodic=True),
    "thin torus": lambda: rx.Lattice((2, 5), periodic=True),
    "volume": lambda: rx.Lattice((7, 8, 9), periodic=(True, False, False)),
    "knight": lambda: rx.Lattice((9, 30), neighbors=[(1, 2), (-2, 1), (0, -3)], periodic=(False, True)),
    "mesh": lambda: mesh(1500),
    "random": lambda: random_graph(60, 150),
    "fewer nodes than ranks": lambda: rx.Graph([(0, 1)]),
}


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_EDGE", {1: 16, 2: 12, 3: 4})
    monkeypatch.setattr(tiles, "_BANDS", 2)
    monkeypatch.setattr(orders, "CLUSTER_NODES", 8)


@cache
def problem_for(name, rule, per_edge=False, hyper=False):
    rng, graph, m = np.random.default_rng(1), GRAPHS[name](), 3
    unary = rng.random((*graph.shape, m), np.float32)
    table = rng.random((graph.num_edges, m, m) if per_edge else (m, m))
    triples = rng.permutation(graph.num_nodes)[:30].reshape(-1, 3) if hyper else None
    if rule == "discrete":
        hyperedges = [(triples, rng.random((m, m, m)) < 0.6)] if hyper else []
        return rx.Problem.from_constraints(graph, unary < 0.9, np.eye(m) + (table < 0.3) > 0, hyperedges=hyperedges)
    hyperedges = [(triples, rng.random((10, m, m, m)))] if hyper else []
    return rx.Problem.from_costs(graph, unary, table, rng.random(graph.num_edges), hyperedges=hyperedges)


def compare(problem, rule, **options):
    partition = options.pop("partition", None)
    result = rx.solve(problem, rule, max_rounds=4, partition=partition, **options)
    alone = rx.solve(problem, rule, max_rounds=4, comm=World(), **options)
    assert (result.ranks, alone.ranks) == (world_of().size, 1)
    assert_same_bits(result, alone)
    for column in alone.history.keys() - {"seconds", "bytes", "messages"}:
        np.testing.assert_array_equal(result.history[column], alone.history[column])
    return result


@pytest.mark.parametrize("partition", [None, "random"])
@pytest.mark.parametrize("rule", ["rhz", "trws", "icm", "discrete"])
@pytest.mark.parametrize("name", GRAPHS)
def test_rules(name, rule, partition):
    compare(problem_for(name, rule), rule, partition=partition)


@pytest.mark.parametrize("rule", ["rhz", "trws"])
@pytest.mark.parametrize("name", ["grid", "one tile", "eight", "torus"])
def test_process_grids_and_other_partitions(name, rule):
    size, problem = world_of().size, problem_for(name, rule)
    for partition in ((1, size), (size, 1), "metis", np.full(problem.num_nodes, size - 1)):
        compare(problem, rule, partition=partition, overlap=False)


@pytest.mark.parametrize("schedule", ["colored", "sweep"])
@pytest.mark.parametrize("name", ["torus", "mesh"])
def test_schedules(name, schedule):
    compare(problem_for(name, "rhz"), "rhz", schedule=schedule, partition="blocks")


@pytest.mark.parametrize("rule", ["icm", "discrete"])
def test_hyperedges_and_a_table_per_edge(rule):
    compare(problem_for("grid", rule, per_edge=True, hyper=True), rule, partition="random")


@pytest.mark.parametrize("rule", ["rhz", "trws", "discrete"])
@pytest.mark.parametrize("name", ["torus", "random"])
def test_going_on_under_another_partition_and_from_a_folder(name, rule, mpi_tmp_path):
    problem = problem_for(name, rule)
    expected = rx.solve(problem, rule, max_rounds=5, tol=None, comm=World())
    first = rx.solve(problem, rule, max_rounds=2, tol=None, gather=False)
    assert first.labels is None
    assert_same_bits(rx.solve(problem, rule, max_rounds=3, tol=None, init=first, partition="random"), expected)
    first.save(mpi_tmp_path / "run")
    stored = rx.load_result(mpi_tmp_path / "run", problem)
    assert_same_bits(rx.solve(problem, rule, max_rounds=3, tol=None, init=stored, comm=World()), expected)


def test_counted_traffic_is_the_geometry():
    size, problem = world_of().size, problem_for("grid", "rhz")
    locality = rx.solve(problem, "rhz", max_rounds=2, partition=(size, 1)).measurements["locality"]
    assert locality["cut_edges"] == 41 * (size - 1)
    assert locality["messages_per_round"] == 2 * (size - 1)
    assert locality["bytes_per_round"] == 2 * 41 * (size - 1) * 3 * 4


def test_a_function_of_a_block_is_read_by_its_owner_only():
    problem, read = problem_for("grid", "rhz"), np.zeros((37, 41), int)

    def unary(block):
        read[block] += 1
        return problem.unary[block]

    assert_same_bits(rx.solve(problem.replace(unary=unary), "trws"), rx.solve(problem, "trws", comm=World()))
    assert (world_of().reduce(read, np.add) == 1).all()


def test_steps_show_whole_messages_on_rank_zero():
    problem = problem_for("torus", "trws")
    alone = list(rx.steps(problem, "trws", max_rounds=2, comm=World()))
    for step, expected in zip(rx.steps(problem, "trws", max_rounds=2), alone, strict=True):
        assert_same_bits(step, expected)
        assert step.rank > 0 or np.array_equal(step.messages, expected.messages)


def test_bad_input_on_one_rank_is_refused_on_all():
    problem, rank = problem_for("grid", "rhz"), world_of().rank
    with pytest.raises(rx.InputError, match="different problems"):
        rx.solve(problem.replace(unary=problem.unary + (rank == 1)))
    with pytest.raises(rx.InputError, match="different options"):
        rx.solve(problem, seed=rank)
    spoiled = problem.unary.copy()
    spoiled[36, 40, 2] = np.nan
    with pytest.raises(rx.InputError, match=r"unary\[36, 40, 2\] is NaN"):
        rx.solve(problem.replace(unary=lambda block: spoiled[block]))
