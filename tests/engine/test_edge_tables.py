"""A table per edge, as kernels get it and as energies read it."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine import edge_tables
from relaxmpi.model.tables import Pair
from relaxmpi.parallel.deal import deal
from relaxmpi.parallel.world import World
from relaxmpi.vector.sets import unpack_sets

from support import random_graph

GRAPH = random_graph(30, 70)


@pytest.mark.parametrize("labels", [1, 3, 9, 70])
@pytest.mark.parametrize("reversed_too", [False, True])
@pytest.mark.parametrize("dtype", [None, np.dtype(np.float32)])
def test_each_end_gets_its_columns(monkeypatch, labels, reversed_too, dtype):
    monkeypatch.setattr(edge_tables, "_ENTRIES", 100)
    given = np.random.default_rng(0).random((2, GRAPH.num_edges, labels, labels), np.float32).swapaxes(2, 3)
    values, reverse = given if dtype else given < 0.5
    pair = Pair("edge", values, reverse if reversed_too else None)
    layout = deal(rx.Problem.from_costs(GRAPH, np.zeros((30, 2)), rx.Potts()), "lockstep", "blocks", World())
    stored = edge_tables.tables_by_slot(pair, layout, dtype)[layout.slot]
    if dtype is None:
        assert np.bitwise_count(stored).sum() == values.sum() + pair.backward().sum()
        stored = unpack_sets(stored, labels)
    np.testing.assert_array_equal(stored.swapaxes(2, 3), np.stack([values, pair.backward()], axis=1))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_the_energy_of_correlations_is_exact(dtype):
    rng = np.random.default_rng(0)
    tables = (rng.uniform(-1, 1, (GRAPH.num_edges, 3, 3)) * (1.9 if dtype == "i1" else 1)).astype(dtype)
    problem = rx.Problem.from_probabilities(GRAPH, np.ones((30, 3), "f4"), tables, weights=rng.random(len(tables)))
    result = rx.solve(problem, "rhz", max_rounds=2)
    assert result.energy == pytest.approx(problem.energy(result.labels), rel=1e-14)


@pytest.mark.parametrize(("density", "verdict"), [(0.7, "unknown"), (1, "yes")])
def test_the_energy_of_constraints_is_zero_or_infinite(density, verdict):
    allowed = np.random.default_rng(0).random((GRAPH.num_edges, 4, 4)) < density
    problem = rx.Problem.from_constraints(GRAPH, np.ones((30, 4), bool), allowed, weights=np.zeros(len(allowed)))
    result = rx.solve(problem, "discrete")
    assert (result.verdict, result.energy) == (verdict, problem.energy(result.labels))
