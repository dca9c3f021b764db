"""Degenerate problems and surroundings: a right answer or a clear refusal, never a crash or a NaN."""

import itertools
import math
import os

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.launch import call_on_ranks
from relaxmpi.parallel.world import World
from relaxmpi.solvers.catalog import catalog

from support import assert_same_bits, command

RING = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
GRAPHS = {"empty": rx.Graph([], 0), "one node": rx.Graph([], 1), "no edges": rx.Graph([], 3), "ring": rx.Graph(RING)}
NEED_MORE = {"broadcast", "levels", "discrete", "triple"}  # than a table of compatibilities
SOLVERS = ["auto", "exact", "trws", "bp", "icm", "anneal"]


def costs(graph, labels=3, scale=1.0):
    rng = np.random.default_rng(labels)
    return rx.Problem.from_costs(graph, scale * rng.random((*graph.shape, labels)), scale * rng.random((labels,) * 2))


def least_energy(problem):
    return min(map(problem.energy, itertools.product(range(problem.num_labels), repeat=problem.num_nodes)))


@pytest.mark.parametrize("rule", sorted(catalog().keys() - NEED_MORE))
def test_every_rule_on_the_smallest_graphs(rule):
    for graph in (GRAPHS[name] for name in ("empty", "one node", "no edges")):
        initial = np.tile([0.2, 0.5, 0.3], (graph.num_nodes, 1))
        problem = rx.Problem.from_probabilities(graph, initial, rx.Potts())
        result = rx.solve(problem, rule)
        assert result.labels.shape == (graph.num_nodes,)
        assert result.energy == pytest.approx(problem.energy(result.labels))
        assert not np.isnan(result.state).any()


@pytest.mark.parametrize("rule", [*SOLVERS, "rhz", "discrete"])
def test_one_label(rule):
    problem = costs(GRAPHS["ring"], 1)
    result = rx.solve(problem, rule)
    assert (result.labels.tolist(), result.energy) == ([0] * 4, pytest.approx(problem.energy([0] * 4)))


@pytest.mark.parametrize("rule", SOLVERS)
@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e100])
def test_the_scale_of_costs_does_not_matter(rule, scale):
    plain, scaled = (costs(GRAPHS["ring"], scale=factor) for factor in (1, scale))
    result = rx.solve(scaled, rule)
    assert math.isclose(result.energy, scale * rx.solve(plain, rule).energy)
    assert result.lower_bound is None or result.lower_bound <= least_energy(scaled) * (1 + 1e-12)


def solve_tiny_problems():
    for graph in (*GRAPHS.values(), rx.Lattice((1, 2))):
        for rule in [*SOLVERS, "rhz"]:
            assert_same_bits(rx.solve(costs(graph), rule), rx.solve(costs(graph), rule, comm=World()))
    return True


def test_more_ranks_than_nodes():
    assert call_on_ranks(5, solve_tiny_problems)


def test_a_cache_that_cannot_be_written(tmp_path):
    costs(GRAPHS["ring"]).save(tmp_path / "problem")
    below_a_file = os.path.join(os.devnull, "cache")  # unlike permissions, this stops root too
    done = command(
        "solve", tmp_path / "problem", "--rule", "icm", "--out", tmp_path / "run", RELAXMPI_CACHE=below_a_file
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "run/labels.npy"), rx.solve(costs(GRAPHS["ring"]), "icm").labels)
