"""Graphs that are dealt out from slices give the bits of one rank that holds them whole."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.model import graph as graphs
from relaxmpi.model import sources
from relaxmpi.parallel import clusters, directory, orders, pieces
from relaxmpi.parallel.deal import node_colors
from relaxmpi.parallel.world import World, world_of

from support import assert_same_bits, mesh, random_graph

EDGES = {
    "mesh": lambda: (mesh(900).edges(), 903),
    "no locality": lambda: (random_graph(900, 6000).edges(), 900),
    "chain and pairs": lambda: (np.array([(i, i + 1) for i in (*range(300), *range(302, 500, 2))]), 520),
}


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(graphs, "LARGE", 0)
    monkeypatch.setattr(orders, "CLUSTER_NODES", 8)
    monkeypatch.setattr(clusters, "_LEVELS", 3)
    monkeypatch.setattr(directory, "TURN_ROWS", 1500)
    monkeypatch.setattr(sources, "_SLAB", 1000)


def problem_for(name):
    rng, graph = np.random.default_rng(1), rx.Graph(*EDGES[name]())
    unary = rng.random((graph.num_nodes, 3), np.float32)
    return rx.Problem.from_costs(graph, unary, rng.random((3, 3)), rng.random(graph.num_edges))


@pytest.mark.parametrize("name", EDGES)
def test_colors_are_proper_and_only_a_graph_without_locality_has_no_clusters(name):
    graph = problem_for(name).graph
    first, second = node_colors(graph)[graph.edges().T]
    assert (first != second).all()
    assert (clusters.whole_clusters(graph).coarse is None) == (name == "no locality")


def test_a_bad_edge_in_a_file_is_named_when_it_is_read(tmp_path):
    problem_for("mesh").save(tmp_path / "problem")
    np.load(tmp_path / "problem" / "edges.npy", "r+")[2000] = 7, 903
    with pytest.raises(rx.InputError, match=r"edges\[2000\] names node 903"):
        rx.solve(rx.load(tmp_path / "problem"), "trws")


@pytest.mark.mpi(min_size=3)
@pytest.mark.parametrize("name", EDGES)
def test_same_bits_without_reading_all_edges(name, mpi_tmp_path):
    world, whole = world_of(), problem_for(name)
    world.on_root(lambda: whole.save(mpi_tmp_path / "problem"))
    problem, given = rx.load(mpi_tmp_path / "problem"), np.arange(whole.num_nodes) // 50 % world.size
    for rule, partition in (("trws", None), ("trws", given), ("icm", "blocks"), ("rhz", "random")):
        result = rx.solve(problem, rule, max_rounds=3, partition=partition)
        assert_same_bits(result, rx.solve(whole, rule, max_rounds=3, comm=World()))
    assert "_edges" not in vars(problem.graph)


@pytest.mark.mpi
def test_files_are_written_in_bounded_parts(mpi_tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "_WRITE_BYTES", 200)
    world, array = world_of(), np.arange(7 * 90 * 2, dtype=np.int32).reshape(7, 90, 2)
    box = slice(0, 7), slice(*(np.array([0, 1]) + world.rank) * 90 // world.size)
    ids = np.arange(630)[world.rank :: world.size]
    for block, rows in ((box, array[box]), (ids, array.reshape(-1, 2)[ids])):
        world.write(mpi_tmp_path / "array.npy", sources.Piece((7, 90), block, rows))
        np.testing.assert_array_equal(np.load(mpi_tmp_path / "array.npy"), array)
        world.barrier()
